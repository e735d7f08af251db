"""The routing programs in full, for HiGHS: a variable for each path. For small fabrics."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from .flows import Routing


def route(demand: Any, links: Any) -> Routing:
    """The lowest peak utilisation over ``links``."""
    return _solve(demand, links > 0, -links.reshape(-1, 1), sparse.csr_array((0, 1)))


def relax(demand: Any, uplinks: int) -> Routing:
    """The same, if link counts are free and may be fractions."""
    count = len(demand)
    a, b = np.triu_indices(count, 1)
    # A variable for each pair holds its links times the peak, which keeps the program linear.
    both_ways = _ones(a * count + b, count**2) + _ones(b * count + a, count**2)
    capacity = sparse.hstack([-both_ways, np.zeros((count**2, 1))])
    ports = sparse.hstack([_ones(a, count) + _ones(b, count), np.full((count, 1), -uplinks)])
    return _solve(demand, ~np.eye(count, dtype=bool), capacity, ports)


def _ones(rows: Any, height: int) -> Any:
    return sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), (height, len(rows)))


def _solve(demand: Any, joined: Any, capacity: Any, ports: Any) -> Routing:
    """Minimise the last variable, the peak; then, at that peak, the traffic in transit."""
    count = len(demand)
    onward = joined | np.eye(count, dtype=bool)
    a, via, b = np.nonzero(joined[:, :, None] & onward & (demand > 0)[:, None, :])
    scale = demand.max()
    flow, transit = demand[a, b] / scale, via != b
    loads = _ones(a * count + via, count**2) * flow
    loads += _ones(via * count + b, count**2) * (flow * transit)
    limits: Any = sparse.block_array([[loads, sparse.csr_array(capacity)], [None, ports]])
    pair = np.unique(a * count + b, return_inverse=True)[1]
    others = np.zeros((pair.max() + 1, capacity.shape[1]))
    wholes = sparse.hstack([_ones(pair, len(others)), others])

    def minimise(cost: Any, peak: float | None) -> Any:
        bounds = [(0, None)] * (len(cost) - 1) + [(0, peak)]
        result = linprog(
            cost, limits, np.zeros(limits.shape[0]), wholes, np.ones(len(others)), bounds
        )
        assert result.success, result.message
        return result.x

    peak = minimise(np.r_[np.zeros(limits.shape[1] - 1), 1], None)[-1]
    shares = minimise(np.r_[flow * transit, others[0]], peak * (1 + 1e-7) + 1e-7)
    weights = np.zeros((count,) * 3)
    weights[a, via, b] = np.maximum(shares[: len(a)], 0)
    return Routing(weights, float(peak * scale))
