"""One direction of an Ethernet link, with the sending MAC. Times are in cycles."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ...defs.ethernet import wire_bytes
from .ports import Beat, FramePort

__all__ = ["Cable", "Crossing"]


class Crossing(NamedTuple):
    """A frame. ``cycle`` and ``sidebands`` are its first beat's; ``error`` is its last's tuser."""

    cycle: int
    data: bytes
    error: bool = False
    sidebands: Mapping[str, int] = {}


class Cable:
    """A part of a ``Bench``: takes beats from ``source`` at the line rate, for ``sink`` to get.

    Either end may be None. Each frame that has gone in joins ``log``, and is given to ``on_frame``
    with the cycle of its last beat. A beat waits for a sink that is not ready.
    """

    def __init__(
        self,
        source: FramePort | None,
        sink: FramePort | None,
        bytes_per_cycle: float = math.inf,
        delay: int = 0,
        on_frame: Callable[[int, bytes], None] | None = None,
    ) -> None:
        self.source, self.sink, self._on_frame = source, sink, on_frame
        self._bytes_per_cycle, self._delay = bytes_per_cycle, delay
        self.log: list[Crossing] = []
        self._in_flight: deque[tuple[float, Beat]] = deque()
        self._begun: list[Beat] = []
        self._begun_at, self._free_at = 0, 0.0

    def send(self, now: int, frame: bytes) -> None:
        """For a cable with no ``source``. The frame follows whatever was sent before it."""
        lanes = self.sink.lanes if self.sink else len(frame)
        for first in range(0, len(frame), lanes):
            self._put(now, Beat(frame[first : first + lanes], first + lanes >= len(frame)))

    def drive(self, now: int) -> None:
        if self.source:
            self.source.accept(now >= self._free_at)
        if self.sink:
            beats = self._in_flight
            self.sink.offer(beats[0][1] if beats and beats[0][0] <= now else None)

    def serve(self, now: int) -> None:
        if self.sink and self.sink.fired:
            self._in_flight.popleft()
        if self.source and self.source.fired:
            self._put(now, self.source.beat)

    def _put(self, now: int, beat: Beat) -> None:
        # The MAC has a beat of slack, so that an idle cycle can be made up.
        start, cost, begun = max(self._free_at, now - 1), len(beat.data), self._begun
        if self.sink:
            self._in_flight.append((start + 1 + self._delay, beat))
        self._begun_at = self._begun_at if begun else now
        begun.append(beat)
        if beat.last:
            frame, is_bad = b"".join(each.data for each in begun), beat.sidebands.get("tuser")
            cost += wire_bytes(len(frame)) - len(frame)
            self.log.append(Crossing(self._begun_at, frame, bool(is_bad), begun[0].sidebands))
            begun.clear()
            if self._on_frame:
                self._on_frame(now, frame)
        self._free_at = start + cost / self._bytes_per_cycle
