"""Swift as the paper's equations (Kumar et al., SIGCOMM 2020, section 3), in floating point.

Times are nanoseconds and never wrap; windows are packets. ``update`` is pure, and Numba compiles
it as it stands.
"""

import math
from typing import NamedTuple

from ....defs.swift.events import EventKind
from ....defs.swift.formats import STALE_AVERAGE_BITS
from ....defs.swift.settings import SwiftSettings


class Params(NamedTuple):
    ai: float
    beta: float
    max_mdf: float
    base_target_ns: float
    per_hop_ns: float
    fs_range_ns: float
    fs_min: float
    fs_max: float
    endpoint_target_ns: float
    endpoint_gain: float
    min_cwnd: float
    max_cwnd: float
    initial_cwnd: float
    initial_rtt_ns: float
    rtt_gain: float
    min_rto_ns: float
    rto_factor: float
    reset_timeouts: float
    cut_on_sack_loss: float
    one_way: float
    stall_rtt_ns: float


class State(NamedTuple):
    """All zeros is a flow that has seen no event."""

    fabric_cwnd: float
    fabric_cut_at_ns: float
    endpoint_cwnd: float
    endpoint_cut_at_ns: float
    endpoint_delay_ns: float
    srtt_ns: float
    timeouts: float
    stalled: float = 0.0
    stall_end_ns: float = 0.0


class Event(NamedTuple):
    """The fields of ``defs.swift.events.Event`` that Swift reads."""

    kind: int
    t1_ns: float
    t2_ns: float
    t3_ns: float
    t4_ns: float
    hops: int
    acked: int
    cwnd: float


class Response(NamedTuple):
    cwnd: float
    gap_ns: float
    rto_ns: float
    srtt_ns: float
    congested: bool


def params(settings: SwiftSettings) -> Params:
    """The settings, unrounded."""
    values = settings.as_dict() | {"initial_cwnd": settings.first_cwnd}
    values |= {f"{key}_ns": value * 1e9 for key, value in values.items()}
    return Params(*(float(values[name]) for name in Params._fields))


def target_delay_ns(params: Params, fabric_cwnd: float, hops: int) -> float:
    """The fabric's target: higher for a longer path and for a smaller window."""
    alpha = params.fs_range_ns / (1 / math.sqrt(params.fs_min) - 1 / math.sqrt(params.fs_max))
    scaled = alpha / math.sqrt(fabric_cwnd) - alpha / math.sqrt(params.fs_max)
    flow_scaling = min(max(scaled, 0.0), params.fs_range_ns)
    return params.base_target_ns + hops * params.per_hop_ns + flow_scaling


def next_window(
    params: Params,
    event: Event,
    cwnd: float,
    cut_at_ns: float,
    delay_ns: float,
    target_ns: float,
    rtt_ns: float,
    timeouts: float,
) -> tuple[float, float]:
    """The paper's algorithm 1: a window after an event, and the time of its last cut."""
    may_cut = event.t4_ns - cut_at_ns >= rtt_ns
    resets = event.kind == EventKind.TIMEOUT and timeouts >= params.reset_timeouts
    new, least = cwnd, params.min_cwnd
    if resets or timeouts > 1:  # the transport's back-off already spaces these packets
        least = max(least, min(cwnd, params.max_cwnd, 1.0))
    if event.kind == EventKind.ACK:
        if delay_ns < target_ns:
            new += params.ai * event.acked / max(cwnd, 1.0)
        elif may_cut and delay_ns > 0:
            new *= max(1 - params.beta * (delay_ns - target_ns) / delay_ns, 1 - params.max_mdf)
    elif resets:
        new = 0.0
    elif may_cut and (event.kind == EventKind.TIMEOUT or params.cut_on_sack_loss == 1):
        new *= 1 - params.max_mdf
    new = min(max(new, least), params.max_cwnd)
    # The paper prints "<=", which restamps on every blocked ACK and so never allows a second cut.
    return new, event.t4_ns if new < cwnd else cut_at_ns


