"""Flow-size distributions, as HPCC, ConWeave and Homa write them."""

from dataclasses import dataclass
from itertools import dropwhile, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...defs.errors import InputError
from ...defs.fabric.limits import MAX_FLOW_BYTES, check_count
from ...defs.units import parse_size
from ..words import Line, open_words

MAX_POINTS = 1 << 20
PACKET_BYTES = 1460  # what Homa's scripts take a packet of the DCTCP workload to hold


@dataclass(frozen=True)
class SizeDistribution:
    sizes: NDArray[np.float64]  # bytes
    shares: NDArray[np.float64]  # cumulative, ending at 1
    stepped: bool  # only the listed sizes occur; otherwise all between them do

    @property
    def mean(self) -> float:
        below = np.concatenate([self.sizes[:1], self.sizes[:-1]])
        sizes = self.sizes if self.stepped else (self.sizes + below) / 2
        return float(sizes @ np.diff(self.shares, prepend=0))

    def quantiles(self, shares: NDArray[np.float64]) -> NDArray[np.int64]:
        """The size below which each share, from 0 up to but not 1, of flows lies."""
        if self.stepped:
            sizes = self.sizes[np.searchsorted(self.shares, shares, side="right")]
        else:
            sizes = np.interp(shares, self.shares, self.sizes)
        return np.maximum(np.rint(sizes), 1).astype(np.int64)


def read_cdf(path: Path, unit: str = "") -> SizeDistribution:
    """``unit`` says what the sizes count. Only Homa's dialect, which leaves it open, needs one."""
    with open_words(path) as lines:
        rows = list(islice(dropwhile(lambda line: not line.is_numeric, lines), MAX_POINTS + 1))
    check_count(len(rows), MAX_POINTS, "points", str(path))
    homa = bool(rows) and len(rows[0].words) == 1
    points = _points(rows[1:] if homa else rows)
    if not points or not points[-1][0]:
        raise InputError(f"{path}: holds no sizes; expected lines of 'size cumulative_share'")
    sizes, shares = np.array(points).T
    if not np.isclose(shares[-1], [1, 100], rtol=1e-4).any():
        raise rows[-1].error(f"the last share is {shares[-1]:g}, not 1 or 100: is the file whole?")
    if homa and not 0 < rows[0].decimal(0, "the mean") <= sizes[-1]:
        raise rows[0].error("a lone first number is Homa's mean size, which this cannot be")
    if homa and not unit:
        raise InputError(
            f"{path}: Homa's files do not say whether sizes are bytes or packets (its DCTCP file "
            f"counts packets). Give --cdf-unit bytes, --cdf-unit packets ({PACKET_BYTES} B each) "
            "or a size"
        )
    sizes = sizes * _unit_bytes(unit)
    if sizes[-1] > MAX_FLOW_BYTES:
        raise rows[-1].error(f"the size is above the limit of {MAX_FLOW_BYTES:,} bytes")
    return SizeDistribution(sizes, shares / shares[-1], stepped=homa)


def _points(rows: list[Line]) -> list[tuple[float, float]]:
    points: list[tuple[float, float]] = []
    for line in rows:
        if len(line.words) != 2:
            raise line.error(f"expected 'size cumulative_share', not {len(line.words)} columns")
        line.words[1] = line.words[1].removesuffix("%")
        size = float(line.decimal(0, "the size", high=MAX_FLOW_BYTES))
        share = float(line.decimal(1, "the cumulative share", high=100.01))
        if points and (size < points[-1][0] or share < points[-1][1]):
            raise line.error("sizes and cumulative shares must not fall from line to line")
        points.append((size, share))
    return points


def _unit_bytes(unit: str) -> int:
    named = {"": 1, "byte": 1, "packet": PACKET_BYTES}
    try:
        if (size := named.get(unit.lower().removesuffix("s")) or parse_size(unit)) > 0:
            return size
    except InputError:
        pass
    raise InputError(f"workload.cdf_unit = {unit}: must be bytes, packets or a size such as 1460B")
