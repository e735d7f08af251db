"""Holds a stream back between frames."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out


class PauseGate(wiring.Component):
    """Offers no new frame on ``o`` while ``paused``. A frame that is on offer or begun completes.

    A payload without ``tlast``, such as a descriptor, is a frame by itself.
    Latency: none. Throughput: one beat a cycle.
    """

    i: stream.Interface
    o: stream.Interface
    paused: Signal

    def __init__(self, shape: Any) -> None:
        self._has_frames = isinstance(shape, data.StructLayout) and "tlast" in shape.members
        beats = stream.Signature(shape)
        super().__init__({"i": In(beats), "o": Out(beats), "paused": In(1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        committed = Signal()
        is_open = committed | ~self.paused
        m.d.comb += [self.o.valid.eq(self.i.valid & is_open), self.o.payload.eq(self.i.payload)]
        m.d.comb += self.i.ready.eq(self.o.ready & is_open)
        with m.If(self.o.valid):
            ends = self.o.ready & (self.i.payload.tlast if self._has_frames else 1)
            m.d.sync += committed.eq(~ends)
        return m
