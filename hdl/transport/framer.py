"""Joins headers and payloads into frames."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream

from ...defs.transport import wire
from ..lib.lanes import merged
from ..lib.logic import any_of, named, registered
from ..lib.ports import Component, In, Out
from ..lib.streams import Fifo
from .bits import assign, copied
from .crc_inserter import CrcInserter
from .fetcher import PACKETS_AHEAD
from .headers import CHECKSUM_BYTE, HEADER_REGISTERS, HeaderBuilder
from .layouts import Layouts
from .ports import flags, forward

_PACKETS_UNDER_WAY = 16
"""That the sender may still choose once ``room`` falls."""


class Framer(Component):
    """Sends answers first, and each packet once its payload has begun to arrive.

    Ports:
        openings: a connection's new peer. It does not wait.
        packets: the header fields of data. They do not wait, and must stop while ``room`` is low.
            They queue here ahead of any retransmission, which is why ``prefetch`` limits them.
        payloads: the fetcher's, one for each packet.
        answers: ACKs and NACKs.
        paused: no frame of data may start.
        frames: the core's ``m_axis``.
        is_busy: it has a frame to make.
        ticks, config, counts: the time, and the registers and counters of their fields' names.

    Throughput: a beat a cycle, and one idle cycle a frame.
    """

    def __init__(self, layouts: Layouts, *, mirrors_paths: bool = False) -> None:
        self.layouts, self.mirrors_paths = layouts, mirrors_paths
        self.openings = In(stream.Signature(layouts.opening))
        self.packets = In(stream.Signature(layouts.data_out))
        self.room = Out(1)
        self.payloads = In(stream.Signature(layouts.placed_beat))
        self.answers = In(stream.Signature(layouts.answer_out))
        self.paused = In(1)
        self.frames = Out(stream.Signature(layouts.frames_out))
        self.is_busy = Out(1)
        self.ticks = In(32)
        self.config = In(layouts.registers(*HEADER_REGISTERS, "prefetch"))
        self.counts = Out(flags("answers_sent", "read_errors", "withdrawn"))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, layouts, payloads = Module(), self.layouts, self.payloads
        size = layouts.settings.bus_bytes
        m.submodules.packets = packets = Fifo(layouts.data_out, PACKETS_AHEAD, block_ram=True)
        m.submodules.headers = shown = HeaderBuilder(layouts, mirrors_paths=self.mirrors_paths)
        m.submodules.inserter = inserter = CrcInserter(layouts)
        forward(m, self.openings, shown.openings)
        forward(m, self.packets, packets.i)
        forward(m, packets.o, shown.packets)
        forward(m, self.answers, shown.answers)
        forward(m, inserter.o, self.frames)
        is_free, in_payload, is_joint = Signal(init=1), Signal(), Signal()
        m.d.comb += [
            shown.ticks.eq(self.ticks),
            *assign(shown.config, **copied(self.config, *HEADER_REGISTERS)),
            shown.is_free.eq(is_free),
            shown.data_may_go.eq(payloads.valid & ~self.paused),
            payloads.ready.eq(in_payload & inserter.i.ready),
            self.is_busy.eq(~is_free | packets.o.valid | self.answers.valid),
        ]

        def by_version(choice: Any) -> Value:
            return Mux(shown.ipv6, choice(True), choice(False))

        # One flag for each beat of the header.
        place = Signal(-(-len(shown.ipv6_header) // (8 * size)), reset_less=True)
        header = by_version(
            lambda v6: any_of(
                Mux(flag, shown.header(v6)[8 * size * n : 8 * size * (n + 1)], 0)
                for n, flag in enumerate(place)
            )
        )
        moves = named(m, ~is_free & (~in_payload | payloads.valid), "moves")
        steps = named(m, moves & inserter.i.ready, "steps")
        answer_ends, answer_keep = self._answer_end(m, shown, place, steps)
        from_payload = named(m, Mux(in_payload, payloads.payload.keep, 0), "from_payload")
        header_lanes = by_version(lambda v6: (1 << wire.payload_offset(v6) % size) - 1)
        beat: Any = Signal(self.layouts.frames_out)
        header_beat = Signal(8 * size)
        m.d.comb += header_beat.eq(header)
        m.d.comb += assign(
            beat,
            tdata=merged(from_payload, payloads.payload.data, header_beat),
            tkeep=Mux(in_payload, from_payload | Mux(is_joint, header_lanes, 0), answer_keep),
            tlast=Mux(in_payload, payloads.payload.last, answer_ends),
            tuser=in_payload & payloads.payload.last & payloads.payload.is_faulty,
            tdest=shown.is_answer,
        )
        # On a wide bus the payload begins in the first beat, under either version.
        is_wide = size > wire.payload_offset(True)
        with m.If(is_free):
            m.d.sync += [is_free.eq(~shown.starts), place.eq(1)]
            if is_wide:
                m.d.sync += [flag.eq(shown.packets.ready) for flag in (in_payload, is_joint)]
        with m.Elif(steps):
            is_next = by_version(lambda v6: place[wire.payload_offset(v6) // size - 1])
            begins = Const(0) if is_wide else named(m, is_next & ~shown.is_answer, "begins")
            m.d.sync += [place.eq(place << 1), is_free.eq(beat.tlast), is_joint.eq(begins)]
            m.d.sync += in_payload.eq((in_payload | begins) & ~beat.tlast)

        self._send(m, shown, inserter, beat, moves, place[CHECKSUM_BYTE // size])
        m.d.comb += shown.ends.eq(steps & beat.tlast)
        ended = registered(m, shown.ends, "ended")
        was_sent = ended & ~shown.is_stale
        m.d.comb += assign(
            self.counts,
            answers_sent=was_sent & shown.is_answer,
            read_errors=was_sent & registered(m, beat.tuser, "was_bad"),
            withdrawn=ended & shown.is_stale,
        )
        self._limit(m, named(m, ended & ~shown.is_answer, "gone"), shown.length)
        return m

    def _answer_end(
        self, m: Module, shown: HeaderBuilder, place: Signal, steps: Any
    ) -> tuple[Any, Any]:
        """Whether this beat ends an answer, and the ``tkeep`` of a beat without payload."""
        size = self.layouts.settings.bus_bytes
        kinds = (
            (shown.is_nack, wire.NACK),
            (~shown.is_nack & shown.is_extended, wire.eack(self.layouts.settings.window)),
            (~shown.is_nack & ~shown.is_extended, wire.BACK),
        )
        at_once, next_beat = [], []
        for v6 in (False, True):
            for is_kind, layout in kinds:
                beat, lane = divmod(wire.envelope_bytes(v6) + wire.size_of(layout) - 1, size)
                applies = shown.is_answer & is_kind & (shown.ipv6 == v6)
                is_due = named(m, applies & place[max(beat - 1, 0)], "answer_end_is_due")
                ending = Cat(Const(1), Const(-2 << lane, size))
                (next_beat if beat else at_once).append(Mux(is_due, ending, 0))
        foreseen = Signal(1 + size)
        with m.If(steps):
            m.d.sync += foreseen.eq(any_of(next_beat))
        ending = named(m, any_of([foreseen, *at_once]), "answer_ending")
        return ending[0], ~ending[1:]

    def _send(
        self,
        m: Module,
        shown: HeaderBuilder,
        inserter: CrcInserter,
        beat: Any,
        moves: Any,
        holds_checksum: Any,
    ) -> None:
        """One more stage, in which the checksum catches up with its beat."""
        outlet, checksum = inserter.i, Signal.like(shown.checksum, reset_less=True)
        leaving, lacks_checksum = Signal.like(beat, reset_less=True), Signal()
        with m.If(outlet.ready):
            m.d.sync += [leaving.eq(beat), outlet.valid.eq(moves & ~shown.is_stale)]
            m.d.sync += [
                lacks_checksum.eq(holds_checksum & ~shown.ipv6),
                checksum.eq(shown.checksum),
                inserter.ipv6.eq(shown.ipv6),
            ]
        m.d.comb += outlet.payload.eq(leaving)
        low = 8 * (CHECKSUM_BYTE % self.layouts.settings.bus_bytes)
        with m.If(lacks_checksum):
            m.d.comb += outlet.payload.tdata[low : low + 16].eq(checksum.rotate_left(8))

    def _limit(self, m: Module, gone: Any, length: Any) -> None:
        chosen = self.packets
        packets = Signal(range(PACKETS_AHEAD + 1))
        added, removed = Signal(self.layouts.size), Signal(self.layouts.size)
        payload_bytes = Signal(range(PACKETS_AHEAD * self.layouts.settings.mtu + 1))
        m.d.sync += [
            added.eq(Mux(chosen.valid, chosen.payload.length, 0)),
            removed.eq(Mux(gone, length, 0)),
            packets.eq(packets + chosen.valid - gone),
            payload_bytes.eq(payload_bytes + added - removed),
            self.room.eq(
                (packets < PACKETS_AHEAD - _PACKETS_UNDER_WAY)
                & (payload_bytes <= self.config.prefetch)
            ),
        ]
