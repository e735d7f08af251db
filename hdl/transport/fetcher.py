"""Reads payloads from memory, and lines them up behind their headers."""

from typing import Any

from amaranth import Elaboratable, Module, Mux, Signal
from amaranth.lib import wiring

from ...defs.transport.wire import payload_offset
from ..lib.logic import delayed, named
from ..lib.streams import SkidBuffer
from .bits import assign
from .layouts import Layouts
from .memory import Bursts
from .realigner import PLAN_CYCLES, Realigner, plan_move
from .store import PayloadStore

PACKETS_AHEAD = 64
"""Packets between the sender's decision and the wire."""


class Fetcher(Elaboratable):
    """Each ``transfer`` becomes beats on ``payloads``, from the one in which its header ends.

    With ``stores``, they come only once the whole payload has been read.
    """

    def __init__(self, layouts: Layouts, axi: Any, *, stores: bool = False) -> None:
        self.layouts, self.axi = layouts, axi
        self.transfer: Any = Signal(layouts.transfer)
        self._realigner = Realigner(layouts, PACKETS_AHEAD)
        beat = self._realigner.o.payload.shape()
        self._store = PayloadStore(layouts, axi, beat, PACKETS_AHEAD) if stores else None
        self.payloads = (self._store or self._realigner).o

    def elaborate(self, platform: Any) -> Module:
        m, layouts, axi, given = Module(), self.layouts, self.axi, self.transfer
        m.submodules.realigner = realigner = self._realigner
        m.submodules.bursts = bursts = Bursts(layouts, axi, "ar", PACKETS_AHEAD)
        m.submodules.inlet = inlet = SkidBuffer(layouts.beat)

        offset = named(m, Mux(given.ipv6, payload_offset(True), payload_offset(False)), "offset")
        move = plan_move(m, layouts, given.address, offset, given.length)
        valid = delayed(m, given.valid, PLAN_CYCLES, "planned")
        first = delayed(m, given.address[layouts.lane_bits :], PLAN_CYCLES, "first", reset=False)
        m.d.comb += [
            realigner.moves.i.valid.eq(valid),
            realigner.moves.i.payload.eq(move),
            bursts.runs.i.valid.eq(valid & move.beats_in.any()),
            *assign(bursts.runs.i.payload, first=first, beats=move.beats_in),
            inlet.i.valid.eq(axi.rvalid),
            axi.rready.eq(inlet.i.ready),
            *assign(inlet.i.payload, data=axi.rdata, is_faulty=axi.rresp[1]),
            realigner.i.valid.eq(inlet.o.valid),
            realigner.i.payload.eq(inlet.o.payload),
            inlet.o.ready.eq(realigner.i.ready),
        ]
        if store := self._store:
            m.submodules.store = store
            wiring.connect(m, realigner.o, store.i)
            m.d.comb += bursts.room.eq(store.room)
        return m
