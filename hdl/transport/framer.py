"""Joins headers and payloads into frames."""

from typing import Any

from amaranth import Const, Elaboratable, Module, Mux, Signal, Value

from ...defs.transport import wire
from ..lib.lanes import merged
from ..lib.logic import any_of, named, registered
from ..lib.registers import RegisterFile
from ..lib.streams import Fifo, SkidBuffer
from .bits import assign
from .fetcher import PACKETS_AHEAD
from .headers import CHECKSUM_BYTE, Addresser
from .layouts import Layouts

_PACKETS_UNDER_WAY = 16
"""That the sender may still choose once ``room`` falls."""


class Framer(Elaboratable):
    """Sends ``answers`` first, and each of ``packets`` once its payload has begun to arrive.

    ``room`` says that the sender may choose more packets. Payload that it has chosen waits here
    ahead of any retransmission, which is why ``prefetch`` limits it.
    Throughput: a beat a cycle, and one idle cycle a frame.
    """

    def __init__(
        self,
        layouts: Layouts,
        registers: RegisterFile,
        ticks: Signal,
        payloads: Any,
        *,
        mirrors_paths: bool = False,
    ) -> None:
        self.layouts, self.registers, self.payloads = layouts, registers, payloads
        self.packets = Fifo(layouts.data_out, PACKETS_AHEAD, block_ram=True)
        self._addresser = Addresser(layouts, registers, ticks, mirrors_paths=mirrors_paths)
        self.answers, self.peers = self._addresser.answers, self._addresser.peers
        self.room, self.paused, self.is_busy = Signal(), Signal(), Signal()
        self._outlet = SkidBuffer(layouts.frames_out)
        self.frames = self._outlet.o

    def elaborate(self, platform: Any) -> Module:
        m, size, payloads = Module(), self.layouts.settings.bus_bytes, self.payloads
        m.submodules.packets, m.submodules.outlet = self.packets, self._outlet
        m.submodules.addresser = shown = self._addresser
        is_free, in_payload, is_joint = Signal(init=1), Signal(), Signal()
        m.d.comb += [
            shown.packets.valid.eq(self.packets.o.valid),
            shown.packets.payload.eq(self.packets.o.payload),
            self.packets.o.ready.eq(shown.packets.ready),
            shown.is_free.eq(is_free),
            shown.data_may_go.eq(payloads.valid & ~self.paused),
            payloads.ready.eq(in_payload & self._outlet.i.ready),
            self.is_busy.eq(~is_free | self.packets.o.valid | self.answers.valid),
        ]

        def by_version(choice: Any) -> Value:
            return Mux(shown.ipv6, choice(True), choice(False))

        # One flag for each beat of the header.
        place = Signal(-(-len(shown.headers[True]) // (8 * size)), reset_less=True)
        header = by_version(
            lambda v6: any_of(
                Mux(flag, shown.headers[v6][8 * size * n : 8 * size * (n + 1)], 0)
                for n, flag in enumerate(place)
            )
        )
        moves = named(m, ~is_free & (~in_payload | payloads.valid), "moves")
        steps = named(m, moves & self._outlet.i.ready, "steps")
        answer_ends, answer_keep = self._answer_end(m, place, steps)
        from_payload = named(m, Mux(in_payload, payloads.payload.keep, 0), "from_payload")
        header_lanes = by_version(lambda v6: (1 << wire.payload_offset(v6) % size) - 1)
        beat: Any = Signal(self.layouts.frames_out)
        m.d.comb += assign(
            beat,
            tdata=merged(from_payload, payloads.payload.data, named(m, header, "header_beat")),
            tkeep=Mux(in_payload, from_payload | Mux(is_joint, header_lanes, 0), answer_keep),
            tlast=Mux(in_payload, payloads.payload.last, answer_ends),
            tuser=in_payload & payloads.payload.last & payloads.payload.is_faulty,
            tdest=shown.is_answer,
        )
        with m.If(is_free):
            m.d.sync += [is_free.eq(~shown.starts), place.eq(1)]
        with m.Elif(steps):
            is_next = by_version(lambda v6: place[wire.payload_offset(v6) // size - 1])
            begins = named(m, is_next & ~shown.is_answer, "begins")
            m.d.sync += [place.eq(place << 1), is_free.eq(beat.tlast), is_joint.eq(begins)]
            m.d.sync += in_payload.eq((in_payload | begins) & ~beat.tlast)

        self._send(m, beat, moves & ~shown.is_stale, place[CHECKSUM_BYTE // size] & ~shown.ipv6)
        ended = registered(m, steps & beat.tlast, "ended")
        was_sent = ended & ~shown.is_stale
        m.d.comb += [
            self.registers.count("answers_sent", was_sent & shown.is_answer),
            self.registers.count("read_errors", was_sent & registered(m, beat.tuser, "was_bad")),
            self.registers.count("withdrawn", ended & shown.is_stale),
        ]
        self._limit(m, named(m, ended & ~shown.is_answer, "gone"))
        return m

    def _answer_end(self, m: Module, place: Signal, steps: Any) -> tuple[Any, Any]:
        """Whether this beat ends an answer, and the ``tkeep`` of a beat without payload."""
        size, shown = self.layouts.settings.bus_bytes, self._addresser
        kinds = (
            (shown.is_nack, wire.NACK),
            (~shown.is_nack & shown.has_holes, wire.eack(self.layouts.settings.window)),
            (~shown.is_nack & ~shown.has_holes, wire.BACK),
        )
        next_ends, next_unused = [], []
        for v6 in (False, True):
            for is_kind, layout in kinds:
                beat, lane = divmod(wire.envelope_bytes(v6) + wire.size_of(layout) - 1, size)
                applies = shown.is_answer & is_kind & (shown.ipv6 == v6)
                next_ends.append(named(m, applies & place[beat - 1], "answer_ends_next"))
                next_unused.append(Mux(next_ends[-1], Const(-2 << lane, size).as_unsigned(), 0))
        answer_ends, unused = Signal(), Signal(size)
        with m.If(steps):
            m.d.sync += [answer_ends.eq(any_of(next_ends)), unused.eq(any_of(next_unused))]
        return answer_ends, ~unused

    def _send(self, m: Module, beat: Any, valid: Any, takes_checksum: Any) -> None:
        """One more stage, in which the checksum catches up with its beat."""
        outlet, checksum = self._outlet.i, self._addresser.checksum
        leaving, lacks_checksum = Signal.like(beat, reset_less=True), Signal()
        with m.If(outlet.ready):
            m.d.sync += [leaving.eq(beat), outlet.valid.eq(valid)]
            m.d.sync += lacks_checksum.eq(takes_checksum)
        m.d.comb += outlet.payload.eq(leaving)
        low = 8 * (CHECKSUM_BYTE % self.layouts.settings.bus_bytes)
        with m.If(lacks_checksum):
            m.d.comb += outlet.payload.tdata[low : low + 16].eq(checksum.rotate_left(8))

    def _limit(self, m: Module, gone: Any) -> None:
        chosen = self.packets.i
        packets = Signal(range(PACKETS_AHEAD + 1))
        added, removed = Signal(self.layouts.size), Signal(self.layouts.size)
        payload_bytes = Signal(range(PACKETS_AHEAD * self.layouts.settings.mtu + 1))
        m.d.sync += [
            added.eq(Mux(chosen.valid, chosen.payload.length, 0)),
            removed.eq(Mux(gone, self._addresser.length, 0)),
            packets.eq(packets + chosen.valid - gone),
            payload_bytes.eq(payload_bytes + added - removed),
            self.room.eq(
                (packets < PACKETS_AHEAD - _PACKETS_UNDER_WAY)
                & (payload_bytes <= self.registers["prefetch"])
            ),
        ]
