"""The classic pcap format."""

from collections.abc import Callable, Iterator
from struct import Struct
from typing import IO

from ...defs.errors import InputError
from .links import framer
from .packet import (
    ETHERNET,
    MAX_CAPTURED_BYTES,
    MAX_ORIGINAL_BYTES,
    NS_PER_SECOND,
    FormatError,
    Packet,
    absurd_length,
    cut_off,
    without_fcs,
)

_MICROSECOND_MAGIC = 0xA1B2C3D4
_NANOSECOND_MAGIC = 0xA1B23C4D
_FILE_HEADER = "HHiIII"  # after the magic: version, two unused words, snap length, link type
_RECORD = "IIII"  # seconds, fraction, captured length, original length
_HAS_FCS_LENGTH = 1 << 26

# The first four bytes give the byte order and the nanoseconds in a unit of the fraction.
MAGICS = {
    Struct(order + "I").pack(magic): (order, unit_ns)
    for order in "<>"
    for magic, unit_ns in ((_MICROSECOND_MAGIC, 1000), (_NANOSECOND_MAGIC, 1))
}


def read_pcap(read: Callable[[int], bytes], magic: bytes) -> Iterator[Packet]:
    """The packets of a file whose first four bytes, `magic`, have been read."""
    order, unit_ns = MAGICS[magic]
    file_header, record = Struct(order + _FILE_HEADER), Struct(order + _RECORD)
    if len(head := read(file_header.size)) < file_header.size:
        raise cut_off()
    major, minor, _, _, _, link = file_header.unpack(head)
    if major != 2:
        raise FormatError(f"pcap version {major}.{minor} is not supported, only 2.x")
    framed = framer(link & 0xFFFF)
    fcs_bytes = 2 * (link >> 28) if link & _HAS_FCS_LENGTH else 0

    while head := read(record.size):
        if len(head) < record.size:
            raise cut_off()
        seconds, fraction, captured, original = record.unpack(head)
        if captured > MAX_CAPTURED_BYTES or original > MAX_ORIGINAL_BYTES:
            raise absurd_length(captured, original)
        if len(data := read(captured)) < captured:
            raise cut_off()
        packet = Packet(seconds * NS_PER_SECOND + fraction * unit_ns, data, max(original, captured))
        packet = without_fcs(packet, fcs_bytes) if fcs_bytes else packet
        yield framed(packet) if framed else packet


class PcapWriter:
    """Writes Ethernet frames as nanosecond pcap to an open binary file, which it leaves open."""

    def __init__(self, file: IO[bytes]) -> None:
        self._write = file.write
        self._pack = Struct("<" + _RECORD).pack
        file_header = Struct("<I" + _FILE_HEADER)
        file.write(file_header.pack(_NANOSECOND_MAGIC, 2, 4, 0, 0, MAX_CAPTURED_BYTES, ETHERNET))

    def write(self, time_ns: int, data: bytes, length: int | None = None) -> None:
        """Add a frame; `length` is its original length, if `data` is not all of it."""
        seconds, fraction = divmod(time_ns, NS_PER_SECOND)
        if not 0 <= seconds < 1 << 32:
            raise InputError(f"pcap holds times from 1970 to 2106, not {time_ns} ns")
        if len(data) > MAX_CAPTURED_BYTES:
            raise InputError(f"pcap holds {MAX_CAPTURED_BYTES:,} bytes a frame, not {len(data):,}")
        self._write(self._pack(seconds, fraction, len(data), max(length or 0, len(data))))
        self._write(data)
