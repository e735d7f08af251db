"""Events to come, in binary heaps. Row 0 holds the count, and unused rows are at ``NEVER``."""

from ...models.recovery.policy import NEVER
from .state import Entry, Table

# What an event is, and what its subject numbers.
ARRIVAL = 0  # a packet reaches a node
PORT_FREE = 1
DELIVERY = 2  # a packet reaches the transport of a slow receiver
TIMER = 3  # of a connection's sender
ANSWER_DUE = 4  # of a connection's receiver
RELEASE = 5  # a trigger starts its next flow

_KIND_BITS = 3


def schedule(heap: Table[Entry], at: int, kind: int, subject: int) -> None:
    heap[0].what += 1
    _rise(heap, heap[0].what, at, subject << _KIND_BITS | kind)


def take_first(heap: Table[Entry]) -> tuple[int, int]:
    """Remove the earliest event. Returns its kind and subject."""
    first = heap[1].what
    count = heap[0].what
    heap[0].what = count - 1
    at, what = heap[count].at, heap[count].what
    heap[count].at = NEVER
    # The last entry nearly always belongs at the bottom, so sink the hole there without asking.
    hole = 1
    while 2 * hole < count:
        child = 2 * hole + (heap[2 * hole + 1].at < heap[2 * hole].at)
        heap[hole].at, heap[hole].what = heap[child].at, heap[child].what
        hole = child
    if count > 1:
        _rise(heap, hole, at, what)
    return first & ((1 << _KIND_BITS) - 1), first >> _KIND_BITS


def _rise(heap: Table[Entry], hole: int, at: int, what: int) -> None:
    while hole > 1 and heap[hole >> 1].at > at:
        heap[hole].at, heap[hole].what = heap[hole >> 1].at, heap[hole >> 1].what
        hole >>= 1
    heap[hole].at, heap[hole].what = at, what
