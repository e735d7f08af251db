"""The sums and comparisons that the sender's rules rest on, spread over the stages before them."""

from dataclasses import dataclass
from typing import Any

from amaranth import Const, Mux

from ...defs.transport.settings import STAMP_BITS, WAIT_BITS
from ..lib.logic import is_before
from ..lib.timeline import Delayed, Timeline
from .bits import saturated
from .layouts import MIN_MTU_BITS, PACKET_INDEX_BITS, TICKET_BITS, Layouts, takes_buffer
from .stages import COMPUTED, FETCHED, LOADED

LONG_AGO_TICKS = 2 << WAIT_BITS
"""Times that the table keeps are dragged along at this age, so that they never seem to wrap."""


@dataclass(frozen=True, kw_only=True)
class Operation:
    """What an operation on the sending half is given. ``kind`` says which payloads it has."""

    kind: Delayed
    connection: Delayed
    state: Delayed
    grant: Delayed
    time: Delayed
    now: Delayed
    """The low bits of ``time``, which the tables keep."""
    examined: Delayed
    """The PSN of ``packet``: a hole's, one that waits to be sent again, or else the oldest."""
    place: Delayed
    """Its distance from the base."""
    is_missing: Delayed
    """It has not arrived."""
    packet: Delayed
    slot: Delayed
    """That of ``message``: the one that a departure would carry."""
    message: Delayed
    oldest: Delayed
    """The end of the message that completes next."""
    command: Delayed
    answer: Delayed
    late_answer: Delayed
    departure: Delayed
    late_departure: Delayed
    post: Delayed
    late_post: Delayed


class PostChecks:
    """Where a new message's packets fall among the PSNs."""

    def __init__(self, pipeline: Timeline, op: Operation, layouts: Layouts) -> None:
        carry, length, state = pipeline.carry, op.post.loaded.length, op.state.loaded
        self.takes_buffer = carry(LOADED, takes_buffer(op.post.loaded))
        is_empty = carry(LOADED, length == 0)
        last_byte = carry(LOADED, (length - length.any())[: len(length)])
        self.held = carry(LOADED, (state.tail - state.done)[: layouts.slot])
        self.mtu = carry(LOADED, (Const(1 << MIN_MTU_BITS) << state.mtu)[: layouts.size])

        state = op.state.computed
        more = carry(COMPUTED, last_byte.computed[MIN_MTU_BITS:] >> state.mtu)
        rest = carry(COMPUTED, (last_byte.computed & (self.mtu.computed - 1))[: layouts.size])
        self.first_psn = carry(COMPUTED, (state.last_posted + 1)[: layouts.far_psn])

        self.last_psn = carry(FETCHED, (self.first_psn.fetched + more.fetched)[: layouts.far_psn])
        self.last_length = carry(FETCHED, rest.fetched + ~is_empty.fetched)
        is_post, is_welcome = op.kind.fetched.post, op.state.fetched.open & ~self.held.fetched[-1]
        self.accepts = carry(FETCHED, is_post & is_welcome, reset=True)
        self.refuses = carry(FETCHED, is_post & ~is_welcome, reset=True)


class DepartureChecks:
    """Which packet may leave, now that the pacer lets one."""

    def __init__(
        self, pipeline: Timeline, op: Operation, layouts: Layouts, is_early: Any = None
    ) -> None:
        carry, state, near = pipeline.carry, op.state.loaded, layouts.near_psn
        self.window = carry(LOADED, Mux(state.throttled, 1, op.grant.loaded.window))
        back = carry(LOADED, Mux(state.retry, (state.next - state.retry_psn)[:near], 0))
        behind = (state.sending - state.retry_slot)[: layouts.slot]
        messages_back = carry(LOADED, Mux(state.retry, behind, 0))

        state, window = op.state.computed, self.window.computed
        self.psn = carry(COMPUTED, (state.next - back.computed)[:32])
        self.rsn = carry(COMPUTED, (state.rsn - messages_back.computed)[:32])
        retry_fits = carry(COMPUTED, op.place.computed < window)
        is_next = (state.sending != state.tail) & ~state.mending
        has_new = carry(COMPUTED, is_next & (state.outstanding < window))
        self.is_only_message = carry(COMPUTED, (state.sending + 1)[: layouts.slot] == state.tail)

        state, psn, message = op.state.fetched, self.psn.fetched, op.message.fetched
        is_granted = ~op.departure.fetched.refused
        self.is_last = carry(FETCHED, psn[: layouts.far_psn] == message.last_psn)
        self.index = carry(FETCHED, (psn - message.first_psn)[:PACKET_INDEX_BITS])
        may_send = op.kind.fetched.departure & state.open & ~state.holding & is_granted
        self.resends = carry(FETCHED, may_send & state.retry & retry_fits.fetched, reset=True)
        if is_early is not None:
            may_send &= ~is_early
        self.sends_new = carry(FETCHED, may_send & ~state.retry & has_new.fetched, reset=True)
        self.may_abort = carry(FETCHED, state.abort_is_due & is_granted)


