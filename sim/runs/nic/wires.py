"""The MACs and cables between simulated cores. Times are in cycles."""

from collections import deque
from typing import NamedTuple

from ....defs.ethernet import wire_bytes
from ...rtl.simulation import Simulation


class Beat(NamedTuple):
    data: bytes
    last: int
    user: int = 0


class Crossing(NamedTuple):
    """A frame, and when its first beat went onto a cable."""

    cycle: int
    frame: bytes


class Pins:
    """A core's pins as plain Python numbers and bytes, which is far quicker than NumPy's."""

    def __init__(self, sim: Simulation) -> None:
        self.sim = sim
        self.words = sim.pins.data
        self._octets = self.words.cast("B")

    def at(self, prefix: str, *names: str) -> list[int]:
        return [self.sim.word(prefix + name) for name in names]

    def octets(self, port: str) -> memoryview:
        first = 8 * self.sim.word(port)
        return self._octets[first : first + self.sim.widths[port] // 8]


class FramePort:
    """One AXI-Stream port of a core, in or out."""

    def __init__(self, sim: Simulation, name: str) -> None:
        pins, fields = Pins(sim), ("valid", "ready", "keep", "last")
        self._words, self._data = pins.words, pins.octets(f"{name}_tdata")
        self._valid, self._ready, self._keep, self._last = pins.at(f"{name}_t", *fields)
        self._user = sim.word(f"{name}_tuser") if f"{name}_tuser" in sim.widths else None

    def offer(self, beat: Beat | None) -> None:
        words = self._words
        words[self._valid] = beat is not None
        if beat is not None and self._user is not None:
            self._data[: len(beat.data)] = beat.data
            words[self._keep], words[self._last] = (1 << len(beat.data)) - 1, beat.last
            words[self._user] = beat.user

    def accept(self, is_ready: bool) -> None:
        self._words[self._ready] = is_ready

    @property
    def fired(self) -> bool:
        return bool(self._words[self._valid] and self._words[self._ready])

    @property
    def beat(self) -> Beat:
        words = self._words
        data = bytes(self._data[: words[self._keep].bit_length()])
        return Beat(data, words[self._last], 0 if self._user is None else words[self._user])


class Cable:
    """One direction of a link, with the sending MAC, which takes beats at the line rate."""

    def __init__(self, bus_bytes: int, bytes_per_cycle: float, delay: int) -> None:
        self.log: list[Crossing] = []
        self._bus_bytes, self._bytes_per_cycle, self._delay = bus_bytes, bytes_per_cycle, delay
        self._beats: deque[tuple[float, Beat]] = deque()
        self._frame, self._started_at, self._free_at = b"", 0, 0.0

    def is_free(self, now: int) -> bool:
        return now >= self._free_at

    def put(self, now: int, beat: Beat) -> None:
        # The MAC has a beat of slack, so that an idle cycle can be made up.
        start = max(self._free_at, now - 1)
        self._beats.append((start + 1 + self._delay, beat))
        self._started_at = self._started_at if self._frame else now
        self._frame += beat.data
        cost = len(beat.data)
        if beat.last:
            cost += wire_bytes(len(self._frame)) - len(self._frame)
            self.log.append(Crossing(self._started_at, self._frame))
            self._frame = b""
        self._free_at = start + cost / self._bytes_per_cycle

    def put_frame(self, now: int, frame: bytes) -> None:
        """It follows whatever was put before it."""
        for first in range(0, len(frame), self._bus_bytes):
            end = first + self._bus_bytes
            self.put(now, Beat(frame[first:end], end >= len(frame)))

    def take(self, now: int) -> Beat | None:
        return self._beats.popleft()[1] if self._beats and self._beats[0][0] <= now else None
