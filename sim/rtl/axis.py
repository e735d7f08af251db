"""Whole frames through the AXI-Stream ports of a compiled core."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...defs.errors import DeviceError
from .ports import lanes_of
from .pump import Transfers, as_words, pump
from .simulation import Simulation

__all__ = ["Frames", "pump_frames"]

_JUNK_BYTES = 1 << 14


@dataclass(frozen=True)
class Frames:
    """What crossed one port. ``first`` and ``last`` give each frame's rows in ``beats``."""

    data: list[bytes]
    beats: Transfers
    first: NDArray[np.intp]
    last: NDArray[np.intp]

    @property
    def idle_cycles(self) -> int:
        """Cycles without a transfer, from the first beat to the last."""
        cycles = self.beats.cycles
        return int(cycles[-1] - cycles[0]) + 1 - len(cycles)

    @property
    def gap_cycles(self) -> int:
        """Cycles without a transfer inside frames."""
        cycles = self.beats.cycles.astype(np.int64)
        return int((cycles[self.last] - cycles[self.first] - (self.last - self.first)).sum())


def _keep_masks(bus_bytes: int) -> NDArray[np.uint64]:
    """By its number of bytes, the words of a beat's ``tkeep``."""
    keep = np.arange(max(bus_bytes, 64)) < np.arange(bus_bytes + 1)[:, None]
    return np.packbits(keep, axis=1, bitorder="little").view(np.uint64)


def to_beats(
    frames: Sequence[bytes], bus_bytes: int, per_frame: Mapping[str, ArrayLike] | None = None
) -> dict[str, NDArray[Any]]:
    """Fields for ``pump``. Dead lanes hold junk; ``per_frame`` values repeat on every beat."""
    lengths = np.fromiter(map(len, frames), np.int64, len(frames))
    counts = np.maximum(-(-lengths // bus_bytes), 1)
    last = np.cumsum(counts) - 1
    filled = np.full(last[-1] + 1, bus_bytes)
    filled[last] = lengths - (counts - 1) * bus_bytes
    junk = np.random.default_rng(len(filled)).bytes(_JUNK_BYTES + bus_bytes)
    starts = last * 61 % _JUNK_BYTES
    stops = starts + bus_bytes - filled[last]
    pieces = [b""] * (2 * len(frames))
    pieces[::2] = frames
    pieces[1::2] = [junk[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]
    data = np.frombuffer(bytearray().join(pieces), np.uint64).reshape(len(filled), -1)
    is_last = np.zeros(len(filled), np.uint64)
    is_last[last] = 1
    repeated = {
        name: np.repeat(as_words(values), counts, axis=0)
        for name, values in (per_frame or {}).items()
    }
    beats = {"tdata": data, "tkeep": _keep_masks(bus_bytes)[filled]}
    return beats | {"tlast": is_last} | repeated


def from_beats(beats: Transfers, bus_bytes: int, name: str = "the stream") -> Frames:
    """Refuses beats that break the convention: ``tkeep`` packed low, and full but on the last."""

    def as_bytes(field: str) -> NDArray[np.uint8]:
        return np.ascontiguousarray(beats[field]).view(np.uint8).reshape(len(beats), -1)

    last = np.flatnonzero(beats["tlast"])
    if not len(beats):
        return Frames([], beats, last, last)
    filled = np.full(len(beats), bus_bytes)
    filled[last] = np.unpackbits(as_bytes("tkeep")[last], axis=1).sum(axis=1)
    keep = beats["tkeep"].reshape(len(beats), -1)
    wrong = np.flatnonzero((keep != _keep_masks(bus_bytes)[filled]).any(axis=1))
    if len(wrong):
        raise DeviceError(f"{name} has a hole in tkeep in cycle {beats.cycles[wrong[0]]}")
    if not beats["tlast"][-1]:
        raise DeviceError(f"{name} stopped inside a frame in cycle {beats.cycles[-1]}")
    first = np.concatenate([[0], last[:-1] + 1])
    stream = as_bytes("tdata").tobytes()
    bounds = zip(
        (first * bus_bytes).tolist(), (last * bus_bytes + filled[last]).tolist(), strict=True
    )
    return Frames([stream[start:stop] for start, stop in bounds], beats, first, last)


def pump_frames(
    sim: Simulation,
    source: str,
    frames: Sequence[bytes],
    sinks: Sequence[str],
    per_frame: Mapping[str, ArrayLike] | None = None,
    **options: Any,
) -> dict[str, Frames]:
    """Offer one or more frames; return those of every port named. ``options`` are ``pump``'s."""
    offered = to_beats(frames, lanes_of(sim, source), per_frame)
    moved = pump(sim, {source: offered}, sinks, **options)
    return {port: from_beats(beats, lanes_of(sim, port), port) for port, beats in moved.items()}
