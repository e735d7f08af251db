"""What each operation does to the sending half of a connection."""

from typing import Any

from amaranth import Module, Mux, Signal

from ...defs.swift.events import EventKind
from ...defs.transport.registers import Op
from ...defs.transport.work import Status
from ..lib.logic import struct
from .bits import assign, copied
from .message_times import MessageTimes
from .sender_checks import Checks, Operation

SMALL_WINDOW = 2
"""Up to here every packet asks for an ACK."""

_EFFECTS = struct(
    posts=1,
    refuses=1,
    sends=1,
    aborts=1,
    ack_request=1,
    snapshot=1,
    searches=1,
    revisits=1,
    reports=1,
    event=2,
    completes=1,
    status=3,
    probes=1,
    times_out=1,
    fails=1,
)


class SenderRules:
    """Decides during ``JUDGED``. A cycle later ``new`` is the state and ``does`` the effects.

    One operation may be a departure, an ACK and a post at once. All three are judged on the old
    state, and the rules run in that order, so the ACK's fields allow for the packet that left.
    """

    def __init__(
        self, m: Module, op: Operation, checks: Checks, config: Any, times: MessageTimes | None
    ) -> None:
        self.m, self.op, self.checks, self.config, self.times = m, op, checks, config, times
        self.old, self.now, self.kind = op.state.judged, op.now.judged, op.kind.judged
        self.new: Any = Signal(self.old.shape(), name="judged_state", reset_less=True)
        self.does: Any = Signal(_EFFECTS, name="effects")
        self.may_search, self.may_complete = Signal(), Signal()
        self._is_ending = Signal()
        self._has_verbs = "verb" in op.post.loaded.shape().members

        old, kind, is_reading = self.old, self.kind, checks.completion.is_reading.judged
        m.d.sync += [self.new.eq(old), self.new.is_fenced.eq(is_reading), self.does.eq(0)]
        with m.If(kind.departure):
            self._depart()
        with m.If(kind.answer):
            self._answer()
        self._post()
        with m.If(kind.hole):
            self._set(searching=0, mending=0)
        with m.If(kind.visit):
            self._visit()
        with m.If(checks.timers.examines.judged):
            self._examine()
        with m.If(checks.timers.gives_up.judged):
            self._fail(Status.RETRY_LIMIT)
        with m.If(kind.command):
            self._command()
        with m.If(self._is_ending):
            self._set(open=0, flushing=checks.post.held.judged, sending=old.tail, retry=0)
            self._set(fence=old.last_read, is_fenced=1)
            self._do(revisits=1)
        # A refusal takes the port, and a retransmission is about to read its message.
        is_put_off = checks.post.refuses.judged | checks.departure.resends.judged
        is_put_off |= checks.timers.gives_up.judged
        with m.If(checks.completion.may_complete.judged & self.may_complete & ~is_put_off):
            self._complete()
        with m.If(kind.command & (op.command.judged.op == Op.OPEN)):
            self._open()

    def _set(self, **fields: Any) -> None:
        self.m.d.sync += assign(self.new, **fields)

    def _do(self, **effects: Any) -> None:
        self.m.d.sync += assign(self.does, **effects)

    def _end(self, status: Status) -> None:
        self.m.d.comb += self._is_ending.eq(1)
        self._set(flush_status=status)

    def _fail(self, status: Status, tells_peer: Any = 1) -> None:
        self._end(status)
        self._set(aborting=tells_peer, abort_is_due=tells_peer, timeouts=0)
        self._do(fails=1)

    def _search(self) -> None:
        with self.m.If(self.may_search & (~self.old.searching | self.kind.hole)):
            self._set(searching=1, mending=self.old.mending)
            self._do(searches=1)

    def _command(self) -> None:
        with self.m.If(self.op.command.judged.op != Op.QUERY):
            self._set(aborting=0)  # an abort that is due still leaves
            with self.m.If(self.old.open):
                self._end(Status.CLOSED)

    def _open(self) -> None:
        psn, long_ago = self.config.send_psn, self.checks.timers.long_ago.judged
        self._set(**copied(self.config.options, "incarnation", "mtu", "ipv6"))
        self._set(open=1, rsn=0, base=psn, next=psn, last_posted=psn - 1, outstanding=0, missing=0)
        self._set(measured=0, rtt=0, newest=long_ago, lost_by=long_ago)
        self._set(may_probe=0, holding=0, throttled=0, timeouts=0, abort_is_due=0)
        self._do(reports=1, event=EventKind.OPEN)

    def _post(self) -> None:
        post, old = self.checks.post, self.old
        if self.times:
            is_ahead = post.accepts.judged & self.times.post_is_ahead.judged
            self._set(is_timed=is_ahead | old.is_timed & (old.sending != old.tail))
        with self.m.If(post.accepts.judged):
            self._set(tail=self.old.tail + 1, last_posted=post.last_psn.judged)
            self._do(posts=1)
            if self._has_verbs:
                self._set(rsn=self.old.rsn + post.takes_buffer.judged)
        with self.m.If(post.refuses.judged):
            self._do(refuses=1, completes=1)
            self._do(status=Mux(self.old.open, Status.QUEUE_FULL, Status.NOT_OPEN))

    def _depart(self) -> None:
        """The pacer lets the connection send: a lost packet first, within the window too."""
        m, old, found = self.m, self.old, self.checks.departure
        self._set(in_pacer=old.in_pacer - old.in_pacer.any())
        self._set(retry=old.retry & self.op.departure.judged.refused)
        with m.If(found.resends.judged):
            self._do(sends=1, ack_request=1)
            self._search()
            self._set(mending=old.searching | self.may_search)
        with m.If(found.sends_new.judged):
            self._set(next=old.next + 1, outstanding=old.outstanding + 1, missing=old.missing + 1)
            self._set(active_at=self.now, may_probe=1)
            with m.If(found.is_last.judged):
                self._set(sending=old.sending + 1)
                if not self._has_verbs:
                    self._set(rsn=old.rsn + 1)
            has_none_behind = found.is_only_message.judged | (old.is_timed if self.times else 0)
            is_final = found.is_last.judged & has_none_behind
            self._do(sends=1, ack_request=is_final | (found.window.judged <= SMALL_WINDOW))
        with m.If(found.may_abort.judged):
            self._set(abort_is_due=0, active_at=self.now)
            with m.If(~old.timeouts[-1]):
                self._set(timeouts=old.timeouts + 1)
            self._do(aborts=1)

    def _answer(self) -> None:
        m, old, found = self.m, self.old, self.checks.answer
        answer, late = self.op.answer.judged, self.op.late_answer.judged
        is_sane, is_after_loss = found.is_sane.judged, found.is_after_loss.judged
        self._do(reports=found.is_report.judged, event=EventKind.ACK)
        with m.If(found.is_ack.judged):
            with m.If(found.gains.judged | found.advances.judged):
                sent = self.checks.departure.sends_new.judged
                self._set(outstanding=found.left.judged + sent, missing=found.missing.judged + sent)
                self._set(base=answer.psn, failed=late.failed, timeouts=0)
                self._do(snapshot=1)
                with m.If(found.covers_retry.judged):
                    self._set(retry=0)
                with m.If(~old.holding):
                    self._set(active_at=self.now, may_probe=1, throttled=0)
            with m.If(found.is_newer.judged & is_sane):
                self._set(newest=late.echo.t1, rtt=found.rtt.judged, measured=1)
            with m.If(answer.out_of_window & is_after_loss & is_sane):
                self._set(lost_by=late.echo.t1)
        with m.If(found.confirms_abort.judged):
            self._set(aborting=0, abort_is_due=0)
        # A refusal counts once all before it has completed. Its packet is sent again until then.
        oldest = self.checks.completion
        is_early = oldest.has_left.judged & oldest.was_delivered.judged
        with m.If(found.is_error.judged & (answer.aborted | ~is_early)):
            self._fail(Status.REMOTE_ERROR, tells_peer=~answer.aborted)
        with m.If(found.is_not_ready.judged & is_after_loss):
            self._set(holding=1, throttled=1, active_at=found.resume_at.judged, lost_by=self.now)
            self._set(retry=0, may_probe=0, timeouts=0)

    def _visit(self) -> None:
        m, timers = self.m, self.checks.timers
        with m.If(timers.newest_is_stale.judged):
            self._set(newest=timers.long_ago.judged)
        with m.If(timers.loss_is_stale.judged):
            self._set(lost_by=timers.long_ago.judged)
        with m.If(self.old.holding & timers.hold_is_over.judged):
            self._set(holding=0)
            self._do(revisits=1)
        with m.If(self.old.aborting & timers.abort_has_expired.judged):
            self._set(abort_is_due=1)

    def _examine(self) -> None:
        m, timers, is_oldest = self.m, self.checks.timers, self.kind.visit
        packet = self.op.packet.judged
        self._set(retry=1, retry_psn=self.op.examined.judged, retry_slot=packet.slot)
        with m.If(timers.is_written_off.judged | timers.is_hole.judged):
            self._do(reports=~timers.is_written_off.judged, event=EventKind.SACK_LOSS)
        with m.Elif(timers.has_expired.judged):
            self._set(timeouts=self.old.timeouts + 1, may_probe=0, lost_by=timers.expired_by.judged)
            self._do(reports=1, times_out=1, event=EventKind.TIMEOUT)
            # It is too late in the cycle to end the connection, so the next visit gives up.
            with m.If(timers.is_last_try.judged):
                self._set(retry=0)
                self._do(reports=0, times_out=0, revisits=1)
        with m.Elif(is_oldest & timers.is_probe_due.judged):
            self._set(may_probe=0)
            self._do(probes=1)
        with m.Else():
            self._set(retry=0)
            # Behind a packet that has left only once, all left later still.
            with m.If(packet.resent):
                self._search()

    def _complete(self) -> None:
        old, found = self.old, self.checks.completion
        was_delivered = found.was_delivered.judged
        is_delivered = was_delivered | self.checks.answer.is_ack.judged & found.is_delivered.judged
        has_failed = Mux(was_delivered, found.had_failed.judged, found.has_failed.judged)
        flushes = found.is_flushing.judged
        with self.m.If(flushes | found.has_left.judged & is_delivered):
            self._set(done=old.done + 1, flushing=old.flushing - flushes)
            written = Mux(has_failed, Status.MEMORY_ERROR, Status.OK)
            self._do(completes=1, status=Mux(flushes, old.flush_status, written))
            self._do(revisits=found.next_has_left.judged)
