"""What the port reads from a frame and writes into it, and PFC frames (IEEE 802.1Qbb)."""

from collections.abc import Mapping

from ....defs.egress import wire
from ....defs.egress.settings import EgressSettings
from ....defs.ethernet import (
    ETHERTYPE_AT,
    ETHERTYPE_IPV4,
    ETHERTYPE_IPV6,
    MIN_FRAME_BYTES,
    VLAN_BYTES,
)

CONGESTION_EXPERIENCED = 0b11


def _number(frame: bytes, at: int, length: int = 2) -> int:
    return int.from_bytes(frame[at : at + length])


def _ip_header(frame: bytes) -> tuple[int, int]:
    """Where it starts, and how far its traffic class lies from the end of its first two bytes."""
    at = wire.IP_AT + VLAN_BYTES * (_number(frame, ETHERTYPE_AT) in wire.VLAN_TYPES)
    shift = {ETHERTYPE_IPV4: 0, ETHERTYPE_IPV6: 4}.get(_number(frame, at - 2))
    return (0, 0) if shift is None or len(frame) < wire.PARSED_BYTES else (at, shift)


def class_of(frame: bytes, settings: EgressSettings) -> int | None:
    """None for a MAC control frame, which is never forwarded."""
    if len(frame) < wire.PARSED_BYTES:
        return settings.default_class
    ethertype = _number(frame, ETHERTYPE_AT)
    if ethertype == wire.CONTROL_TYPE:
        return None
    ip, shift = _ip_header(frame)
    if ethertype in wire.VLAN_TYPES and not (ip and settings.trust == "dscp"):
        return frame[wire.IP_AT] >> 5
    if ip:
        return settings.dscp_classes[_number(frame, ip) >> shift + 2 & 63]
    return settings.default_class


def marked(frame: bytes) -> bytes:
    """With Congestion Experienced if it is ECN-capable (RFC 3168), and its checksum in step."""
    ip, shift = _ip_header(frame)
    old = _number(frame, ip)
    if not ip or old >> shift & 3 in (0, CONGESTION_EXPERIENCED):
        return frame
    new = old | CONGESTION_EXPERIENCED << shift
    edited = bytearray(frame)
    edited[ip : ip + 2] = new.to_bytes(2)
    if shift == 0:  # RFC 1624, equation 3
        at = ip + wire.IPV4_CHECKSUM_AT
        total = (_number(frame, at) ^ 0xFFFF) + (old ^ 0xFFFF) + new
        while total >> 16:
            total = (total & 0xFFFF) + (total >> 16)
        edited[at : at + 2] = (total ^ 0xFFFF).to_bytes(2)
    return bytes(edited)


def pfc_frame(source: int, quanta_by_class: Mapping[int, int]) -> bytes:
    """Pauses each class named for its quanta; 0 resumes it."""
    enable = sum(1 << number for number in quanta_by_class)
    times = (quanta_by_class.get(number, 0) for number in range(wire.CLASSES))
    words = b"".join(n.to_bytes(2) for n in (wire.CONTROL_TYPE, wire.PFC_OPCODE, enable, *times))
    return (wire.PFC_DESTINATION + source.to_bytes(6) + words).ljust(MIN_FRAME_BYTES, b"\0")


def read_pfc(frame: bytes) -> dict[int, int] | None:
    """The quanta of each class that a PFC frame names; None for any other frame."""
    kind = (frame[:6], _number(frame, ETHERTYPE_AT), _number(frame, wire.OPCODE_AT))
    is_pfc = kind == (wire.PFC_DESTINATION, wire.CONTROL_TYPE, wire.PFC_OPCODE)
    if not is_pfc or len(frame) < wire.PFC_BYTES:
        return None
    named = (number for number in range(wire.CLASSES) if frame[wire.ENABLE_AT] >> number & 1)
    return {number: _number(frame, wire.TIMES_AT + 2 * number) for number in named}
