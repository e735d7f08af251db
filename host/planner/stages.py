"""Goes from one plan to another in stages: drain, switch, verify, undrain."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...defs.errors import InputError
from ...defs.planner.plan import Cabling, Plan, Routes
from .flows import reachable
from .graph import count_links

__all__ = ["Switch", "roll_out"]


@dataclass(frozen=True)
class Stage:
    """``before`` and ``after`` hold the whole map of each switch that changes, by its index."""

    before: Mapping[int, Routes]
    after: Mapping[int, Routes]
    links: Any
    """Those that carry traffic meanwhile."""
    capacity: float
    """The least share of a node's links that is among them."""


@dataclass(frozen=True)
class _Change:
    """Old and new circuits that share ports, and so can only move together."""

    switch: int
    old: Routes
    new: Routes
    old_links: Any
    new_links: Any


def plan_stages(old: Plan, new: Plan, floor: float, demand: Any = None) -> list[Stage]:
    """Every node keeps ``floor`` of its links: of as many as the smaller of the plans gives it.

    A pair with ``demand`` that both plans reach with at most one transit stays within that reach.
    """
    nodes = new.cabling.nodes
    links, final = (count_links(nodes, plan.node_pairs()) for plan in (old, new))
    full = np.minimum(links.sum(axis=1), final.sum(axis=1))
    wanted = None if demand is None else (demand > 0) & reachable(links) & reachable(final)

    def bears(left: Any) -> bool:
        if (left.sum(axis=1) < floor * full - 1e-9).any():
            return False
        return wanted is None or reachable(left)[wanted].all()

    maps, stages = list(old.maps), []
    waiting = [c for index in range(len(maps)) for c in _changes(index, old, new)]
    while waiting:
        taken, later = [], []
        for change in waiting:
            if bears(left := links - change.old_links):
                links = left
                taken.append(change)
            else:
                later.append(change)
        if not taken:
            raise InputError(_stuck(waiting, links, full, floor))
        before = {change.switch: maps[change.switch] for change in taken}
        for change in taken:
            kept = dict(maps[change.switch].items() - change.old.items())
            maps[change.switch] = dict(sorted((kept | change.new).items()))
        after = {index: maps[index] for index in before}
        stages.append(Stage(before, after, links, _capacity(links, full)))
        links, waiting = links + sum(change.new_links for change in taken), later
    return stages


def _capacity(links: Any, full: Any) -> float:
    return float((links.sum(axis=1)[full > 0] / full[full > 0]).min(initial=1))


def _stuck(waiting: list[_Change], links: Any, full: Any, floor: float) -> str:
    best = max(_capacity(links - change.old_links, full) for change in waiting)
    if best >= floor:
        return "every order of changes that was tried cuts two blocks off from each other"
    return (
        f"planner.capacity_floor = {floor:g}: the smallest change leaves a node only "
        f"{int(best * 100)}% of its links; lower the floor"
    )


def _changes(switch: int, old: Plan, new: Plan) -> list[_Change]:
    cabling, before, after = new.cabling, old.maps[switch].items(), new.maps[switch].items()
    going, coming = sorted(before - after), sorted(after - before)
    if not going + coming:
        return []
    # With circulators, input p and output p are two transceivers.
    sources, targets = np.transpose(going + coming)
    ends = sources, targets + cabling.ports * cabling.circulators
    sharing = sparse.csr_array((np.ones(len(sources)), ends), (2 * cabling.ports + 1,) * 2)
    group = connected_components(sharing, directed=False)[1]
    changes = []
    for label in np.unique(group[sources]):
        sides = [{a: b for a, b in side if group[a] == label} for side in (going, coming)]
        changes.append(_Change(switch, *sides, *(_links(side, cabling) for side in sides)))
    return changes


def _links(routes: Routes, cabling: Cabling) -> Any:
    pairs = ((cabling.node_of(a), cabling.node_of(b)) for a, b in cabling.link_ends(routes))
    return count_links(cabling.nodes, pairs).astype(np.int16)


class Switch(Protocol):
    def replace(self, routes: Mapping[int, int], /) -> object:
        """Make and verify the whole map, or else leave it as it was and raise."""


def roll_out(
    stages: Sequence[Stage],
    switches: Sequence[Switch],
    drain: Callable[[Stage], object],
    undrain: Callable[[Stage], object],
) -> None:
    """If a switch refuses, those of its stage are put back, and the stage stays drained."""
    for stage in stages:
        drain(stage)
        done: list[int] = []
        try:
            for index, routes in stage.after.items():
                switches[index].replace(routes)
                done.append(index)
        except Exception:
            for index in done:
                switches[index].replace(stage.before[index])
            raise
        undrain(stage)
