"""The receiving half of every connection: what to keep, where, and when to answer."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream

from ...defs.transport.registers import Op
from ...defs.transport.settings import STAMP_BITS
from ...defs.transport.work import Status
from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram
from ..lib.timeline import Timeline
from .bits import assign, copied
from .dispatch import Dispatcher
from .inbox import QUEUE_DEPTH, Input, always
from .layouts import OUTCOME, Layouts, takes_buffer
from .ports import flags, forward
from .receiver_checks import BufferChecks, Checks, Fates, Operation, TimerChecks, WindowChecks
from .stages import COMPUTED, FETCHED, FINISHED, JUDGED, LOADED, Stage

_REGISTERS = ("ack_every", "ack_delay", "receive_timeout", "options", "receive_psn")
_COUNTERS = (*Fates.COUNTED, "buffers_refused", "answers_deferred", "receive_timeouts")


class Receiver(Component):
    """Finds each packet's place in a posted buffer, answers it, and completes the buffers.

    Only ``posts`` waits. Hold the other inputs back by ``packet_level``, and the outputs by
    ``room`` and ``answer_fits``.

    Ports:
        posts: the core's ``s_receive``.
        commands: the driver's. ``command_done`` pulses once ``status`` shows the row as the
            command found it.
        packets: the headers of sound data packets. ``packet_level`` counts those queued.
        transfer: for each of them, in order, whether its payload is kept and where it belongs.
        commits: in the same cycle, what must wait for that write and all before it.
        room: operations may start.
        answers: ACKs and NACKs, in the same cycle too. While ``answer_fits`` is low ACKs are put
            off and nothing else is, so that a paused output cannot block the input.
        access, is_allowed: with verbs, the core's.
        ticks: the time. ``is_asleep`` is the ``Dispatcher``'s.
        config, counts: the registers and counters of their fields' names.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        self.posts = In(stream.Signature(layouts.work))
        self.commands = In(stream.Signature(layouts.command))
        self.command_done = Out(1)
        self.status = Out(layouts.register("receiver"))
        self.packets = In(stream.Signature(layouts.data_in))
        self.packet_level = Out(range(QUEUE_DEPTH))
        self.transfer = Out(layouts.transfer)
        self.commits = Out(stream.Signature(layouts.commit))
        self.room = In(1)
        self.answers = Out(stream.Signature(layouts.answer))
        self.answer_fits = In(1)
        if layouts.verbs:
            self.access = Out(layouts.access)
            self.is_allowed = In(1)
        self.ticks = In(32)
        self.is_asleep = Out(1)
        self.config = In(layouts.registers(*_REGISTERS))
        self.counts = Out(flags(*_COUNTERS))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, layouts, settings = Module(), self.layouts, self.layouts.settings
        table, slots = self._table(m), settings.connections * settings.messages
        m.submodules.buffers = buffers = Ram(layouts.buffer, slots)
        m.submodules.tags = tags = Ram(settings.tag_bits, slots)
        m.submodules.endings = endings = Ram(layouts.ending, slots)

        pipeline = Timeline(m, stage_names=Stage)
        op = self._operation(m, pipeline, table, buffers, tags, endings)
        window = WindowChecks(m, pipeline, op, layouts)
        room = BufferChecks(pipeline, op, layouts, self.is_allowed if layouts.verbs else None)
        if layouts.verbs:
            m.d.comb += assign(self.access, **copied(op.packet.loaded.verb, "key", "address"))
            m.d.comb += assign(self.access, connection=table.connection, length=room.reach.loaded)
        timers = TimerChecks(pipeline, op, self.config, room.is_waiting)
        checks = Checks(window, room, timers, Fates(pipeline, op, window, room))
        new = self._judge(m, op, checks)
        stored: Any = Signal(layouts.receiver, reset_less=True)
        commit: Any = Signal(layouts.commit, reset_less=True)
        m.d.sync += stored.eq(new)
        m.d.comb += [table.next_state.eq(stored), self.commits.payload.eq(commit)]

        self._record(m, op, checks, buffers, tags, endings)
        releases = self._answer(m, pipeline, op, checks, new, stored)
        completes = self._complete(m, pipeline, op, checks, new, stored, commit.completion)
        self._place(m, pipeline, op, checks, commit, completes, releases)
        self._account(m, op, checks)

        # An operation completes one buffer, so come back if there may be another.
        is_waiting = named(m, stored.head != stored.tail, "is_waiting")
        has_more = stored.flushing.any() | stored.ended.any() | stored.aborted & is_waiting
        has_more = named(m, has_more, "has_more")
        has_changed = registered(m, completes | op.kind.finished.command, "has_changed")
        is_timed = registered(m, self.config.receive_timeout.any(), "is_timed")
        m.d.sync += table.visit.i.valid.eq(has_changed & has_more)
        m.d.sync += table.visit.i.payload.eq(op.connection.stored)
        m.d.comb += table.is_pending.eq(has_more | stored.owes_ack | is_timed & is_waiting)
        m.d.comb += table.wakes.eq(is_timed & ~registered(m, is_timed, "was_timed"))
        return m

    def _table(self, m: Module) -> Any:
        layouts = self.layouts
        table: Any = Dispatcher(
            layouts.settings.connections,
            layouts.receiver,
            command=Input(layouts.command, (JUDGED,), waits=False),
            packet=Input(layouts.data_in, (LOADED, JUDGED), waits=False, shares=always),
            post=Input(layouts.work, (FINISHED,), shares=always),
        )
        m.submodules.table = table
        forward(m, self.commands, table.command.i)
        forward(m, self.packets, table.packet.i)
        forward(m, self.posts, table.post.i)
        m.d.comb += [
            self.packet_level.eq(table.packet.level),
            table.room.eq(self.room),
            self.is_asleep.eq(table.is_asleep),
        ]
        return table

    def _operation(
        self, m: Module, pipeline: Timeline, table: Any, buffers: Ram, tags: Ram, endings: Ram
    ) -> Operation:
        carry, row = pipeline.carry, table.state
        place = (row.head + table.packet.early.rsn - row.rsn)[: self.layouts.ring_bits]
        kind = carry(LOADED, table.kind, reset=True)
        connection = carry(LOADED, table.connection)
        state = carry(LOADED, row)
        now = carry(LOADED, self.ticks[:STAMP_BITS])
        slot = carry(LOADED, named(m, place, "slot"))
        oldest = Cat(row.done[:-1], table.connection)
        m.d.comb += buffers.read_address.eq(Cat(slot.loaded, table.connection))
        m.d.comb += [tags.read_address.eq(oldest), endings.read_address.eq(oldest)]
        buffer = carry(COMPUTED, buffers.read_data)
        tag = carry(COMPUTED, tags.read_data)
        ending = carry(COMPUTED, endings.read_data)
        packet = carry(LOADED, table.packet.early)
        late_packet = carry(JUDGED, table.packet.late)
        return Operation(
            kind=kind,
            connection=connection,
            state=state,
            now=now,
            slot=slot,
            buffer=buffer,
            tag=tag,
            ending=ending,
            command=carry(JUDGED, table.command.early),
            packet=packet,
            late_packet=late_packet,
            post=carry(FINISHED, table.post.early),
        )

    def _judge(self, m: Module, op: Operation, checks: Checks) -> Any:
        """The row during ``FINISHED``, but for what an answer or a completion changes."""
        old, packet, window = op.state.judged, op.late_packet.judged, checks.window
        fates, buffers = checks.fates, checks.buffers
        new: Any = Signal(self.layouts.receiver, name="judged_state", reset_less=True)
        m.d.sync += new.eq(old)
        with m.If(fates.is_heard.judged):
            m.d.sync += new.echo.eq(packet.echo)
        with m.If(fates.is_heard.judged | ~buffers.is_waiting.judged):
            m.d.sync += new.heard_at.eq(op.now.judged)
        with m.If(fates.packets_placed.judged):
            may_end = window.is_base.judged & (packet.last | buffers.has_endings.judged)
            if self.layouts.verbs:  # a write's last packet may wait behind the hole, unrecorded
                may_end |= window.is_base.judged & window.has_holes.judged
            m.d.sync += assign(
                new,
                base=old.base + window.slide.judged,
                bitmap=window.coarse.judged >> window.slide.judged[:3],
                started=old.started | takes_buffer(packet) << op.slot.judged,
                ended=old.ended | _ends_buffer(packet) << op.slot.judged,
                marks=old.marks + (packet.is_marked & ~old.marks.all()),
                unanswered=old.unanswered + ~old.unanswered.all(),
                owes_ack=1,
                answer_at=Mux(old.owes_ack, old.answer_at, checks.timers.answer_at.judged),
                is_uncommitted=old.is_uncommitted | may_end,
            )
        with m.If(buffers.posts.judged):
            m.d.sync += new.tail.eq(old.tail + 1)
        with m.If(fates.aborts_taken.judged | checks.timers.times_out.judged):
            m.d.sync += assign(new, open=0, aborted=1)
        is_command, code = op.kind.judged.command, op.command.judged.op
        with m.If(is_command & (code != Op.QUERY)):
            m.d.sync += assign(new, open=code == Op.OPEN, aborted=0, flushing=buffers.held.judged)
            m.d.sync += assign(new, head=old.tail, started=0, ended=0)
            m.d.sync += assign(new, owes_ack=0, unanswered=0, marks=0)
        with m.If(is_command & (code == Op.OPEN)):
            m.d.sync += assign(new, base=self.config.receive_psn, bitmap=0, rsn=0)
            m.d.sync += assign(new, incarnation=self.config.options.incarnation, is_uncommitted=1)
        return new

    def _record(
        self, m: Module, op: Operation, checks: Checks, buffers: Ram, tags: Ram, endings: Ram
    ) -> None:
        connection, post, packet = op.connection.finished, op.post.finished, op.late_packet.finished
        for ram in (buffers, tags):
            m.d.comb += ram.write_enable.eq(checks.buffers.posts.finished)
            m.d.comb += ram.write_address.eq(Cat(op.state.finished.tail[:-1], connection))
        m.d.comb += [
            *assign(buffers.write_data, address=post.address, capacity=post.length),
            tags.write_data.eq(post.tag),
            endings.write_enable.eq(checks.fates.packets_placed.finished & _ends_buffer(packet)),
            endings.write_address.eq(Cat(op.slot.finished, connection)),
            *assign(endings.write_data, psn=packet.psn, length=checks.buffers.reach.finished),
        ]
        if self.layouts.verbs:
            m.d.comb += assign(endings.write_data.verb, **copied(packet.verb, *OUTCOME.members))

    def _answer(
        self, m: Module, pipeline: Timeline, op: Operation, checks: Checks, new: Any, stored: Any
    ) -> Any:
        """Returns whether an answer that waits for memory is being given, during ``FINISHED``."""
        carry, fates, window, timers = pipeline.carry, checks.fates, checks.window, checks.timers
        is_urgent = op.late_packet.judged.ack_request | timers.is_enough.judged
        is_urgent |= ~window.is_base.judged | window.has_holes.judged
        is_prompted = fates.duplicates.judged | fates.out_of_window.judged
        is_prompted |= op.kind.judged.visit & timers.is_due.judged
        acks = carry(JUDGED, fates.packets_placed.judged & is_urgent | is_prompted, reset=True)
        has_ended = carry(JUDGED, fates.is_heard.judged & ~fates.is_ours.judged)
        is_refused = fates.not_ready.judged | fates.out_of_bounds.judged
        nacks = carry(JUDGED, is_refused | has_ended.judged, reset=True)

        is_owed = acks.finished | nacks.finished
        is_given = named(m, is_owed & self.answer_fits, "is_given")
        answer: Any = Signal(self.layouts.answer, reset_less=True)
        m.d.comb += self.answers.payload.eq(answer)
        m.d.sync += self.answers.valid.eq(is_given)
        m.d.sync += assign(
            answer,
            **copied(new, "incarnation", "base", "echo"),
            connection=op.connection.finished,
            out_of_window=fates.out_of_window.finished,
            not_ready=fates.not_ready.finished,
            aborted=has_ended.finished,
            marks=Mux(nacks.finished, 0, new.marks),
            has_holes=new.bitmap.any(),
            is_nack=nacks.finished,
            detail=new.bitmap,
            waits=new.is_uncommitted,
        )
        with m.If(nacks.finished):
            m.d.sync += answer.detail[:32].eq(op.late_packet.finished.psn)
        with m.If(is_given):
            m.d.sync += stored.is_uncommitted.eq(0)
        with m.If(acks.finished & self.answer_fits):
            m.d.sync += assign(stored, owes_ack=0, unanswered=0, marks=0)
        with m.Elif(acks.finished):
            m.d.sync += assign(stored, owes_ack=1, answer_at=op.now.finished)
        m.d.comb += self.counts.answers_deferred.eq(is_owed & ~self.answer_fits)
        return is_given & new.is_uncommitted

    def _complete(
        self,
        m: Module,
        pipeline: Timeline,
        op: Operation,
        checks: Checks,
        new: Any,
        stored: Any,
        completion: Any,
    ) -> Any:
        """Returns whether a buffer completes, during ``FINISHED``."""
        carry, old, buffers = pipeline.carry, op.state.judged, checks.buffers
        packet, ending = op.late_packet.judged, op.ending.judged
        ends_oldest = checks.fates.packets_placed.judged & _ends_buffer(packet)
        ends_oldest &= buffers.is_oldest.judged
        length = carry(JUDGED, Mux(ends_oldest, buffers.reach.judged, ending.length))
        # The message is whole once the base has passed its last packet.
        window, count = checks.window, self.layouts.count
        ahead = carry(FETCHED, (op.ending.fetched.psn - op.state.fetched.base)[:STAMP_BITS])
        is_near = checks.fates.packets_placed.judged & (ahead.judged[count:] == 0)
        is_passed = ahead.judged[-1] | is_near & (ahead.judged[:count] < window.slide.judged)
        has_ended = old.ended.bit_select(old.head[:-1], 1)
        is_whole = carry(JUDGED, Mux(ends_oldest, window.is_base.judged, has_ended & is_passed))

        kind, is_flushing = op.kind.finished, new.flushing.any()
        refuses = buffers.refuses.finished  # which takes the port from a packet beside it
        may_complete = (kind.visit | kind.packet) & ~refuses
        flushes = named(m, may_complete & is_flushing, "flushes")
        is_lost = new.aborted & buffers.is_waiting.finished
        retires = named(m, may_complete & ~is_flushing & (is_whole.finished | is_lost), "retires")
        with m.If(flushes):
            m.d.sync += assign(stored, done=new.done + 1, flushing=new.flushing - 1)
        with m.If(retires):
            others = ~(Const(1) << new.head[:-1])
            m.d.sync += assign(stored, done=new.done + 1, head=new.head + 1, rsn=new.rsn + 1)
            m.d.sync += assign(stored, started=new.started & others, ended=new.ended & others)
        refusal = Mux(new.open, Status.QUEUE_FULL, Status.NOT_OPEN)
        outcome = Mux(is_whole.finished, Status.OK, Status.PEER_LOST)
        m.d.sync += assign(
            completion,
            connection=op.connection.finished,
            tag=Mux(refuses, op.post.finished.tag, op.tag.finished),
            status=Mux(refuses, refusal, Mux(is_flushing, Status.CLOSED, outcome)),
            length=length.finished,
        )
        if self.layouts.verbs:
            own = Cat(packet.verb[name] for name in OUTCOME.members)
            verb = carry(JUDGED, Mux(ends_oldest, own, ending.verb.as_value()))
            m.d.sync += completion.verb.eq(verb.finished)
        return named(m, flushes | retires | refuses, "completes")

    def _place(
        self,
        m: Module,
        pipeline: Timeline,
        op: Operation,
        checks: Checks,
        commit: Any,
        completes: Any,
        releases: Any,
    ) -> None:
        is_placed, packet = checks.fates.packets_placed.finished, op.late_packet.finished
        opens = pipeline.carry(JUDGED, op.kind.judged.command & (op.command.judged.op == Op.OPEN))
        m.d.sync += assign(
            commit,
            writes=is_placed & packet.length.any(),
            is_first=is_placed & checks.buffers.is_first.finished,
            slot=op.slot.finished,
            sender_slot=packet.slot,
            opens=opens.finished,
            releases=releases,
            completes=completes,
            done_slot=op.state.finished.head[:-1],
        )
        is_needed = registered(m, is_placed | opens.finished | releases, "is_needed")
        m.d.comb += self.commits.valid.eq(is_needed | registered(m, completes, "has_completed"))
        m.d.comb += assign(
            self.transfer,
            valid=op.kind.stored.packet,
            is_kept=commit.writes,
            address=checks.buffers.address.stored,
            **copied(op.late_packet.stored, "length", "ipv6"),
        )

    def _account(self, m: Module, op: Operation, checks: Checks) -> None:
        m.d.comb += assign(
            self.counts,
            **{name: getattr(checks.fates, name).judged for name in Fates.COUNTED},
            buffers_refused=checks.buffers.refuses.judged,
            receive_timeouts=checks.timers.times_out.judged,
        )
        m.d.comb += self.command_done.eq(op.kind.stored.command)
        state, held = op.state.computed, checks.buffers.held.computed
        with m.If(op.kind.computed.command):
            m.d.sync += assign(self.status, base_psn=state.base, buffers=held, open=state.open)


def _ends_buffer(packet: Any) -> Any:
    return packet.last & takes_buffer(packet)
