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
from ....defs.pacer.settings import MAX_FRAME_BYTES, PacerSettings
from ....files.captures import PcapWriter, open_capture
from ....files.captures.flows import FlowClassifier, FlowKey
from ...feedback import OnProgress
from .traffic import Departures, Traffic

_CHUNK_PACKETS = 1 << 14
_NS = 10**9
_MAX_CYCLES = 1 << 62


class Spool(ExitStack):
    """Frames and every array that grows with the capture live in unnamed temporary files."""

    def __init__(self, settings: PacerSettings) -> None:
        super().__init__()
        self.settings = settings
        self.clock_hz = round(settings.clock)
        self.flows: dict[FlowKey, int] = {}
        self.first_ns = 0
        self.out_of_order = 0
        self._frames = self._scratch()
        self._ends: NDArray[np.int64] = np.empty(0, np.int64)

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
        columns = [array(code) for code in "qiiq"]  # arrival, flow, length, end of the frame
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
                if not backlog:
                    self.out_of_order += time_ns < latest_ns
                    latest_ns = max(latest_ns, time_ns)
                cycle = -((self.first_ns - latest_ns) * self.clock_hz // _NS)
                own = self.flows.setdefault(classifier.key(data), len(self.flows))
                if size > MAX_FRAME_BYTES or own >= self.settings.flows or cycle > _MAX_CYCLES:
                    raise InputError(f"{path}, packet {number}: {self._objection(size, own)}")
                stored += self._frames.write(data)
                for column, value in zip(columns, (cycle, own, size, stored), strict=True):
                    column.append(value)
                if number % _CHUNK_PACKETS == 0:
                    flush()
                    progress(capture.bytes_read, capture.total_bytes or 0)
        flush()
        self._frames.flush()
        mapped = [
            self._mapped(f, column.typecode) for f, column in zip(files, columns, strict=True)
        ]
        self._ends = mapped[3]
        return Traffic(mapped[0].view(np.int64), mapped[1], mapped[2], self.allocate)

    def _objection(self, size: int, flow: int) -> str:
        if size > MAX_FRAME_BYTES:
            return (
                f"a frame of {size} bytes is above the pacer's maximum of {MAX_FRAME_BYTES}: "
                "capture with segmentation offload off"
            )
        if flow >= self.settings.flows:
            remedy = "split the capture" if flow >= 65536 else "raise it with --set pacer.flows=N"
            return f"more flows than pacer.flows = {self.settings.flows} (at most 65536): {remedy}"
        return "its time is centuries after the first packet's: repair the times, or use --backlog"

    def write(
        self, file: BinaryIO, traffic: Traffic, departures: Departures, progress: OnProgress
    ) -> None:
        writer, frames = PcapWriter(file), self._frames.fileno()
        for first in range(0, len(departures.order), _CHUNK_PACKETS):
            packets = departures.order[first : first + _CHUNK_PACKETS]
            starts = np.where(packets > 0, self._ends[packets - 1], 0)
            cycles = departures.cycle[first : first + _CHUNK_PACKETS]
            columns = (cycles, starts, self._ends[packets], traffic.length[packets])
            for cycle, start, end, size in zip(*(c.tolist() for c in columns), strict=True):
                time_ns = self.first_ns + int((cycle * _NS + self.clock_hz // 2) // self.clock_hz)
                writer.write(time_ns, os.pread(frames, end - start, start), size)
            progress(first, len(departures.order))
