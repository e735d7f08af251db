"""Job shapes, and splitting any graph over switches."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightpace.defs.errors import InputError
from lightpace.defs.planner.plan import Cabling
from lightpace.defs.planner.settings import JobSettings
from lightpace.host.planner.graph import uniform_mesh
from lightpace.host.planner.job import job_links, plan_job
from lightpace.host.planner.split import split
from tb.planner.rig import few_examples, links_of, random_links


@pytest.mark.parametrize(
    ("tensor", "pipeline", "data", "expert"),
    [(4, 1, 1, 1), (1, 5, 1, 1), (1, 1, 2, 1), (1, 1, 7, 1), (2, 3, 6, 3), (4, 4, 4, 4)],
)
def test_cliques_chains_rings_and_experts(tensor, pipeline, data, expert):
    shape = {"tensor": tensor, "pipeline": pipeline, "data": data, "expert": expert}
    job = JobSettings(**shape, tensor_links=4, pipeline_links=3, expert_links=2)
    ranks = list(itertools.product(range(pipeline), range(data), range(tensor)))

    def wanted(a, b):
        match [x != y for x, y in zip(a, b, strict=True)]:
            case [False, False, True]:
                return 4
            case [True, False, False]:
                return 3 * (abs(a[0] - b[0]) == 1)
            case [False, True, False] if a[1] // expert == b[1] // expert:
                return 2
            case [False, True, False]:
                return int((a[1] - b[1]) % data in (1, data - 1))
        return 0

    assert links_of(plan_job(job)).tolist() == [[wanted(a, b) for b in ranks] for a in ranks]


def test_ranks_of_one_node_need_no_circuit_and_their_links_add_up():
    links = job_links(JobSettings(tensor=8, data=4, node_size=8))
    assert links.tolist() == [[0, 8, 0, 8], [8, 0, 8, 0], [0, 8, 0, 8], [8, 0, 8, 0]]


@pytest.mark.parametrize(("nodes", "uplinks"), [(4, 4), (4, 8), (5, 6), (8, 12), (9, 22), (16, 40)])
def test_spare_uplinks_are_all_shared_out(nodes, uplinks):
    links = job_links(JobSettings(data=nodes, expert=nodes), uplinks)
    assert (links.sum(axis=1) == uplinks).all()
    assert np.ptp(links[np.triu_indices(nodes, 1)]) <= 1


@pytest.mark.parametrize("circulators", [False, True])
def test_going_from_dense_to_experts_moves_only_what_it_must(circulators):
    dense = plan_job(JobSettings(data=4), 6, circulators=circulators)
    experts = plan_job(JobSettings(data=4, expert=4), previous=dense)
    assert (links_of(experts) == 2 * (1 - np.eye(4))).all()
    assert experts.changed_from(dense) == (4 if circulators else 8)


@pytest.mark.parametrize(
    ("shape", "uplinks", "message"),
    [
        ({"data": 6, "expert": 4}, 0, "must divide job.data"),
        ({"data": 6, "node_size": 4}, 0, "must divide the job's 6 ranks"),
        ({"data": 1}, 0, "from 2 to 136 nodes"),
        ({"data": 100}, 0, "at most 68, or 136 with circulators"),
        ({"tensor": 8}, 4, "the job needs 7"),
        ({"data": 60}, 3, "go in pairs"),
        ({"data": 9000, "tensor": 8}, 0, "at most 16384"),
    ],
)
def test_a_job_that_cannot_be_built_is_refused_by_cause(shape, uplinks, message):
    with pytest.raises(InputError, match=message):
        plan_job(JobSettings(**shape), uplinks)


@few_examples
@given(st.integers(2, 9), st.integers(1, 5), st.integers(1, 2), st.booleans(), st.integers(0, 999))
def test_any_graph_splits_exactly_and_asking_again_moves_nothing(
    nodes, switches, pairs, circulators, seed
):
    width = pairs if circulators else 2 * pairs
    cabling = Cabling(nodes=nodes, switches=switches, width=width, circulators=circulators)
    random, plan = np.random.default_rng(seed), None
    for _ in range(2):
        links = random_links(cabling, random)
        plan = split(links, cabling, plan)
        assert (links_of(plan) == links).all()
    assert split(links, cabling, plan) == plan


@pytest.mark.parametrize(("nodes", "uplinks"), [(2, 4), (5, 7), (6, 8), (7, 4), (64, 256)])
def test_the_uniform_mesh_is_level_and_full(nodes, uplinks):
    links = uniform_mesh(nodes, uplinks)
    assert (links == links.T).all()
    assert np.ptp(links[np.triu_indices(nodes, 1)]) <= 1
    assert links.sum(axis=1).max() == uplinks
    assert links.sum() == nodes * uplinks // 2 * 2
