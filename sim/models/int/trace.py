"""IOAM's pre-allocated trace, from RFC 9197 and RFC 9486. Hops fill its space from the end."""

from collections.abc import Iterator
from typing import NamedTuple

from ....defs.int import ioam, wire
from ....defs.int.settings import IntSettings
from ....defs.int.wire import Hop
from ..lockstep.primitives import Layout, from_bytes, size_of, to_bytes
from .packet import Packet

_HEADERS = Layout(1, 1, 1, 1, 2, 2, 4)
"""The option's header, and the trace's."""
_PADDINGS = (bytes([ioam.PAD_N, 0]), bytes([ioam.PAD_1] * 2))
_EMPTY_SNAPSHOT = b"\x00\xff\xff\xff"
OPTION_AT = 4
"""Where in the hop-by-hop header a trace lies if it is the first option: it is aligned to words."""


class Trace(NamedTuple):
    namespace: int
    record_words: int
    flags: int
    free_words: int
    trace_type: int
    space_bytes: int

    @classmethod
    def unpack(cls, data: bytes, offset: int) -> "Trace | None":
        """The option at ``offset``, if it is a pre-allocated trace whose headers are whole."""
        if size_of(data) < offset + _HEADERS.size:
            return None
        option, length, _, kind, namespace, sizes, asked = _HEADERS.unpack(data, offset)
        if (option, kind) != (ioam.OPTION, ioam.PREALLOCATED_TRACE):
            return None
        space_bytes = length - ioam.OPTION_FIXED_BYTES
        return cls(namespace, sizes >> 11, sizes >> 7 & 15, sizes & 127, asked >> 8, space_bytes)

    def pack(self) -> bytes:
        option = ioam.OPTION, ioam.OPTION_FIXED_BYTES + self.space_bytes, 0
        trace = self.namespace, self.sizes, self.trace_type << 8
        return _HEADERS.pack(*option, ioam.PREALLOCATED_TRACE, *trace)

    @property
    def sizes(self) -> int:
        """The 16 bits that a hop changes."""
        return self.record_words << 11 | self.flags << 7 | self.free_words

    @property
    def total_bytes(self) -> int:
        return _HEADERS.size + self.space_bytes

    @property
    def is_sound(self) -> bool:
        return (
            self.record_words == ioam.record_words(self.trace_type) > 0
            and self.space_bytes % 4 == 0
            and 4 * self.free_words <= self.space_bytes
        )


def extension_bytes(packet: Packet) -> int:
    """The length of the hop-by-hop header."""
    return 8 * (packet.get(packet.l4 + 1, 1) + 1)


def find_trace(frame: bytes, settings: IntSettings) -> tuple[Packet, Trace] | None:
    """A trace that concerns a role: the first option, and of a namespace that it knows."""
    packet = Packet.find(frame) if settings.ioam else None
    if not (packet and packet.has_hop_by_hop):
        return None
    trace = _first_trace(packet)
    return (packet, trace) if trace and trace.namespace in (0, settings.ioam_namespace) else None


def _first_trace(packet: Packet) -> Trace | None:
    is_first = packet.data[packet.l4 + 2 : packet.l4 + OPTION_AT] in _PADDINGS
    return Trace.unpack(packet.data, packet.l4 + OPTION_AT) if is_first else None


def is_usable(packet: Packet, trace: Trace) -> bool:
    """Whether the records fit the option, that its header, and that the packet."""
    sizes = OPTION_AT + trace.total_bytes, extension_bytes(packet), packet.end - packet.l4
    return trace.is_sound and sorted(sizes) == list(sizes)


