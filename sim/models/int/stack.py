"""The shim, the INT header and the hop records behind them."""

import struct
from typing import NamedTuple

from ....defs.int import wire
from ....defs.int.settings import IntSettings
from ....defs.int.wire import Hop, Mode
from .packet import Packet

HEADERS_BYTES = 4 * (1 + wire.HEADER_WORDS)
_DOMAIN_AT = 10


class Header(NamedTuple):
    """The shim and what matters of the INT-MD header. INT-MX has no ``hop_words`` or ``hops``."""

    kind: int
    next_protocol: int
    length: int
    saved: int
    version: int
    flags: int
    hop_words: int
    hops: int
    instructions: int

    @classmethod
    def unpack(cls, data: bytes | bytearray, offset: int = 0) -> "Header":
        first, length, saved, top, size, hops, asked = struct.unpack_from(">BBHBxBBH", data, offset)
        kinds = first >> 4, first >> 2 & 3
        return cls(*kinds, length, saved, top >> 4, top & 15, size & 31, hops, asked)

    def pack(self) -> bytes:
        shim = self.kind << 4 | self.next_protocol << 2, self.length, self.saved
        rest = self.version << 4 | self.flags, self.hop_words, self.hops, self.instructions
        return struct.pack(">BBHBxBBH6x", *shim, *rest)

    @property
    def total_bytes(self) -> int:
        """Shim, header and stack."""
        return 4 + 4 * self.length


def is_marked(packet: Packet, settings: IntSettings, mode: Mode) -> bool:
    if mode is Mode.DSCP:
        return packet.dscp == settings.dscp
    return packet.protocol == wire.UDP and packet.ports[1] == settings.udp_port


def find_marked(frame: bytes, settings: IntSettings, mode: Mode) -> Packet | None:
    packet = Packet.find(frame)
    return packet if packet and packet.can_carry_int and is_marked(packet, settings, mode) else None


def find_header(packet: Packet, mode: Mode) -> Header | None:
    """The INT headers of a marked packet, if they are whole and make sense."""
    if len(packet.data) < packet.payload + HEADERS_BYTES:
        return None
    header = Header.unpack(packet.data, packet.payload)
    is_sound = (
        header.kind in (wire.TYPE_MD, wire.TYPE_MX)
        and header.next_protocol in ((0,) if mode is Mode.DSCP else (1, 2))
        and header.version == wire.VERSION
        and header.length >= wire.HEADER_WORDS
        and packet.payload + header.total_bytes <= packet.end
    )
    return header if is_sound else None


def pack_record(instructions: int, words: int, node_id: int, hop: Hop) -> bytes:
    """A record of ``words`` words. What this hop does not know is all ones."""
    known = hop._asdict() | {"node_id": node_id}
    record = b"".join(
        (known[name] % (1 << bits)).to_bytes(bits // 8)
        for bit, fields in enumerate(wire.METADATA)
        if wire.asks_for(instructions, bit)
        for name, bits in fields.items()
    )
    return record.ljust(4 * words, b"\xff")


def count_records(header: Header, source_only_bytes: int = 0) -> int:
    """How many hops a stack describes.

    Below them lies the source's own domain data: ``source_only_bytes``, and whatever else makes no
    whole record.
    """
    least_words = max(wire.record_words(header.instructions), 1)
    if header.kind != wire.TYPE_MD or header.hop_words < least_words:
        return 0
    return max(header.total_bytes - HEADERS_BYTES - source_only_bytes, 0) // (4 * header.hop_words)


def unpack_records(stack: bytes, source_only_bytes: int = 0) -> list[dict[str, int | None]]:
    """The records behind a shim, first hop first. A field that is unavailable is None.

    The newest lies on top, so a ``stack`` that is cut short gives the last hops alone.
    """
    header = Header.unpack(stack)
    size = 4 * header.hop_words
    starts = (HEADERS_BYTES + n * size for n in range(count_records(header, source_only_bytes)))
    records = [stack[at : at + size] for at in starts if at + size <= len(stack)]
    return [unpack_record(header.instructions, record) for record in reversed(records)]


def has_domain_data(stack: bytes) -> bool:
    """Whether the INT header names a domain, and asks for something that only it defines."""
    domain, instructions = struct.unpack_from(">HH", stack, _DOMAIN_AT)
    return bool(domain and instructions)


def unpack_record(instructions: int, record: bytes) -> dict[str, int | None]:
    values: dict[str, int | None] = {}
    for bit, fields in enumerate(wire.METADATA):
        if wire.asks_for(instructions, bit):
            is_known = record[: 4 * wire.INSTRUCTION_WORDS[bit]].strip(b"\xff")
            for name, bits in fields.items():
                values[name] = int.from_bytes(record[: bits // 8]) if is_known else None
                record = record[bits // 8 :]
    return values
