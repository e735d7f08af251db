"""A capture parked on disk, as frames leave in another order than that in which they came."""

import os
import tempfile
from array import array
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ....defs.errors import InputError
from ....defs.ethernet import OVERHEAD_BYTES
from ....defs.pacer.settings import MAX_FLOWS, MAX_FRAME_BYTES
from ....files.captures import PcapWriter, open_capture
from ....files.captures.flows import FlowClassifier, FlowKey
from ...feedback import OnProgress
from ...rigs.pacer.traffic import Departures, Traffic

_CHUNK_PACKETS = 1 << 14
_NS = 10**9
_MAX_CYCLES = 1 << 62
_MAX_LENGTH = 1 << 20


def _lengths(size: int) -> list[int]:
    if size <= MAX_FRAME_BYTES:
        return [size]
    parts = -(-size // MAX_FRAME_BYTES)
    return [(size + OVERHEAD_BYTES + part) // parts - OVERHEAD_BYTES for part in range(parts)]


class Spool(ExitStack):
    """Frames and every array that grows with the capture live in unnamed temporary files.

    A frame too long for one descriptor becomes several, with the same wire bytes between them.
    """

    def __init__(self, clock_hz: int, most_flows: int) -> None:
        super().__init__()
        self.clock_hz, self.most_flows = clock_hz, most_flows
        self.flows: dict[FlowKey, int] = {}
        self.first_ns = 0
        self.out_of_order = 0
        self._frames = self._scratch()
        self._ends: NDArray[np.int64] = np.empty(0, np.int64)
        self.captured: NDArray[np.int64] = np.empty(0, np.int64)
        """By descriptor, the cycle of its frame in the capture."""
        self.frame_bytes: NDArray[np.int32] = np.empty(0, np.int32)
        """By descriptor, its frame's length; -1 for all but a frame's first."""

    def _scratch(self) -> BinaryIO:
        return self.enter_context(tempfile.TemporaryFile())

    def allocate(self, count: int, kind: Any) -> NDArray[Any]:
        if count < _CHUNK_PACKETS:
            return np.empty(count, kind)
        file = self._scratch()
        zeros = bytes(np.dtype(kind).itemsize * _CHUNK_PACKETS)
        for _ in range(0, count, _CHUNK_PACKETS):  # a full disk is an error now, not a crash later
            file.write(zeros)
        return self._mapped(file, kind)[:count]

    @staticmethod
    def _mapped(file: BinaryIO, kind: Any) -> NDArray[Any]:
        file.flush()
        return np.asarray(np.memmap(file, kind, "r+")) if file.tell() else np.empty(0, kind)

    def read(self, path: Path, backlog: bool, progress: OnProgress) -> Traffic:
        """A frame stamped before its predecessor arrives with it; with ``backlog`` all do."""
        columns = [array(code) for code in "qiiqi"]  # cycle, flow, length, frame's end and length
        files = [self._scratch() for _ in columns]
        classifier, latest_ns, stored = FlowClassifier(), 0, 0

        def flush() -> None:
            for column, file in zip(columns, files, strict=True):
                column.tofile(file)
                del column[:]

        with open_capture(path) as capture:
            for number, (time_ns, data, size) in enumerate(capture, 1):
                if number == 1:
                    self.first_ns = latest_ns = time_ns
                self.out_of_order += not backlog and time_ns < latest_ns
                latest_ns = max(latest_ns, time_ns)
                cycle = min(-((self.first_ns - latest_ns) * self.clock_hz // _NS), _MAX_CYCLES)
                own = self.flows.setdefault(classifier.key(data), len(self.flows))
                is_too_late = cycle == _MAX_CYCLES and not backlog
                if size > _MAX_LENGTH or own >= self.most_flows or is_too_late:
                    raise InputError(f"{path}, packet {number}: {self._objection(size, own)}")
                stored += self._frames.write(data)
                for part, length in enumerate(_lengths(size)):
                    row = (cycle, own, length, stored, -1 if part else size)
                    for column, value in zip(columns, row, strict=True):
                        column.append(value)
                if number % _CHUNK_PACKETS == 0:
                    flush()
                    progress(capture.bytes_read, capture.total_bytes or 0)
        flush()
        self._frames.flush()
        mapped = [
            self._mapped(f, column.typecode) for f, column in zip(files, columns, strict=True)
        ]
        self.captured, self._ends, self.frame_bytes = mapped[0].view(np.int64), *mapped[3:]
        arrival = self.captured
        if backlog:
            arrival = self.allocate(len(arrival), np.int64)
            arrival[:] = 0
        return Traffic(arrival, mapped[1], mapped[2], self.allocate)

    def _objection(self, size: int, flow: int) -> str:
        if size > _MAX_LENGTH:
            return (
                f"a frame of {size} bytes is above the limit of {_MAX_LENGTH}: the file is damaged"
            )
        if flow >= MAX_FLOWS:
            return f"more flows than the {MAX_FLOWS} that a pacer can have: split the capture"
        if flow >= self.most_flows:
            return f"more flows than pacer.flows = {self.most_flows}: raise it, or leave it out"
        return "its time is centuries after the first packet's: repair the times, or use --backlog"

    def write(self, file: BinaryIO, departures: Departures, progress: OnProgress) -> None:
        writer, frames = PcapWriter(file), self._frames.fileno()
        for first in range(0, len(departures.order), _CHUNK_PACKETS):
            packets = departures.order[first : first + _CHUNK_PACKETS]
            is_frame = self.frame_bytes[packets] >= 0
            packets = packets[is_frame]
            starts = np.where(packets > 0, self._ends[packets - 1], 0)
            cycles = departures.cycle[first : first + _CHUNK_PACKETS][is_frame]
            columns = (cycles, starts, self._ends[packets], self.frame_bytes[packets])
            for cycle, start, end, size in zip(*(c.tolist() for c in columns), strict=True):
                time_ns = self.first_ns + int((cycle * _NS + self.clock_hz // 2) // self.clock_hz)
                writer.write(time_ns, os.pread(frames, end - start, start), size)
            progress(first, len(departures.order))
