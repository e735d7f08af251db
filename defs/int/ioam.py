"""IOAM's pre-allocated trace (RFC 9197) in IPv6's hop-by-hop header (RFC 9486)."""

HOP_BY_HOP = 0
"""The IPv6 Next Header value."""
OPTION = 0x31
UNCHANGING_OPTION = 0x11
"""Of the kinds that no hop writes into: edge-to-edge and direct export."""
PREALLOCATED_TRACE, INCREMENTAL_TRACE = 0, 1
PAD_1, PAD_N = 0, 1
HEADER_WORDS = 4
"""The hop-by-hop header with two bytes of padding, the option's header, and the trace's two."""
OPTION_FIXED_BYTES = 10
"""What the option's length counts besides the space for records."""
MAX_SPACE_WORDS = 60
"""The most that the option's length can count in a header of a multiple of 8 bytes."""
FLAG_OVERFLOW, FLAG_LOOPBACK, FLAG_ACTIVE = 8, 4, 2

TYPE_BITS = 24
DATA: tuple[dict[str, int], ...] = (
    {"hop_limit": 8, "node_id": 24},
    {"ingress_port": 16, "egress_port": 16},
    {"seconds": 32},
    {"fraction": 32},
    {"latency": 32},
    {"namespace_data": 32},
    {"queue_depth": 32},
    {"checksum_complement": 32},
    {"hop_limit": 8, "wide_node_id": 56},
    {"ingress_interface": 32, "egress_interface": 32},
    {"wide_namespace_data": 64},
    {"buffer_depth": 32},
)
"""The fields, with their bits, that bits 0 to 11 of the trace type ask for."""
TYPE_WORDS = (*(sum(fields.values()) // 32 for fields in DATA), *[1] * 10)
"""By bit of the trace type: 12 to 21 are undefined, and filled with ones."""
SNAPSHOT_BIT = 22
"""Each record is followed by an opaque snapshot, which gives its own length."""


def asks_for(trace_type: int, bit: int) -> bool:
    """Bit 0 is the most significant."""
    return bool(trace_type >> TYPE_BITS - 1 - bit & 1)


def record_words(trace_type: int) -> int:
    """NodeLen: a record without its snapshot."""
    return sum(words for bit, words in enumerate(TYPE_WORDS) if asks_for(trace_type, bit))
