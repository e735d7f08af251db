"""The pcapng format: sections of blocks, each section with its own byte order and interfaces."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from struct import Struct

from .links import framer
from .packet import (
    MAX_CAPTURED_BYTES,
    MAX_ORIGINAL_BYTES,
    NS_PER_SECOND,
    FormatError,
    Packet,
    absurd_length,
    cut_off,
    without_fcs,
)

MAGIC = b"\x0a\x0d\x0d\x0a"  # a section header's type, the same in both byte orders
MAX_BLOCK_BYTES = 16 << 20

_BYTE_ORDERS = {b"\x4d\x3c\x2b\x1a": "<", b"\x1a\x2b\x3c\x4d": ">"}
_INTERFACE, _OBSOLETE_PACKET, _SIMPLE_PACKET, _ENHANCED_PACKET = 1, 2, 3, 6
_PACKET_FLAGS, _IF_TSRESOL, _IF_FCSLEN, _IF_TSOFFSET = 2, 9, 13, 14
_PACKET_DATA_START = 20
_TRAILER_BYTES = 4


@dataclass(frozen=True, slots=True)
class _Interface:
    link_type: int
    snap_length: int
    ticks_per_second: int
    offset_ns: int
    fcs_bytes: int

    def frame(self, packet: Packet, fcs_bytes: int) -> Packet:
        packet = without_fcs(packet, fcs_bytes) if fcs_bytes else packet
        # Checked here, so that an unused interface of another type does no harm.
        framed = framer(self.link_type)
        return framed(packet) if framed else packet


class _Section:
    """Decodes block bodies: all that follows the type and the length, trailing length included."""

    def __init__(self, order: str) -> None:
        self.order = order
        self.block_header = Struct(order + "II")
        self.packet_headers = {
            _ENHANCED_PACKET: Struct(order + "IIIII"),
            _OBSOLETE_PACKET: Struct(order + "HxxIIII"),
        }
        self._interfaces: list[_Interface] = []

    def add_interface(self, body: bytes) -> None:
        link_type, snap_length = struct.unpack_from(self.order + "HxxI", body[:-_TRAILER_BYTES])
        options = self._options(body, 8)
        (resolution,) = struct.unpack("B", options.get(_IF_TSRESOL, b"\x06"))
        (offset_seconds,) = struct.unpack(self.order + "q", options.get(_IF_TSOFFSET, bytes(8)))
        (fcs_length,) = struct.unpack("B", options.get(_IF_FCSLEN, b"\x00"))
        self._interfaces.append(
            _Interface(
                link_type,
                snap_length,
                ticks_per_second=(2 if resolution & 0x80 else 10) ** (resolution & 0x7F),
                offset_ns=offset_seconds * NS_PER_SECOND,
                # Writers disagree on whether this option counts bits or bytes.
                fcs_bytes=fcs_length if fcs_length < 8 else fcs_length // 8,
            )
        )

    def packet(self, header: Struct, body: bytes) -> Packet:
        index, ticks_high, ticks_low, captured, original = header.unpack_from(body)
        interface = self._interface(index)
        ticks = ticks_high << 32 | ticks_low
        time_ns = ticks * NS_PER_SECOND // interface.ticks_per_second + interface.offset_ns
        if not 0 <= time_ns < 1 << 63:
            raise FormatError(f"its time, {time_ns} ns, is not between 1970 and 2262")
        packet = _packet(time_ns, body, _PACKET_DATA_START, captured, original)
        fcs_bytes = interface.fcs_bytes
        options_start = _PACKET_DATA_START + captured + -captured % 4
        if len(body) > options_start + _TRAILER_BYTES:
            flags = self._options(body, options_start).get(_PACKET_FLAGS, bytes(4))
            fcs_bytes = struct.unpack(self.order + "I", flags)[0] >> 5 & 0xF or fcs_bytes
        return interface.frame(packet, fcs_bytes)

    def simple_packet(self, time_ns: int, body: bytes) -> Packet:
        (original,) = struct.unpack_from(self.order + "I", body)
        interface = self._interface(0)
        captured = min(original, interface.snap_length or original)
        return interface.frame(_packet(time_ns, body, 4, captured, original), interface.fcs_bytes)

    def _interface(self, index: int) -> _Interface:
        if index >= len(self._interfaces):
            raise _damaged(f"interface {index} was never described")
        return self._interfaces[index]

    def _options(self, body: bytes, start: int) -> dict[int, bytes]:
        options = {}
        while start < len(body) - _TRAILER_BYTES:
            code, size = struct.unpack_from(self.order + "HH", body, start)
            if code == 0:
                break
            options[code] = body[start + 4 : start + 4 + size]
            start += 4 + size + -size % 4
        return options


def read_pcapng(read: Callable[[int], bytes], magic: bytes) -> Iterator[Packet]:
    """The packets of a file whose first four bytes, `magic`, have been read."""
    head = magic + read(4)
    section = _Section("<")
    time_ns = 0  # a simple packet block has no time, and takes that of the packet before
    try:
        while head:
            if len(head) < 8:
                raise cut_off()
            if head.startswith(MAGIC):
                section = _start_section(read, head)
            else:
                kind, size = section.block_header.unpack(head)
                body = _read_body(read, head, size, 8)
                if header := section.packet_headers.get(kind):
                    packet = section.packet(header, body)
                    time_ns = packet.time_ns
                    yield packet
                elif kind == _SIMPLE_PACKET:
                    yield section.simple_packet(time_ns, body)
                elif kind == _INTERFACE:
                    section.add_interface(body)
            head = read(8)
    except struct.error:
        raise _damaged("a block or an option has the wrong size for its type") from None


def _start_section(read: Callable[[int], bytes], head: bytes) -> _Section:
    if len(mark := read(4)) < 4:
        raise cut_off()
    if mark not in _BYTE_ORDERS:
        raise _damaged("a section has no byte-order mark")
    section = _Section(_BYTE_ORDERS[mark])
    _, size = section.block_header.unpack(head)
    major, minor = struct.unpack_from(section.order + "HH", _read_body(read, head, size, 12))
    if major != 1:
        raise FormatError(f"pcapng version {major}.{minor} is not supported, only 1.x")
    return section


def _read_body(read: Callable[[int], bytes], head: bytes, size: int, consumed: int) -> bytes:
    if size % 4 or not consumed + _TRAILER_BYTES <= size <= MAX_BLOCK_BYTES:
        raise _damaged(f"a block claims {size:,} bytes")
    if len(body := read(size - consumed)) < size - consumed:
        raise cut_off()
    if not body.endswith(head[4:]):
        raise _damaged("the lengths at the two ends of a block differ")
    return body


def _packet(time_ns: int, body: bytes, start: int, captured: int, original: int) -> Packet:
    if captured > MAX_CAPTURED_BYTES or original > MAX_ORIGINAL_BYTES:
        raise absurd_length(captured, original)
    if start + captured + _TRAILER_BYTES > len(body):
        raise _damaged(f"{captured:,} captured bytes do not fit in their block")
    return Packet(time_ns, body[start : start + captured], max(original, captured))


def _damaged(cause: str) -> FormatError:
    return FormatError(f"the file is damaged: {cause}")
