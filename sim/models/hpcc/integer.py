"""HPCC as a rule, in the gateware's integers. The Verilog equals this bit for bit."""

from typing import Any

from ....defs.hpcc.formats import (
    FULL_LOAD,
    INTERVAL_BITS,
    LOAD_FRACTION,
    MAX_LOAD,
    PER_BYTE_FRACTION,
    PER_TICK_FRACTION,
    Params,
    State,
)
from ....defs.hpcc.settings import params
from ....defs.hpcc.telemetry import TELEMETRY_BITS, depth_of, utilisation_of
from ....defs.swift.events import MAX_GAP, TIME_MASK, WINDOW_FRACTION, Event, EventKind, Response
from ..swift import integer as swift
from ..swift.arithmetic import delays, divide, smooth

__all__ = ["TELEMETRY_BITS", "Params", "State", "params", "update"]


def measure_load(params: Params, state: State, event: Event) -> int:
    """The bytes in flight as a share of what the path holds, averaged over a base round trip."""
    depth = depth_of(event.telemetry)
    standing = min(depth, state.depth) if state.srtt else depth
    queued = max(standing - params.packet, 0) * params.load_per_byte >> PER_BYTE_FRACTION
    sample = min(utilisation_of(event.telemetry) + queued, MAX_LOAD)
    if state.srtt == 0:
        return sample
    interval = min((event.t2 - state.received_at) & TIME_MASK, (1 << INTERVAL_BITS) - 1)
    return smooth(state.load, sample, (interval * params.gain_per_tick >> PER_TICK_FRACTION) + 1)


def respond(params: Any, cwnd: int, srtt: int, congested: bool) -> Response:
    """Every window is paced, at one window a base round trip."""
    timers = swift.respond(params, cwnd, params.initial_rtt, srtt, congested)
    gap = min(divide(params.rtt_cycles, cwnd, WINDOW_FRACTION), MAX_GAP)
    return Response(cwnd, gap, timers.rto, timers.srtt, timers.congested)


def update(params: Params, state: State, event: Event) -> tuple[State, Response]:
    cwnd, reference, referenced_at, stage, load, depth, received_at, srtt = state
    if reference == 0:
        cwnd = reference = params.max_cwnd
    is_reference = False
    if event.kind == EventKind.OPEN:
        cwnd = event.cwnd if event.cwnd else params.max_cwnd
        is_reference, stage, srtt = True, 0, 0
    elif event.kind == EventKind.TIMEOUT:
        cwnd, is_reference = reference >> 1, True
    elif event.kind == EventKind.ACK:
        load = measure_load(params, state, event)
        scales = load >= params.eta or stage >= params.max_stage
        aimed = reference * params.eta >> LOAD_FRACTION
        cwnd = (divide(aimed, load, LOAD_FRACTION) if scales else reference) + params.ai
        # Only a packet sent since the reference was last set can show what that did.
        is_reference = (event.t4 - event.t1) & TIME_MASK <= (event.t4 - referenced_at) & TIME_MASK
        if is_reference:
            stage = 0 if scales else stage + 1
        rtt = max(delays(event, 0)[0], 1)
        srtt = smooth(srtt, rtt, params.rtt_gain) if srtt else rtt
        depth, received_at = depth_of(event.telemetry), event.t2

    cwnd = max(min(cwnd, params.max_cwnd), params.min_cwnd)
    if is_reference:
        reference, referenced_at = cwnd, event.t4
    new = State(cwnd, reference, referenced_at, stage, load, depth, received_at, srtt)
    return new, respond(params, cwnd, srtt, event.kind == EventKind.ACK and load > FULL_LOAD)
