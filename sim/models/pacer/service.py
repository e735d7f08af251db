"""Holds the bytes that each flow got from a real pacer to its ideal share of the line.

The run is cut into steps. In each, a flow is owed its share for the time for which it had a packet
waiting. What it sends pays that off, and the debt may never pass a bound.
"""

from typing import Any, NamedTuple

import numpy as np

from ....defs.pacer.settings import QUANTUM_BYTES, PacerSettings
from .audit import DISTURBANCE_CYCLES
from .ideal import shares, speed_of

LINE_IN_USE = 0.95
"""The part of the line that is sure to be shared out. The rest can go in changing flows."""
TOLERANCE = 0.01
"""The part of its share that a flow may miss for good."""
QUANTA_OWED = 8
"""A flow may be behind by its burst, and by this many quanta for each unit of its weight."""
JUDGED_BURST_BYTES = PacerSettings().burst
"""With less, a paced flow is not owed its rate on a shared line, as any wait can cost it some."""
_STEP_DEPARTURES = 64
_QUANTUM_CYCLES = 64
_MOST_PACKETS_A_CYCLE = 0.5
"""That one flow is owed. Up to twice that is measured by the benchmark."""


class Shortfall(NamedTuple):
    flows: int
    """That fell too far behind."""
    worst: float
    """The most that any flow was behind, over its bound."""
    first_flow: int
    first_position: int
    first_bytes: float


def quantum_bytes(longest_bytes: int, line_cost: float) -> int:
    quantum = QUANTUM_BYTES
    while quantum < 8 * QUANTUM_BYTES and quantum * line_cost < _QUANTUM_CYCLES:
        quantum *= 2
    while quantum < longest_bytes:
        quantum *= 2
    return quantum


def check_service(
    departures: Any, packets: Any, flows: Any, changes: Any, burst_bytes: int, line_cost: float
) -> Shortfall:
    """``earliest`` is, by packet, its arrival plus the pacer's latency."""
    order, departure = departures
    earliest, flow_of, wire_bytes, following = packets
    first_packet, first_cost, weight, priority = flows
    change_time, change_flow, change_cost = changes
    count, head = len(first_packet), first_packet.copy()
    speed = np.array([speed_of(cost) for cost in first_cost])
    longest, shortest = wire_bytes.max(), wire_bytes.min()
    bound = burst_bytes + QUANTA_OWED * quantum_bytes(longest, line_cost) * weight
    # A frame that has begun is not interrupted, and the next is chosen before it ends.
    blocked_cycles = 2 * longest * line_cost + DISTURBANCE_CYCLES
    owed, last_sent = np.zeros(count), np.zeros(count, np.int64)
    was_waiting, has_failed = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    least_bytes, unspent = np.full(count, longest), np.zeros(count)
    worst, first, changed = 0.0, (0, 0, 0.0), 0

    step = max(_STEP_DEPARTURES, count // 4)
    for begin in range(0, len(order) - step, step):
        start, end = departure[begin], departure[begin + step]
        sent, waited = np.zeros(count), np.zeros(count)
        slowest, fastest = speed.copy(), speed.copy()
        while changed < len(change_time) and change_time[changed] <= end:
            flow = change_flow[changed]
            speed[flow], changed = speed_of(change_cost[changed]), changed + 1
            slowest[flow], fastest[flow] = (
                min(slowest[flow], speed[flow]),
                max(fastest[flow], speed[flow]),
            )
        ran_dry = np.zeros(count, np.bool_)
        for position in range(begin, begin + step):
            packet, time = order[position], departure[position]
            flow = flow_of[packet]
            since = max(start, last_sent[flow], earliest[packet] + DISTURBANCE_CYCLES)
            waited[flow] += max(time - since, 0)
            sent[flow] += wire_bytes[packet]
            least_bytes[flow] = min(least_bytes[flow], wire_bytes[packet])
            last_sent[flow], head[flow] = time, following[packet]
            ran_dry[flow] |= head[flow] == len(earliest) or earliest[head[flow]] > time
        for flow in np.flatnonzero(head < len(earliest)):
            since = max(start, last_sent[flow], earliest[head[flow]] + DISTURBANCE_CYCLES)
            waited[flow] += max(end - since, 0)

        # Frames of under a cycle cannot fill the line, so then it is what was sent that is shared.
        is_waiting = waited > 0
        capacity = speed_of(line_cost) if shortest * line_cost >= 1 else sent.sum() / (end - start)
        demand = np.where(is_waiting, fastest, 0.0)
        share = shares(demand, weight, priority, LINE_IN_USE * capacity)
        # A flow that has only just come may spend its burst at the others' expense.
        unspent[is_waiting & ~was_waiting] = burst_bytes + longest
        beyond = np.minimum(np.maximum(sent - share * (end - start), 0.0), unspent)
        unspent -= beyond
        excused = np.where(is_waiting, beyond, sent).sum()
        with_burst = (burst_bytes + least_bytes) / (blocked_cycles + least_bytes / slowest)
        is_paced = slowest < np.inf
        sure = np.where(is_paced, np.minimum(slowest, with_burst), np.inf)
        sure[is_paced & (burst_bytes < JUDGED_BURST_BYTES)] = 0.0
        share = np.minimum(share, np.minimum(sure, _MOST_PACKETS_A_CYCLE * least_bytes))
        owed = np.maximum(owed + (1 - TOLERANCE) * share * waited - sent - excused, 0.0)

        for flow in np.flatnonzero((owed > bound) & ~has_failed):
            first = first if has_failed.any() else (int(flow), begin + step, owed[flow])
            has_failed[flow] = True
        worst, was_waiting = max(worst, (owed / bound).max()), is_waiting
        owed[ran_dry] = 0.0
    return Shortfall(int(has_failed.sum()), worst, first[0], first[1], first[2])
