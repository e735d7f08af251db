"""Holds a real pacer's departures to the ideal pacer's rule.

Which of two ready flows goes first is a free choice that changes all later times. So each
departure is judged by what the ideal pacer allows after the departures that really came before.
"""

import enum
from typing import Any, NamedTuple

import numpy as np

from ....defs.pacer.settings import LATENCY_CYCLES
from .ideal import next_due

EARLY_CYCLES = 1.0
"""A departure is the cycle that contains its time, so it is always less early than this."""
UNDISTURBED_LATE_CYCLES = 2.0
"""Lateness of a packet when no other flow came or went for ``DISTURBANCE_CYCLES``."""
DISTURBANCE_CYCLES = 96
IDLE_CYCLES = 64
"""The longest that the line may stay idle while a packet is ready."""
OVERTAKES_PER_FLOW = 256
"""Packets that may leave, for each flow, while one is ready. Below 16 flows, count 16."""
_ROUNDING_CYCLES = 1e-4


class Fault(enum.IntEnum):
    NONE = 0
    LOST = 1
    OUT_OF_ORDER = 2
    EARLY = 3
    ABOVE_LINE_RATE = 4
    LATE = 5
    LINE_LEFT_IDLE = 6
    STARVED = 7


class Audit(NamedTuple):
    mismatches: int
    worst_error_cycles: float
    """The largest distance, either way, of an undisturbed departure from its ideal time."""
    first_fault: int
    first_position: int
    first_error_cycles: float
    """How long after its ideal time the first faulty departure was."""
    undisturbed: int


def has_port_to_itself(position: int, order: Any, departure: Any, flow: Any) -> bool:
    first = np.searchsorted(departure, departure[position] - DISTURBANCE_CYCLES)
    last = np.searchsorted(departure, departure[position] + DISTURBANCE_CYCLES)
    own = flow[order[position]]
    while first < last and flow[order[first]] == own:
        first += 1
    return first == last


def audit(
    order: Any,
    departure: Any,
    earliest: Any,
    offers: Any,
    flow: Any,
    wire_bytes: Any,
    cost: Any,
    burst_bytes: int,
    line_cost: float,
) -> Audit:
    """``order`` and ``departure`` list the packets that left and their cycles.

    ``earliest`` is, by packet, its arrival plus the pacer's latency, which a packet that joins a
    busy flow may beat. ``offers`` has the same values in ascending order. ``cost`` is by flow.
    """
    flows = len(cost)
    last_packet = np.full(flows, -1, np.int64)
    # Real times count from a departure, so that they keep their fraction however long the run.
    last_sent, due_after = np.zeros(flows, np.int64), np.full(flows, -np.inf)
    line_sent, line_free_after = -(1 << 40), 0.0
    idle_from = idle_until = 0
    mismatches, worst, undisturbed = 0, 0.0, 0
    first = (0, 0, 0.0)

    for position in range(len(order)):
        packet, sent = order[position], departure[position]
        own = flow[packet]
        due = due_after[own] - (sent - last_sent[own])
        line_free = line_free_after - (sent - line_sent)
        allowed = max(due, float(earliest[packet] - sent))
        ready = sent + int(max(allowed, float(last_sent[own] - sent)))
        error = -max(allowed, line_free, float(line_sent + 1 - sent))
        if -line_free > IDLE_CYCLES:
            idle_from, idle_until = sent + int(line_free), sent
        window = np.searchsorted(offers, sent - DISTURBANCE_CYCLES)
        offered_nearby = np.searchsorted(offers, sent + DISTURBANCE_CYCLES) - window
        is_alone = offered_nearby == int(earliest[packet] >= sent - DISTURBANCE_CYCLES)
        is_first_in_a_while = is_alone and sent - line_sent > DISTURBANCE_CYCLES
        is_backlogged = earliest[packet] < sent - DISTURBANCE_CYCLES and (is_alone or flows == 1)
        is_undisturbed = is_first_in_a_while or (
            is_backlogged and has_port_to_itself(position, order, departure, flow)
        )
        overtakes = position - np.searchsorted(departure, ready)

        fault = Fault.NONE
        if packet <= last_packet[own]:
            fault = Fault.OUT_OF_ORDER
        elif due >= EARLY_CYCLES + _ROUNDING_CYCLES or sent <= earliest[packet] - LATENCY_CYCLES:
            fault = Fault.EARLY
        elif line_free >= EARLY_CYCLES + _ROUNDING_CYCLES:
            fault = Fault.ABOVE_LINE_RATE
        elif is_undisturbed and error > UNDISTURBED_LATE_CYCLES:
            fault = Fault.LATE
        elif idle_until - max(idle_from, ready) > IDLE_CYCLES:
            fault = Fault.LINE_LEFT_IDLE
        elif overtakes > OVERTAKES_PER_FLOW * max(flows, 16):
            fault = Fault.STARVED
        if fault != Fault.NONE:
            first = first if mismatches else (fault.value, position, error)
            mismatches += 1
        if is_undisturbed:
            worst, undisturbed = max(worst, abs(error)), undisturbed + 1

        last_packet[own], last_sent[own], line_sent = packet, sent, sent
        due_after[own] = next_due(due, 0.0, wire_bytes[packet], cost[own], burst_bytes)
        line_free_after = next_due(line_free, 0.0, wire_bytes[packet], line_cost, 0)

    if len(order) < len(flow):
        first = first if mismatches else (Fault.LOST.value, len(order), 0.0)
        mismatches += len(flow) - len(order)
    return Audit(mismatches, worst, first[0], first[1], first[2], undisturbed)