def respond(params: Params, state: State, rtt_ns: float, congested: bool) -> Response:
    """What the sender obeys: the smaller window, and below one packet a gap of ``rtt / cwnd``."""
    cwnd = min(state.fabric_cwnd, state.endpoint_cwnd)
    gap_ns = rtt_ns / cwnd if cwnd < 1 else 0.0
    srtt_ns = state.srtt_ns if state.srtt_ns else params.initial_rtt_ns
    rto_ns = max(params.rto_factor * srtt_ns + gap_ns, params.min_rto_ns)
    return Response(cwnd, gap_ns, rto_ns, srtt_ns, congested)


def watch_for_stall(
    params: Params, state: State, event: Event, rtt_ns: float, usual_ns: float
) -> tuple[float, float, bool, float]:
    """After an ACK: ``stalled``, ``stall_end_ns``, whether it is excused, and the RTT to pace by.

    One flight of very late ACKs is a stall, and says nothing of the path. A second is congestion.
    """
    limit_ns = max(params.stall_rtt_ns, 2 * state.srtt_ns)
    is_late = rtt_ns > limit_ns
    begins = is_late and not state.stalled
    is_excused = begins or (state.stalled == 1 and event.t4_ns - state.stall_end_ns < rtt_ns)
    paced_ns = min(usual_ns, params.stall_rtt_ns) if is_excused else min(rtt_ns, limit_ns)
    stall_end_ns = event.t4_ns if begins else state.stall_end_ns
    return 1.0 if is_late or is_excused else 0.0, stall_end_ns, is_excused, paced_ns


def update(params: Params, state: State, event: Event) -> tuple[State, Response]:
    """A flow's state after an event, and how it may then send."""
    if event.kind == EventKind.OPEN:
        cwnd = event.cwnd if event.cwnd else params.initial_cwnd
        opened = State(cwnd, event.t4_ns, cwnd, event.t4_ns, 0.0, 0.0, 0.0, 0.0, 0.0)
        return opened, respond(params, opened, params.initial_rtt_ns, False)

    fabric_cwnd = state.fabric_cwnd if state.fabric_cwnd else params.initial_cwnd
    endpoint_cwnd = state.endpoint_cwnd if state.endpoint_cwnd else params.initial_cwnd
    srtt_ns, endpoint_ns = state.srtt_ns, state.endpoint_delay_ns
    rtt_ns = max(event.t4_ns - event.t1_ns, 0.0)
    sample_ns = max(event.t3_ns - event.t2_ns, 0.0)
    fabric_ns = max(event.t2_ns - event.t1_ns if params.one_way else rtt_ns - sample_ns, 0.0)
    stalled, stall_end_ns = state.stalled, state.stall_end_ns
    paced_ns = srtt_ns if srtt_ns else params.initial_rtt_ns
    if event.kind != EventKind.ACK:
        rtt_ns = paced_ns
    else:
        stalled, stall_end_ns, is_excused, paced_ns = watch_for_stall(
            params, state, event, rtt_ns, paced_ns
        )
        if srtt_ns == 0 or srtt_ns > max(params.stall_rtt_ns, rtt_ns * 2**STALE_AVERAGE_BITS):
            srtt_ns, endpoint_ns = rtt_ns, sample_ns
        elif not is_excused:
            srtt_ns += params.rtt_gain * (rtt_ns - srtt_ns)
            endpoint_ns += params.endpoint_gain * (sample_ns - endpoint_ns)
    timeouts = state.timeouts + 1 if event.kind == EventKind.TIMEOUT else 0.0

    target_ns = target_delay_ns(params, fabric_cwnd, event.hops)
    fabric = next_window(
        params, event, fabric_cwnd, state.fabric_cut_at_ns, fabric_ns, target_ns, rtt_ns, timeouts
    )
    endpoint = next_window(
        params,
        event,
        endpoint_cwnd,
        state.endpoint_cut_at_ns,
        endpoint_ns,
        params.endpoint_target_ns,
        rtt_ns,
        timeouts,
    )
    new = State(*fabric, *endpoint, endpoint_ns, srtt_ns, timeouts, stalled, stall_end_ns)
    congested = event.kind == EventKind.ACK and fabric_ns >= target_ns
    return new, respond(params, new, paced_ns, congested)
