"""Frames as bytes, and as fields."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

from ....defs.ethernet import ETHERTYPE_IPV4, ETHERTYPE_IPV6
from ....defs.transport import wire
from ....defs.transport.wire import Layout, PacketType


def pack(layout: Layout, **fields: int) -> bytes:
    """Fields not given are zero; of others, the bits that fit are kept, as PSNs and times wrap."""
    if unknown := fields.keys() - layout.keys():
        raise ValueError(f"the header has no {sorted(unknown)}")
    number = 0
    for name, bits in layout.items():
        number = number << bits | fields.get(name, 0) % (1 << bits)
    return number.to_bytes(wire.size_of(layout))


def unpack(layout: Layout, data: bytes) -> dict[str, int]:
    size = wire.size_of(layout)
    number, fields = int.from_bytes(data[:size].ljust(size, b"\0")), {}
    for name, bits in reversed(list(layout.items())):
        fields[name], number = number % (1 << bits), number >> bits
    return fields


def layout_of(kind: int, window: int) -> Layout:
    others = {
        PacketType.PUSH_DATA: wire.PUSH_DATA,
        PacketType.BACK: wire.BACK,
        PacketType.NACK: wire.NACK,
    }
    return wire.eack(window) if kind == PacketType.EACK else others[PacketType(kind)]


@dataclass(frozen=True, kw_only=True)
class Route:
    """All that goes before the shim."""

    source_mac: int
    destination_mac: int
    source_ip: int
    destination_ip: int
    ipv6: bool
    label: int = 0
    udp_port: int = wire.UDP_PORT
    dscp: int = 0
    ecn: int = 0
    ttl: int = wire.INITIAL_TTL


def build(route: Route, kind: int, window: int, payload: bytes = b"", **fields: int) -> bytes:
    given = {"version": wire.VERSION, "type": kind}
    if kind == PacketType.PUSH_DATA:
        given |= {"protocol": wire.PROTOCOL_RDMA, "length": len(payload)}
    body = pack(layout_of(kind, window), **given | fields) + payload
    port, length = (
        wire.FIRST_SOURCE_PORT | route.label % (1 << 14),
        wire.size_of(wire.UDP) + len(body) + wire.CRC_BYTES,
    )
    udp = pack(wire.UDP, source=port, destination=route.udp_port, length=length)

    ip = {"source": route.source_ip, "destination": route.destination_ip, "ttl": route.ttl}
    ip |= {"dscp": route.dscp, "ecn": route.ecn, "protocol": wire.PROTOCOL_UDP}
    if route.ipv6:
        header = pack(wire.IPV6, **ip, version=6, label=route.label, length=length)
    else:
        ip |= {"version": 4, "header_words": 5, "dont_fragment": 1, "length": 20 + length}
        # RFC 1071: the ones' complement sum of 16-bit words is the header's value modulo 65535.
        checksum = -int.from_bytes(pack(wire.IPV4, **ip)) % 0xFFFF
        header = pack(wire.IPV4, **ip, checksum=checksum)
    ethertype = ETHERTYPE_IPV6 if route.ipv6 else ETHERTYPE_IPV4
    macs = {"destination": route.destination_mac, "source": route.source_mac}
    frame = pack(wire.ETHERNET, **macs, ethertype=ethertype) + header + udp + body
    return frame + crc_of(frame)


def _is_ipv6(frame: bytes) -> bool:
    return unpack(wire.ETHERNET, frame)["ethertype"] == ETHERTYPE_IPV6


def crc_of(frame: bytes) -> bytes:
    """The end-to-end CRC that follows ``frame``."""
    mask = wire.crc_mask(_is_ipv6(frame))
    covered = bytes(a & b for a, b in zip(frame, mask, strict=False)) + frame[len(mask) :]
    return (zlib.crc32(covered) ^ 0xFFFF_FFFF).to_bytes(wire.CRC_BYTES, "little")


def is_intact(frame: bytes) -> bool:
    """Whether the CRC, and on IPv4 the header's checksum, are right. No padding may follow."""
    header = frame[wire.size_of(wire.ETHERNET) :][: wire.size_of(wire.IPV4)]
    has_good_header = _is_ipv6(frame) or int.from_bytes(header) % 0xFFFF == 0
    return has_good_header and crc_of(frame[: -wire.CRC_BYTES]) == frame[-wire.CRC_BYTES :]


class Packet(NamedTuple):
    kind: PacketType
    ip: dict[str, int]
    fields: dict[str, int]
    payload: bytes


def parse(frame: bytes, window: int) -> Packet:
    """A well-formed frame, or its start."""
    ipv6 = _is_ipv6(frame)
    ip = unpack(wire.IPV6 if ipv6 else wire.IPV4, frame[wire.size_of(wire.ETHERNET) :])
    body = frame[wire.envelope_bytes(ipv6) :]
    kind = PacketType(unpack(wire.PUSH_DATA, body)["type"])
    layout = layout_of(kind, window)
    fields = unpack(layout, body)
    return Packet(kind, ip, fields, body[wire.size_of(layout) :][: fields.get("length", 0)])


def unwrap(low_bits: int, near: int, bits: int = 32) -> int:
    """The number closest to ``near`` that ends in ``low_bits``."""
    half = 1 << bits - 1
    return near + (low_bits - near + half) % (2 * half) - half