class AnswerChecks:
    """Whether an ACK or NACK can be true, and what it tells that is new."""

    def __init__(self, pipeline: Timeline, op: Operation, layouts: Layouts) -> None:
        carry, state, answer, count = (
            pipeline.carry,
            op.state.loaded,
            op.answer.loaded,
            layouts.count,
        )
        is_live = state.open | state.aborting
        self.is_current = carry(LOADED, is_live & (state.incarnation == answer.incarnation))
        self.left = carry(LOADED, (state.next - answer.psn)[:32])
        self.rtt = carry(LOADED, (answer.t4 - answer.echo.t1)[:32])
        self.is_newer = carry(LOADED, is_before(state.newest, answer.echo.t1))
        self.is_after_loss = carry(LOADED, is_before(state.lost_by, answer.echo.t1))
        self.covers_retry = carry(LOADED, is_before(state.retry_psn, answer.psn))
        pause = carry(LOADED, saturated(Const(1) << answer.rnr_timeout, WAIT_BITS) | 1)

        state, answer, left = op.state.computed, op.answer.computed, self.left.computed
        self.is_heard = carry(COMPUTED, self.is_current.computed & answer.is_peer)
        is_near = carry(COMPUTED, state.open & (left[count:] == 0))
        is_inside = carry(COMPUTED, left[:count] <= state.outstanding)
        is_possible = carry(COMPUTED, answer.span <= left[:count])
        self.is_sane = carry(COMPUTED, self.rtt.computed[WAIT_BITS:] == 0)
        self.advances = carry(COMPUTED, left[:count] < state.outstanding)
        self.missing = carry(COMPUTED, (left - answer.ones)[:count])

        state, answer, missing = op.state.fetched, op.answer.fetched, self.missing.fetched
        is_heard = op.kind.fetched.answer & self.is_heard.fetched
        concerns_us = is_heard & is_near.fetched & is_inside.fetched
        refuses = answer.is_nack & self.left.fetched[:count].any()
        self.is_ack = carry(
            FETCHED, concerns_us & ~answer.is_nack & is_possible.fetched, reset=True
        )
        is_fatal = ~answer.not_ready & (answer.aborted | ~self.advances.fetched)
        self.is_error = carry(FETCHED, concerns_us & refuses & is_fatal, reset=True)
        self.is_not_ready = carry(FETCHED, concerns_us & refuses & answer.not_ready, reset=True)
        self.is_report = carry(FETCHED, is_heard & state.open & ~answer.is_nack)
        self.confirms_abort = carry(FETCHED, is_heard & answer.is_nack & answer.aborted)
        self.arrived = carry(FETCHED, (state.missing - missing)[: count + 1])
        self.gains = carry(FETCHED, state.missing > missing)
        self.resume_at = carry(FETCHED, (op.now.fetched + pause.fetched)[:STAMP_BITS])


class CompletionChecks:
    """Whether the oldest message has been written, how that went, and whether it is still read."""

    def __init__(self, pipeline: Timeline, op: Operation, asked: Any, read: Any) -> None:
        """The tickets from ``read`` up to ``asked`` are those of payloads not yet read."""
        carry = pipeline.carry
        fence_place = carry(LOADED, (op.state.loaded.fence - read)[:TICKET_BITS])
        unread = carry(LOADED, (asked - read)[:TICKET_BITS])

        state, answer = op.state.computed, op.answer.computed
        self.is_reading = carry(
            COMPUTED, state.is_fenced & (fence_place.computed < unread.computed)
        )
        self.had_failed = carry(COMPUTED, state.failed.bit_select(state.done[:-1], 1))
        self.has_failed = carry(COMPUTED, answer.failed.bit_select(state.done[:-1], 1))

        state, last_psn = op.state.fetched, op.oldest.fetched.last_psn
        self.was_delivered = carry(FETCHED, is_before(last_psn, state.base))
        self.is_delivered = carry(FETCHED, is_before(last_psn, op.answer.fetched.psn))
        self.has_left = carry(FETCHED, state.done != state.sending)
        self.next_has_left = carry(FETCHED, (state.done + 1)[: len(state.done)] != state.sending)
        self.is_flushing = carry(FETCHED, state.flushing.any())
        # A NACK delivers nothing, and may end the connection.
        is_chance = op.kind.fetched.visit | op.kind.fetched.answer & ~op.answer.fetched.is_nack
        self.may_complete = carry(FETCHED, is_chance & ~self.is_reading.fetched, reset=True)


