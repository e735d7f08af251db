"""The path table: two banks, so that one is rewritten while packets use the other."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal

from ...defs.multipath.settings import MultipathSettings
from ..lib.logic import registered
from ..lib.ram import Ram
from ..lib.registers import RegisterFile

LOOKUP_CYCLES = 2


class PathTable:
    """An event takes ``version`` as it enters, and makes all its lookups in that version.

    A commit is answered ``drain_cycles`` after the swap, when no event has the old version.
    Until the first commit, slots take the paths in turn, and the RAM is not used.
    """

    def __init__(
        self, m: Module, settings: MultipathSettings, registers: RegisterFile, drain_cycles: int
    ) -> None:
        self._m, self._settings, self._registers = m, settings, registers
        self._slot_bits = settings.params().slot_bits
        self._bank, is_loaded = Signal(), Signal()
        self.version = Cat(self._bank, is_loaded)

        commit, waited = registers.command("table_commit"), Signal(range(drain_cycles + 1))
        m.d.sync += waited.eq(Mux(commit.valid & ~commit.ready, waited + 1, 0))
        m.d.comb += commit.ready.eq(waited == drain_cycles)
        with m.If(commit.valid & (waited == 0)):
            m.d.sync += [self._bank.eq(~self._bank), is_loaded.eq(1)]
            m.d.comb += registers.count("commits")
        m.d.comb += registers.command("table_write").ready.eq(1)

    def look_up(self, token: Any, version: Any, name: str) -> Any:
        """The path of a token, ``LOOKUP_CYCLES`` later. Each call makes a copy of the RAM."""
        m, registers, settings = self._m, self._registers, self._settings
        m.submodules[name] = ram = Ram(range(settings.paths), 2 * settings.slots)
        slot, written = token[-self._slot_bits :], registers["table_write", "slot"]
        m.d.comb += [
            ram.write_enable.eq(registers.command("table_write").valid),
            ram.write_address.eq(Cat(~self._bank, written[: self._slot_bits])),
            ram.write_data.eq(registers["table_write", "path"]),
            ram.read_address.eq(Cat(version[0], slot)),
        ]
        in_turn = registered(m, slot[: len(ram.read_data)], f"{name}_in_turn", reset=False)
        is_loaded = registered(m, version[1], f"{name}_is_loaded", reset=False)
        return registered(m, Mux(is_loaded, ram.read_data, in_turn), f"{name}_path", reset=False)
