"""The sums and comparisons that the sender's rules rest on, spread over the stages before them."""

from dataclasses import dataclass
from typing import Any

from amaranth import Const, Mux

from ...defs.transport.settings import STAMP_BITS, WAIT_BITS
from ..lib.logic import is_before
from .bits import saturated
from .layouts import MIN_MTU_BITS, PACKET_INDEX_BITS, TICKET_BITS, Layouts
from .stages import COMPUTED, FETCHED, LOADED, Pipeline, Staged

LONG_AGO_TICKS = 2 << WAIT_BITS
"""Times that the table keeps are dragged along at this age, so that they never seem to wrap."""


@dataclass(frozen=True, kw_only=True)
class Operation:
    """What an operation on the sending half is given. Of the payloads, ``kind`` picks one."""

    kind: Staged
    connection: Staged
    state: Staged
    grant: Staged
    time: Staged
    now: Staged
    """The low bits of ``time``, which the tables keep."""
    examined: Staged
    """The PSN of ``packet``: a hole's, or else the oldest."""
    packet: Staged
    slot: Staged
    """That of ``message``: the one that a departure would carry, or else the oldest."""
    message: Staged
    command: Staged
    answer: Staged
    late_answer: Staged
    departure: Staged
    late_departure: Staged
    post: Staged
    late_post: Staged


class PostChecks:
    """Where a new message's packets fall among the PSNs."""

    def __init__(self, pipeline: Pipeline, op: Operation, layouts: Layouts) -> None:
        put, length, state = pipeline.put, op.post.loaded.length, op.state.loaded
        is_empty = put(LOADED, length == 0)
        last_byte = put(LOADED, (length - length.any())[: len(length)])
        self.held = put(LOADED, (state.tail - state.done)[: layouts.slot])
        self.mtu = put(LOADED, (Const(1 << MIN_MTU_BITS) << state.mtu)[: layouts.size])

        state = op.state.computed
        more = put(COMPUTED, last_byte.computed[MIN_MTU_BITS:] >> state.mtu)
        rest = put(COMPUTED, (last_byte.computed & (self.mtu.computed - 1))[: layouts.size])
        self.first_psn = put(COMPUTED, (state.last_posted + 1)[: layouts.far_psn])

        self.last_psn = put(FETCHED, (self.first_psn.fetched + more.fetched)[: layouts.far_psn])
        self.last_length = put(FETCHED, rest.fetched + ~is_empty.fetched)


class DepartureChecks:
    """Which packet may leave, now that the pacer lets one."""

    def __init__(self, pipeline: Pipeline, op: Operation, layouts: Layouts) -> None:
        put, state, near = pipeline.put, op.state.loaded, layouts.near_psn
        self.window = put(LOADED, Mux(state.throttled, 1, op.grant.loaded.window))
        retry_place = put(LOADED, (state.retry_psn - state.base)[:near])
        back = put(LOADED, Mux(state.retry, (state.next - state.retry_psn)[:near], 0))
        behind = (state.sending - state.retry_slot)[: layouts.slot]
        messages_back = put(LOADED, Mux(state.retry, behind, 0))

        state, window = op.state.computed, self.window.computed
        self.psn = put(COMPUTED, (state.next - back.computed)[:32])
        self.rsn = put(COMPUTED, (state.rsn - messages_back.computed)[:32])
        self.retry_fits = put(COMPUTED, retry_place.computed < window)
        self.has_new = put(COMPUTED, (state.sending != state.tail) & (state.outstanding < window))
        self.is_only_message = put(COMPUTED, (state.sending + 1)[: layouts.slot] == state.tail)

        state, psn, message = op.state.fetched, self.psn.fetched, op.message.fetched
        is_granted = ~op.departure.fetched.refused
        self.is_last = put(FETCHED, psn[: layouts.far_psn] == message.last_psn)
        self.index = put(FETCHED, (psn - message.first_psn)[:PACKET_INDEX_BITS])
        self.may_send = put(FETCHED, state.open & ~state.holding & is_granted)
        self.may_abort = put(FETCHED, state.abort_is_due & is_granted)


class AnswerChecks:
    """Whether an ACK or NACK can be true, and what it tells that is new."""

    def __init__(self, pipeline: Pipeline, op: Operation, layouts: Layouts) -> None:
        put, state, answer, count = pipeline.put, op.state.loaded, op.answer.loaded, layouts.count
        is_live = state.open | state.aborting
        self.is_current = put(LOADED, is_live & (state.incarnation == answer.incarnation))
        self.left = put(LOADED, (state.next - answer.psn)[:32])
        self.rtt = put(LOADED, (answer.t4 - answer.echo.t1)[:32])
        self.is_newer = put(LOADED, is_before(state.newest, answer.echo.t1))
        self.is_after_loss = put(LOADED, is_before(state.lost_by, answer.echo.t1))
        self.covers_retry = put(LOADED, is_before(state.retry_psn, answer.psn))
        pause = put(LOADED, saturated(Const(1) << answer.rnr_timeout, WAIT_BITS) | 1)

        state, answer, left = op.state.computed, op.answer.computed, self.left.computed
        self.is_heard = put(COMPUTED, self.is_current.computed & answer.is_peer)
        is_near = put(COMPUTED, state.open & (left[count:] == 0))
        is_inside = put(COMPUTED, left[:count] <= state.outstanding)
        is_possible = put(COMPUTED, answer.span <= left[:count])
        self.is_sane = put(COMPUTED, self.rtt.computed[WAIT_BITS:] == 0)
        self.advances = put(COMPUTED, left[:count] < state.outstanding)
        self.missing = put(COMPUTED, (left - answer.ones)[:count])

        state, answer, missing = op.state.fetched, op.answer.fetched, self.missing.fetched
        is_heard = op.kind.fetched.answer & self.is_heard.fetched
        concerns_us = is_heard & is_near.fetched & is_inside.fetched
        refuses = answer.is_nack & self.left.fetched[:count].any()
        self.is_ack = put(FETCHED, concerns_us & ~answer.is_nack & is_possible.fetched, reset=True)
        self.is_nack = put(FETCHED, concerns_us & refuses, reset=True)
        self.is_report = put(FETCHED, is_heard & state.open & ~answer.is_nack)
        self.confirms_abort = put(FETCHED, is_heard & answer.is_nack & answer.aborted)
        self.arrived = put(FETCHED, (state.missing - missing)[: count + 1])
        self.gains = put(FETCHED, state.missing > missing)
        self.resume_at = put(FETCHED, (op.now.fetched + pause.fetched)[:STAMP_BITS])


