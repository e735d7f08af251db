"""The scheduling model, run over a backlog."""

from collections import deque

from lightpace.defs.egress import wire
from lightpace.sim.models.egress import scheduling
from lightpace.sim.models.egress.frames import class_of


def sending_order(settings, backlog):
    """The input and bytes of each frame that a port, fresh from reset, sends from a backlog."""
    queues = [[deque() for _ in backlog] for _ in range(wire.CLASSES)]
    for index, frames in enumerate(backlog):
        for frame in frames:
            if (number := class_of(frame, settings)) is not None:
                queues[number][index].append(frame)
    weights, turn_bytes = settings.class_weights, 1 << settings.turn_bits
    turn, credits, served = scheduling.FIRST_TURN, [0] * wire.CLASSES, [-1] * wire.CLASSES
    order = []
    while ready := sum(any(inputs) << number for number, inputs in enumerate(queues)):
        number = scheduling.next_class(ready, weights, turn, credits)
        asking = sum(bool(queue) << index for index, queue in enumerate(queues[number]))
        served[number] = scheduling.next_in_turn(asking, served[number], len(backlog))
        frame = queues[number][served[number]].popleft()
        turn, credits[number] = scheduling.charge(
            number, len(frame), weights, turn, credits, turn_bytes
        )
        order.append((served[number], frame))
    return order
