"""The driver of the INT source, transit hop and sink."""

from dataclasses import replace

from ..defs.errors import InputError, unknown_name
from ..defs.int.registers import REGISTERS
from ..defs.int.settings import IntSettings
from ..defs.registers import Access
from .bus import Bus
from .driver import Driver

__all__ = ["IntDriver"]


class IntDriver(Driver):
    """``role`` is ``source``, ``transit`` or ``sink``. Sizes are read from the core."""

    def __init__(self, bus: Bus, role: str) -> None:
        if role not in REGISTERS:
            raise unknown_name("INT role", role, REGISTERS)
        self.role = role
        super().__init__(bus, REGISTERS[role](IntSettings()))
        if role == "source":
            self.registers = REGISTERS[role](IntSettings(watch_entries=self.read("watch_entries")))

    def configure(self, settings: IntSettings) -> None:
        """Write every setting that is a register, leaving the core on or off as it was.

        The writes take effect one by one; ``disable`` first if frames must see all or none.
        """
        if self.role == "source":
            entries, rules = self.read("watch_entries"), len(settings.watch_rules)
            if rules > entries:
                raise InputError(f"int.watch has {rules} rules, but this source holds {entries}")
            settings = replace(settings, watch_entries=entries)
        for register in REGISTERS[self.role](settings):
            if register.access is Access.CONTROL and register.name != "control":
                self.write(register.name, register.reset)

    def enable(self, *, records: bool = False, reports: bool = False) -> None:
        """``records`` and ``reports`` switch on a sink's telemetry ports."""
        ports = {name: 1 for name, is_on in [("records", records), ("reports", reports)] if is_on}
        self.write("control", enable=1, **ports)

    def disable(self) -> None:
        self.write("control", 0)
