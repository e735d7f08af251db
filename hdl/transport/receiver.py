"""The receiving half of every connection: what to keep, where, and when to answer."""

from typing import Any

from amaranth import Cat, Const, Elaboratable, Module, Mux, Signal

from ...defs.transport.registers import Op
from ...defs.transport.settings import STAMP_BITS
from ...defs.transport.work import Status
from ..lib.logic import is_before, named, registered
from ..lib.ram import Ram
from ..lib.registers import RegisterFile
from ..lib.streams import Fifo
from ..lib.timeline import Timeline
from .bits import assign, copied, lowest_set
from .dispatch import FINISHED, JUDGED, LOADED, STORED, Dispatcher
from .inbox import Input
from .layouts import Layouts

_ANSWER_DEPTH = 16
_FATES = (
    "stale_data",
    "duplicates",
    "out_of_window",
    "not_ready",
    "out_of_bounds",
    "packets_placed",
)
"""Exactly one befalls each data packet; they are named after their counters."""


class Receiver(Elaboratable):
    """Takes ``table.inputs``; gives ``answers``, a ``transfer`` for each packet, and completions.

    ``transfer`` and ``completion`` do not wait: hold operations back with ``table.room``. A full
    queue of answers holds up nothing, so that a paused output cannot block the input.
    """

    def __init__(self, layouts: Layouts, registers: RegisterFile, ticks: Signal) -> None:
        self.layouts, self.registers, self.ticks = layouts, registers, ticks
        inputs = {
            "host": Input(layouts.command, (JUDGED,), waits=False),
            "data": Input(layouts.data_in, (LOADED, JUDGED), waits=False),
            "post": Input(layouts.work, (FINISHED,)),
        }
        self.table = Dispatcher(layouts.settings.connections, layouts.receiver, inputs)
        self.answers = Fifo(layouts.answer_out, _ANSWER_DEPTH)
        self.transfer: Any = Signal(layouts.transfer)
        self.completes = Signal()
        self.completion: Any = Signal(layouts.received, reset_less=True)
        self.command_done = Signal()

    def elaborate(self, platform: Any) -> Module:
        m, table = Module(), self.table
        m.submodules.table, m.submodules.answers = table, self.answers
        t = table.timeline(m)
        t.put(LOADED, now=self.ticks[:STAMP_BITS])
        self._weigh(m, t)
        self._keep_buffers(m, t)
        self._find_fate(t)
        new = self._judge(m, t)
        m.d.sync += table.next_state.eq(new)
        self._answer(m, t, new)
        self._complete(m, t, new)
        self._account(m, t)
        return m

    def _weigh(self, m: Module, t: Timeline) -> None:
        layouts = self.layouts
        state, packet, bits = t.at(2, "state"), t.at(2, "data"), layouts.window_bits
        t.put(2, is_current=state.open & (state.incarnation == packet.incarnation))
        t.put(2, place=(packet.psn - state.base)[:32], rank=(packet.rsn - state.rsn)[:32])
        t.put(2, slot=named(m, (state.head + packet.rsn - state.rsn)[: layouts.ring_bits], "slot"))
        t.put(
            2, posted=(state.tail - state.head)[: layouts.slot], reach=packet.offset + packet.length
        )
        t.put(2, held=(state.tail - state.done)[: layouts.slot], has_holes=state.bitmap.any())
        t.put(2, is_due=state.owes_ack & ~is_before(t.at(2, "now"), state.answer_at))
        t.put(2, is_enough=state.unanswered + 1 >= self.registers["ack_every"])
        # How far the window slides if this is the packet at its base.
        t.put(4, run=lowest_set(m, ~Cat(Const(1), state.bitmap[1:]), "run"))

        place, rank, slot = t.at(3, "place"), t.at(3, "rank"), layouts.slot
        t.put(3, is_inside=place[bits:] == 0, is_behind=place[-1], is_base=place == 0)
        t.put(3, was_seen=t.at(3, "state").bitmap.bit_select(place[:bits], 1))
        t.put(3, has_buffer=(rank[slot:] == 0) & (rank[:slot] < t.at(3, "posted")))
        t.put(3, is_past=rank[-1], is_oldest=rank == 0)

        bitmap, run = t.at(4, "state").bitmap, t.at(4, "run")
        own_bit = (Const(1) << t.at(4, "place")[:bits])[: len(bitmap)]
        t.put(4, coarse=Mux(t.at(4, "is_base"), bitmap >> Cat(0, 0, 0, run[3:]), bitmap | own_bit))
        t.put(4, slide=Mux(t.at(4, "is_base"), run, 0))
        t.put(4, answer_at=(t.at(4, "now") + self.registers["ack_delay"])[:STAMP_BITS])

    def _keep_buffers(self, m: Module, t: Timeline) -> None:
        layouts, settings = self.layouts, self.layouts.settings
        shapes = {"buffer": layouts.buffer, "tag": settings.tag_bits, "ending": layouts.ending}
        rams = {
            n: Ram(shape, settings.connections * settings.messages) for n, shape in shapes.items()
        }
        for name, ram in rams.items():
            m.submodules[f"{name}s"] = ram
            slot = t.at(2, "slot") if name == "buffer" else t.at(2, "state").done[:-1]
            m.d.comb += ram.read_address.eq(Cat(slot, t.at(2, "connection")))
            t.put(3, **{name: ram.read_data})
        t.put(4, fits=t.at(4, "reach") <= t.at(4, "buffer").capacity)
        t.put(4, address=t.at(4, "buffer").address + t.at(4, "data").offset)
        is_welcome = t.at(4, "state").open & ~t.at(4, "held")[-1]
        t.put(4, reset=True, posts=t.at(4, "kind").post & is_welcome)
        t.put(4, reset=True, refuses=t.at(4, "kind").post & ~is_welcome)
        self._ends = Signal()

        def at(name: str) -> Any:
            return t.at(FINISHED, name)

        for ram in (rams["buffer"], rams["tag"]):
            m.d.comb += ram.write_enable.eq(at("posts"))
            m.d.comb += ram.write_address.eq(Cat(at("state").tail[:-1], at("connection")))
        m.d.comb += [
            *assign(
                rams["buffer"].write_data, address=at("post").address, capacity=at("post").length
            ),
            rams["tag"].write_data.eq(at("post").tag),
            rams["ending"].write_enable.eq(self._ends),
            rams["ending"].write_address.eq(Cat(at("slot"), at("connection"))),
            *assign(rams["ending"].write_data, psn=at("late_data").psn, length=at("reach")),
        ]

    def _find_fate(self, t: Timeline) -> None:
        def at(name: str) -> Any:
            return t.at(4, name)

        is_ours = at("kind").data & at("is_current")
        is_new = is_ours & at("is_inside") & ~at("was_seen")
        t.put(
            4,
            reset=True,
            is_ours=is_ours,
            stale_data=at("kind").data & ~at("is_current"),
            duplicates=is_ours & (at("is_behind") | at("is_inside") & at("was_seen")),
            out_of_window=is_ours & ~at("is_behind") & ~at("is_inside"),
            not_ready=is_new & ~at("has_buffer") & ~at("is_past"),
            out_of_bounds=is_new & Mux(at("has_buffer"), ~at("fits"), at("is_past")),
            packets_placed=is_new & at("has_buffer") & at("fits"),
        )

    def _judge(self, m: Module, t: Timeline) -> Any:
        def at(name: str) -> Any:
            return t.at(JUDGED, name)

        registers, old = self.registers, at("state")
        packet, keeps = at("late_data"), at("packets_placed")
        new: Any = Signal(self.layouts.receiver, name="judged_state", reset_less=True)
        m.d.sync += [new.eq(old), self._ends.eq(keeps & packet.last)]
        with m.If(at("is_ours")):
            m.d.sync += new.echo.eq(packet.echo)
        with m.If(keeps):
            m.d.sync += assign(
                new,
                base=old.base + at("slide"),
                bitmap=at("coarse") >> at("slide")[:3],
                ended=old.ended | packet.last << at("slot"),
                marks=old.marks + (packet.is_marked & ~old.marks.all()),
                unanswered=old.unanswered + ~old.unanswered.all(),
                owes_ack=1,
                answer_at=Mux(old.owes_ack, old.answer_at, at("answer_at")),
            )
        with m.If(at("posts")):
            m.d.sync += new.tail.eq(old.tail + 1)
        op = at("host").op
        with m.If(at("kind").host & (op != Op.QUERY)):
            m.d.sync += assign(new, open=op == Op.OPEN, doomed=at("held"), head=old.tail, ended=0)
            m.d.sync += assign(new, owes_ack=0, unanswered=0, marks=0)
        with m.If(at("kind").host & (op == Op.OPEN)):
            m.d.sync += assign(new, base=registers["receive_psn"], bitmap=0, rsn=0)
            m.d.sync += new.incarnation.eq(registers["options", "incarnation"])

        is_urgent = packet.ack_request | ~at("is_base") | at("has_holes") | at("is_enough")
        is_prompted = at("duplicates") | at("out_of_window") | at("kind").visit & at("is_due")
        t.put(JUDGED, reset=True, acks=keeps & is_urgent | is_prompted)
        t.put(JUDGED, reset=True, nacks=at("not_ready") | at("out_of_bounds"))
        ends_oldest = keeps & packet.last & at("is_oldest")
        t.put(JUDGED, last_psn=Mux(ends_oldest, packet.psn[:STAMP_BITS], at("ending").psn))
        t.put(JUDGED, length=Mux(ends_oldest, at("reach"), at("ending").length))
        t.put(JUDGED, has_ended=ends_oldest | old.ended.bit_select(old.head[:-1], 1))
        return new

    def _answer(self, m: Module, t: Timeline, new: Any) -> None:
        acks, nacks = t.at(FINISHED, "acks"), t.at(FINISHED, "nacks")
        stored, queue = self.table.next_state, self.answers.i
        has_room = registered(m, self.answers.level < _ANSWER_DEPTH - 3, "answer_fits")
        answer: Any = Signal(self.layouts.answer_out, reset_less=True)
        m.d.comb += queue.payload.eq(answer)
        m.d.sync += queue.valid.eq((acks | nacks) & has_room)
        m.d.sync += assign(
            answer,
            **copied(new, "incarnation", "base", "echo"),
            **{n: t.at(FINISHED, n) for n in ("connection", "out_of_window", "not_ready")},
            marks=Mux(nacks, 0, new.marks),
            has_holes=new.bitmap.any(),
            is_nack=nacks,
            detail=new.bitmap,
        )
        with m.If(nacks):
            m.d.sync += answer.detail[:32].eq(t.at(FINISHED, "late_data").psn)
        with m.If(acks & has_room):
            m.d.sync += assign(stored, owes_ack=0, unanswered=0, marks=0)
        with m.Elif(acks):
            m.d.sync += assign(stored, owes_ack=1, answer_at=t.at(FINISHED, "now"))
        m.d.comb += self.registers.count("answers_deferred", (acks | nacks) & ~has_room)

    def _complete(self, m: Module, t: Timeline, new: Any) -> None:
        def at(name: str) -> Any:
            return t.at(FINISHED, name)

        kind, stored, visits = at("kind"), self.table.next_state, self.table.inputs["visit"]
        is_doomed, may_complete = new.doomed.any(), kind.visit | kind.data
        flushes = named(m, may_complete & is_doomed, "flushes")
        is_whole = at("has_ended") & is_before(at("last_psn"), new.base)
        delivers = named(m, may_complete & ~is_doomed & is_whole, "delivers")
        with m.If(flushes):
            m.d.sync += assign(stored, done=new.done + 1, doomed=new.doomed - 1)
        with m.If(delivers):
            m.d.sync += assign(stored, done=new.done + 1, head=new.head + 1, rsn=new.rsn + 1)
            m.d.sync += stored.ended.eq(new.ended & ~(Const(1) << new.head[:-1]))
        refusal = Mux(new.open, Status.QUEUE_FULL, Status.NOT_OPEN)
        m.d.sync += self.completes.eq(flushes | delivers | at("refuses"))
        m.d.sync += assign(
            self.completion,
            connection=at("connection"),
            tag=Mux(kind.post, at("post").tag, at("tag")),
            status=Mux(kind.post, refusal, Mux(is_doomed, Status.CLOSED, Status.OK)),
            length=Mux(kind.post | is_doomed, 0, at("length")),
        )
        # An operation completes one buffer, so come back if there may be another.
        has_more = stored.doomed.any() | stored.ended.any()
        m.d.sync += visits.valid.eq((self.completes | t.at(STORED, "kind").host) & has_more)
        m.d.sync += visits.payload.eq(t.at(STORED, "connection"))

        m.d.comb += self.table.is_pending.eq(has_more | stored.owes_ack)

        t.put(FINISHED, writes=at("packets_placed") & at("late_data").length.any())
        packet = t.at(STORED, "late_data")
        m.d.comb += assign(
            self.transfer,
            valid=t.at(STORED, "kind").data,
            is_kept=t.at(STORED, "writes"),
            address=t.at(STORED, "address"),
            **copied(packet, "length", "ipv6"),
        )

    def _account(self, m: Module, t: Timeline) -> None:
        registers, state = self.registers, t.at(3, "state")
        m.d.comb += [registers.count(name, t.at(JUDGED, name)) for name in _FATES]
        m.d.comb += registers.count("buffers_refused", t.at(JUDGED, "refuses"))
        m.d.comb += self.command_done.eq(t.at(STORED, "kind").host)
        shown = {"base_psn": state.base, "buffers": t.at(3, "held"), "open": state.open}
        with m.If(t.at(3, "kind").host):
            m.d.sync += [registers["receiver", name].eq(value) for name, value in shown.items()]
