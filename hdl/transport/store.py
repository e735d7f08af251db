"""Keeps memory and a lossless link from waiting for each other."""

from typing import Any

from amaranth import Elaboratable, Module, Mux, Signal
from amaranth.lib import stream
from amaranth.utils import ceil_log2

from ..lib.logic import registered
from ..lib.streams import Fifo, fired
from .layouts import Layouts

_LEAST_BEATS = 512
"""A block RAM is this deep anyway."""
_PAYLOADS = 4
_BEATS_IN_STAGES = 8


class PayloadStore(Elaboratable):
    """Offers a payload on ``o`` once all of it has come on ``i``, so that its frame has no gap.

    If ``axi`` starts a read only while ``room`` is high, ``i`` is always ready. At most
    ``payloads_ahead`` may be on their way.
    Latency: two cycles from a payload's last beat. Throughput: a beat a cycle.
    """

    def __init__(self, layouts: Layouts, axi: Any, beat: Any, payloads_ahead: int) -> None:
        self.axi = axi
        # Lining a payload up can add a beat to it.
        self._spare_beats = payloads_ahead + _BEATS_IN_STAGES + (1 << layouts.page_bits)
        wanted = _PAYLOADS * layouts.settings.mtu // layouts.settings.bus_bytes + self._spare_beats
        self._beats = Fifo(beat, max(1 << ceil_log2(wanted), _LEAST_BEATS), block_ram=True)
        self.i: Any = self._beats.i
        self.o: Any = stream.Signature(beat).create()
        self.room = Signal()

    def elaborate(self, platform: Any) -> Module:
        m, axi, beats = Module(), self.axi, self._beats
        m.submodules.beats = beats
        whole, asked_for = Signal(range(beats.depth + 2)), Signal.like(beats.level)
        came, went = (fired(side) & side.payload.last for side in (self.i, self.o))
        burst_beats = Mux(axi.arvalid & axi.arready, axi.arlen + 1, 0)
        m.d.sync += [
            whole.eq(whole + came - went),
            asked_for.eq(asked_for + burst_beats - (axi.rvalid & axi.rready)),
        ]
        fits = asked_for + beats.level <= beats.depth - self._spare_beats
        m.d.comb += [
            # A burst on offer is not counted yet.
            self.room.eq(~axi.arvalid & registered(m, fits & ~axi.arvalid, "fitted")),
            self.o.valid.eq(beats.o.valid & whole.any()),
            self.o.payload.eq(beats.o.payload),
            beats.o.ready.eq(self.o.ready & whole.any()),
        ]
        return m
