"""The answer of the routing programs. Demand and load are in units of one link's rate."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Routing:
    weights: Any
    """The share of ``a``'s traffic to ``b`` that goes ``[a, via, b]``; direct is ``via == b``."""
    bound: float
    """No routing has a lower peak utilisation."""

    def loads(self, demand: Any) -> Any:
        flows = self.weights * demand[:, None, :]
        loads = flows.sum(axis=2) + flows.sum(axis=0)
        np.fill_diagonal(loads, 0)
        return loads

    def peak_utilisation(self, demand: Any, links: Any) -> float:
        return float((self.loads(demand)[links > 0] / links[links > 0]).max())

    def direct_share(self, demand: Any) -> float:
        return float((np.einsum("abb->ab", self.weights) * demand).sum() / demand.sum())


def reachable(links: Any) -> Any:
    """Which pairs have a direct link, or a neighbour in common."""
    joined = (links > 0).astype(np.float32)
    return joined + joined @ joined > 0
