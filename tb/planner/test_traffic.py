"""Traffic engineering: cases worked by hand, and the large solver against HiGHS."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightpace.defs.errors import InputError
from lightpace.host.planner import exact, scaling
from lightpace.host.planner.graph import uniform_mesh
from lightpace.host.planner.traffic import engineer, route
from lightpace.sim.bench.planner import PATTERNS
from lightpace.sim.bench.planner import demand as pattern
from tb.planner.rig import few_examples


def peak_by_walking(demand, links, weights):
    """Also checks that every demand is carried whole, and only over links that exist."""
    loads = np.zeros(demand.shape)
    for a, via, b in np.argwhere(weights > 0):
        for hop in itertools.pairwise([a, b] if via == b else [a, via, b]):
            assert links[hop] > 0
            loads[hop] += demand[a, b] * weights[a, via, b]
    assert weights.sum(axis=1) == pytest.approx(1.0 * (demand > 0))
    return (loads / np.maximum(links, 1)).max()


@pytest.mark.parametrize("solver", [exact, scaling])
def test_one_demand_on_a_mesh_spreads_over_every_path(solver):
    demand = np.zeros((4, 4))
    demand[0, 1] = 3
    routing = solver.route(demand, uniform_mesh(4, 6))
    assert routing.bound == pytest.approx(0.5)
    assert routing.weights[0, :, 1] == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3], abs=0.002)


@pytest.mark.parametrize("solver", [exact, scaling])
def test_a_one_way_ring_uses_the_idle_direction(solver):
    # Direct, each of three blocks needs 2 uplinks; with a third sent the other way round, 4/3.
    assert solver.relax(np.roll(np.eye(3), 1, axis=1), 2).bound == pytest.approx(2 / 3, rel=0.003)


def test_pairs_get_all_of_each_others_uplinks():
    found = engineer(np.kron(np.eye(2), [[0, 4.0], [4.0, 0]]), 6)
    assert found.chosen.links.tolist() == np.kron(np.eye(2), [[0, 6], [6, 0]]).tolist()
    assert (found.chosen.peak_utilisation, found.bound) == pytest.approx((2 / 3, 2 / 3))
    assert found.chosen.direct_share == pytest.approx(1)
    assert found.mesh.peak_utilisation == pytest.approx(1)


def random_demand(blocks, seed):
    random = np.random.default_rng(seed)
    demand = random.lognormal(0, random.uniform(0, 3), (blocks, blocks))
    demand *= random.random(demand.shape) < random.uniform(0.2, 1)
    demand[0, 1] += 1
    np.fill_diagonal(demand, 0)
    return demand * 10 ** random.uniform(-9, 6)


@few_examples
@given(st.integers(2, 9), st.integers(9, 30), st.integers(0, 9999))
def test_the_large_solver_brackets_highs(blocks, uplinks, seed):
    demand, mesh = random_demand(blocks, seed), uniform_mesh(blocks, uplinks)
    best, found = exact.route(demand, mesh), scaling.route(demand, mesh)
    assert peak_by_walking(demand, mesh, best.weights) / best.bound == pytest.approx(1, rel=1e-4)
    assert 1 - 1e-6 <= peak_by_walking(demand, mesh, found.weights) / best.bound < 1.01
    assert 0.99 < found.bound / best.bound <= 1 + 1e-6
    bounds = [solver.relax(demand, uplinks).bound for solver in (scaling, exact)]
    assert 0.99 < bounds[0] / bounds[1] <= 1 + 1e-6


@pytest.mark.parametrize("name", PATTERNS)
@pytest.mark.parametrize(("blocks", "uplinks"), [(8, 64), (24, 96), (30, 16)])
def test_a_plan_lies_between_the_bound_and_the_mesh(name, blocks, uplinks):
    demand = pattern(name, blocks, 1)
    found = engineer(demand, uplinks)
    links, weights = found.chosen.links, found.chosen.routing.weights
    assert (links == links.T).all()
    assert links.sum(axis=1).max() <= uplinks
    peak = peak_by_walking(demand, links, weights)
    assert peak == pytest.approx(found.chosen.peak_utilisation)
    assert found.bound * 0.9999 <= peak <= found.mesh.peak_utilisation * 1.002
    assert peak < 1.05 * found.bound or uplinks < blocks


def test_a_small_change_in_traffic_changes_no_link_and_a_large_one_does():
    demand = pattern("rings", 8, 1)
    links = engineer(demand, 64).chosen.links
    nudged = demand * np.random.default_rng(1).uniform(0.97, 1.03, demand.shape)
    assert (engineer(nudged, 64, links, 0.02).chosen.links == links).all()
    other = pattern("rings", 8, 2)
    changed = engineer(other, 64, links, 0.02).chosen
    assert changed.peak_utilisation < route(other, links).peak_utilisation


@pytest.mark.parametrize(("blocks", "uplinks"), [(13, 4), (23, 8), (35, 8), (24, 7), (64, 14)])
def test_even_traffic_finds_a_sparse_mesh_with_one_transit(blocks, uplinks):
    demand = 1 - np.eye(blocks)
    links = engineer(demand, uplinks).chosen.links
    assert (links.sum(axis=1) <= uplinks).all() and (links + links @ links).all()


def test_too_few_uplinks_to_reach_every_block():
    with pytest.raises(InputError, match="more uplinks"):
        engineer(1 - np.eye(9), 2)
