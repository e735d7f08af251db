"""Completion queues, and the record that a ring keeps of its requests."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...defs.errors import InputError
from ...defs.nic.verbs import (
    COMPLETION,
    COMPLETION_BYTES,
    DELAY_BITS,
    MAX_RING_BITS,
    Doorbell,
    Flag,
    Opcode,
    QueueOp,
    Status,
)
from .link import INDICES, Link, size_bits
from .memory import pack, unpack

_VOID = 0xFF
"""The status that we give the unread completions of a destroyed queue pair."""


class QueueFullError(InputError):
    """Poll, and post it again."""


@dataclass(frozen=True)
class Completion:
    id: Any
    """The request's. ``None`` for a bad doorbell or an overrun, which belong to none."""
    status: Status
    opcode: Opcode | None
    """The request's, but ``WRITE_WITH_IMMEDIATE`` for a receive that such a write consumed."""
    connection: int
    is_receive: bool
    length: int
    """Of a received message or write."""
    immediate: int | None


class Request(NamedTuple):
    id: Any
    opcode: Opcode
    key: int
    is_hidden: bool
    """Signaled by us and not by the program, only to free its places."""


@dataclass
class Ring:
    queue: "CompletionQueue"
    address: int
    entries: int
    posted: int = 0
    open: deque[Request] = field(default_factory=deque)
    """Those that no polled completion has covered."""
    unsignaled: int = 0
    """Of the last that were posted. No completion is due that would cover them."""


class CompletionQueue:
    """It cannot overrun: a request is refused unless there is room for its completion.

    An unsignaled request needs room too, as it may fail. So a queue has ``spare`` places beyond its
    ``entries``, and once those are taken a request is signaled anyway, unseen by the program.
    """

    def __init__(self, link: Link, number: int, entries: int) -> None:
        self._link, self.number, bits = link, number, size_bits("entries", entries, spare=1)
        bits = min(bits + 1, MAX_RING_BITS)
        self._size, self._consumed = 1 << bits, 0
        self._address = link.memory.allocate(self._size * COMPLETION_BYTES)
        self._bytes = link.memory.view(self._address, self._size * COMPLETION_BYTES)
        self.rings: dict[tuple[int, bool], Ring] = {}
        self.room, self.exists = self._size - 1, True
        self.spare = self.room - entries
        self._early: list[Completion] = []
        link.host.write("address", self._address)
        link.host.write("queue", number=number, op=QueueOp.SET_UP, size=bits)

    def poll(self, most: int = 1 << 14) -> list[Completion]:
        """Never waits. A completion also stands for the unsignaled sends before it."""
        self._check()
        found, self._early, first = self._early[:most], self._early[most:], self._consumed
        while len(found) < most and (entry := self._entry(self._consumed)):
            fields = unpack(COMPLETION, entry)
            self._consumed += 1
            if fields["status"] == _VOID:
                self.room += 1
            elif completion := self._retire(fields):
                found.append(completion)
        if self._consumed != first:
            self._link.ring(Doorbell.CONSUMED, self.number, self._consumed)
        return found

    def wait(self, count: int = 1, timeout: float = 1.0) -> list[Completion]:
        """Polls until it has ``count``. After a timeout, the next poll has those that came."""
        found: list[Completion] = []

        def has_all() -> bool:
            found.extend(self.poll(count - len(found)))
            return len(found) == count

        try:
            self._link.wait_for(has_all, f"{count} completions", timeout)
        except BaseException:
            self._early = found
            raise
        return found

    def moderate(self, count: int, delay: float) -> None:
        """Interrupt for ``count`` completions, or ``delay`` seconds after the first."""
        self._check()
        clock_hz = self._link.nic.pacer.clock_hz
        most = ((1 << DELAY_BITS) - 1) / clock_hz
        if not 0 <= delay <= most:
            raise InputError(f"delay = {delay}: must be from 0 to {most:.4g} seconds")
        cycles = round(delay * clock_hz)
        self._link.host.write(
            "queue", number=self.number, op=QueueOp.MODERATE, count=count, delay=cycles
        )

    def arm(self) -> None:
        """Asks for one interrupt. Completions that have come but are not polled count."""
        self._check()
        self._link.ring(Doorbell.ARM, self.number, self._consumed)

    def destroy(self) -> None:
        if self.rings:
            raise InputError(f"completion queue {self.number} still has queue pairs")
        if self.exists:
            self._link.host.write("queue", number=self.number, op=QueueOp.STOP)
            self._link.fence()
            self._link.host.write("interrupts", 1 << self.number)
            self._link.memory.release(self._address, len(self._bytes))
            self.exists = False

    def forget(self, connection: int, is_receive: bool) -> None:
        """A later queue pair of that number must not get this one's completions."""
        ring = self.rings.pop((connection, is_receive))
        self.room, self.spare = self.room + len(ring.open), self.spare + ring.unsignaled
        index = self._consumed
        while entry := self._entry(index):
            fields, index = unpack(COMPLETION, entry), index + 1
            if self._ring_of(fields) == (connection, is_receive) and fields["status"] != _VOID:
                entry[:] = pack(COMPLETION, **fields | {"status": _VOID})
                self.room -= 1

    def _check(self) -> None:
        if not self.exists:
            raise InputError(f"completion queue {self.number} has been destroyed")

    def _entry(self, index: int) -> memoryview | None:
        lap, slot = divmod(index, self._size)
        entry = self._bytes[slot * COMPLETION_BYTES :][:COMPLETION_BYTES]
        return entry if entry[-1] != lap % 2 else None

    @staticmethod
    def _ring_of(fields: dict[str, int]) -> tuple[int, bool]:
        return fields["connection"], bool(fields["flags"] & Flag.RECEIVED)

    def _retire(self, fields: dict[str, int]) -> Completion | None:
        flags, request = fields["flags"], None
        if not flags & Flag.NO_REQUEST:
            ring = self.rings[self._ring_of(fields)]
            covered = (fields["index"] - ring.posted + len(ring.open)) % INDICES + 1
            # Only a doorbell from outside this driver completes what it never posted.
            for _ in range(covered if covered <= len(ring.open) else 0):
                request = ring.open.popleft()
                self.room += 1
        if request and request.is_hidden and fields["status"] == Status.OK:
            return None
        opcode = request.opcode if request else None
        return Completion(
            request.id if request else None,
            Status(fields["status"]),
            Opcode.WRITE_WITH_IMMEDIATE if flags & Flag.WAS_WRITE else opcode,
            *self._ring_of(fields),
            length=fields["length"],
            immediate=fields["immediate"] if flags & Flag.HAS_IMMEDIATE else None,
        )
