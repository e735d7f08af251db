"""Tells a stall, which is one flight of very late ACKs, from congestion, which lasts."""

from typing import Any, NamedTuple

from ...defs.swift.events import DELAY_BITS, EventKind
from ...defs.swift.formats import STALE_AVERAGE_BITS
from .arithmetic import maximum, minimum
from .pipeline import Timed, select
from .timing import elapsed


class Stall(NamedTuple):
    stalled: Timed
    stall_end: Timed
    is_excused: Timed  # this ACK's delays stay out of the averages
    is_average_stale: Timed  # an earlier one got in, and this one shows it
    paced_rtt: Timed  # the round trip that sets the gap


def watch_for_stall(params: Any, state: Any, event: Any, sample: Timed, usual: Timed) -> Stall:
    """``sample`` is an ACK's round trip, and ``usual`` the one that other events go by."""
    is_ack, opens = event.kind == EventKind.ACK, event.kind == EventKind.OPEN
    limit = maximum(params.stall_rtt, (state.srtt << 1).registered("two_srtts"), "late_limit")
    is_late = (sample > limit).registered("is_late")
    predates = (elapsed(state.stall_end, event.t4, "since_stall") < sample).registered("predates")
    begins = is_ack & is_late & ~state.stalled
    is_excused = begins | is_ack & state.stalled & predates
    is_long = (state.srtt > params.stall_rtt).registered("srtt_is_long")
    is_far_above = (state.srtt > sample << STALE_AVERAGE_BITS).registered("srtt_is_far_above")
    believed = select(is_ack, select(is_late, limit[:DELAY_BITS], sample), usual)
    paced_rtt = select(
        is_excused.registered("is_excused"),
        minimum(usual, params.stall_rtt, "rtt_before_stall"),
        believed.registered("believed_rtt"),
    )
    stall_end = select(opens, 0, select(begins, event.t4, state.stall_end))
    return Stall(
        stalled=select(is_ack, is_late | is_excused, state.stalled & ~opens).registered("stalled"),
        stall_end=stall_end.registered("stall_end"),
        is_excused=is_excused,
        is_average_stale=is_long & is_far_above,
        paced_rtt=paced_rtt.registered("pacing_rtt"),
    )
