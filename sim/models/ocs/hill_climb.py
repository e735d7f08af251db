"""The baseline that the servo is compared with: try one axis at a time, keep what is brighter."""

from typing import Any

import numpy as np


class HillClimb:
    """All circuits at once. Go to ``trial[circuit, axis]``, then ``observe`` the power there."""

    def __init__(self, start: Any, step: float) -> None:
        self.best, self.trial = start.copy(), start.copy()
        self._step = step
        self._brightest = np.full(len(start), -np.inf)
        self._way = np.zeros(len(start), int)  # axis 0 up, axis 0 down, axis 1 up, ...
        self._gained = np.zeros(len(start), bool)

    def observe(self, power: Any) -> None:
        better = power > self._brightest
        # Down is not worth trying on an axis that has just been climbed upwards.
        skip = self._gained & (self._way % 2 == 0)
        self._way = (self._way + ~better * (1 + skip)) % 8
        self._gained = better & np.isfinite(self._brightest)
        self._brightest = np.where(better, power, self._brightest)
        self.best[better] = self.trial[better]
        self.trial = self.best.copy()
        circuits = np.arange(len(power))
        self.trial[circuits, self._way // 2] += self._step * (1 - 2 * (self._way % 2))
