"""Slices of a TPU-style pod: cubes of 4x4x4 chips, joined into a torus by 48 switches.

A switch serves one dimension and one of the 16 places on a cube's face. Cube c's plus face is on
its input c, and its minus face on output c; circulators carry both directions. Cubes count from 1.
"""

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.stats import binom

from ...defs.errors import InputError
from ...defs.planner.plan import Cabling, Plan
from .graph import Hops, hops

EDGE = 4
FACE = EDGE**2
SWITCHES = 3 * FACE
POD_CUBES = 64
HOSTS_PER_CUBE = 16


@dataclass(frozen=True)
class Slice:
    plan: Plan
    cubes: list[int]
    """By place in the slice, z counting fastest."""


def parse_shape(text: str) -> tuple[int, ...]:
    """Chips along x, y and z."""
    found = re.fullmatch(r"\s*" + r"\s*[xX×*,]\s*".join([r"([0-9]{1,4})"] * 3) + r"\s*", text)
    shape = tuple(map(int, found.groups())) if found else ()
    if not shape or any(side == 0 or side % EDGE for side in shape):
        raise InputError(f"shape {text[:40]!r}: give three multiples of {EDGE}, like 4x4x8")
    return shape


def plan_slice(
    shape: Sequence[int],
    *,
    twisted: bool = False,
    cubes: int = POD_CUBES,
    failed: Sequence[int] = (),
) -> Slice:
    """Spares stand in for ``failed`` cubes in their order, so a later failure moves no other."""
    cabling = Cabling(nodes=cubes, switches=SWITCHES, width=1, circulators=True)
    grid = [side // EDGE for side in shape]
    chosen = _choose_cubes(math.prod(grid), cubes, failed)
    cube_at, twists = np.reshape(chosen, grid), _twists(shape) if twisted else np.zeros((3, 3), int)
    maps = []
    for dimension in range(3):
        routes = {}
        for place in itertools.product(*map(range, grid)):
            following = np.array(place) + np.eye(3, dtype=int)[dimension]
            if following[dimension] == grid[dimension]:
                following += twists[dimension]
            routes[int(cube_at[place])] = int(cube_at[tuple(following % grid)])
        maps += [dict(sorted(routes.items())) for _ in range(FACE)]
    return Slice(Plan(cabling, tuple(maps)), chosen)


def chip_links(plan: Plan) -> sparse.coo_array:
    """The graph of the chips, from the circuits and the cubes' own cables."""
    rank = {cube: index for index, cube in enumerate(plan.maps[0])}
    chips = np.arange(len(rank) * EDGE**3).reshape(-1, EDGE, EDGE, EDGE)
    ends = []
    for dimension in range(3):
        lines = np.moveaxis(chips, dimension + 1, -1).reshape(-1, FACE, EDGE)
        ends += zip(lines[..., :-1].flat, lines[..., 1:].flat, strict=True)
        for place in range(FACE):
            routes = plan.maps[dimension * FACE + place].items()
            ends += [(lines[rank[a], place, -1], lines[rank[b], place, 0]) for a, b in routes]
    return sparse.coo_array((np.ones(len(ends)), tuple(np.transpose(ends))), (chips.size,) * 2)


def chip_hops(plan: Plan) -> Hops:
    """A torus, plain or twisted, looks the same from every chip, so one chip stands for all."""
    return hops(chip_links(plan).tocsr(), [0])


def goodput(slice_cubes: int, availability: float, cubes: int = POD_CUBES) -> tuple[float, float]:
    """The mean share of the pod in whole, healthy slices: with switches, and with fixed cables."""
    if not 0 <= availability <= 1:
        raise InputError(f"availability {availability:g}: must be from 0 to 1, or to 100%")
    if not 1 <= slice_cubes <= cubes:
        raise InputError(f"the slice needs {slice_cubes} cubes, and the pod has {cubes}")
    cube_up, healthy = availability**HOSTS_PER_CUBE, np.arange(cubes + 1)
    switched = binom.pmf(healthy, cubes, cube_up) @ (healthy // slice_cubes)
    fixed = cubes // slice_cubes * cube_up**slice_cubes
    return float(switched * slice_cubes / cubes), fixed * slice_cubes / cubes


def _choose_cubes(needed: int, cubes: int, failed: Sequence[int]) -> list[int]:
    for cube in failed:
        if not 1 <= cube <= cubes:
            raise InputError(f"failed cube {cube}: must be from 1 to {cubes}")
    if needed > (healthy := cubes - len(set(failed))):
        raise InputError(f"the slice needs {needed} cubes, and {healthy} of {cubes} are healthy")
    chosen, spares = list(range(1, needed + 1)), list(range(needed + 1, cubes + 1))
    for cube in failed:
        if cube in spares:
            spares.remove(cube)
        elif cube in chosen:
            chosen[chosen.index(cube)] = spares.pop(0)
    return chosen


def _twists(shape: Sequence[int]) -> np.ndarray:
    """In cubes: wrapping round a short side goes half way along every long one."""
    short = min(shape)
    if set(shape) != {short, 2 * short}:
        raise InputError(
            f"a twisted torus has sides of one length and of twice that, like 4x4x8 or 4x8x8; "
            f"{'x'.join(map(str, shape))} has not"
        )
    is_long = np.array(shape) > short
    return np.outer(~is_long, is_long) * (short // EDGE)
