"""The ports and registers that all three roles have."""

from collections.abc import Mapping
from typing import Any

from amaranth import Module, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ...defs.int.settings import IntSettings
from ...defs.registers import RegisterMap
from ..lib.axil import AxiLite, axil_signature
from ..lib.registers import RegisterFile
from .lanes import Bus

LENGTH_CHANGE = signed(12)


class Role(wiring.Component):
    s_axis: stream.Interface
    m_axis: stream.Interface
    length_change: Signal
    hop: Any
    s_axil: AxiLite

    def __init__(
        self,
        settings: IntSettings,
        register_map: RegisterMap,
        hop: data.StructLayout,
        more: Mapping[str, wiring.Member] | None = None,
    ) -> None:
        self.settings = settings
        self.register_map = register_map
        self.bus = Bus.of(settings)
        frames = stream.Signature(self.bus.layout)
        members = {"s_axis": In(frames), "hop": In(hop), "m_axis": Out(frames)}
        members |= {"length_change": Out(LENGTH_CHANGE), **(more or {})}
        super().__init__(members | {"s_axil": In(axil_signature())})

    def add_registers(self, m: Module) -> RegisterFile:
        m.submodules.registers = registers = RegisterFile(self.register_map)
        wiring.connect(m, wiring.flipped(self.s_axil), registers.bus)
        return registers


def count(m: Module, registers: RegisterFile, valid: Any, **events: Any) -> None:
    """While ``valid``, add one to each named counter whose event holds."""
    for name, happened in events.items():
        m.d.comb += registers.count(name, valid & happened)
