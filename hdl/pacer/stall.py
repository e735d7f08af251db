"""Tells a busy output from a free one, and from one that has stopped."""

from typing import Any

from amaranth import Module, Signal

from ..lib.ports import Component, In, Out

_STALL_BITS = 3
_SLOW_BITS = 5
PATIENCE_CYCLES = 1 << 20
"""After so long a stall of the output, slots are fetched afresh, before their times can wrap."""


class Stall(Component):
    def __init__(self) -> None:
        self.port_valid = In(1)
        """With ``port_ready``, the handshake of ``m_departure``."""
        self.port_ready = In(1)
        self.is_long = In(1)
        """The frame that is offered there."""
        self.has_room = In(1)
        """The port's buffer takes another descriptor."""
        self.is_flowing = In(1)
        """If it does, then not just because one place has come free."""
        self.is_stalled = Out(1)
        """There has been no room for 8 cycles, or since then a long frame is still on offer. That
        counts as a busy line."""
        self.is_moving = Out(1)
        """The port is taking descriptors less than 32 cycles apart."""
        self.has_lost_patience = Out(1)
        """There has been no room for ``PATIENCE_CYCLES``."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        cycles = Signal(range(PATIENCE_CYCLES + 1))
        was_full = Signal()
        with m.If(self.has_room):
            m.d.sync += [cycles.eq(0), was_full.eq(was_full & ~self.is_flowing)]
            m.d.sync += self.is_stalled.eq(was_full & self.port_valid & self.is_long)
        with m.Elif(~cycles[-1]):
            m.d.sync += cycles.eq(cycles + 1)
            with m.If(cycles[:_STALL_BITS].all()):
                m.d.sync += [self.is_stalled.eq(1), was_full.eq(1)]
        is_quick = self.port_valid & ~cycles[_SLOW_BITS:].any()
        m.d.sync += self.is_moving.eq(is_quick & (self.port_ready | self.is_moving))
        m.d.comb += self.has_lost_patience.eq(cycles[-1])
        return m