def record_spaces(frame: bytes, settings: IntSettings) -> list[range]:
    """The bytes for records in each trace of ours, wherever it is in the hop-by-hop header.

    No gateware can follow a chain of 2,046 options at line rate. But a trace starts on a word, so
    every word is tried, but for those of another namespace's trace in first place.
    """
    packet = Packet.find(frame) if settings.ioam else None
    if not (packet and packet.has_hop_by_hop):
        return []
    start, stop = packet.l4 + OPTION_AT, packet.l4 + extension_bytes(packet)
    ours, spaces = (0, settings.ioam_namespace), []
    if (first := _first_trace(packet)) and first.namespace not in ours:
        start += (first.total_bytes + 1) // 4 * 4
    for at in range(start, min(stop - 4, len(frame) - 5), 4):
        is_trace = frame[at] == ioam.OPTION and frame[at + 3] <= ioam.INCREMENTAL_TRACE
        if is_trace and packet.get(at + 4) in ours:
            space = range(at + _HEADERS.size, at + (2 + frame[at + 1]) // 4 * 4)
            spaces += [range(space.start, min(space.stop, stop, len(frame)))] if space else []
    return spaces


def add_trace(packet: Packet, settings: IntSettings) -> Trace:
    """Give an IPv6 packet a hop-by-hop header with an empty trace."""
    words, asked = settings.ioam_space_words, settings.ioam_trace_type
    trace = Trace(settings.ioam_namespace, ioam.record_words(asked), 0, words, asked, 4 * words)
    size = OPTION_AT + trace.total_bytes
    header = bytes([packet.protocol, size // 8 - 1]) + _PADDINGS[0] + trace.pack()
    packet.replace(packet.l4, packet.l4, header.ljust(size, b"\0"))
    packet.edit_ip(grow=size, protocol=ioam.HOP_BY_HOP)
    return trace


def fill_slot(packet: Packet, trace: Trace, node_id: int, hop: Hop) -> str:
    """Write this hop's record, or else set overflow. Returns the outcome."""
    record = _pack_record(trace.trace_type, packet.get(packet.ip + 7, 1), node_id, hop)
    free_words, size = trace.free_words - size_of(record) // 4, size_of(packet.data)
    if trace.flags & ioam.FLAG_OVERFLOW or free_words < 0:
        outcome, trace = "exhausted", trace._replace(flags=trace.flags | ioam.FLAG_OVERFLOW)
    else:
        outcome, trace = "pushed", trace._replace(free_words=free_words)
        slot = packet.l4 + OPTION_AT + _HEADERS.size + 4 * free_words
        packet.replace(slot, slot + size_of(record), record)
        packet.data = packet.data[:size]  # a frame that ends early stays as long as it was
    packet.put(packet.l4 + OPTION_AT + 6, trace.sizes)
    return outcome


def _pack_record(trace_type: int, hop_limit: int, node_id: int, hop: Hop) -> bytes:
    """What this hop does not know is all ones, at the field's width in the trace."""
    known = {
        name: value
        for name, value in hop._asdict().items()
        if value != (1 << wire.FIELD_BITS[name]) - 1
    }
    known |= {"hop_limit": hop_limit, "node_id": node_id, "wide_node_id": node_id}
    known["seconds"], known["fraction"] = divmod(hop.ingress_time, 1 << 32)
    record = b""
    for bit, fields in enumerate(ioam.DATA):
        for name, bits in fields.items() if ioam.asks_for(trace_type, bit) else ():
            record += to_bytes(known.get(name, -1), bits // 8)
    record += b"\xff" * (4 * ioam.record_words(trace_type) - len(record))
    return record + _EMPTY_SNAPSHOT * ioam.asks_for(trace_type, ioam.SNAPSHOT_BIT)


def ioam_options(packet: Packet, options: range) -> Iterator[range]:
    """For each IOAM option that the frame holds among ``options``, all from it to their end."""
    at = options.start
    while at < options.stop and at < size_of(packet.data):
        if packet.data[at] in (ioam.OPTION, ioam.UNCHANGING_OPTION):
            yield range(at, options.stop)
        at += 1 if packet.data[at] == ioam.PAD_1 else 2 + packet.get(at + 1, 1)


def unpack_trace(option: bytes) -> list[dict[str, int | None] | None] | None:
    """The records of a trace, first hop first; None if they do not fill what is used of it.

    A field that is unavailable is None, and so is a record that ``option`` was cut short of.
    """
    trace = Trace.unpack(option, 0)
    if not (trace and trace.is_sound):
        return None
    at, size, records = _HEADERS.size + 4 * trace.free_words, 4 * trace.record_words, []
    while at < trace.total_bytes:
        record, at = option[at : at + size], at + size
        records.append(
            _unpack_record(trace.trace_type, record) if size_of(record) == size else None
        )
        if ioam.asks_for(trace.trace_type, ioam.SNAPSHOT_BIT):
            if at >= size_of(option):
                return None  # nothing says how many hops are lost
            at += 4 + 4 * option[at]
    return records[::-1] if at == trace.total_bytes else None


def _unpack_record(trace_type: int, record: bytes) -> dict[str, int | None]:
    values: dict[str, int | None] = {}
    for bit, fields in enumerate(ioam.DATA):
        for name, bits in fields.items() if ioam.asks_for(trace_type, bit) else ():
            value, record = from_bytes(record[: bits // 8]), record[bits // 8 :]
            values[name] = None if value == (1 << bits) - 1 and name != "hop_limit" else value
    return values