class TimerChecks:
    """Judges one packet by its age: a hole or, on a visit, the oldest."""

    def __init__(
        self,
        pipeline: Timeline,
        op: Operation,
        config: Any,
        window: Delayed,
        is_frozen: Any,
    ) -> None:
        carry, state, grant, now = pipeline.carry, op.state.loaded, op.grant.loaded, op.now.loaded
        first_rto, timeouts = config.initial_rto, state.timeouts
        rto = carry(LOADED, Mux(~state.measured & (first_rto > grant.rto), first_rto, grant.rto))
        # The first two waits are alike, so that none is longer than all before it together.
        repeats = (timeouts[:4] - timeouts.any())[:4]
        doublings = carry(LOADED, Mux(timeouts <= config.backoff, repeats, config.backoff))
        patience = carry(LOADED, state.rtt + grant.slack)
        quiet_since = carry(LOADED, (now - grant.probe_wait)[:STAMP_BITS])
        self.is_last_try = carry(LOADED, timeouts >= config.retry_limit)
        is_spent = carry(LOADED, state.open & (timeouts > config.retry_limit))
        self.long_ago = carry(LOADED, (now - LONG_AGO_TICKS)[:STAMP_BITS])
        self.hold_is_over = carry(LOADED, ~is_before(now, state.active_at))

        state, now, at = op.state.computed, op.now.computed, op.place.computed
        timeout = carry(COMPUTED, rto.computed << doublings.computed)
        late_before = carry(COMPUTED, (now - patience.computed)[:STAMP_BITS])
        idle_for = carry(COMPUTED, (now - state.active_at)[:STAMP_BITS])
        is_in_window = carry(COMPUTED, (at < state.outstanding) & (at < window.computed))
        is_waiting = state.holding | state.retry | is_spent.computed
        is_watched = carry(COMPUTED, state.open & ~is_waiting)
        is_quiet = carry(COMPUTED, ~is_before(quiet_since.computed, state.active_at))
        may_probe = carry(COMPUTED, state.may_probe & state.measured & config.probe.any())
        self.expired_by = carry(COMPUTED, (now - op.grant.computed.rto)[:STAMP_BITS])
        self.newest_is_stale = carry(COMPUTED, is_before(state.newest, self.long_ago.computed))
        self.loss_is_stale = carry(COMPUTED, is_before(state.lost_by, self.long_ago.computed))

        state, kind, sent_at = op.state.fetched, op.kind.fetched, op.packet.fetched.at
        age, wait = (op.now.fetched - sent_at)[:STAMP_BITS], timeout.fetched
        may_expire = (wait[WAIT_BITS:] == 0) & ~is_frozen

        def has_expired(age: Any) -> Any:
            return may_expire & (age[:WAIT_BITS] >= wait[:WAIT_BITS]) | age[WAIT_BITS:].any()

        is_looking = kind.visit | kind.hole & op.is_missing.fetched
        is_overtaken = ~is_before(state.newest, sent_at)
        self.examines = carry(
            FETCHED, is_looking & is_watched.fetched & is_in_window.fetched, reset=True
        )
        # A long hold can leave a packet so old that it seems to come after ``lost_by``.
        self.is_written_off = carry(FETCHED, ~is_before(state.lost_by, sent_at) | age[-1])
        self.is_hole = carry(FETCHED, is_overtaken & is_before(sent_at, late_before.fetched))
        self.has_expired = carry(FETCHED, kind.visit & has_expired(age))
        self.gives_up = carry(FETCHED, kind.visit & is_spent.fetched, reset=True)
        self.is_probe_due = carry(FETCHED, is_quiet.fetched & may_probe.fetched & ~is_frozen)
        self.abort_has_expired = carry(FETCHED, has_expired(idle_for.fetched))


@dataclass(frozen=True)
class Checks:
    post: PostChecks
    departure: DepartureChecks
    answer: AnswerChecks
    completion: CompletionChecks
    timers: TimerChecks
