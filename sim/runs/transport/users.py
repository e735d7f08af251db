"""Posts messages and buffers, and checks every completion and every byte."""

from typing import Any

from .world import (
    BYTES,
    GUARD_BYTES,
    LENGTH,
    OUTSIDE,
    RECEIVED_ORDER,
    SENT_ORDER,
    SOURCE_BYTES,
    World,
    complain,
    happens,
)

_TAG_MASK = 0xFFFF
_LENGTH, _SOURCE, _TARGET, _SPARE = range(4)


def _draw(world: World, sender: int, connection: int, message: int, what: int, choices: int) -> int:
    """A random property of a message, which both ends can work out alone."""
    mixed = (((world.plan[0].seed * 2 + sender) * 4099 + connection) * 1000003 + message) * 4 + what
    for _ in range(3):
        mixed = (mixed ^ mixed >> 29) * 0x2545F4914F6CDD1D & (1 << 62) - 1
    return (mixed >> 20) % choices


def _length(world: World, sender: int, connection: int, message: int) -> int:
    plan = world.plan[0]
    choices = plan.most_bytes - plan.least_bytes + 1
    return plan.least_bytes + _draw(world, sender, connection, message, _LENGTH, choices)


def _region(world: World, connection: int, message: int) -> int:
    plan = world.plan[0]
    return plan.first_buffer + (connection * plan.depth + message % plan.depth) * plan.stride


def _target(world: World, sender: int, connection: int, message: int) -> int:
    skew = _draw(world, sender, connection, message, _TARGET, GUARD_BYTES)
    return _region(world, connection, message) + skew


def drive_users(world: World, side: int, pins: Any) -> None:
    plan, conditions, end = world.plan[0], world.conditions[0], world.ends[side]
    pins.m_sent_ready = not happens(conditions.stall)
    pins.m_received_ready = not happens(conditions.stall)
    if not pins.s_send_valid and (side == 0 or plan.both_ways):
        connection = end.send_cursor = (end.send_cursor + 1) % plan.connections
        flow = world.flows[side, connection]
        message = flow.sends_posted
        if message < min(flow.sends_done + plan.depth, plan.messages):
            flow.sends_posted += 1
            pins.s_send_valid, pins.s_send_connection, pins.s_send_tag = 1, connection, message
            pins.s_send_address = _draw(world, side, connection, message, _SOURCE, SOURCE_BYTES)
            pins.s_send_length = _length(world, side, connection, message)
    is_receiver = side == 1 or plan.both_ways
    if not pins.s_receive_valid and is_receiver and happens(conditions.buffer_chance):
        connection = end.buffer_cursor = (end.buffer_cursor + 1) % plan.connections
        flow, sender = world.flows[side, connection], 1 - side
        message = flow.buffers_posted
        if message < min(flow.buffers_done + plan.depth, plan.messages):
            flow.buffers_posted += 1
            pins.s_receive_valid, pins.s_receive_connection = 1, connection
            pins.s_receive_tag = message
            pins.s_receive_address = _target(world, sender, connection, message)
            spare = _draw(world, sender, connection, message, _SPARE, 2) * GUARD_BYTES // 2
            pins.s_receive_length = _length(world, sender, connection, message) + spare


def serve_users(world: World, side: int, pins: Any) -> None:
    end = world.ends[side]
    if pins.s_send_ready:
        pins.s_send_valid = 0
    if pins.s_receive_ready:
        pins.s_receive_valid = 0
    if pins.m_sent_valid and pins.m_sent_ready:
        flow = world.flows[side, pins.m_sent_connection]
        if pins.m_sent_status:
            end.sends_failed += 1
            end.last_status = pins.m_sent_status
        elif pins.m_sent_tag != flow.sends_done & _TAG_MASK:
            complain(world, SENT_ORDER, pins.m_sent_connection)
        flow.sends_done += 1
        end.sends_done += 1
    if pins.m_received_valid and pins.m_received_ready:
        connection = pins.m_received_connection
        flow = world.flows[side, connection]
        if pins.m_received_status:
            end.buffers_failed += 1
            end.last_status = pins.m_received_status
        elif pins.m_received_tag != flow.buffers_done & _TAG_MASK:
            complain(world, RECEIVED_ORDER, connection)
        elif pins.m_received_length != _length(world, 1 - side, connection, flow.buffers_done):
            complain(world, LENGTH, connection)
        _check_buffer(world, side, connection, flow.buffers_done, pins.m_received_status == 0)
        flow.buffers_done += 1
        end.buffers_done += 1


def _check_buffer(world: World, side: int, connection: int, message: int, is_whole: bool) -> None:
    sender, region = 1 - side, _region(world, connection, message)
    source = _draw(world, sender, connection, message, _SOURCE, SOURCE_BYTES)
    target = _target(world, sender, connection, message)
    length = _length(world, sender, connection, message)
    for address in range(region, region + world.plan[0].stride):
        writes, offset = world.writes[side, address], address - target
        world.writes[side, address] = 0
        if not 0 <= offset < length:
            if writes:
                complain(world, OUTSIDE, address)
        elif is_whole:
            is_right = world.memory[side, address] == world.memory[sender, source + offset]
            if writes != 1 or not is_right:
                complain(world, BYTES, connection)
