"""The sums and comparisons that the sender's decisions rest on, spread over three cycles.

Each function adds its results to the operation's timeline, in time for ``JUDGED``.
"""

from typing import Any

from amaranth import Const, Mux

from ...defs.transport.settings import STAMP_BITS, WAIT_BITS
from ..lib.logic import is_before
from ..lib.registers import RegisterFile
from ..lib.timeline import Timeline
from .bits import saturated
from .layouts import MIN_MTU_BITS, PACKET_INDEX_BITS, Layouts

LONG_AGO_TICKS = 2 << WAIT_BITS
"""Times that the table keeps are dragged along at this age, so that they never seem to wrap."""


def weigh_post(t: Timeline, layouts: Layouts) -> None:
    length = t.at(2, "post").length
    t.put(2, is_empty=length == 0, last_byte=(length - length.any())[: len(length)])
    t.put(2, held=(t.at(2, "state").tail - t.at(2, "state").done)[: layouts.slot])
    t.put(2, mtu=(Const(1 << MIN_MTU_BITS) << t.at(2, "state").mtu)[: layouts.size])
    t.put(3, more=t.at(3, "last_byte")[MIN_MTU_BITS:] >> t.at(3, "state").mtu)
    t.put(3, first_psn=(t.at(3, "state").last_posted + 1)[: layouts.far_psn])
    t.put(3, rest=(t.at(3, "last_byte") & (t.at(3, "mtu") - 1))[: layouts.size])
    t.put(4, last_psn=(t.at(4, "first_psn") + t.at(4, "more"))[: layouts.far_psn])
    t.put(4, last_length=t.at(4, "rest") + ~t.at(4, "is_empty"))


def weigh_turn(t: Timeline, layouts: Layouts) -> None:
    state, near = t.at(2, "state"), layouts.near_psn
    t.put(2, window=Mux(state.throttled, 1, t.at(2, "grant").window))
    t.put(2, retry_place=(state.retry_psn - state.base)[:near])
    t.put(2, back=Mux(state.retry, (state.next - state.retry_psn)[:near], 0))
    t.put(2, behind=Mux(state.retry, (state.sending - state.retry_slot)[: layouts.slot], 0))
    state, window = t.at(3, "state"), t.at(3, "window")
    t.put(3, psn=(state.next - t.at(3, "back"))[:32], rsn=(state.rsn - t.at(3, "behind"))[:32])
    t.put(3, retry_fits=t.at(3, "retry_place") < window)
    t.put(3, has_new=(state.sending != state.tail) & (state.outstanding < window))
    t.put(3, is_only_message=(state.sending + 1)[: layouts.slot] == state.tail)
    psn, message = t.at(4, "psn"), t.at(4, "message")
    t.put(4, is_last=psn[: layouts.far_psn] == message.last_psn)
    t.put(4, index=(psn - message.first_psn)[:PACKET_INDEX_BITS])
    t.put(4, may_send=t.at(4, "state").open & ~t.at(4, "state").holding & ~t.at(4, "turn").refused)


