"""Watches every pair of ports on the plant, for light that reaches a third party."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...optics.plant import Plant

STRAY_LIMIT_DB = 40.0


class StrayLight:
    """Call it after each tick. Pairs are (input, output) from 0; the ``joined`` may have light."""

    def __init__(self, plant: Plant, joined: Iterable[tuple[int, int]] = ()) -> None:
        self._plant, self._angles = plant, plant.angles
        self._excused_db = np.zeros_like(plant.path_loss_db)
        for pair in joined:
            self._excused_db[pair] = np.inf
        self.least_db: Any = np.full_like(self._excused_db, np.inf)
        """By [input, output]; infinite if joined."""
        self.trace_db: list[float] = []
        """The least of any other pair, in each tick."""
        self()

    def __call__(self) -> None:
        loss_db = self._plant.coupling_db(since=self._angles) + self._excused_db
        self._angles = self._plant.angles
        np.minimum(self.least_db, loss_db, out=self.least_db)
        self.trace_db.append(float(loss_db.min()))

    @property
    def stray_db(self) -> float:
        return min(self.trace_db)

    def lit(self, below_db: float = STRAY_LIMIT_DB) -> list[tuple[int, int]]:
        """The pairs that had less loss, the brightest first."""
        pairs = [(int(i), int(j)) for i, j in np.argwhere(self.least_db < below_db)]
        return sorted(pairs, key=lambda pair: self.least_db[pair])