class CompletionChecks:
    """Whether the oldest message has been written, how that went, and whether it is still read."""

    def __init__(self, pipeline: Pipeline, op: Operation, asked: Any, read: Any) -> None:
        """The tickets from ``read`` up to ``asked`` are those of payloads not yet read."""
        put = pipeline.put
        fence_place = put(LOADED, (op.state.loaded.fence - read)[:TICKET_BITS])
        unread = put(LOADED, (asked - read)[:TICKET_BITS])

        state, answer = op.state.computed, op.answer.computed
        self.is_reading = put(COMPUTED, state.is_fenced & (fence_place.computed < unread.computed))
        self.had_failed = put(COMPUTED, state.failed.bit_select(state.done[:-1], 1))
        self.has_failed = put(COMPUTED, answer.failed.bit_select(state.done[:-1], 1))

        state, last_psn = op.state.fetched, op.message.fetched.last_psn
        self.was_delivered = put(FETCHED, is_before(last_psn, state.base))
        self.is_delivered = put(FETCHED, is_before(last_psn, op.answer.fetched.psn))
        self.has_left = put(FETCHED, state.done != state.sending)


class TimerChecks:
    """Judges one packet by its age: a hole or, on a visit, the oldest."""

    def __init__(
        self,
        pipeline: Pipeline,
        op: Operation,
        layouts: Layouts,
        config: Any,
        window: Staged,
        is_frozen: Any,
    ) -> None:
        put, state, grant, now = pipeline.put, op.state.loaded, op.grant.loaded, op.now.loaded
        first_rto, timeouts = config.initial_rto, state.timeouts
        rto = put(LOADED, Mux(~state.measured & (first_rto > grant.rto), first_rto, grant.rto))
        # The first two waits are alike, so that none is longer than all before it together.
        repeats = (timeouts[:4] - timeouts.any())[:4]
        doublings = put(LOADED, Mux(timeouts <= config.backoff, repeats, config.backoff))
        patience = put(LOADED, state.rtt + grant.slack)
        place = put(LOADED, (op.examined.loaded - state.base)[: layouts.near_psn])
        quiet_since = put(LOADED, (now - grant.probe_wait)[:STAMP_BITS])
        self.gives_up = put(LOADED, timeouts >= config.retry_limit)
        self.long_ago = put(LOADED, (now - LONG_AGO_TICKS)[:STAMP_BITS])
        self.hold_is_over = put(LOADED, ~is_before(now, state.active_at))

        state, now, at = op.state.computed, op.now.computed, place.computed
        timeout = put(COMPUTED, rto.computed << doublings.computed)
        late_before = put(COMPUTED, (now - patience.computed)[:STAMP_BITS])
        idle_for = put(COMPUTED, (now - state.active_at)[:STAMP_BITS])
        is_in_window = put(COMPUTED, (at < state.outstanding) & (at < window.computed))
        is_watched = put(COMPUTED, state.open & ~state.holding & ~state.retry)
        is_quiet = put(COMPUTED, ~is_before(quiet_since.computed, state.active_at))
        may_probe = put(COMPUTED, state.may_probe & state.measured & config.probe.any())
        self.expired_by = put(COMPUTED, (now - op.grant.computed.rto)[:STAMP_BITS])
        self.newest_is_stale = put(COMPUTED, is_before(state.newest, self.long_ago.computed))
        self.loss_is_stale = put(COMPUTED, is_before(state.lost_by, self.long_ago.computed))

        state, kind, sent_at = op.state.fetched, op.kind.fetched, op.packet.fetched.at
        age, wait = (op.now.fetched - sent_at)[:STAMP_BITS], timeout.fetched
        may_expire = (wait[WAIT_BITS:] == 0) & ~is_frozen

        def has_expired(age: Any) -> Any:
            return may_expire & (age[:WAIT_BITS] >= wait[:WAIT_BITS]) | age[WAIT_BITS:].any()

        is_looking = kind.visit | kind.hole & ~state.search_is_stale
        is_overtaken = ~is_before(state.newest, sent_at)
        self.examines = put(
            FETCHED, is_looking & is_watched.fetched & is_in_window.fetched, reset=True
        )
        # A long hold can leave a packet so old that it seems to come after ``lost_by``.
        self.is_written_off = put(FETCHED, ~is_before(state.lost_by, sent_at) | age[-1])
        self.is_hole = put(FETCHED, is_overtaken & is_before(sent_at, late_before.fetched))
        self.has_expired = put(FETCHED, has_expired(age))
        self.is_probe_due = put(FETCHED, is_quiet.fetched & may_probe.fetched & ~is_frozen)
        self.abort_has_expired = put(FETCHED, has_expired(idle_for.fetched))


@dataclass(frozen=True)
class Checks:
    post: PostChecks
    departure: DepartureChecks
    answer: AnswerChecks
    completion: CompletionChecks
    timers: TimerChecks
