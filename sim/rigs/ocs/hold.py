"""Holds locked circuits while the mirrors drift, and measures their loss on the plant."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ....defs.ocs.formats import TICK_HZ, TICK_SECONDS
from ...feedback import OnProgress, ignore
from .switch import SimulatedSwitch

_MOST_BLOCK_TICKS = 500
_POINTS = 200
# The percentile comes from a histogram whose bins are 0.2% wide.
_LEAST_DB, _DECADES, _BINS_PER_DECADE = 1e-5, 12, 1000


@dataclass(frozen=True)
class Hold:
    """Excess loss over every tick of every circuit. Traces have a row for each block of ticks."""

    mean_db: float
    p99_db: float
    max_db: float
    final_db: Any
    """By circuit, averaged over the last block."""
    seconds: Any
    mean_trace_db: Any
    max_trace_db: Any
    first_errors_rad: Any
    """Of the first circuit's axes, averaged over each block."""
    first_drives_volts: Any


def hold(
    switch: SimulatedSwitch,
    outputs: Any,
    seconds: float,
    progress: OnProgress = ignore,
) -> Hold:
    """Input k must be locked to ``outputs[k]``, counting from 0."""
    plant, inputs = switch.plant, np.arange(len(outputs))
    ticks = max(1, round(seconds * TICK_HZ))
    block_ticks = min(max(ticks // _POINTS, 1), _MOST_BLOCK_TICKS)
    angles = np.empty((block_ticks, *plant.angles.shape))
    volts = np.empty((block_ticks, 4, 2))
    histogram = np.zeros(_DECADES * _BINS_PER_DECADE, np.int64)
    ends, means, maxima, errors, drives = [], [], [], [], []
    first = (np.array([0, 0, outputs[0], outputs[0]]), np.arange(4))
    excess_db = np.zeros((1, len(inputs)))
    for done in range(0, ticks, block_ticks):
        count = min(block_ticks, ticks - done)
        for row in range(count):
            switch.tick()
            angles[row], volts[row] = plant.angles, plant.electrode_volts[first]
        excess_db = plant.excess_db(angles[:count], inputs, outputs)
        bins = _BINS_PER_DECADE * np.log10(np.maximum(excess_db / _LEAST_DB, 1))
        bins = np.minimum(bins.astype(int), len(histogram) - 1)
        histogram += np.bincount(bins.ravel(), minlength=len(histogram))
        ends.append(done + count)
        means.append(excess_db.mean())
        maxima.append(excess_db.max())
        errors.append(angles[:count].mean(axis=0)[first] - plant.aligned_angles(0, outputs[0]))
        drives.append(volts[:count].mean(axis=0) @ [0.5, -0.5])
        progress(done + count, ticks)
    p99_bin = np.searchsorted(np.cumsum(histogram), 0.99 * histogram.sum())
    return Hold(
        mean_db=float(np.average(means, weights=np.diff(ends, prepend=0))),
        p99_db=float(_LEAST_DB * 10 ** ((p99_bin + 1) / _BINS_PER_DECADE)),
        max_db=float(max(maxima)),
        final_db=excess_db.mean(axis=0),
        seconds=np.array(ends) * TICK_SECONDS,
        mean_trace_db=np.array(means),
        max_trace_db=np.array(maxima),
        first_errors_rad=np.array(errors),
        first_drives_volts=np.array(drives),
    )