def weigh_answer(t: Timeline, layouts: Layouts) -> None:
    state, answer, count = t.at(2, "state"), t.at(2, "answer"), layouts.count
    t.put(2, is_current=state.open & (state.incarnation == answer.incarnation))
    t.put(2, left=(state.next - answer.psn)[:32])
    t.put(2, rtt=(answer.t4 - answer.echo.t1)[:32])
    t.put(2, is_newer=is_before(state.newest, answer.echo.t1))
    t.put(2, is_after_loss=is_before(state.lost_by, answer.echo.t1))
    t.put(2, covers_retry=is_before(state.retry_psn, answer.psn))
    t.put(2, pause=saturated(Const(1) << answer.rnr_timeout, WAIT_BITS) | 1)

    state, answer, left = t.at(3, "state"), t.at(3, "answer"), t.at(3, "left")
    t.put(
        3,
        is_near=t.at(3, "is_current") & (left[count:] == 0),
        is_sane=t.at(3, "rtt")[WAIT_BITS:] == 0,
    )
    t.put(3, is_inside=left[:count] <= state.outstanding, advances=left[:count] < state.outstanding)
    t.put(3, is_possible=answer.span <= left[:count], missing=(left - answer.ones)[:count])

    is_nack, concerns_us = t.at(4, "answer").is_nack, t.at(4, "is_near") & t.at(4, "is_inside")
    is_answer = t.at(4, "kind").answer
    t.put(4, reset=True, is_ack=is_answer & concerns_us & ~is_nack & t.at(4, "is_possible"))
    t.put(4, reset=True, is_nack=is_answer & concerns_us & is_nack & t.at(4, "left")[:count].any())
    t.put(4, arrived=(t.at(4, "state").missing - t.at(4, "missing"))[: count + 1])
    t.put(4, gains=t.at(4, "state").missing > t.at(4, "missing"))
    t.put(4, resume_at=(t.at(4, "now") + t.at(4, "pause"))[:STAMP_BITS])

    last_psn = t.at(4, "message").last_psn
    t.put(4, was_delivered=is_before(last_psn, t.at(4, "state").base))
    t.put(4, is_delivered=is_before(last_psn, t.at(4, "answer").psn))
    t.put(4, oldest_has_left=t.at(4, "state").done != t.at(4, "state").sending)


def weigh_timers(t: Timeline, layouts: Layouts, registers: RegisterFile) -> None:
    """Judges one packet: a hunter's suspect or, on a visit, the oldest."""

    def ago(stage: int, wait: Any) -> Any:
        return (t.at(stage, "now") - wait)[:STAMP_BITS]

    state, grant = t.at(2, "state"), t.at(2, "grant")
    first_rto, backoff = registers["initial_rto"], registers["backoff"]
    t.put(2, rto=Mux(~state.measured & (first_rto > grant.rto), first_rto, grant.rto))
    t.put(2, doublings=Mux(state.timeouts < backoff, state.timeouts[:4], backoff))
    t.put(2, patience=state.rtt + grant.slack, gives_up=state.timeouts >= registers["retry_limit"])
    t.put(2, place=(t.at(2, "examined") - state.base)[: layouts.near_psn])
    t.put(2, quiet_since=ago(2, grant.probe_wait), long_ago=ago(2, LONG_AGO_TICKS))
    t.put(2, hold_is_over=~is_before(t.at(2, "now"), state.active_at))

    state, place = t.at(3, "state"), t.at(3, "place")
    t.put(3, timeout=t.at(3, "rto") << t.at(3, "doublings"))
    t.put(3, late_before=ago(3, t.at(3, "patience")), expired_by=ago(3, t.at(3, "grant").rto))
    t.put(3, is_in_window=(place < state.outstanding) & (place < t.at(3, "window")))
    t.put(3, is_watched=state.open & ~state.holding & ~state.retry)
    t.put(3, is_quiet=~is_before(t.at(3, "quiet_since"), state.active_at))
    t.put(3, may_probe=state.may_probe & state.measured & registers["probe"].any())
    t.put(3, newest_is_stale=is_before(state.newest, t.at(3, "long_ago")))
    t.put(3, loss_is_stale=is_before(state.lost_by, t.at(3, "long_ago")))

    state, kind, sent_at = t.at(4, "state"), t.at(4, "kind"), t.at(4, "packet").at
    is_looking = kind.visit | kind.suspect & ~state.hunt_is_stale
    t.put(4, reset=True, examines=is_looking & t.at(4, "is_watched") & t.at(4, "is_in_window"))
    age, timeout = (t.at(4, "now") - sent_at)[:STAMP_BITS], t.at(4, "timeout")
    # A long hold can leave a packet so old that it seems to come after ``lost_by``.
    t.put(4, is_written_off=~is_before(state.lost_by, sent_at) | age[-1])
    t.put(4, is_hole=~is_before(state.newest, sent_at) & is_before(sent_at, t.at(4, "late_before")))
    is_older = (timeout[WAIT_BITS:] == 0) & (age[:WAIT_BITS] >= timeout[:WAIT_BITS])
    t.put(4, has_expired=is_older | age[WAIT_BITS:].any())
    t.put(4, is_probe_due=t.at(4, "is_quiet") & t.at(4, "may_probe"))
