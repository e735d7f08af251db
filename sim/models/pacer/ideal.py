"""The ideal pacer: no clock, no pipeline and no limit on what may wait.

Times are in cycles, and a cost is the cycles that one wire byte takes (0 for no limit).
"""

import heapq
import math
from typing import Any


def next_due(due: float, sent: float, wire_bytes: int, cost: float, burst_bytes: int) -> float:
    """When a flow may send again, after a packet that was ``due`` left at ``sent``.

    The gap counts from when the packet was due, so lateness is made up, but by no more than the
    time of ``burst_bytes``. This is a token bucket that may go one packet into debt.
    """
    return max(due, sent - burst_bytes * cost) + wire_bytes * cost


def schedule(
    arrival: Any,
    flow: Any,
    wire_bytes: Any,
    following: Any,
    first_packet: Any,
    opens: Any,
    cost: Any,
    burst_bytes: int,
    line_cost: float,
    order: Any,
    departure: Any,
) -> None:
    """Fill ``order`` with the packets as they leave, and ``departure`` with their times.

    ``following`` gives each packet's successor in its flow, or the number of packets. A flow
    sends nothing before it ``opens``. Flows take the line in the order in which they became ready.
    """
    ready = [
        (float(max(arrival[packet], opens[own])), int(packet), -math.inf)
        for own, packet in enumerate(first_packet)
    ]
    heapq.heapify(ready)
    line_free = 0.0
    for position in range(len(arrival)):
        time, packet, due = heapq.heappop(ready)
        sent = max(time, line_free)
        order[position], departure[position] = packet, sent
        line_free = sent + wire_bytes[packet] * line_cost
        due = next_due(due, sent, wire_bytes[packet], cost[flow[packet]], burst_bytes)
        successor = int(following[packet])
        if successor < len(arrival):
            heapq.heappush(ready, (max(float(arrival[successor]), due, sent), successor, due))
