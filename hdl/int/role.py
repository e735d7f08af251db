"""The ports and registers that all three roles have."""

from typing import Any

from amaranth import Module, signed
from amaranth.lib import data, stream, wiring

from ...defs.int.settings import IntSettings
from ...defs.registers import RegisterMap
from ..lib.axil import AxiLite, axil_signature
from ..lib.ports import Component, In, Out
from ..lib.registers import RegisterFile
from .lanes import Bus

LENGTH_CHANGE = signed(12)


class Role(Component):
    """Frames go from ``s_axis`` to ``m_axis``. ``hop`` is sampled with a frame's first beat.

    ``length_change`` gives the bytes added, or minus those removed, on every beat of ``m_axis``.
    """

    def __init__(
        self, settings: IntSettings, register_map: RegisterMap, hop: data.StructLayout
    ) -> None:
        self.settings = settings
        self.register_map = register_map
        self.bus = Bus.of(settings)
        frames = stream.Signature(self.bus.layout)
        self.s_axis = In(frames)
        self.hop = In(hop)
        self.m_axis = Out(frames)
        self.length_change = Out(LENGTH_CHANGE)
        self.add_ports()
        self.s_axil: AxiLite = In(axil_signature())
        super().__init__()

    def add_ports(self) -> None:
        """A role's own."""

    def add_registers(self, m: Module) -> RegisterFile:
        m.submodules.registers = registers = RegisterFile(self.register_map)
        wiring.connect(m, wiring.flipped(self.s_axil), registers.bus)
        return registers


def count(m: Module, registers: RegisterFile, valid: Any, **events: Any) -> None:
    """While ``valid``, add one to each named counter whose event holds."""
    for name, happened in events.items():
        m.d.comb += registers.count(name, valid & happened)
