"""The host interface: what lies in its rings, and its registers. Records are little-endian."""

from enum import IntEnum, IntFlag

from ..registers import Access, Register, RegisterMap, counter, packed
from ..transport.wire import KEY_BITS, REMOTE_ADDRESS_BITS
from ..transport.work import Status as Transport
from .settings import NicSettings

INDEX_BITS = 16
"""A ring's indices count its entries for ever, and wrap here."""
MAX_RING_BITS = 14
RING_ALIGNMENT = 64
COMPLETION_QUEUES = 32
DOMAIN_BITS = 8
DELAY_BITS = 24

REQUEST = {
    **{"address": REMOTE_ADDRESS_BITS, "index": INDEX_BITS, "length": 32, "immediate": 32},
    **{"key": KEY_BITS, "opcode": 8, "remote_key": KEY_BITS, "signaled": 8},
    **{"remote_address": REMOTE_ADDRESS_BITS, "reserved": 16},
}
"""Fields and their bits, from the lowest. ``index`` is the request's own, which shows it is new."""
COMPLETION = {
    **{"length": 32, "immediate": 32, "connection": 16, "index": INDEX_BITS},
    **{"status": 8, "flags": 8, "reserved": 8, "phase": 8},
}
"""``phase`` is 1 in a queue's first lap, then 0, and so on."""
REQUEST_BYTES, COMPLETION_BYTES = (sum(record.values()) // 8 for record in (REQUEST, COMPLETION))


class Opcode(IntEnum):
    RECEIVE = 1
    SEND = 4
    SEND_WITH_IMMEDIATE = 5
    WRITE = 6
    WRITE_WITH_IMMEDIATE = 7


class Flag(IntFlag):
    """Of a completion."""

    RECEIVED = 1
    HAS_IMMEDIATE = 2
    WAS_WRITE = 4
    NO_REQUEST = 8


class Status(IntEnum):
    """Those below 8 are the transport's."""

    OK = Transport.OK
    CLOSED = Transport.CLOSED
    RETRY_LIMIT = Transport.RETRY_LIMIT
    REMOTE_ERROR = Transport.REMOTE_ERROR
    MEMORY_ERROR = Transport.MEMORY_ERROR
    PEER_LOST = Transport.PEER_LOST
    BAD_KEY = 8
    BAD_RANGE = 9
    BAD_REQUEST = 10
    BAD_INDEX = 11
    RING_ERROR = 12
    FLUSHED = 13
    OVERRUN = 14


class Permission(IntFlag):
    """Beyond being read for the NIC's own sends, which every region may be."""

    LOCAL_WRITE = 1
    REMOTE_WRITE = 2


class Doorbell(IntEnum):
    SEND = 0
    RECEIVE = 1
    CONSUMED = 2
    ARM = 3


class RingOp(IntEnum):
    QUERY = 0
    SET_UP = 1
    START = 2
    STOP = 3


class QueueOp(IntEnum):
    SET_UP = 0
    MODERATE = 1
    STOP = 2


_COUNTERS = {
    "requests": "Work requests handed to the transport",
    "completions": "Completions written",
    "bad_requests": "Work requests that failed a check",
    "bad_doorbells": "Doorbells for no ring, or with an impossible index",
    "lost_completions": "Completions for a queue that was full or stopped, or that memory failed",
    "bad_commands": "Commands for no ring, of too large a size, or for a ring still at work",
    "interrupts_raised": "Times that an armed queue set its bit",
}


def host_registers(settings: NicSettings) -> RegisterMap:
    command, control = Access.COMMAND, Access.CONTROL
    size = ("size", 4, f"It has 2**size entries, at most 2**{MAX_RING_BITS}")
    registers = [
        Register("regions", 0x10, Access.CONSTANT, "Memory regions", reset=settings.regions),
        Register("address_bits", 0x14, Access.CONSTANT, "Of memory", reset=settings.address_bits),
        Register("in_use", 0x18, Access.EVENTS, "A ring, queue or region has been set up", 1),
        Register("interrupts", 0x1C, Access.EVENTS, "A bit for each completion queue"),
        packed(
            "doorbell", 0x20, command, "One store, so any thread may ring it at any time",
            ("index", INDEX_BITS, "The first entry not yet posted, or not yet consumed"),
            ("number", 12, "The connection, or the completion queue"),
            ("kind", 2, "0 send ring, 1 receive ring, 2 consumed, 3 consumed and arm"),
        ),
        Register("address", 0x28, control, "Of a ring, queue or region", REMOTE_ADDRESS_BITS),
        Register("length", 0x30, control, "Of a region", REMOTE_ADDRESS_BITS),
        packed(
            "region", 0x38, command, "Registers or withdraws a region",
            ("key", KEY_BITS, "Its low bits choose the table's entry"),
            ("domain", DOMAIN_BITS, "Only connections of this protection domain may use it"),
            ("permissions", 2, "1 receives may land in it, 2 peers may write it"),
            ("valid", 1, "0 withdraws it"),
        ),
        packed(
            "ring", 0x40, command, "Acts on a ring. Set up a connection's two before starting one",
            ("is_receive", 1, "Which of the two"),
            ("connection", 12, "Whose"),
            ("op", 2, "0 query, 1 set up, 2 start fetching, 3 stop and flush"),
            size,
            ("queue", 5, "Where it completes"),
            ("domain", DOMAIN_BITS, "The connection's protection domain"),
        ),
        Register("ring_busy", 0x44, Access.STATUS, "That ring had work not yet completed", 1),
        packed(
            "queue", 0x48, command, "Acts on a completion queue",
            ("number", 5, "Which"),
            ("op", 2, "0 set up, 1 moderate, 2 stop"),
            size,
            ("count", MAX_RING_BITS, "Once armed, interrupt when this many completions wait,"),
            ("delay", DELAY_BITS, "or when the first has waited this many cycles"),
        ),
        Register("fence", 0x50, command, "Waits for memory to answer the writes so far", 1),
        Register("fencing", 0x54, Access.STATUS, "The fence is still waiting", 1),
        *(counter(name, 0x80 + 8 * n, doc) for n, (name, doc) in enumerate(_COUNTERS.items())),
    ]  # fmt: skip
    return RegisterMap(
        type_code="HOST", version=(1, 0), settings_hash=settings.digest, registers=registers
    )
