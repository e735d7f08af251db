"""Frames for the egress port, and what its models expect of them."""

import random
from collections import deque
from collections.abc import Sequence

from ....defs.egress import wire
from ....defs.egress.settings import EgressSettings
from ....defs.ethernet import ETHERTYPE_IPV4, ETHERTYPE_IPV6
from ...models.egress import scheduling
from ...models.egress.frames import class_of

ECT0 = 0b10


def ipv4_frame(length: int, number: int, serial: int = 0) -> bytes:
    """ECN-capable UDP whose DSCP selects class ``number``, with ``serial`` as its IP identifier."""
    header = bytearray.fromhex("4500 0000 0000 4000 4011 0000 c000 0201 c000 0202")
    header[1] = number << 5 | ECT0
    header[2:6] = (length - wire.IP_AT).to_bytes(2) + (serial & 0xFFFF).to_bytes(2)
    header[10:12] = (-int.from_bytes(header) % 0xFFFF).to_bytes(2)
    udp = bytes.fromhex("c000 c001") + (length - wire.IP_AT - len(header)).to_bytes(2)
    return (bytes.fromhex("020000000002 020000000003 0800") + header + udp).ljust(length, b"\0")


def random_frame(rng: random.Random, longest: int) -> bytes:
    """Tagged or not, IP or not, of any length, with checksums near the carry's edge."""
    length = rng.choice([rng.randint(1, 70), rng.randint(60, 260), rng.randint(1, longest)])
    kinds = [ETHERTYPE_IPV4] * 8 + [ETHERTYPE_IPV6] * 4 + [0x0806, 0x8100, wire.CONTROL_TYPE]
    tag = rng.choice([b"", b"", *(kind.to_bytes(2) + rng.randbytes(2) for kind in wire.VLAN_TYPES)])
    checksum = rng.choice([rng.randrange(5), 0xFFFF, rng.getrandbits(16)]).to_bytes(2)
    header = rng.randbytes(12) + tag + rng.choice(kinds).to_bytes(2) + rng.randbytes(10) + checksum
    return (header + rng.randbytes(length))[: min(length, longest)]


def sending_order(
    settings: EgressSettings, backlog: Sequence[Sequence[bytes]]
) -> list[tuple[int, bytes]]:
    """The input and bytes of each frame that a port, fresh from reset, sends from a backlog."""
    queues = [[deque[bytes]() for _ in backlog] for _ in range(wire.CLASSES)]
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
