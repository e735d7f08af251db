"""Reads payloads from memory, and lines them up behind their headers."""

from typing import Any

from amaranth import Module, Mux
from amaranth.lib import stream

from ...defs.transport.wire import payload_offset
from ..lib.logic import delayed, named
from ..lib.ports import Component, In, Out
from ..lib.streams import SkidBuffer, fired
from .bits import assign
from .layouts import Layouts
from .memory import READ_CHANNELS, Bursts, axi_signature, connect_channels
from .ports import forward
from .realigner import PLAN_CYCLES, Realigner, plan_move
from .store import PayloadStore

PACKETS_AHEAD = 64
"""Packets between the sender's decision and the wire."""


class Fetcher(Component):
    """Reads each packet's payload.

    Ports:
        transfer: where one lies. It does not wait; at most ``PACKETS_AHEAD`` may be under way.
        m_axi: the read channels.
        payloads: each one's beats, from that in which its header ends. With ``stores``, they come
            only once all have been read.
        payload_read: pulses for each transfer, after its last beat from memory.
        is_backed_up: with ``stores``, payloads queue for the port.
    """

    def __init__(self, layouts: Layouts, *, stores: bool = False) -> None:
        self.layouts, self.stores = layouts, stores
        self.transfer = In(layouts.transfer)
        self.m_axi = Out(axi_signature(layouts, *READ_CHANNELS))
        self.payloads = Out(stream.Signature(layouts.placed_beat))
        self.payload_read = Out(1)
        self.is_backed_up = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, layouts, axi, given = Module(), self.layouts, self.m_axi, self.transfer
        m.submodules.realigner = realigner = Realigner(layouts, PACKETS_AHEAD)
        m.submodules.bursts = bursts = Bursts(layouts, "ar", PACKETS_AHEAD)
        m.submodules.inlet = inlet = SkidBuffer(layouts.beat)
        connect_channels(m, bursts.m_axi, axi)

        offset = named(m, Mux(given.ipv6, payload_offset(True), payload_offset(False)), "offset")
        move = plan_move(m, layouts, given.address, offset, given.length)
        valid = delayed(m, given.valid, PLAN_CYCLES, "planned")
        first = delayed(m, given.address[layouts.lane_bits :], PLAN_CYCLES, "first", reset=False)
        m.d.comb += [
            realigner.moves.valid.eq(valid),
            realigner.moves.payload.eq(move),
            bursts.runs.valid.eq(valid & move.beats_in.any()),
            *assign(bursts.runs.payload, first=first, beats=move.beats_in),
            inlet.i.valid.eq(axi.rvalid),
            axi.rready.eq(inlet.i.ready),
            *assign(inlet.i.payload, data=axi.rdata, is_faulty=axi.rresp[1]),
        ]
        forward(m, inlet.o, realigner.i)
        m.d.sync += self.payload_read.eq(fired(realigner.o) & realigner.o.payload.last)
        if not self.stores:
            forward(m, realigner.o, self.payloads)
            return m

        m.submodules.store = store = PayloadStore(layouts, PACKETS_AHEAD)
        forward(m, realigner.o, store.i)
        forward(m, store.o, self.payloads)
        m.d.comb += [
            store.is_asking.eq(axi.arvalid),
            store.is_asked.eq(axi.arvalid & axi.arready),
            store.burst_length.eq(axi.arlen),
            store.is_answered.eq(axi.rvalid & axi.rready),
            bursts.room.eq(store.room),
            self.is_backed_up.eq(store.is_backed_up),
        ]
        return m
