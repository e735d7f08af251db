"""A capture parked on disk, as frames leave in another order than that in which they came."""

import functools
import os
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ....defs.errors import InputError
from ....defs.ethernet import OVERHEAD_BYTES
from ....defs.pacer.settings import MAX_FLOWS, MAX_FRAME_BYTES
from ....files.captures import Batch, PcapWriter, open_capture
from ....files.captures.flows import FlowNumbers
from ....files.captures.packet import BATCH_BYTES
from ...feedback import OnProgress
from ...rigs.pacer.traffic import Departures, Traffic

_CHUNK_PACKETS = 1 << 14
_NS = 10**9
_MAX_CYCLES = 1 << 62
_MAX_LENGTH = 1 << 20


def _descriptors(sizes: NDArray[np.int64]) -> tuple[NDArray[np.intp], Any, Any]:
    """For each: the number of its frame, whether it is the frame's first, and its length."""
    parts = (-(-sizes // MAX_FRAME_BYTES)).clip(1)
    frame = np.repeat(np.arange(len(sizes)), parts)
    part = np.arange(len(frame)) - (parts.cumsum() - parts)[frame]
    return frame, part == 0, (sizes[frame] + OVERHEAD_BYTES + part) // parts[frame] - OVERHEAD_BYTES


def _scaled(values: Any, times: int, over: int, bias: int) -> Any:
    """``(values * times + bias) // over``, without the product, which overflows."""
    whole, rest = np.divmod(values, over)
    return whole.astype(np.int64) * times + ((rest * times + bias) // over).astype(np.int64)


def _parts(sizes: NDArray[np.int64]) -> list[NDArray[np.intp]]:
    """The numbers of as many frames at a time as memory should hold."""
    edges = np.flatnonzero(np.diff(sizes.cumsum() // BATCH_BYTES)) + 1
    return np.split(np.arange(len(sizes)), edges)


class Spool(ExitStack):
    """Frames and every array that grows with the capture live in unnamed temporary files.

    A frame too long for one descriptor becomes several, with the same wire bytes between them.
    """

    def __init__(self, clock_hz: int, most_flows: int) -> None:
        super().__init__()
        self.clock_hz, self.most_flows = clock_hz, most_flows
        self._horizon_ns = min(_MAX_CYCLES * _NS // clock_hz, np.iinfo(np.int64).max)
        self._numbers = FlowNumbers()
        self.flows = self._numbers.flows
        self.first_ns = 0
        self.out_of_order = 0
        self._frames = self._scratch()
        self._starts = self._stops = np.empty(0, np.int64)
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
        kinds = np.int64, np.int32, np.int32, np.int64, np.int64, np.int32
        files = [self._scratch() for _ in kinds]
        latest_ns = count = 0
        with open_capture(path) as capture:
            for batch in capture.batches:
                if not count:
                    self.first_ns = latest_ns = int(batch.times_ns[0])
                times_ns = np.maximum.accumulate(batch.times_ns.clip(latest_ns))
                self.out_of_order += 0 if backlog else int((batch.times_ns < times_ns).sum())
                latest_ns = int(times_ns[-1])
                elapsed_ns = (times_ns - self.first_ns).clip(max=self._horizon_ns)
                own = self._numbers.of(batch)
                is_late = (elapsed_ns == self._horizon_ns) & (not backlog)
                self._check(f"{path}, packet", count, batch, own, is_late)
                # What lies between the frames is cheaper to keep than to cut out.
                shift = self._frames.tell() - batch.starts[0]
                self._frames.write(memoryview(batch.data)[batch.starts[0] : batch.stops[-1]])
                frame, is_first, lengths = _descriptors(batch.lengths)
                cycles = _scaled(elapsed_ns, self.clock_hz, _NS, _NS - 1)
                sizes = np.where(is_first, batch.lengths[frame], -1)
                bounds = batch.starts[frame] + shift, batch.stops[frame] + shift
                columns = cycles[frame], own[frame], lengths, *bounds, sizes
                for column, kind, file in zip(columns, kinds, files, strict=True):
                    file.write(column.astype(kind).data)
                count += len(batch)
                progress(capture.bytes_read, capture.total_bytes or 0)
        self._frames.flush()
        mapped = list(map(self._mapped, files, kinds))
        self.captured, self._starts, self._stops, self.frame_bytes = mapped[0], *mapped[3:]
        arrival = self.captured
        if backlog:
            arrival = self.allocate(len(arrival), np.int64)
            arrival[:] = 0
        return Traffic(arrival, mapped[1], mapped[2], self.allocate)

    def _check(self, where: str, count: int, batch: Batch, flows: Any, is_late: Any) -> None:
        is_refused = (batch.lengths > _MAX_LENGTH) | (flows >= self.most_flows) | is_late
        for index in np.flatnonzero(is_refused):
            cause = self._objection(batch.lengths[index], flows[index])
            raise InputError(f"{where} {count + index + 1}: {cause}")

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
        writer, read = PcapWriter(file), functools.partial(os.pread, self._frames.fileno())
        for first in range(0, len(departures.order), _CHUNK_PACKETS):
            packets = departures.order[first : first + _CHUNK_PACKETS]
            is_frame = self.frame_bytes[packets] >= 0
            packets = packets[is_frame]
            starts = self._starts[packets]
            cycles = departures.cycle[first : first + _CHUNK_PACKETS][is_frame]
            times_ns = self.first_ns + _scaled(cycles, _NS, self.clock_hz, self.clock_hz // 2)
            sizes = self._stops[packets] - starts
            for part in _parts(sizes):
                data = list(map(read, sizes[part].tolist(), starts[part].tolist()))
                writer.write_all(times_ns[part], data, self.frame_bytes[packets[part]])
            progress(first, len(departures.order))
