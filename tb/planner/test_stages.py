"""Stages, replayed on switches."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightpace.defs.errors import InputError
from lightpace.defs.planner.plan import Cabling, Plan
from lightpace.host.planner.split import split
from lightpace.host.planner.stages import plan_stages, roll_out
from tb.planner.rig import few_examples, links_of, random_links


class Switch:
    def __init__(self, routes):
        self.routes, self.broken = routes, False

    def replace(self, routes):
        if self.broken:
            raise OSError("no light")
        self.routes = routes


def two_plans(circulators, seed):
    cabling = Cabling(nodes=7, switches=6, width=2, circulators=circulators)
    random = np.random.default_rng(seed)
    old = split(random_links(cabling, random), cabling)
    return old, split(random_links(cabling, random), cabling, old)


@few_examples
@given(st.booleans(), st.sampled_from([0, 0.5, 0.75]), st.integers(0, 999))
def test_every_block_stays_above_the_floor_and_the_end_is_the_new_plan(circulators, floor, seed):
    old, new = two_plans(circulators, seed)
    full = np.minimum(links_of(old).sum(axis=1), links_of(new).sum(axis=1))
    switches, before, made = [Switch(routes) for routes in old.maps], [], []

    def drain(stage):
        before[:] = [switch.routes for switch in switches]

    def undrain(stage):
        lit = [
            dict(s.routes.items() & was.items()) for s, was in zip(switches, before, strict=True)
        ]
        links = links_of(Plan(old.cabling, lit))
        assert (links == stage.links).all()
        assert (links.sum(axis=1) >= floor * full).all()
        made.append(Plan(old.cabling, [s.routes for s in switches]).changed_from(Plan(None, lit)))

    stages = plan_stages(old, new, floor)
    roll_out(stages, switches, drain, undrain)
    assert tuple(switch.routes for switch in switches) == new.maps
    assert sum(made) == new.changed_from(old)
    assert floor or len(stages) == 1


def test_blocks_with_traffic_stay_within_one_transit():
    old, new = two_plans(True, 3)

    def reach(links):
        return links + links @ links > 0

    wanted = reach(links_of(old)) & reach(links_of(new))
    demand = 1 - np.eye(7)
    assert not all(reach(stage.links)[wanted].all() for stage in plan_stages(old, new, 0))
    assert all(reach(stage.links)[wanted].all() for stage in plan_stages(old, new, 0, demand))


def test_a_floor_that_no_change_fits_is_refused():
    with pytest.raises(InputError, match=r"leaves a node only \d+% of its links"):
        plan_stages(*two_plans(True, 1), 0.99)


def test_a_switch_that_fails_to_verify_takes_its_stage_back():
    old, new = two_plans(True, 1)
    stages, log = plan_stages(old, new, 0), []
    switches = [Switch(routes) for routes in old.maps]
    switches[max(stages[0].after)].broken = True
    with pytest.raises(OSError, match="no light"):
        roll_out(stages, switches, lambda _: log.append("drain"), lambda _: log.append("undrain"))
    assert tuple(switch.routes for switch in switches) == old.maps
    assert log == ["drain"]
