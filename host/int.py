"""The driver of the INT source, transit hop and sink."""

from dataclasses import replace
from typing import Any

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
        self._sizes: dict[str, Any] = {"ioam": bool(self.read("has_ioam"))}
        if role == "source":
            self._sizes["watch_entries"] = self.read("watch_entries")
        self.registers = REGISTERS[role](IntSettings(**self._sizes))

    def configure(self, settings: IntSettings) -> None:
        """Write every setting that is a register, leaving the core on or off as it was.

        The writes take effect one by one; ``disable`` first if frames must see all or none.
        """
        rules = len(settings.watch_rules)
        if rules > (entries := self._sizes.get("watch_entries", rules)):
            raise InputError(f"int.watch has {rules} rules, but this source holds {entries}")
        if settings.ioam and not self._sizes["ioam"]:
            raise settings.refusal("ioam", f"this {self.role} was generated without IOAM")
        if self.role == "source":
            settings = replace(settings, watch_entries=entries)
        if self._sizes["ioam"] and not settings.ioam:
            self.update("ioam", enable=0)
        for register in REGISTERS[self.role](settings):
            if register.access is Access.CONTROL and register.name != "control":
                self.write(register.name, register.reset)

    def enable(self, *, records: bool = False, reports: bool = False) -> None:
        """``records`` and ``reports`` switch on a sink's telemetry ports."""
        ports = {name: 1 for name, is_on in [("records", records), ("reports", reports)] if is_on}
        self.write("control", enable=1, **ports)

    def disable(self) -> None:
        self.write("control", 0)
