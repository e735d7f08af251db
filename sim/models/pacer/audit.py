"""Holds each of a real pacer's departures to the ideal pacer's times.

The order of ready flows changes all later times. So each departure is judged by what the ideal
pacer allows after the departures that really came before it. ``service`` judges that order.
"""

import enum
from typing import Any, NamedTuple

import numpy as np

from ....defs.pacer.settings import LATENCY_CYCLES, RUN_AHEAD_CYCLES
from .ideal import due_after_change, next_due

EARLY_CYCLES = 1.0
"""A departure is the cycle that contains its time, so it is always less early than this."""
UNDISTURBED_LATE_CYCLES = 2.0
"""Lateness of a packet when no other flow came or went for ``DISTURBANCE_CYCLES``."""
DISTURBANCE_CYCLES = 96
IDLE_CYCLES = 64
"""The longest that the line may stay idle while a packet is ready."""
CHANGE_CYCLES = 1024
"""Once a change of rate has reached a flow, its next packet is due within the new gap and this."""
PACKETS_UNDER_WAY = 50
"""Of a flow that does not stop for ``DISTURBANCE_CYCLES``, so many may have the old rate."""
_FETCHED_AHEAD = 17
"""A fast flow's descriptor counts as there if it came before so many departures."""
_ROUNDING_CYCLES = 1e-4


class Fault(enum.IntEnum):
    NONE = 0
    LOST = 1
    OUT_OF_ORDER = 2
    EARLY = 3
    ABOVE_LINE_RATE = 4
    LATE = 5
    LINE_LEFT_IDLE = 6


class Audit(NamedTuple):
    mismatches: int
    worst_error_cycles: float
    """The largest distance, either way, of an undisturbed departure from its ideal time."""
    first_fault: int
    first_position: int
    first_error_cycles: float
    """How long after its ideal time the first faulty departure was."""
    undisturbed: int


def has_port_to_itself(position: int, departures: Any, packets: Any, line_cost: float) -> bool:
    """A flow that was due just after it can leave much later, behind its long frames."""
    order, departure = departures
    _, _, flow, wire_bytes = packets
    own, index = flow[order[position]], position
    while index >= 0 and departure[index] >= departure[position] - DISTURBANCE_CYCLES:
        if flow[order[index]] != own:
            return False
        index -= 1
    for index in range(position + 1, min(position + 1 + DISTURBANCE_CYCLES, len(order))):
        line_free = departure[index - 1] + wire_bytes[order[index - 1]] * line_cost
        is_past = departure[index] >= departure[position] + DISTURBANCE_CYCLES
        if is_past and departure[index] > line_free + UNDISTURBED_LATE_CYCLES:
            break
        if flow[order[index]] != own:
            return False
    return True


