"""The sending half of every connection: its tables, and the pipeline around its rules."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream

from ...defs.pacer.settings import TIME_BITS
from ...defs.swift.events import MAX_ACKED
from ...defs.transport.settings import STAMP_BITS
from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram
from ..lib.streams import Fifo
from ..lib.timeline import Delayed, Timeline
from .bits import assign, copied, saturated
from .descriptors import Descriptors
from .dispatch import OUTPUT_DEPTH, Dispatcher, has_room
from .grants import GRANT_REGISTERS, Grants
from .hole_finder import HoleFinder
from .inbox import QUEUE_DEPTH, Input, always
from .layouts import MIN_MTU_BITS, TICKET_BITS, Layouts
from .message_times import MessageTimes
from .ports import flags, forward
from .sender_checks import (
    AnswerChecks,
    Checks,
    CompletionChecks,
    DepartureChecks,
    Operation,
    PostChecks,
    TimerChecks,
)
from .sender_rules import SenderRules
from .stages import COMPUTED, FETCHED, FINISHED, JUDGED, LOADED, STORED, Stage

_COMPLETIONS = 4 * QUEUE_DEPTH
_REGISTERS = ("initial_rto", "backoff", "retry_limit", "options", "send_psn", "first_cwnd")
_COUNTERS = (
    *("packets_sent", "retransmits", "probes", "timeouts", "failures", "aborts_sent"),
    *("answers_taken", "stale_answers", "wrong_peer_answers"),
    *("sends_refused", "descriptors_refused"),
)


class Sender(Component):
    """Cuts messages into packets, sends the lost ones again, and completes each message.

    A connection with something to send keeps descriptors in the pacer, and picks the packet
    when one departs, so a retransmission never queues behind new data. ``pool`` is how many the
    pacer is sure to take beyond each connection's first.

    Ports:
        posts, completions: the core's ``s_send`` and ``m_sent``.
        events, responses: to and from congestion control. ``is_unasked`` is the ``Grants``'.
        descriptors, departures: to and from the pacer; a departure may be a refusal.
        commands: the driver's; they do not wait. ``command_done`` pulses once ``status`` shows
            the row as the command found it.
        answers: ACKs and NACKs; they do not wait. ``answer_level`` counts those queued.
        packets, transfer: in one cycle, a packet's header fields and where its payload lies.
            They do not wait, and stop within 16 packets of a fall of ``may_send``.
        payload_read: pulses for each ``transfer``, in order, once memory has given all of it.
            A message completes only when none of its own is outstanding.
        is_frozen: the link is paused, so no probe or timeout falls due.
        ticks, now: the time, and in cycles. ``wakes`` and ``is_asleep`` are the ``Dispatcher``'s.
        config, counts: the registers and counters of their fields' names.
    """

    def __init__(self, layouts: Layouts, pool: int) -> None:
        self.layouts, self.pool = layouts, pool
        self.posts = In(stream.Signature(layouts.send))
        self.completions = Out(stream.Signature(layouts.sent))
        self.events = Out(stream.Signature(layouts.event))
        self.responses = In(stream.Signature(layouts.response))
        self.is_unasked = In(1)
        self.descriptors = Out(stream.Signature(layouts.descriptor))
        self.departures = In(stream.Signature(layouts.release))
        self.commands = In(stream.Signature(layouts.command))
        self.command_done = Out(1)
        self.status = Out(layouts.register("sender"))
        self.answers = In(stream.Signature(layouts.answer_in))
        self.answer_level = Out(range(QUEUE_DEPTH))
        self.packets = Out(stream.Signature(layouts.data_out))
        self.transfer = Out(layouts.transfer)
        self.may_send = In(1)
        self.payload_read = In(1)
        self.is_frozen = In(1)
        self.ticks = In(32)
        self.now = In(TIME_BITS * layouts.timed)
        self.wakes = In(1)
        self.is_asleep = Out(1)
        self.config = In(layouts.registers(*_REGISTERS, *GRANT_REGISTERS))
        self.counts = Out(flags(*_COUNTERS))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, layouts, settings = Module(), self.layouts, self.layouts.settings
        table = self._table(m)
        m.submodules.grants = grants = Grants(layouts)
        forward(m, self.responses, grants.responses)
        m.d.comb += grants.is_unasked.eq(self.is_unasked)
        m.d.comb += assign(grants.config, **copied(self.config, *GRANT_REGISTERS))
        m.d.comb += grants.connection.eq(table.addressed)
        m.submodules.packets = packets = Ram(layouts.packet, settings.connections * settings.window)
        slots = settings.connections * settings.messages
        m.submodules.messages = messages = Ram(layouts.message, slots)
        m.submodules.ends = ends = Ram(layouts.message_end, slots)
        m.submodules.hole_finder = finder = HoleFinder(layouts)
        descriptors, events = (self._queue(m, name) for name in ("descriptors", "events"))
        completions = self._queue(m, "completions", _COMPLETIONS)

        pipeline = Timeline(m, stage_names=Stage)
        op = self._operation(m, pipeline, table, grants.grant, (packets, messages, ends), finder)
        tickets_asked, tickets_read = Signal(TICKET_BITS), Signal(TICKET_BITS)
        times = MessageTimes(pipeline, op, layouts, self.now) if layouts.timed else None
        departure = DepartureChecks(pipeline, op, layouts, times.is_early if times else None)
        checks = Checks(
            PostChecks(pipeline, op, layouts),
            departure,
            AnswerChecks(pipeline, op, layouts),
            CompletionChecks(pipeline, op, tickets_asked, tickets_read),
            TimerChecks(pipeline, op, self.config, departure.window, self.is_frozen),
        )
        rules = SenderRules(m, op, checks, self.config, times)
        does = pipeline.carry(FINISHED, rules.does, reset=True)

        self._record(m, op, checks, rules.does, (packets, messages, ends))
        if times:
            m.d.comb += messages.write_data.time.eq(times.posted.finished)
        length = self._segment(m, pipeline, op, checks, does)
        stored: Any = Signal(layouts.sender, reset_less=True)
        m.d.sync += [stored.eq(rules.new), stored.events.eq(rules.new.events + rules.does.reports)]
        with m.If(rules.does.reports):
            count, is_duplicate = (
                rules.new.duplicates,
                op.kind.finished.answer & ~rules.does.snapshot,
            )
            m.d.sync += stored.duplicates.eq(Mux(is_duplicate, count + ~count.all(), 0))
        turns = Descriptors(m, pipeline, op, rules, layouts, self.pool, times)
        unpaid = turns.pay(length, stored, descriptors.i)
        self._space(m, op, table.departure)
        self._fence(m, op, rules.does, stored, tickets_asked, tickets_read)
        self._find_holes(m, pipeline, op, rules, finder, table.hole.i)
        self._report(m, pipeline, op, checks, rules.does, events.i)
        if layouts.reports_mtu:
            m.d.comb += events.i.payload.mtu.eq(rules.new.mtu)
        self._complete(m, op, rules.does, completions.i)
        self._account(m, op, checks, rules.does)

        is_owed = (stored.done != stored.tail) | stored.aborting | stored.abort_is_due
        m.d.comb += [table.next_state.eq(stored), table.next_state.unpaid.eq(unpaid)]
        m.d.comb += table.is_pending.eq(is_owed | stored.holding)
        # Each ACK brings a response, and with it a look at the timers and the new window.
        changes = grants.changes
        revisits = rules.does.revisits | turns.must_look_again
        revisits |= turns.could_ask_again & ~changes.valid
        m.d.sync += [
            table.visit.i.valid.eq(revisits | changes.valid),
            table.visit.i.payload.eq(Mux(revisits, op.connection.finished, changes.payload)),
            table.room.eq(has_room(events)),
            # Not the whole table's: a pacer may take no more until its refusals have been taken.
            turns.room.eq(descriptors.level < descriptors.depth - 3),
            # Each post that is taken has room to be refused, so no command waits for ``m_sent``.
            table.post.is_open.eq(has_room(completions, spare=QUEUE_DEPTH)),
            rules.may_complete.eq(has_room(completions, spare=QUEUE_DEPTH)),
        ]
        return m

    def _table(self, m: Module) -> Any:
        layouts = self.layouts
        table: Any = Dispatcher(
            layouts.settings.connections,
            layouts.sender,
            command=Input(layouts.command, (JUDGED,), waits=False),
            answer=Input(layouts.answer_in, (LOADED, JUDGED), False, lambda given: ~given.is_nack),
            hole=Input(layouts.hole, (LOADED,), waits=False),
            departure=Input(layouts.release, (FETCHED, STORED), shares=always),
            post=Input(layouts.send, (LOADED, FINISHED), shares=always),
        )
        m.submodules.table = table
        forward(m, self.commands, table.command.i)
        forward(m, self.answers, table.answer.i)
        forward(m, self.departures, table.departure.i)
        forward(m, self.posts, table.post.i)
        m.d.comb += [
            self.answer_level.eq(table.answer.level),
            table.wakes.eq(self.wakes),
            self.is_asleep.eq(table.is_asleep),
        ]
        return table

    def _queue(self, m: Module, name: str, depth: int = OUTPUT_DEPTH) -> Fifo:
        port = getattr(self, name)
        m.submodules[f"{name}_queue"] = queue = Fifo(port.payload.shape(), depth)
        forward(m, queue.o, port)
        return queue

    def _operation(
        self,
        m: Module,
        pipeline: Timeline,
        table: Any,
        granted: Any,
        rams: tuple[Ram, Ram, Ram],
        finder: HoleFinder,
    ) -> Operation:
        carry, layouts, row = pipeline.carry, self.layouts, table.state
        packets, messages, ends = rams
        base = row.base[: layouts.near_psn]
        psn = Mux(table.kind.hole, table.hole.early.psn, Mux(row.retry, row.retry_psn, base))
        kind = carry(LOADED, table.kind, reset=True)
        connection = carry(LOADED, table.connection)
        state = carry(LOADED, row)
        grant = carry(LOADED, granted)
        time = carry(LOADED, self.ticks)
        now = carry(LOADED, self.ticks[:STAMP_BITS])
        examined = carry(LOADED, named(m, psn, "examined"))
        place = carry(LOADED, (examined.loaded - base)[: len(base)])
        slot = carry(LOADED, named(m, Mux(row.retry, row.retry_slot, row.sending), "slot"))
        m.d.comb += [
            packets.read_address.eq(Cat(examined.loaded[: layouts.window_bits], table.connection)),
            messages.read_address.eq(Cat(slot.loaded[:-1], table.connection)),
            ends.read_address.eq(Cat(row.done[:-1], table.connection)),
            finder.connection.eq(table.addressed),
            finder.place.eq(place.computed),
        ]
        is_missing = carry(FETCHED, finder.is_missing)
        oldest = carry(COMPUTED, ends.read_data)
        packet = carry(COMPUTED, packets.read_data)
        message = carry(COMPUTED, messages.read_data)
        answer = carry(LOADED, table.answer.early)
        departure = carry(FETCHED, table.departure.early)
        return Operation(
            kind=kind,
            connection=connection,
            state=state,
            grant=grant,
            time=time,
            now=now,
            examined=examined,
            place=place,
            is_missing=is_missing,
            packet=packet,
            slot=slot,
            message=message,
            oldest=oldest,
            command=carry(JUDGED, table.command.early),
            answer=answer,
            late_answer=carry(JUDGED, table.answer.late),
            departure=departure,
            late_departure=carry(STORED, table.departure.late),
            post=carry(LOADED, table.post.early),
            late_post=carry(FINISHED, table.post.late),
        )

    def _record(
        self, m: Module, op: Operation, checks: Checks, does: Any, rams: tuple[Ram, Ram, Ram]
    ) -> None:
        packets, messages, ends = rams
        old, connection, post = op.state.finished, op.connection.finished, checks.post
        place = checks.departure.psn.finished[: self.layouts.window_bits]
        m.d.comb += [
            packets.write_enable.eq(does.sends),
            packets.write_address.eq(Cat(place, connection)),
        ]
        for ram in (messages, ends):
            m.d.comb += [
                ram.write_enable.eq(does.posts),
                ram.write_address.eq(Cat(old.tail[:-1], connection)),
                ram.write_data.last_psn.eq(post.last_psn.finished),
            ]
        m.d.comb += ends.write_data.tag.eq(op.late_post.finished.tag)
        m.d.comb += assign(
            packets.write_data, at=op.now.finished, resent=old.retry, slot=op.slot.finished
        )
        m.d.comb += assign(
            messages.write_data,
            address=op.late_post.finished.address,
            first_psn=post.first_psn.finished,
            last_length=post.last_length.finished,
        )
        if self.layouts.verbs:
            m.d.comb += assign(messages.write_data, verb=op.late_post.finished.verb, rsn=old.rsn)

    def _segment(
        self, m: Module, pipeline: Timeline, op: Operation, checks: Checks, does: Delayed
    ) -> Delayed:
        """Returns the length of the packet's payload. An abort is a packet of no message."""
        carry, found, state = pipeline.carry, checks.departure, op.state.judged
        size = Mux(found.is_last.judged, op.message.judged.last_length, checks.post.mtu.judged)
        length = carry(JUDGED, Mux(state.open, size, 0))
        index = Mux(state.open, found.index.judged, 0)
        offset = carry(JUDGED, (index << state.mtu << MIN_MTU_BITS)[:32])
        is_last = carry(JUDGED, state.open & found.is_last.judged)
        address = carry(FINISHED, op.message.finished.address + offset.finished)
        leaves = carry(FINISHED, does.finished.sends | does.finished.aborts, reset=True)

        m.d.comb += self.packets.valid.eq(leaves.stored)
        m.d.comb += assign(
            self.packets.payload,
            **copied(op.late_departure.stored, "label", "path"),
            connection=op.connection.stored,
            incarnation=op.state.stored.incarnation,
            psn=found.psn.stored,
            rsn=found.rsn.stored,
            slot=op.slot.stored[:-1],
            offset=offset.stored,
            length=length.stored,
            last=is_last.stored,
            abort=does.stored.aborts,
            ack_request=does.stored.ack_request,
            t1=op.time.stored,
        )
        if self.layouts.verbs:
            packet, message = self.packets.payload, op.message.stored
            m.d.comb += assign(packet, rsn=Mux(does.stored.aborts, 0, message.rsn))
            m.d.comb += packet.verb.eq(Mux(does.stored.aborts, 0, message.verb.as_value()))
        m.d.comb += assign(self.transfer, valid=leaves.stored, is_kept=1, ipv6=op.state.stored.ipv6)
        m.d.comb += assign(self.transfer, address=address.stored, length=length.stored)
        return length

    def _space(self, m: Module, op: Operation, departures: Any) -> None:
        """Starts departures no faster than twice what the bus carries, by the latest one's length.

        ``may_send`` falls too late to stop a burst. Its packets would share a timestamp yet leave
        far apart, and the last would seem lost once the first had arrived.
        """
        gap_cycles = Signal(self.layouts.beats)
        wait_cycles = Signal.like(gap_cycles)
        m.d.sync += wait_cycles.eq(
            Mux(departures.picked, gap_cycles, wait_cycles - wait_cycles.any())
        )
        with m.If(op.kind.stored.departure):
            m.d.sync += gap_cycles.eq(self.transfer.length[self.layouts.lane_bits + 1 :])
            with m.If(~self.transfer.valid):
                m.d.sync += [gap_cycles.eq(0), wait_cycles.eq(0)]
        is_due = Mux(departures.picked, gap_cycles == 0, wait_cycles[1:] == 0)
        m.d.sync += departures.allowed.eq(self.may_send & is_due)

    def _fence(
        self, m: Module, op: Operation, does: Any, stored: Any, asked: Signal, read: Signal
    ) -> None:
        """An ACK shows that a packet has been read once, but not that it is no longer read."""
        m.d.sync += [
            asked.eq(asked + (does.sends | does.aborts)),
            read.eq(read + self.payload_read),
        ]
        with m.If(does.sends):
            m.d.sync += stored.last_read.eq(asked)
            with m.If(op.state.finished.retry):
                m.d.sync += assign(stored, fence=asked, is_fenced=1)

    def _find_holes(
        self,
        m: Module,
        pipeline: Timeline,
        op: Operation,
        rules: SenderRules,
        finder: HoleFinder,
        holes: Any,
    ) -> None:
        """ACKs may overtake a hole on its way round, so its operation looks at the bitmap again."""
        is_command, given = op.kind.judged.command, op.late_answer.judged.bitmap
        bitmap = pipeline.carry(JUDGED, Mux(is_command, 0, given))
        does, connection, kind = rules.does, op.connection.finished, op.kind.finished
        found = op.state.finished.base[: self.layouts.near_psn] + finder.next_hole
        m.d.sync += holes.valid.eq(does.searches)
        m.d.comb += [
            holes.payload.connection.eq(op.connection.stored),
            holes.payload.psn.eq(registered(m, found, "hole", reset=False)),
            finder.snapshots.valid.eq(does.snapshot | kind.command & does.reports),
            *assign(finder.snapshots.payload, connection=connection, bitmap=bitmap.finished),
        ]
        searches = Signal(range(QUEUE_DEPTH + 1))
        m.d.sync += searches.eq(searches + does.searches - kind.hole)
        m.d.sync += rules.may_search.eq(searches < QUEUE_DEPTH - 4)

    def _report(
        self, m: Module, pipeline: Timeline, op: Operation, checks: Checks, does: Any, events: Any
    ) -> None:
        kind, answer, found = op.kind.judged, op.late_answer.judged, checks.answer
        shift = self.layouts.settings.cc_shift
        event: Any = Signal(self.layouts.event, reset_less=True)
        m.d.sync += [event.eq(0), event.t4.eq(op.time.judged << shift)]
        with m.If(kind.answer):
            times = {"t1": answer.echo.t1, "t2": answer.echo.t2, "t3": answer.t3, "t4": answer.t4}
            m.d.sync += assign(event, **{name: time << shift for name, time in times.items()})
            m.d.sync += assign(event, **copied(answer.echo, "hops", "path", "telemetry"))
        with m.If(kind.command):
            m.d.sync += event.cwnd.eq(self.config.first_cwnd)
        marks = pipeline.carry(FETCHED, saturated(op.answer.fetched.marks, MAX_ACKED.bit_length()))
        arrived, marked = found.arrived.judged[:-1], marks.judged
        with m.If(found.is_ack.judged & found.gains.judged):
            m.d.sync += assign(event, acked=arrived, marked=Mux(marked < arrived, marked, arrived))
        m.d.comb += [events.valid.eq(does.reports), events.payload.eq(event)]
        m.d.comb += assign(events.payload, flow=op.connection.finished, kind=does.event)

    def _complete(self, m: Module, op: Operation, does: Any, completions: Any) -> None:
        m.d.comb += completions.valid.eq(does.completes)
        m.d.comb += assign(
            completions.payload,
            connection=op.connection.finished,
            tag=Mux(does.refuses, op.late_post.finished.tag, op.oldest.finished.tag),
            status=does.status,
        )

    def _account(self, m: Module, op: Operation, checks: Checks, does: Any) -> None:
        kind, found = op.kind.finished, checks.answer
        m.d.comb += assign(
            self.counts,
            packets_sent=does.sends,
            retransmits=does.sends & op.state.finished.retry,
            probes=does.probes,
            timeouts=does.times_out,
            failures=does.fails,
            aborts_sent=does.aborts,
            answers_taken=kind.answer & found.is_heard.finished,
            stale_answers=kind.answer & ~found.is_current.finished,
            wrong_peer_answers=kind.answer & found.is_current.finished & ~found.is_heard.finished,
            sends_refused=does.refuses,
            descriptors_refused=kind.departure & op.departure.finished.refused,
        )
        m.d.comb += self.command_done.eq(registered(m, kind.command, "sender_commanded"))
        state = op.state.computed
        with m.If(op.kind.computed.command):
            m.d.sync += assign(
                self.status,
                **copied(state, "incarnation", "outstanding", "open"),
                next_psn=state.next,
                window=checks.departure.window.computed,
                messages=checks.post.held.computed,
                status=Mux(state.open, 0, state.flush_status),
            )
