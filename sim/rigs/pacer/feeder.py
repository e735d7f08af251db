"""A host that offers descriptors to the compiled pacer as they arrive, and again if refused.

Offers are pipelined while the flow and the pool are known to have room. Any other offer is on
trial: its flow waits for the answer, as a later descriptor could otherwise overtake a refused one.
That would slow a fast flow, so once the pool is crowded each flow is offered only the depth that
it needs.
"""

from typing import Any

import numpy as np

from ....defs.pacer.commands import PaceOp
from ....defs.pacer.settings import REFUSAL_LATENCY_CYCLES, TIME_BITS

_TIME_MASK = (1 << TIME_BITS) - 1
_TRIAL_RING = 8
_POOL_LAG = 16  # descriptors that have come or gone, of which the pool's ration may not know yet
_PATIENCE_STEPS = 1 << 26

_UNOPENED, _RESTING, _QUEUED, _ON_TRIAL, _FULL = range(5)
RUNNING, FINISHED, STUCK, WRONG_DESCRIPTOR = range(4)

FLOW = np.dtype([(n, np.int64) for n in ("to_offer", "to_leave", "inside", "status", "depth")])
STATE = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("origin", "arrived", "left", "inside", "offering", "on_trial", "silent_steps"),
            *("flow_cap", "shared", "tag_mask", "may_jump", "stagger", "opened"),
            *("active", "reserve", "crowded", "changed", "now", "status"),
        )
    ]
)


def new_queue(flows: int) -> Any:
    """A ring of flows, behind its head and tail counts."""
    return np.zeros(2 + (1 << flows.bit_length()), np.int64)


def new_trials() -> Any:
    return np.full(_TRIAL_RING, -1, np.int64)


def push(queue: Any, flow: int) -> None:
    queue[2 + (queue[1] & len(queue) - 3)] = flow
    queue[1] += 1


def pop(queue: Any) -> int:
    queue[0] += 1
    return queue[2 + (queue[0] - 1 & len(queue) - 3)]


def _requeue(flows: Any, flow: int, arrived: int, queue: Any) -> None:
    flows[flow].status = _RESTING
    if flows[flow].to_offer < arrived:
        flows[flow].status = _QUEUED
        push(queue, flow)


def drive(world: Any, _number: int, pins: Any) -> None:
    """``changes`` has a row of cycle, flow and cost for each. It gets the cycles when taken."""
    (arrival, flow_of, length, _), changes, _, (states, flows, waiting, _, _) = world
    state = states[0]
    now = state.now = pins.now - state.origin
    while state.arrived < len(arrival) and arrival[state.arrived] <= now:
        state.arrived += 1
        if flows[flow_of[state.arrived - 1]].status == _RESTING:
            _requeue(flows, flow_of[state.arrived - 1], state.arrived, waiting)
    while state.opened < len(flows) and state.opened * state.stagger <= now:
        _requeue(flows, state.opened, state.arrived, waiting)
        state.opened += 1
    if state.offering < 0 and waiting[0] != waiting[1]:
        state.offering = packet = flows[pop(waiting)].to_offer
        pins.s_descriptor_flow = flow_of[packet]
        pins.s_descriptor_length = length[packet]
        pins.s_descriptor_tag = packet
    pins.s_descriptor_valid = state.offering >= 0
    commands = state.changed < len(changes) and changes[state.changed, 0] <= now
    pins.s_command_valid, pins.s_command_op = commands, PaceOp.RATE.value
    if commands:
        _, pins.s_command_flow, pins.s_command_value = changes[state.changed]


def serve(world: Any, _number: int, pins: Any) -> bool:
    """Stops once ``status`` is no longer ``RUNNING``."""
    state = world[3][0][0]
    state.status = _serve(world, pins)
    return state.status != RUNNING


def _serve(world: Any, pins: Any) -> int:
    (arrival, flow_of, length, following), changes, (taken, order, departure), host = world
    states, flows, waiting, shut_out, trials = host
    state, now = states[0], states[0].now
    if pins.s_command_valid and pins.s_command_ready:
        changes[state.changed, 0] = now
        state.changed += 1
    if state.offering >= 0 and pins.s_descriptor_ready:
        packet, state.offering = state.offering, -1
        own = flows[flow_of[packet]]
        taken[packet], own.to_offer = now, following[packet]
        state.active += not own.inside
        in_shared = state.inside - min(state.active, state.reserve)
        is_sure = own.inside < min(state.flow_cap, state.shared - in_shared - _POOL_LAG)
        if is_sure and in_shared >= state.crowded and own.inside + 1 >= own.depth:
            own.status = _FULL
        elif is_sure:
            _requeue(flows, flow_of[packet], state.arrived, waiting)
        else:
            own.status = _ON_TRIAL
            trials[(now + REFUSAL_LATENCY_CYCLES) % _TRIAL_RING] = packet
            state.on_trial += 1
        own.inside += 1
        state.inside += 1

    packet = trials[now % _TRIAL_RING]
    if pins.m_refused_valid and (packet < 0 or pins.m_refused_tag != packet & state.tag_mask):
        return WRONG_DESCRIPTOR
    if packet >= 0:
        trials[now % _TRIAL_RING] = -1
        state.on_trial -= 1
        own = flows[flow_of[packet]]
        if pins.m_refused_valid:
            own.to_offer = packet
            own.inside -= 1
            state.inside -= 1
            state.active -= not own.inside
        if not pins.m_refused_valid and own.inside >= own.depth:
            own.status = _FULL
        elif not pins.m_refused_valid or state.inside == 0:
            _requeue(flows, flow_of[packet], state.arrived, waiting)
        else:  # try again after its own next departure or, if it has none, after anyone's
            own.status = _FULL
            if own.inside == 0:
                push(shut_out, flow_of[packet])

    state.silent_steps += 1
    if pins.m_departure_valid:
        flow = pins.m_departure_flow
        if flow >= len(flows) or flows[flow].inside == 0:
            return WRONG_DESCRIPTOR
        own = flows[flow]
        packet = own.to_leave
        is_same_tag = pins.m_departure_tag == packet & state.tag_mask
        if not is_same_tag or pins.m_departure_length != length[packet]:
            return WRONG_DESCRIPTOR
        order[state.left], departure[state.left] = packet, now
        own.to_leave = following[packet]
        own.inside -= 1
        state.inside -= 1
        state.active -= not own.inside
        state.left += 1
        state.silent_steps = 0
        if shut_out[0] != shut_out[1]:
            _requeue(flows, pop(shut_out), state.arrived, waiting)
        is_crowded = state.inside - min(state.active, state.reserve) >= state.crowded
        if own.status == _FULL and not (is_crowded and own.inside >= own.depth):
            _requeue(flows, flow, state.arrived, waiting)
    elif state.may_jump and pins.idle and not state.on_trial and waiting[0] == waiting[1]:
        wait = (pins.next_event - pins.now) & _TIME_MASK
        wait = wait if wait <= _TIME_MASK // 2 else 0
        if state.opened < len(flows):
            wait = min(wait, state.opened * state.stagger - now - 1)
        if state.changed < len(changes):
            wait = min(wait, changes[state.changed, 0] - now - 1)
        if state.arrived < len(arrival):
            wait = min(wait, arrival[state.arrived] - now - 1)
        elif wait >> 40:  # the pacer has no plans, yet descriptors are inside
            return STUCK
        pins.now += max(wait, 0)
    if state.silent_steps > _PATIENCE_STEPS and state.may_jump:
        return STUCK
    return FINISHED if state.left == len(arrival) else RUNNING