def audit(
    departures: Any, packets: Any, first_cost: Any, changes: Any, burst_bytes: int, line_cost: float
) -> Audit:
    """``departures`` lists the packets that left, and their cycles.

    ``earliest`` is, by packet, its arrival plus the pacer's latency, which a packet that joins a
    busy flow may beat. ``offers`` has the same values in ascending order. ``first_cost`` is by
    flow. A change takes a while to reach the packets, so after one a flow is due within a span.
    """
    order, departure = departures
    earliest, offers, flow, wire_bytes = packets
    change_time, change_flow, change_cost = changes
    flows, cost = len(first_cost), first_cost.copy()
    cheapest, dearest, under_way = cost.copy(), cost.copy(), np.zeros(flows, np.int64)
    last_packet, last_bytes = np.full(flows, -1, np.int64), np.zeros(flows, np.int64)
    # Real times count from a departure, so that they keep their fraction however long the run.
    last_sent, changed_at = np.zeros(flows, np.int64), np.full(flows, -1, np.int64)
    due_from, due_by = np.full(flows, -np.inf), np.full(flows, -np.inf)
    head_start, last_change = np.zeros(flows), np.zeros(flows, np.int64)
    # On a busy line a change reaches a flow in its turn, which has come once the line is idle.
    seen_by, unseen = np.full(len(change_time), 1 << 62), 0
    line_sent, line_free_after = -(1 << 40), 0.0
    idle_from = idle_until = changed = 0
    mismatches, worst, undisturbed = 0, 0.0, 0
    first = (0, 0, 0.0)

    for position in range(len(order)):
        packet, sent = order[position], departure[position]
        while changed < len(change_time) and change_time[changed] <= sent:
            own, new_cost = int(change_flow[changed]), change_cost[changed]
            if new_cost < cheapest[own]:
                since = float(change_time[changed] - last_sent[own] - DISTURBANCE_CYCLES)
                due_from[own] = due_after_change(due_from[own], since, cheapest[own], new_cost)
            if new_cost < cost[own]:  # it counts from the commitment of a packet yet to leave
                head_start[own] += RUN_AHEAD_CYCLES
            cheapest[own], dearest[own] = min(cheapest[own], new_cost), max(dearest[own], new_cost)
            cost[own], changed_at[own], last_change[own] = new_cost, change_time[changed], changed
            under_way[own], changed = PACKETS_UNDER_WAY, changed + 1

        own = flow[packet]
        since_last = sent - last_sent[own]
        due, latest = due_from[own] - since_last, due_by[own] - since_last
        line_free = line_free_after - (sent - line_sent)
        while -line_free > IDLE_CYCLES and unseen < changed:
            seen_by[unseen], unseen = max(change_time[unseen], sent + int(line_free)), unseen + 1
        is_changing = under_way[own] > 0
        if is_changing and changed_at[own] >= last_sent[own] - DISTURBANCE_CYCLES:
            seen = float(max(seen_by[last_change[own]], earliest[packet]) - sent) + CHANGE_CYCLES
            owed = last_bytes[own] * cost[own]
            latest = seen + owed + DISTURBANCE_CYCLES * cost[own] / max(cheapest[own], 1e-3)
        allowed = max(latest, float(earliest[packet] - sent))
        ready = sent + int(max(allowed, float(-since_last)))
        error = -max(allowed, line_free, float(line_sent + 1 - sent))
        if -line_free > IDLE_CYCLES:
            idle_from, idle_until = sent + int(line_free), sent
        window = np.searchsorted(offers, sent - DISTURBANCE_CYCLES)
        offered_nearby = np.searchsorted(offers, sent + DISTURBANCE_CYCLES) - window
        is_alone = offered_nearby == int(earliest[packet] >= sent - DISTURBANCE_CYCLES)
        is_first_in_a_while = is_alone and sent - line_sent > DISTURBANCE_CYCLES
        fetched = departure[max(position - _FETCHED_AHEAD, 0)] if since_last < 64 else sent
        was_there = earliest[packet] < min(sent - DISTURBANCE_CYCLES, fetched + LATENCY_CYCLES)
        is_backlogged = was_there and (is_alone or flows == 1)
        is_settled = not changed or sent - change_time[changed - 1] > CHANGE_CYCLES
        is_undisturbed = is_settled and (
            is_first_in_a_while
            or (is_backlogged and has_port_to_itself(position, departures, packets, line_cost))
        )

        fault = Fault.NONE
        if packet <= last_packet[own]:
            fault = Fault.OUT_OF_ORDER
        elif due - head_start[own] >= EARLY_CYCLES + _ROUNDING_CYCLES:
            fault, error = Fault.EARLY, -due
        elif sent <= earliest[packet] - LATENCY_CYCLES:
            fault = Fault.EARLY
        elif line_free >= EARLY_CYCLES + _ROUNDING_CYCLES:
            fault = Fault.ABOVE_LINE_RATE
        elif is_undisturbed and error > UNDISTURBED_LATE_CYCLES:
            fault = Fault.LATE
        elif idle_until - max(idle_from, ready) > IDLE_CYCLES:
            fault = Fault.LINE_LEFT_IDLE
        if fault != Fault.NONE:
            first = first if mismatches else (fault.value, position, error)
            mismatches += 1
        if is_undisturbed and due == latest:
            worst, undisturbed = max(worst, abs(error)), undisturbed + 1

        # A flow that has waited this long since the change was fetched afresh. One that is due by
        # the end of its last frame does not wait: it is fetched while that frame leaves.
        has_waited = due > last_bytes[own] * line_cost - since_last + EARLY_CYCLES
        if has_waited and due > max(-since_last, changed_at[own] - sent) + DISTURBANCE_CYCLES:
            under_way[own] = 0
        if not under_way[own]:
            cheapest[own] = dearest[own] = cost[own]
            if due < -burst_bytes * cost[own]:  # beyond the burst, the past no longer counts
                head_start[own] = 0.0
        size = wire_bytes[packet]
        kindest = min(max(-due / max(burst_bytes, 1), cheapest[own]), dearest[own])
        due_from[own] = min(
            next_due(due, 0.0, size, cheapest[own], burst_bytes),
            next_due(due, 0.0, size, kindest, burst_bytes),
        )
        latest = EARLY_CYCLES if is_changing else min(latest, EARLY_CYCLES + _ROUNDING_CYCLES)
        due_by[own] = next_due(latest, 0.0, size, dearest[own], burst_bytes)
        under_way[own] = max(under_way[own] - 1, 0)
        last_packet[own], last_bytes[own], last_sent[own], line_sent = packet, size, sent, sent
        line_free_after = next_due(line_free, 0.0, size, line_cost, 0)

    if len(order) < len(flow):
        first = first if mismatches else (Fault.LOST.value, len(order), 0.0)
        mismatches += len(flow) - len(order)
    return Audit(mismatches, worst, first[0], first[1], first[2], undisturbed)
