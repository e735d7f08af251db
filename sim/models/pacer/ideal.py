"""The ideal pacer: no clock, no pipeline and no limit on what may wait.

Each flow that has work gets the lesser of its rate and its weighted max-min share of what higher
priorities leave of the line. Times are in cycles, sizes in wire bytes, and a cost is the cycles
that one byte takes (0 for no limit).
"""

import heapq
import math
from typing import Any

import numpy as np

from ....defs.pacer.commands import PRIORITIES


def speed_of(cost: float) -> float:
    """Bytes a cycle."""
    return 1 / cost if cost else math.inf


def fair_levels(demand: Any, weight: Any, priority: Any, capacity: float) -> Any:
    """By priority, the most that a flow gets for each unit of its weight, by water-filling.

    A flow's share is the lesser of its demand and its weight times that level.
    """
    levels = np.zeros(PRIORITIES)
    for own in range(PRIORITIES - 1, -1, -1):
        rising = np.flatnonzero((priority == own) & (demand > 0))
        levels[own] = math.inf
        while len(rising) and capacity < math.inf:
            level = capacity / weight[rising].sum()
            is_met = demand[rising] <= level * weight[rising]
            if not is_met.any():
                levels[own] = level
                return levels
            capacity = max(capacity - demand[rising[is_met]].sum(), 0.0)
            rising = rising[~is_met]
    return levels


def shares(demand: Any, weight: Any, priority: Any, capacity: float) -> Any:
    """What each flow gets, in the unit of ``demand`` and ``capacity``; ``inf`` is no limit."""
    return np.minimum(demand, weight * fair_levels(demand, weight, priority, capacity)[priority])


def next_due(due: float, sent: float, wire_bytes: int, cost: float, burst_bytes: int) -> float:
    """When a flow may send again, after a packet that was ``due`` left at ``sent``.

    The gap counts from when the packet was due, so lateness is made up, but by no more than the
    time of ``burst_bytes``. This is a token bucket that may go one packet into debt.
    """
    return max(due, sent - burst_bytes * cost) + wire_bytes * cost


def due_after_change(due: float, now: float, cost: float, new_cost: float) -> float:
    """The bytes that a flow still owes are paid off at its new rate."""
    return now + (due - now) * new_cost / cost if cost and due > now else due


def link_packets(flow: Any, following: Any, first_packet: Any) -> None:
    """Fill in each packet's successor in its flow, and each flow's first; both begin as none."""
    for packet in range(len(flow) - 1, -1, -1):
        following[packet] = first_packet[flow[packet]]
        first_packet[flow[packet]] = packet


def schedule(
    packets: Any, flows: Any, changes: Any, burst_bytes: int, line_cost: float, results: Any
) -> None:
    """Fill ``results`` with the packets in the order in which they leave, and with their times.

    ``following`` gives each packet's successor in its flow, or the number of packets. A flow sends
    nothing before it ``opens``. ``changes`` of cost are in order of time.

    Within a priority, ready flows whose whole rate fits their share go first, led by the one that
    would soonest lose some of it. The others divide the rest by start-time fair queueing.
    """
    arrival, wire_bytes, following = packets
    first_packet, opens, first_cost, weight, priority = flows
    change_time, change_flow, change_cost = changes
    order, departure = results
    head, cost = first_packet.copy(), first_cost.copy()
    due, ready_at = np.full(len(head), -math.inf), np.maximum(arrival[head], opens) * 1.0
    finish, virtual_time = np.zeros(len(head)), np.zeros(PRIORITIES)
    levels, levels_until = np.zeros(PRIORITIES), 0
    waiting = [(ready_at[flow], flow) for flow in range(len(head))]
    heapq.heapify(waiting)
    ready = [(0, False, 0.0, 0, 0) for _ in range(0)]
    now, position, changed = 0.0, 0, 0

    while position < len(arrival):
        next_change = change_time[changed] if changed < len(change_time) else math.inf
        if not ready:
            now = max(now, min(waiting[0][0], next_change))
        if next_change <= now:
            flow = int(change_flow[changed])
            due[flow] = due_after_change(due[flow], next_change, cost[flow], change_cost[changed])
            cost[flow], changed, levels_until = change_cost[changed], changed + 1, 0
            if ready_at[flow] < math.inf:
                ready_at[flow] = max(float(max(arrival[head[flow]], opens[flow])), due[flow])
                heapq.heappush(waiting, (ready_at[flow], flow))
        elif waiting and waiting[0][0] <= now:
            time, flow = heapq.heappop(waiting)
            if time != ready_at[flow]:  # a change has moved it
                continue
            ready_at[flow], own = math.inf, priority[flow]
            if position >= levels_until:  # so seldom that many flows cost no more than few
                has_work = (head < len(arrival)) & (opens <= now)
                has_work &= arrival[np.minimum(head, len(arrival) - 1)] <= now
                demand = np.array([speed_of(each) for each in cost])
                demand[~has_work] = 0.0
                levels = fair_levels(demand, weight, priority, speed_of(line_cost))
                levels_until = position + 1 + len(head) // 2
            finish[flow] = max(finish[flow], virtual_time[own])
            must_share = not cost[flow] or speed_of(cost[flow]) > weight[flow] * levels[own]
            key = finish[flow] if must_share else time + burst_bytes * cost[flow]
            heapq.heappush(ready, (-int(own), bool(must_share), key, int(head[flow]), flow))
        elif ready:
            _, must_share, key, packet, flow = heapq.heappop(ready)
            order[position], departure[position], position = packet, now, position + 1
            if must_share:
                virtual_time[priority[flow]] = key
                finish[flow] = key + wire_bytes[packet] / weight[flow]
            due[flow] = next_due(due[flow], now, wire_bytes[packet], cost[flow], burst_bytes)
            head[flow] = following[packet]
            if head[flow] < len(arrival):
                ready_at[flow] = max(float(arrival[head[flow]]), due[flow])
                heapq.heappush(waiting, (ready_at[flow], flow))
            now += wire_bytes[packet] * line_cost
