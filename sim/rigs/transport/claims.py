"""What a completion promises. Every run of a pair is held to this, in the cycle of each one.

- OK at the sender: these bytes are in the peer's buffer, and its memory has answered every write.
- OK at the receiver: the same, with the right length. Each byte was written once, and no other.
- MEMORY_ERROR at either end: all of the message came, and memory failed one of its own writes.
- Any completion: the core never again reads or writes that memory. ``memory`` checks each burst.
"""

from ....defs.transport.work import Status
from .messages import length_of, source_of, target_of, text_of
from .world import (
    BLAME,
    BYTES,
    EARLY,
    LENGTH,
    ORDER,
    OUTSIDE,
    TOO_LATE,
    World,
    complain,
)

_INCOMPLETE, _WHOLE, _SPOILT = range(3)


def check_sent(world: World, side: int, connection: int, message: int, status: int) -> None:
    stride = world.plan[0].stride
    _take_back(world, side, source_of(world, side, connection, message) // stride, message)
    buffer = world.regions[1 - side, target_of(world, side, connection, message) // stride]
    contents = _INCOMPLETE
    if buffer.is_lent and buffer.message == message:
        contents = _inspect(world, 1 - side, connection, message)
    elif buffer.last_filled == message:
        contents = buffer.last_contents
    _judge(world, status, contents, EARLY, connection)


def check_received(
    world: World, side: int, connection: int, message: int, status: int, length: int
) -> None:
    stride, target = world.plan[0].stride, target_of(world, 1 - side, connection, message)
    region, wanted = target // stride, length_of(world, 1 - side, connection, message)
    _take_back(world, side, region, message)
    contents = _inspect(world, side, connection, message)
    _judge(world, status, contents, BYTES, connection)
    if status == Status.OK.value and length != wanted:
        complain(world, LENGTH, connection)
    if contents != _INCOMPLETE:  # for the sender's completion, which may come later
        buffer = world.regions[side, region]
        buffer.last_filled, buffer.last_contents = message, contents
    for address in range(region * stride, (region + 1) * stride):
        if world.writes[side, address] and not 0 <= address - target < wanted:
            complain(world, OUTSIDE, address)
        world.writes[side, address] = 0


def _take_back(world: World, side: int, number: int, message: int) -> None:
    region = world.regions[side, number]
    if not region.is_lent or region.message != message:
        complain(world, ORDER, message)
    if region.bursts:
        complain(world, TOO_LATE, number * world.plan[0].stride)
    region.is_lent = 0


def _inspect(world: World, side: int, connection: int, message: int) -> int:
    sender = 1 - side
    target = target_of(world, sender, connection, message)
    text = text_of(world, sender, connection, message)
    buffer = world.regions[side, target // world.plan[0].stride]
    if buffer.bursts:
        return _INCOMPLETE
    for offset in range(length_of(world, sender, connection, message)):
        is_right = world.memory[side, target + offset] == world.text[text + offset]
        if world.writes[side, target + offset] != 1 or not (is_right or buffer.has_failed):
            return _INCOMPLETE
    return _SPOILT if buffer.has_failed else _WHOLE


def _judge(world: World, status: int, contents: int, complaint: int, connection: int) -> None:
    if status == Status.OK.value and contents != _WHOLE:
        complain(world, complaint, connection)
    if status == Status.MEMORY_ERROR.value and contents != _SPOILT:
        complain(world, BLAME, connection)
