"""Joins headers and payloads into frames."""

from typing import Any

from amaranth import Cat, Const, Elaboratable, Module, Mux, Signal

from ...defs.transport import wire
from ..lib.logic import any_of, named
from ..lib.registers import RegisterFile
from ..lib.streams import Fifo, SkidBuffer, fired
from . import headers
from .bits import assign, merged
from .dispatch import OUTPUT_DEPTH
from .fetcher import PACKETS_AHEAD
from .headers import Addresser
from .layouts import Layouts


class Framer(Elaboratable):
    """Sends ``answers`` first, and each of ``packets`` once its payload has begun to arrive.

    ``room`` says that the sender may choose more packets. Payload that it has chosen waits here
    ahead of any retransmission, which is why ``prefetch`` limits it.
    Throughput: a beat a cycle, and one idle cycle a frame.
    """

    def __init__(
        self, layouts: Layouts, registers: RegisterFile, ticks: Signal, payloads: Any
    ) -> None:
        self.layouts, self.registers, self.ticks, self.payloads = (
            layouts,
            registers,
            ticks,
            payloads,
        )
        self.packets = Fifo(layouts.data_out, PACKETS_AHEAD, block_ram=True)
        self.data = Addresser(
            layouts, registers, layouts.data_out, headers.data_bytes, is_data=True
        )
        self.answers = Addresser(
            layouts,
            registers,
            layouts.answer_out,
            lambda answer: headers.answer_bytes(layouts, answer),
            is_data=False,
        )
        self.room, self.paused = Signal(), Signal()
        self._outlet = SkidBuffer(layouts.frames_out)
        self.frames = self._outlet.o

    def elaborate(self, platform: Any) -> Module:
        m, size = Module(), self.layouts.settings.bus_bytes
        m.submodules.packets, m.submodules.outlet = self.packets, self._outlet
        m.submodules.data, m.submodules.answers = data, answers = self.data, self.answers
        m.d.comb += [
            data.i.valid.eq(self.packets.o.valid),
            data.i.payload.eq(self.packets.o.payload),
            self.packets.o.ready.eq(data.i.ready),
        ]
        t3 = Signal(32, reset_less=True)
        bodies = {
            data: headers.data_body(m, data),
            answers: headers.answer_body(m, self.layouts, answers, t3),
        }
        # One flag for each beat of each form of header says which is being sent.
        forms = {
            (s, v6): Cat(s.envelopes[v6], body)
            for s, body in bodies.items()
            for v6 in (False, True)
        }
        places = {
            form: Signal(-(-len(text) // (8 * size)), name="place") for form, text in forms.items()
        }
        header = any_of(
            Mux(flag, text[8 * size * n : 8 * size * (n + 1)], 0)
            for form, text in forms.items()
            for n, flag in enumerate(places[form])
        )
        outlet, payloads = self._outlet.i, self.payloads
        is_busy, is_answer, in_payload = Signal(), Signal(), Signal()
        answer_ends, answer_keep = self._answer_end(m, places)
        from_payload = named(m, Mux(in_payload, payloads.payload.keep, 0), "from_payload")
        header_lanes = any_of(
            Mux(places[data, v6][-1], (1 << wire.payload_offset(v6) % size) - 1, 0)
            for v6 in (False, True)
        )
        keep = Mux(in_payload, payloads.payload.keep | header_lanes, answer_keep)
        m.d.comb += outlet.valid.eq(is_busy & (~in_payload | payloads.valid))
        m.d.comb += payloads.ready.eq(in_payload & outlet.ready)
        m.d.comb += assign(
            outlet.payload,
            tdata=merged(from_payload, payloads.payload.data, named(m, header, "header_beat")),
            tkeep=keep,
            tlast=Mux(in_payload, payloads.payload.last, answer_ends),
            tuser=in_payload & payloads.payload.last & payloads.payload.is_faulty,
            tdest=is_answer,
        )

        ends = named(m, fired(outlet) & outlet.payload.tlast, "frame_ends")
        m.d.comb += [answers.done.eq(ends & is_answer), data.done.eq(ends & ~is_answer)]
        with m.If(~is_busy):
            starts = {answers: answers.is_coming}
            starts[data] = data.is_coming & payloads.valid & ~answers.is_coming & ~self.paused
            m.d.sync += [is_busy.eq(starts[answers] | starts[data]), is_answer.eq(starts[answers])]
            m.d.sync += t3.eq(self.ticks)
            for (source, v6), place in places.items():
                m.d.sync += place.eq(starts[source] & (source.ipv6_is_coming == v6))
        with m.Elif(fired(outlet)):
            m.d.sync += [place.eq(place << 1) for place in places.values()]
            begins = places[data, False][-2] | places[data, True][-2]
            m.d.sync += [is_busy.eq(~ends), in_payload.eq((in_payload | begins) & ~ends)]

        m.d.comb += self.registers.count("answers_sent", answers.done)
        m.d.comb += self.registers.count("read_errors", ends & outlet.payload.tuser)
        self._limit(m)
        return m

    def _answer_end(
        self, m: Module, places: dict[tuple[Addresser, bool], Signal]
    ) -> tuple[Any, Any]:
        """Whether this beat ends an answer, and the ``tkeep`` of a beat without payload."""
        size, answer = self.layouts.settings.bus_bytes, self.answers.packet
        kinds = (
            (answer.is_nack, wire.NACK),
            (~answer.is_nack & answer.has_holes, wire.eack(self.layouts.settings.window)),
            (~answer.is_nack & ~answer.has_holes, wire.BACK),
        )
        ends, unused = [], []
        for v6 in (False, True):
            for applies, layout in kinds:
                beat, lane = divmod(wire.envelope_bytes(v6) + wire.size_of(layout) - 1, size)
                ends.append(named(m, applies & places[self.answers, v6][beat], "answer_ends"))
                unused.append(Mux(ends[-1], Const(-2 << lane, size).as_unsigned(), 0))
        return any_of(ends), ~any_of(unused)

    def _limit(self, m: Module) -> None:
        chosen, gone = self.packets.i, Signal()
        packets = Signal(range(PACKETS_AHEAD + 1))
        added, removed = Signal(self.layouts.size), Signal(self.layouts.size)
        payload_bytes = Signal(range(PACKETS_AHEAD * self.layouts.settings.mtu + 1))
        m.d.sync += [
            gone.eq(self.data.done),
            added.eq(Mux(chosen.valid, chosen.payload.length, 0)),
            removed.eq(Mux(self.data.done, self.data.packet.length, 0)),
            packets.eq(packets + chosen.valid - gone),
            payload_bytes.eq(payload_bytes + added - removed),
            self.room.eq(
                (packets < PACKETS_AHEAD - OUTPUT_DEPTH // 2)
                & (payload_bytes <= self.registers["prefetch"])
            ),
        ]
