"""From timestamps to delays, and from a window to a gap and a timeout. Any rule may use these."""

from typing import Any

from ...defs.pacer.commands import VALUE_BITS
from ...defs.swift.events import (
    DELAY_BITS,
    MAX_GAP,
    MAX_GAP_LOG2,
    TIME_BITS,
    WINDOW_FRACTION,
    EventKind,
    Response,
)
from ...defs.swift.formats import CYCLES_FRACTION, SCALE_FRACTION
from .arithmetic import divide, maximum, multiply, saturated
from .pipeline import Timed, select

__all__ = ["delays", "elapsed", "respond"]


def elapsed(start: Timed, end: Timed, name: str) -> Timed:
    """``end - start`` on a clock that wraps."""
    return (end - start)[:TIME_BITS].registered(name)


def as_delay(difference: Timed, name: str) -> Timed:
    """A negative difference is no delay, and a very long one saturates."""
    return select(difference[-1], 0, saturated(difference[:-1], DELAY_BITS)).registered(name)


def delays(event: Any, one_way: Timed) -> tuple[Timed, Timed, Timed]:
    """An ACK's round-trip time, and its fabric and endpoint delays, in ticks."""
    round_trip = elapsed(event.t1, event.t4, "round_trip")
    at_receiver = elapsed(event.t2, event.t3, "at_receiver")
    # What is not the forward path is the time since t2; the rest of the fabric, since t3 as well.
    not_counted = elapsed(event.t2, select(one_way, event.t4, event.t3), "not_counted")
    fabric = elapsed(not_counted, round_trip, "in_fabric")
    return (
        as_delay(round_trip, "rtt_sample"),
        as_delay(fabric, "fabric_delay"),
        as_delay(at_receiver, "endpoint_sample"),
    )


def _limited_gap(value: Timed, name: str) -> Timed:
    return select(value[MAX_GAP_LOG2:].any(), MAX_GAP, value[:MAX_GAP_LOG2]).registered(name)


def respond(params: Any, cwnd: Timed, rtt: Timed, srtt: Timed, congested: Timed | int) -> Any:
    """The response for a window: below one packet, departures are ``rtt / cwnd`` apart.

    ``params`` has Swift's ``cycles_per_tick``, ``initial_rtt``, ``rto_factor`` and ``min_rto``.
    """
    paced_rtt = select(cwnd[WINDOW_FRACTION:].any(), 0, rtt).registered("paced_rtt")
    quotient = divide(paced_rtt, cwnd[:WINDOW_FRACTION], WINDOW_FRACTION, "rtt_per_packet")
    gap_ticks = _limited_gap(quotient, "gap_ticks")
    cycles = multiply(gap_ticks, params.cycles_per_tick, "gap_cycles") >> CYCLES_FRACTION

    srtt = select(srtt.any(), srtt, params.initial_rtt).registered("srtt_or_initial")
    round_trips = multiply(srtt, params.rto_factor, "rto_round_trips") >> SCALE_FRACTION
    rto = maximum((round_trips + gap_ticks).registered("rto_unbounded"), params.min_rto, "rto")
    fields: Any = (cwnd, _limited_gap(cycles, "gap"), rto, srtt, congested)
    return Response(*fields)


def not_before(params: Any, event: Any, now: Timed, gap: Timed) -> Timed:
    """The pacer's time at which ``gap`` ends, for an event taken at ``now``.

    It counts from the acknowledged packet's departure, or from a loss. A new flow owes no gap.
    """
    rtt = as_delay(elapsed(event.t1, event.t4, "since_sent"), "since_sent_ticks")
    # A copy, or synthesis lets the gap's DSP blocks and these share one factor's flip-flops.
    cycles_per_tick = params.cycles_per_tick.registered("cycles_per_tick_copy")
    rtt_cycles = multiply(rtt, cycles_per_tick, "since_sent_cycles") >> CYCLES_FRACTION
    otherwise = select(event.kind == EventKind.OPEN, MAX_GAP, 0)
    served = select(event.kind == EventKind.ACK, rtt_cycles, otherwise).registered("gap_served")
    start = (now - served)[:VALUE_BITS].registered("gap_start")
    return (start + gap)[:VALUE_BITS].registered("not_before")
