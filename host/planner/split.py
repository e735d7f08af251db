"""Spreads links over the switches, keeping as many existing circuits as it can.

Each link is given a direction, so that no node has more than half of its uplinks either way. The
switches are then halved again and again. Every step is a minimum-cost flow, so its linear program
has a whole-numbered optimum, and every graph that fits the uplinks can be split.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from ...defs.errors import InputError
from ...defs.planner.plan import Cabling, Plan, Routes
from .graph import count_arcs, count_links

_UNEVEN_COST = 0.01
"""Against 1 for moving a circuit. Spread evenly, a pair's links do not all fail with one switch."""


def split(links: Any, cabling: Cabling, previous: Plan | None = None) -> Plan:
    """Circuits that give exactly ``links``."""
    _check(links, cabling, previous)
    before = previous.maps if previous else ({},) * cabling.switches
    if cabling.switches == 1 and not cabling.circulators:
        return Plan(cabling, (_assign_ports(np.triu(links), cabling, before[0]),))
    each_way = cabling.uplinks // cabling.switches // 2
    old = np.array([_arcs(routes, cabling) for routes in before])
    arcs = orient(links, cabling.uplinks // 2, old.sum(axis=0))
    shares = zip(_halve(arcs, old, each_way), before, strict=True)
    return Plan(cabling, tuple(_assign_ports(share, cabling, routes) for share, routes in shares))


def orient(links: Any, each_way: int, like: Any = None) -> Any:
    """``arcs + arcs.T == links``, with no row or column above ``each_way``; close to ``like``."""
    a, b = np.nonzero(np.triu(links))
    like = np.zeros_like(links) if like is None else like
    # A node's outgoing arcs are those that it leads, plus those led by others that are reversed.
    reversed_out, degree = np.tril(links).sum(axis=1), links.sum(axis=1)
    sums = _incidence(a, len(links)) - _incidence(b, len(links))
    limits = LinearConstraint(sums, degree - each_way - reversed_out, each_way - reversed_out)
    arcs = np.zeros_like(links)
    arcs[a, b] = _divide(links[a, b], like[a, b], like[b, a], 0.5, limits)
    arcs[b, a] = links[a, b] - arcs[a, b]
    return arcs


def _check(links: Any, cabling: Cabling, previous: Plan | None) -> None:
    if previous and previous.cabling != cabling:
        raise InputError(f"the previous plan has {previous.cabling}, and this one {cabling}")
    if len(links) != cabling.nodes:
        raise InputError(f"there are {len(links)} nodes to join, but the cabling has {cabling}")
    if (links != links.T).any() or links.diagonal().any() or links.min() < 0:
        raise InputError("link counts must be symmetric, not negative, and 0 on the diagonal")
    if (needed := links.sum(axis=1).max()) > cabling.uplinks:
        raise InputError(f"a node needs {needed} uplinks, and has {cabling.uplinks}")


def _arcs(routes: Routes, cabling: Cabling) -> Any:
    pairs = [(cabling.node_of(a), cabling.node_of(b)) for a, b in cabling.link_ends(routes)]
    if cabling.circulators:
        return count_arcs(cabling.nodes, pairs)
    links = count_links(cabling.nodes, pairs)
    np.fill_diagonal(links, 0)
    return orient(links, cabling.width // 2)


def _halve(arcs: Any, old: Any, each_way: int) -> list[Any]:
    """Each switch's share of ``arcs``, given what each has now in ``old``."""
    if len(old) == 1:
        return [arcs]
    first, second = old[: len(old) // 2], old[len(old) // 2 :]
    a, b = np.nonzero(arcs)
    sums = sparse.vstack([_incidence(a, len(arcs)), _incidence(b, len(arcs))])
    degrees: Any = np.concatenate([arcs.sum(axis=1), arcs.sum(axis=0)])
    limits = LinearConstraint(sums, degrees - each_way * len(second), each_way * len(first))
    held = (first.sum(axis=0)[a, b], second.sum(axis=0)[a, b])
    part = np.zeros_like(arcs)
    part[a, b] = _divide(arcs[a, b], *held, len(first) / len(old), limits)
    return _halve(part, first, each_way) + _halve(arcs - part, second, each_way)


def _incidence(nodes: Any, count: int) -> Any:
    entries = np.ones(len(nodes)), (nodes, np.arange(len(nodes)))
    return sparse.csc_array(entries, shape=(count, len(nodes)))


def _divide(counts: Any, held: Any, held_by_rest: Any, share: float, limits: Any) -> Any:
    """A part of each count, within ``limits``, that leaves both sides what they hold."""
    if not len(counts):
        return counts
    even = share * counts
    corners = [0 * counts, held, counts - held_by_rest, np.floor(even), np.ceil(even), counts]
    corners = np.sort(np.clip(corners, 0, counts), axis=0)
    lost = np.maximum(held - corners, 0) + np.maximum(held_by_rest - (counts - corners), 0)
    cost = lost + _UNEVEN_COST * np.abs(corners - even)
    # The cost is convex, so each stretch between two corners can be a variable of its own.
    lengths: Any = np.diff(corners, axis=0)
    used = np.nonzero(lengths)
    result = milp(
        np.diff(cost, axis=0)[used] / lengths[used],
        constraints=LinearConstraint(sparse.csc_array(limits.A)[:, used[1]], limits.lb, limits.ub),
        bounds=Bounds(0, lengths[used]),
    )
    assert result.success, result.message
    return np.rint(np.bincount(used[1], result.x, len(counts))).astype(np.int64)


def _assign_ports(arcs: Any, cabling: Cabling, before: Routes) -> Routes:
    """Circuits of ``before`` stay where ``arcs`` has room for them; the rest take free ports."""
    missing = arcs.copy() if cabling.circulators else np.triu(arcs + arcs.T)
    routes: Routes = {}

    def join(source: int, target: int) -> None:
        routes[source] = target
        if not cabling.circulators:
            routes[target] = source

    for source, target in cabling.link_ends(before):
        pair = cabling.node_of(source), cabling.node_of(target)
        if missing[pair]:
            missing[pair] -= 1
            join(source, target)

    def free(taken: Any) -> list[list[int]]:
        return [[p for p in cabling.ports_of(n) if p not in taken] for n in range(cabling.nodes)]

    inputs = free(routes)
    outputs = free(set(routes.values())) if cabling.circulators else inputs
    for a, b in np.argwhere(missing).tolist():
        for _ in range(missing[a, b]):
            join(inputs[a].pop(0), outputs[b].pop(0))
    return dict(sorted(routes.items()))
