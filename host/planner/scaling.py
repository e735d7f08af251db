"""The routing programs of large fabrics, solved through their duals.

Every link has a price, and a path's weight falls exponentially with the sum of its prices. All
loads then follow from three matrix products, without a variable for each path. Prices rise where
the load is above a target. Any set of prices also proves a bound: the cost of the cheapest paths,
over the value of the capacity. The search ends when the peak is within ``TOLERANCE`` of it,
or after ``ROUNDS``.
"""

from typing import Any, Protocol

import numpy as np

from .flows import Routing

TOLERANCE = 0.002
ROUNDS = 50
_TRANSIT_PRICE = 12.0
"""Keeps traffic direct until its link is dear."""
_MAX_PRICE = 340.0
"""Two of them in an exponent still fit a float."""
_CEILINGS = 20.0, 250.0
"""The highest price is drawn towards a ceiling, which rises from round to round."""
_STEPS, _STEP, _MOMENTUM, _PULL = 100, 0.5, 0.98, 0.03
_LEAST_WEIGHT = 1e-4
_TINY = 1e-305


class _Program(Protocol):
    joined: Any
    start: Any

    def prices(self, duals: Any) -> Any: ...
    def feasible(self, duals: Any) -> Any: ...
    def slope(self, loads: Any, target: float) -> Any: ...
    def peak(self, loads: Any) -> float: ...
    def value(self, duals: Any) -> float: ...


class _FixedLinks:
    """The duals are the links' prices."""

    def __init__(self, links: Any) -> None:
        self.joined, self.start = links > 0, np.zeros(links.shape)
        self._links, self._divisor = links, np.maximum(links, 1)

    def prices(self, duals: Any) -> Any:
        return duals

    def feasible(self, duals: Any) -> Any:
        return np.clip(duals, 0, _MAX_PRICE)

    def slope(self, loads: Any, target: float) -> Any:
        return _excess(loads, target * self._divisor)

    def peak(self, loads: Any) -> float:
        return (loads / self._divisor).max()

    def value(self, duals: Any) -> float:
        return (duals * self._links).sum()


class _FreeLinks:
    """A link costs an uplink at each end. The diagonal has the uplinks' prices, and the rest how
    unevenly the two directions of a link share that cost."""

    def __init__(self, count: int, uplinks: int) -> None:
        self.joined, self.start = ~np.eye(count, dtype=bool), np.zeros((count, count))
        self._uplinks = uplinks

    def prices(self, duals: Any) -> Any:
        return self.joined * (np.add.outer(duals.diagonal(), duals.diagonal()) / 2 + duals)

    def feasible(self, duals: Any) -> Any:
        uplinks = np.clip(duals.diagonal(), 0, _MAX_PRICE / 2)
        half = np.add.outer(uplinks, uplinks) / 2
        duals = np.clip(duals, -half, half)
        np.fill_diagonal(duals, uplinks)
        return duals

    def slope(self, loads: Any, target: float) -> Any:
        slope = _excess(loads, loads.T) / 2
        np.fill_diagonal(slope, _excess(self._ports(loads), target * self._uplinks))
        return slope

    def peak(self, loads: Any) -> float:
        return self._ports(loads).max() / self._uplinks

    def value(self, duals: Any) -> float:
        return duals.trace() * self._uplinks

    def _ports(self, loads: Any) -> Any:
        return np.maximum(loads, loads.T).sum(axis=1)


def route(demand: Any, links: Any, rounds: int = ROUNDS) -> Routing:
    """The lowest peak utilisation over ``links``."""
    return _solve(demand, _FixedLinks(links), _busiest(demand, links.sum(axis=1)), rounds)


def relax(demand: Any, uplinks: int) -> Routing:
    """The same, if link counts are free and may be fractions."""
    return _solve(demand, _FreeLinks(len(demand), uplinks), _busiest(demand, uplinks), ROUNDS)


def _busiest(demand: Any, uplinks: Any) -> float:
    return (np.maximum(demand.sum(axis=0), demand.sum(axis=1)) / np.maximum(uplinks, 1)).max()


def _excess(loads: Any, limits: Any) -> Any:
    """Near the logarithm of their ratio, but bounded."""
    return 2 * (loads - limits) / (loads + limits + _TINY)


def _solve(demand: Any, program: _Program, bound: float, rounds: int) -> Routing:
    duals = earlier = best = program.start
    history, lowest = [duals], np.inf
    for ceiling in np.linspace(*_CEILINGS, ROUNDS)[:rounds]:
        for _ in range(_STEPS):
            ahead = program.feasible(duals + _MOMENTUM * (duals - earlier))
            prices = program.prices(ahead)
            loads = _loads(demand, program.joined * np.exp(-prices))
            if (peak := program.peak(loads)) < lowest:
                lowest, best = peak, prices
            # Under a target below the dear links' own utilisation, all prices rise together.
            level = np.vdot(prices, loads) / max(program.value(ahead), _TINY)
            target = level * (1 + _PULL * (prices.max() / ceiling - 1))
            slope = program.slope(loads, max(target, bound * (1 + TOLERANCE / 4)))
            earlier, duals = duals, program.feasible(ahead + _STEP * slope)
        # How the prices grew is a better proof than the prices, which still show their start.
        for past in (history[0], history[len(history) // 2], history[-1]):
            bound = max(bound, _proven(demand, program, program.feasible(duals - past)))
        if lowest <= bound * (1 + TOLERANCE):
            break
        history.append(duals)
    return Routing(_weights(demand, program.joined * np.exp(-best)), float(bound))


def _loads(demand: Any, ease: Any) -> Any:
    detour = np.exp(-_TRANSIT_PRICE) * ease
    rate = demand / np.maximum(ease + ease @ detour, _TINY)
    return ease * (rate + rate @ detour.T + detour.T @ rate)


def _weights(demand: Any, ease: Any) -> Any:
    weights = ease[:, :, None] * (np.exp(-_TRANSIT_PRICE) * ease + np.eye(len(ease)))
    weights *= (weights > _LEAST_WEIGHT * weights.sum(axis=1, keepdims=True)) & (demand > 0)[
        :, None
    ]
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), _TINY)


def _proven(demand: Any, program: _Program, duals: Any) -> float:
    if (value := program.value(duals)) <= 0:
        return 0.0
    prices = np.where(program.joined, program.prices(duals), np.inf)
    np.fill_diagonal(prices, 0)
    cheapest = (prices[:, :, None] + prices).min(axis=1)
    return cheapest[demand > 0] @ demand[demand > 0] / value
