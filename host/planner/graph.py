"""Matrices of link counts: making, filling and measuring them."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.csgraph import shortest_path

_SEARCH_STEPS = 10_000


@dataclass(frozen=True)
class Hops:
    """Over all ordered pairs, a node and itself included. Infinite if some pair has no path."""

    diameter: float
    mean: float


def hops(links: Any, sources: Any = None) -> Hops:
    distances = shortest_path(links, directed=False, unweighted=True, indices=sources)
    longest = distances.max()
    return Hops(int(longest) if np.isfinite(longest) else np.inf, float(distances.mean()))


def count_arcs(nodes: int, pairs: Iterable[tuple[int, int]]) -> Any:
    """How often each ordered pair occurs."""
    arcs = np.zeros((nodes, nodes), np.int64)
    for pair in pairs:
        arcs[pair] += 1
    return arcs


def count_links(nodes: int, pairs: Iterable[tuple[int, int]]) -> Any:
    arcs = count_arcs(nodes, pairs)
    return arcs + arcs.T


def fill(least: Any, shares: Any, uplinks: int) -> Any:
    """``least`` with the free uplinks dealt out, each to the pair furthest below its share."""
    links, free = least.copy(), uplinks - least.sum(axis=1)
    # The node with most free uplinks chooses first, lest it be left with one partner for them all.
    while free[a := free.argmax()] > 0:
        claims = np.where(free > 0, shares[a] / (links[a] + 0.5), 0)
        if claims[b := np.lexsort((free, claims))[-1]] > 0:
            links[a, b] = links[b, a] = links[a, b] + 1
            free[[a, b]] -= 1
        else:
            free[a] = 0
    while _splice(links, least, shares, uplinks):
        pass
    return links


def _splice(links: Any, least: Any, shares: Any, uplinks: int) -> bool:
    """Use two stranded uplinks, by cutting a link that can be spared and joining its ends."""
    stranded = np.repeat(np.arange(len(links)), np.clip(uplinks - links.sum(axis=1), 0, 2))
    claims = shares / (links + 0.5)
    spared = (links > least) * (links - 0.5) / np.where(shares > 0, shares, np.inf)
    for left, right in itertools.combinations(stranded.tolist(), 2):
        choices = spared * np.minimum.outer(claims[left], claims[right])
        if choices.max() > 0:
            a, b = np.unravel_index(choices.argmax(), choices.shape)
            for pair, change in (((a, b), -1), ((left, a), 1), ((right, b), 1)):
                links[pair] = links[pair[::-1]] = links[pair] + change
            return True
    return False


def uniform_mesh(nodes: int, uplinks: int) -> Any:
    """Link counts that differ by at most one. Only an odd total leaves an uplink unused."""
    each, extra = divmod(uplinks, nodes - 1)
    ahead = (np.arange(nodes) - np.arange(nodes)[:, None]) % nodes
    strides = np.arange(1, extra // 2 + 1) if each else _strides(nodes, extra)
    links = each + np.isin(np.minimum(ahead, nodes - ahead), strides).astype(np.int64)
    for node in range(nodes // 2 if extra % 2 else 0):
        links[node, node + nodes // 2] += 1
        links[node + nodes // 2, node] += 1
    np.fill_diagonal(links, 0)
    return links


def _strides(nodes: int, uplinks: int) -> Any:
    """How far round a ring each node's links go: the nearest, or others that reach all in two."""
    fixed = [0, nodes // 2] if uplinks % 2 and nodes % 2 == 0 else [0]

    def missed(strides: Any) -> int:
        steps = np.concatenate([fixed, strides, -strides])
        return nodes - len(np.unique((steps[:, None] + steps) % nodes))

    nearest = strides = np.arange(1, uplinks // 2 + 1)
    random, left = np.random.default_rng(0), missed(nearest)
    for _ in range(_SEARCH_STEPS if left and len(strides) else 0):
        trial = strides.copy()
        trial[random.integers(len(trial))] = stride = random.integers(1, nodes // 2)
        # A slightly worse step is taken now and then, to leave a local minimum.
        if stride not in strides and (after := missed(trial)) <= left + random.exponential():
            strides, left = trial, after
        if not left:
            break
    return nearest if left else strides
