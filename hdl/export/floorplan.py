"""Sites for a netlist's block RAMs and multipliers on the LFE5U-85F.

nextpnr's static placer piles them up in the middle of the chip, and then strings them along the
nearest row in no order, which doubles a design's wire length. Pinned first, they anchor its logic.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from ...defs.errors import InputError

_Floats = NDArray[np.float64]

_CHIP_TILES = np.array([126, 95])
_BLOCK_COLUMNS = (*range(4, 59, 9), *range(69, 115, 9))
_SITES = {
    "DP16KD": [
        (x + step, y, f"EBR{n}")
        for y in (22, 46, 70, 82)
        for x in _BLOCK_COLUMNS
        for n, step in enumerate((0, 2, 4, 6))
    ],
    "MULT18X18D": [
        (x + step, y, f"MULT18_{step}")
        for y in (10, 34, 58)
        for x in _BLOCK_COLUMNS
        for step in (0, 1, 4, 5)
    ],
}
_CENTRE = np.array([63, 64])
"""Among the three rows of RAM that lie closest together."""
_SLICE_SHARE = {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6, "TRELLIS_FF": 1}
_CELLS_A_TILE = 9
"""Of 8 LUTs and 8 flip-flops: the placer fills 70% with the commoner kind."""
_LARGEST_NET = 64
_ROUNDS, _HALVINGS, _SOLVER_STEPS = 80, 10, 60
_FIRST_PULL, _LAST_PULL = 3e-4, 0.03


def pin_blocks(cells: dict[str, Any], seed: int) -> None:
    """Gives each block among Yosys's ``cells`` its site.

    Each round finds the shortest wires that a pull towards an even spread allows, and pulls harder.
    """
    placed = [cell for cell in cells.values() if cell["type"] in _SLICE_SHARE | _SITES]
    kinds = np.array([cell["type"] for cell in placed])
    areas = np.array([_SLICE_SHARE.get(kind, 0) for kind in kinds])
    springs, pins = _springs(placed)
    size = _CHIP_TILES * min(math.sqrt(areas.sum() / _CELLS_A_TILE / _CHIP_TILES.prod()), 1)
    corner = np.minimum(_CENTRE - size / 2, _CHIP_TILES - size)
    places = np.random.default_rng(seed).random((len(placed), 2))
    for pull in np.geomspace(_FIRST_PULL, _LAST_PULL, _ROUNDS):
        targets = corner + _spread(places, areas, size)
        for kind, sites in _SITES.items():
            blocks = np.flatnonzero(kinds == kind)
            if len(blocks) > len(sites):
                raise InputError(f"it needs {len(blocks)} {kind}, and the ECP5 has {len(sites)}")
            tiles = np.array([site[:2] for site in sites])
            _, chosen = linear_sum_assignment(((targets[blocks, None] - tiles) ** 2).sum(axis=2))
            targets[blocks] = tiles[chosen]
            for block, site in zip(blocks, chosen, strict=True):
                placed[block]["attributes"]["BEL"] = "X{}/Y{}/{}".format(*sites[site])
        system = springs + sparse.diags_array(pull * pins)
        places = np.column_stack([_solve(system, pull * pins * axis, axis) for axis in targets.T])


def _solve(system: Any, forces: _Floats, places: _Floats) -> _Floats:
    """Conjugate gradients. SciPy's sum in threads, so the sites would depend on the machine."""
    stiffness, residual = system.diagonal(), forces - system @ places
    direction, last_error = np.zeros_like(places), 1.0
    for _ in range(_SOLVER_STEPS):
        error = (residual**2 / stiffness).sum()
        if error < 1e-9:
            break
        direction = residual / stiffness + error / last_error * direction
        pushed = system @ direction
        step, last_error = error / (direction * pushed).sum(), error
        places, residual = places + step * direction, residual - step * pushed
    return places


def _springs(cells: list[Any]) -> tuple[Any, _Floats]:
    """The Laplacian of the nets, each a clique, and how many of them pull on each cell."""
    ends = {
        (net, index)
        for index, cell in enumerate(cells)
        for nets in cell["connections"].values()
        for net in nets
        if isinstance(net, int)
    }
    incidence = sparse.csr_array((np.ones(len(ends)), tuple(np.array(sorted(ends)).T)))
    fanout = incidence.sum(axis=1)
    incidence = incidence[(fanout > 1) & (fanout <= _LARGEST_NET)]
    weights = sparse.diags_array(1 / (incidence.sum(axis=1) - 1))
    ties = incidence.T @ weights @ incidence
    pins = np.maximum(incidence.sum(axis=0), 1)
    return (sparse.diags_array(ties.sum(axis=1)) - ties).tocsr(), pins


def _spread(places: _Floats, areas: NDArray[Any], size: _Floats) -> _Floats:
    """The cells spread evenly over a box, by halving it and them along its longer side."""
    boxes, corners, size = np.zeros(len(places), int), np.zeros_like(places), size.copy()
    for _ in range(_HALVINGS):
        axis = size.argmax()
        order = np.argsort(boxes * 1024 + places[:, axis], kind="stable")
        totals = np.bincount(boxes, areas)
        middles = totals.cumsum() - totals / 2
        is_beyond = np.empty(len(places), bool)
        is_beyond[order] = areas[order].cumsum() > middles[boxes[order]]
        size[axis] /= 2
        corners[:, axis] += is_beyond * size[axis]
        boxes = 2 * boxes + is_beyond
    return corners + size / 2
