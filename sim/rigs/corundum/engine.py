"""Corundum's transmit queues, engine and MAC, as its scheduler sees them. Times are in cycles."""

from collections import defaultdict, deque
from typing import NamedTuple

from ....defs.ethernet import wire_bytes

TABLE_SIZE = 32
_LOOKUP_CYCLES = 12


class Status(NamedTuple):
    due: float
    tag: int
    length: int


class TransmitEngine:
    """Its table is a ring, whose entries are freed in order. An empty queue is reported at once,
    ahead of earlier requests; a frame's length only after it has left and been completed."""

    def __init__(self, bytes_per_cycle: float, fetch: int = 330, complete: int = 90) -> None:
        self.port_bytes_per_cycle, self._fetch, self._complete = bytes_per_cycle, fetch, complete
        self.added_bytes = 0
        """What each frame gains on its way to the port, as from the INT plug-in."""
        self.queues: dict[int, deque[int]] = defaultdict(deque)
        """The lengths of the frames that wait in the host."""
        self.doorbells: deque[int] = deque()
        self.sent: dict[int, list[tuple[float, int]]] = defaultdict(list)
        """When each frame of a queue began to leave, and its wire bytes."""
        self._table: deque[Status] = deque()
        self._empties: deque[Status] = deque()
        self._tags: set[int] = set()
        self._line_free_at, self._asked_at = 0.0, -2

    def post(self, queue: int, lengths: list[int]) -> None:
        self.queues[queue] += lengths
        self.doorbells.append(queue)

    def pause(self, now: int, cycles: int) -> None:
        """The port stops for so long, after the frames that have been asked for."""
        self._line_free_at = max(now, self._line_free_at) + cycles

    def is_ready(self, now: int) -> bool:
        return len(self._table) < TABLE_SIZE and now >= self._asked_at + 2

    def request(self, now: int, queue: int, tag: int) -> None:
        assert tag not in self._tags, f"cycle {now}: tag {tag} is in use"
        self._tags.add(tag)
        self._asked_at = now
        if not self.queues[queue]:
            self._empties.append(Status(now + _LOOKUP_CYCLES, tag, 0))
            self._table.append(self._empties[-1])
            return
        length, start = self.queues[queue].popleft(), max(now + self._fetch, self._line_free_at)
        self._line_free_at = (
            start + wire_bytes(length + self.added_bytes) / self.port_bytes_per_cycle
        )
        self.sent[queue].append((start, wire_bytes(length)))
        self._table.append(Status(self._line_free_at + self._complete, tag, length))

    def status(self, now: int) -> Status | None:
        status = None
        if self._empties and self._empties[0].due <= now:
            status = self._empties.popleft()
        elif self._table and self._table[0].due <= now:
            status = self._table.popleft()
            status = status if status.length else None
        if status:
            self._tags.remove(status.tag)
        return status

    def bytes_per_cycle(self, queue: int, since: float) -> float:
        """From the queue's first frame after ``since`` to its last."""
        frames = [frame for frame in self.sent[queue] if frame[0] >= since]
        return sum(size for _, size in frames[:-1]) / (frames[-1][0] - frames[0][0])
