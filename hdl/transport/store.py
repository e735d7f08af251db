"""Keeps memory and a lossless link from waiting for each other."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.utils import ceil_log2

from ..lib.logic import registered
from ..lib.ports import Component, In, Out
from ..lib.streams import Fifo, SkidBuffer, fired
from .layouts import Layouts
from .ports import forward

_LEAST_BEATS = 512
"""A block RAM is this deep anyway."""
_PAYLOADS = 4
_BEATS_IN_STAGES = 8


class PayloadStore(Component):
    """Holds each payload until all of it has come, so that its frame has no gap.

    Ports:
        i, o: payloads. At most ``payloads_ahead`` may be on their way.
        is_asking, is_asked, burst_length: AXI's ``arvalid``, its handshake, and ``arlen``.
        is_answered: the handshake of a beat read.
        room: a read may start. If none starts otherwise, ``i`` is always ready.
        is_backed_up: it holds more than the payload that leaves and the one that comes.

    Latency: up to three cycles from a payload's last beat. Throughput: a beat a cycle.
    """

    def __init__(self, layouts: Layouts, payloads_ahead: int) -> None:
        # Lining a payload up can add a beat to it.
        self._spare_beats = payloads_ahead + _BEATS_IN_STAGES + (1 << layouts.page_bits)
        wanted = _PAYLOADS * layouts.settings.mtu // layouts.settings.bus_bytes + self._spare_beats
        self._usual_beats = 2 * layouts.most_beats
        self._depth = max(1 << ceil_log2(wanted), _LEAST_BEATS)
        self.i = In(stream.Signature(layouts.placed_beat))
        self.o = Out(stream.Signature(layouts.placed_beat))
        self.is_asking = In(1)
        self.is_asked = In(1)
        self.burst_length = In(8)
        self.is_answered = In(1)
        self.room = Out(1)
        self.is_backed_up = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.beats = beats = Fifo(self.i.payload.shape(), self._depth, block_ram=True)
        forward(m, self.i, beats.i)
        # The block RAM leaves no time for the framer's logic.
        m.submodules.outlet = outlet = SkidBuffer(self.i.payload.shape())
        forward(m, beats.o, outlet.i)
        front = outlet.o
        whole, asked_for = Signal(range(beats.depth + 4)), Signal.like(beats.level)
        came, went = (fired(side) & side.payload.last for side in (self.i, self.o))
        arrived, has_whole = registered(m, came, "arrived"), Signal()
        burst_beats = Mux(self.is_asked, self.burst_length + 1, 0)
        m.d.sync += [
            self.is_backed_up.eq(beats.level > self._usual_beats),
            whole.eq(whole + arrived - went),
            has_whole.eq(arrived | whole[1:].any() | whole[0] & ~went),
            asked_for.eq(asked_for + burst_beats - self.is_answered),
        ]
        fits = asked_for + beats.level <= beats.depth - self._spare_beats
        m.d.comb += [
            # A burst on offer is not counted yet.
            self.room.eq(~self.is_asking & registered(m, fits & ~self.is_asking, "fitted")),
            self.o.valid.eq(front.valid & has_whole),
            self.o.payload.eq(front.payload),
            front.ready.eq(self.o.ready & has_whole),
        ]
        return m
