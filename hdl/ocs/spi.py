"""The clock and select of one SPI frame."""

from typing import Any

from amaranth import Module, Signal

from ..lib.ports import Component, In, Out


class SpiClock(Component):
    """SCLK idles high. ``select_n`` falls after ``start`` and rises with the last rising edge.

    ``falling`` and ``rising`` are high in the cycle before SCLK makes that edge, and
    ``ending`` before the last.
    """

    def __init__(self, bits: int, half_cycles: int) -> None:
        self.bits, self.half_cycles = bits, half_cycles
        self.bit = Signal(range(bits))
        self.divider = Signal(range(max(half_cycles, 2)))
        self.start = In(1)
        self.sclk = Out(1, init=1)
        """Changes every ``half_cycles`` of a frame."""
        self.select_n = Out(1, init=1)
        self.falling = Out(1)
        self.rising = Out(1)
        self.ending = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        toggles = ~self.select_n & (self.divider == self.half_cycles - 1)
        m.d.comb += [self.falling.eq(toggles & self.sclk), self.rising.eq(toggles & ~self.sclk)]
        with m.If(toggles):
            m.d.sync += [self.divider.eq(0), self.sclk.eq(~self.sclk)]
        with m.Elif(~self.select_n):
            m.d.sync += self.divider.eq(self.divider + 1)
        with m.If(self.rising):
            m.d.sync += self.bit.eq(self.bit + 1)
        m.d.comb += self.ending.eq(self.rising & (self.bit == self.bits - 1))
        with m.If(self.ending):
            m.d.sync += [self.bit.eq(0), self.select_n.eq(1)]
        with m.If(self.start):
            m.d.sync += self.select_n.eq(0)
        return m
