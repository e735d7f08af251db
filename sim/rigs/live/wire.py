"""Moves frames between the TAP devices and the cores, and keeps the cores' time with the wall's."""

import errno
import os
import select
import time
from collections import deque
from contextlib import suppress

from ....host.tap import frames_dropped
from ...models.flow_hash import flow_key, flow_of
from ...models.serial import SerialDevice
from .path import Path

LEFT_QUEUES = 64
"""Linux hashes flows over them, so a flood faster than the bus delays only its own queue."""
MOST_LAG_SECONDS = 0.1
"""Time by which the cores are behind is made up, as far as this. More is lost."""
_NAP_SECONDS = 250e-6
_SLICE_CYCLES = 48
_BATCH_FRAMES = 16
"""While the pacer catches up, its frames gather: each batch has to drain the INT pipelines.
A full one crosses them while the pacer goes on."""
_MOST_FRAME_BYTES = (1 << 16) + 32
_RETURNS_AT_ONCE = 32


class DeviceRemovedError(Exception):
    """A TAP device was deleted, perhaps with its namespace."""


class Wire:
    """``left`` has a descriptor for each queue. Frames from ``right`` go straight back."""

    def __init__(self, path: Path, left: list[int], right: int, control: int | None) -> None:
        self.path, self._left, self._right, self._control = path, left, right, control
        self.delivered = self.returned = 0
        self.link_down = 0
        """Frames lost because the device that they were for was down."""
        self.before_pacer = 0
        """Frames lost because their queue in the left device was full."""
        self.on_return = 0
        """Frames lost because the right device's queue was full."""
        self.lost_seconds = 0.0
        self._serial = SerialDevice(path.read32, path.write32)
        self._queues = select.epoll()
        for queue in left:
            self._queues.register(queue, select.EPOLLIN)
        self._turns: deque[int] = deque()
        self._others = [right] if control is None else [right, control]
        self._taken_until = 0
        """The cycle by which the frames read so far can have gone in."""
        self.began = time.monotonic() - path.pacer.now / path.clock_hz
        """When the pacer's cycle 0 was, but for ``lost_seconds``."""

    def close(self) -> None:
        self._queues.close()

    def run(self, seconds: float) -> None:
        try:
            end = time.monotonic() + seconds
            while (remaining := end - time.monotonic()) > 0:
                self._turn(remaining)
            self._deliver(self.path.take())
        except OSError as error:
            if error.errno == errno.EBADFD:
                raise DeviceRemovedError from None
            raise

    def count_device_drops(self) -> None:
        with suppress(OSError):  # the count goes with the device, and ``run`` reports that
            self.before_pacer = frames_dropped(self._left[0])
            self.on_return = frames_dropped(self._right)

    def _due_cycle(self) -> int:
        return int((time.monotonic() - self.began - self.lost_seconds) * self.path.clock_hz)

    def _turn(self, most_seconds: float) -> None:
        path, pacer = self.path, self.path.pacer
        quiet = pacer.quiet_cycles
        ahead = pacer.now + quiet - self._due_cycle()
        is_behind = ahead < -_NAP_SECONDS * path.clock_hz
        nap = 0 if is_behind else min(max(ahead / path.clock_hz, _NAP_SECONDS), most_seconds)
        # A frame wakes a pacer that is asleep. A busy one looks after each nap, which is cheaper.
        watched = [*self._others, self._queues.fileno()] if quiet else self._others
        if nap and not quiet:
            time.sleep(nap)
        ready = select.select(watched, [], [], nap if quiet else 0)[0]

        due = self._due_cycle()
        pacer.skip_towards(due)
        if (excess := (due - pacer.now) / path.clock_hz - MOST_LAG_SECONDS) > 0:
            self.lost_seconds += excess
        cycles = min(due - pacer.now, _SLICE_CYCLES)
        self._read_left(pacer.now + cycles)
        pacer.run(cycles)
        # An access takes cycles, so it too must wait for the wall clock.
        if self._control in ready and pacer.now <= due:
            self._serve_control(self._control)
        has_caught_up = pacer.now + pacer.quiet_cycles >= due
        if has_caught_up or len(pacer.left) >= _BATCH_FRAMES:
            self._deliver(path.take(overlap=not has_caught_up))
        if self._right in ready:
            self._return_frames()

    def _deliver(self, frames: list[bytes]) -> None:
        for frame in frames:
            self.delivered += self._write(self._right, frame)

    def _read_left(self, until_cycle: int) -> None:
        """A frame from each queue in turn, for as long as the bus can take them."""
        pacer, turns = self.path.pacer, self._turns
        self._taken_until = max(self._taken_until, pacer.now + len(pacer.waiting))
        turns.extendleft([queue for queue, _ in self._queues.poll(0) if queue not in turns])
        while turns and self._taken_until <= until_cycle:
            try:
                frame = os.read(turns[0], _MOST_FRAME_BYTES)
            except BlockingIOError:
                turns.popleft()
            else:
                self._taken_until += self.path.offer(frame)
                turns.rotate(-1)

    def _return_frames(self) -> None:
        """Linux moves a flow to the queue on which its answers come, so those are spread too."""
        with suppress(BlockingIOError):
            for _ in range(_RETURNS_AT_ONCE):
                frame = os.read(self._right, _MOST_FRAME_BYTES)
                queue = self._left[flow_of(flow_key(frame), len(self._left))]
                self.returned += self._write(queue, frame)

    def _write(self, device: int, frame: bytes) -> bool:
        try:
            os.write(device, frame)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            self.link_down += 1
            return False
        return True

    def _serve_control(self, port: int) -> None:
        with suppress(BlockingIOError):  # a host that reads no replies loses them, as on a wire
            os.write(port, self._serial.answer(os.read(port, 256)))
