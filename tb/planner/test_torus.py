"""Slices against the published figures, NetworkX's own torus and a simulation of failures."""

import networkx as nx
import numpy as np
import pytest

from lightpace.defs.errors import InputError
from lightpace.host.planner.torus import chip_hops, chip_links, goodput, parse_shape, plan_slice
from tb.planner.rig import links_of


@pytest.mark.parametrize(
    ("shape", "twisted", "diameter", "mean"),
    [
        ("4x4x4", False, 6, 3),
        ("4x4x8", False, 8, 4),
        ("4x4x8", True, 6, 3.44),
        ("8x4x4", True, 6, 3.44),
        ("4x8x8", False, 10, 5),
        ("4x8x8", True, 6, 4.31),
    ],
)
def test_twisting_shortens_paths(shape, twisted, diameter, mean):
    chosen = plan_slice(parse_shape(shape), twisted=twisted, failed=[1, 3])
    assert links_of(chosen.plan).sum(axis=1).max() == 96
    assert chosen.plan.circuits == 48 * len(chosen.cubes)
    found = chip_hops(chosen.plan)
    assert (found.diameter, found.mean) == (diameter, pytest.approx(mean, abs=0.005))

    graph = nx.from_scipy_sparse_array(chip_links(chosen.plan))
    assert {degree for _, degree in graph.degree} == {6}
    assert nx.diameter(graph) == diameter
    assert 2 * nx.wiener_index(graph) / len(graph) ** 2 == pytest.approx(found.mean)


def test_a_plain_slice_is_a_torus():
    ours = nx.from_scipy_sparse_array(chip_links(plan_slice((4, 12, 8)).plan))
    torus = nx.grid_graph([4, 12, 8], periodic=True)
    assert np.sort(nx.adjacency_spectrum(ours).real) == pytest.approx(
        np.sort(nx.adjacency_spectrum(torus).real), abs=1e-9
    )


def test_a_failure_moves_only_that_cubes_circuits():
    before = plan_slice((16, 16, 12), failed=[30])
    after = plan_slice((16, 16, 12), failed=[30, 7, 49])
    assert not {30, 7, 49} & set(after.cubes)
    assert plan_slice((16, 16, 12), failed=[30, 7]).plan.changed_from(before.plan) == 96
    assert sum(a != b for a, b in zip(before.cubes, after.cubes, strict=True)) == 2


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ("4x4x6", {}, "three multiples of 4"),
        ("4x4", {}, "three multiples of 4"),
        ("0x4x4", {}, "three multiples of 4"),
        ("4x4x12", {"twisted": True}, "twice that"),
        ("16x16x16", {"failed": [5]}, "needs 64 cubes, and 63 of 64"),
        ("4x4x4", {"failed": [65]}, "from 1 to 64"),
    ],
)
def test_an_impossible_slice_is_refused(shape, options, message):
    with pytest.raises(InputError, match=message):
        plan_slice(parse_shape(shape), **options)


@pytest.mark.parametrize("availability", [0.99, 0.995, 0.999])
def test_goodput_equals_that_of_drawn_failures(availability):
    healthy = (np.random.default_rng(1).random((4000, 64, 16)) < availability).all(axis=2)
    switched = (healthy.sum(axis=1) // 16).mean() / 4
    fixed = healthy.reshape(-1, 4, 16).all(axis=2).mean()
    assert goodput(16, availability) == pytest.approx((switched, fixed), abs=0.01)
