"""Tells a busy output from a free one, and from one that has stopped."""

from typing import Any

from amaranth import Module, Signal

from ..lib.ports import Component, In, Out

_STALL_BITS = 3
_STOP_BIT = 8
PATIENCE_CYCLES = 1 << 20
"""After so long a stall of the output, slots are fetched afresh, before their times can wrap."""


class Stall(Component):
    def __init__(self) -> None:
        self.port_valid = In(1)
        """With ``port_ready``, the handshake of ``m_departure``."""
        self.port_ready = In(1)
        self.has_room = In(1)
        """The port's buffer takes another descriptor."""
        self.may_end = In(1)
        """Room now ends the stall. Otherwise each place that comes free would let a ticket pass a
        better one."""
        self.is_stalled = Out(1)
        """There has been no room for 8 cycles, which counts as a busy line."""
        self.is_moving = Out(1)
        """The port has taken a descriptor since it was last empty, or stalled for 256 cycles."""
        self.has_lost_patience = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        cycles = Signal(range(PATIENCE_CYCLES + 1))
        with m.If(self.has_room):
            m.d.sync += [cycles.eq(0), self.is_stalled.eq(self.is_stalled & ~self.may_end)]
        with m.Elif(~cycles[-1]):
            m.d.sync += cycles.eq(cycles + 1)
            m.d.sync += self.is_stalled.eq(self.is_stalled | cycles[:_STALL_BITS].all())
        was_moving = self.is_moving & ~cycles[_STOP_BIT]
        m.d.sync += self.is_moving.eq(self.port_valid & (self.port_ready | was_moving))
        m.d.comb += self.has_lost_patience.eq(cycles[-1])
        return m
