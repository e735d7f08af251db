"""Frames for the egress port."""

import random

from ....defs.egress import wire
from ....defs.ethernet import ETHERTYPE_IPV4, ETHERTYPE_IPV6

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
