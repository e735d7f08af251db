"""The failure controller, against the optical plant."""

import itertools
import math
from collections import Counter

import pytest

from lightpace.defs.errors import InputError
from lightpace.host.controller.controller import Action
from lightpace.host.controller.devices import Fibre, Side, SpineLoad
from tb.training.rig import CALM, RING, Rig

JAMMED = [SpineLoad(40e-6, 1.0), SpineLoad(0.0, 0.1)]
ALL_PAIRS = list(itertools.combinations(range(4), 2))


def first_circuit(rig, side):
    return rig.controller.circuits[0].fibres[side]


@pytest.mark.parametrize("side", Side)
def test_a_cut_is_met_by_tables_then_a_spare_then_restored(side):
    rig = Rig()
    before, tables, fibre = rig.lit(), [nic.table for nic in rig.nics], first_circuit(rig, side)
    rig.light.damage(fibre, math.inf)
    rig.run(0.06, rig.assert_every_path_arrives)

    order = [call for call, _ in itertools.groupby(rig.calls)]
    assert order == ["table", "mirrors", "route", "table"]
    assert rig.controller.faulty == {fibre}
    assert len(rig.lit()) == 12 and len(rig.lit().items() & before.items()) == 11
    assert [nic.table for nic in rig.nics] == tables


def test_each_uplink_gets_an_equal_share_of_a_ring():
    rig = Rig()
    slots = Counter(
        rig.routes[0, to_leaf][path] for to_leaf in (1, 3) for path in rig.nics[0].table
    )
    assert len(slots) == 8 and max(slots.values()) < 1.15 * min(slots.values())


@pytest.mark.parametrize("side", Side)
def test_a_fading_fibre_is_left_before_its_link_fails(side):
    rig = Rig()
    fibre, source = first_circuit(rig, side), rig.controller.circuits[0].input
    for step in range(400):
        rig.light.damage(fibre, 0.01 * step)
        rig.run(100e-6)
        if rig.calls:
            break
    assert rig.light.beams[source].packet_loss == 0 and "mirrors" not in rig.calls
    rig.run(0.05, rig.assert_every_path_arrives)
    assert "error rate" in rig.said(Action.DETECTED)[0]
    assert rig.controller.faulty == {fibre} and len(rig.lit()) == 12


def test_a_circuit_is_not_used_until_it_has_retrained():
    rig = Rig(retrain_s=0.08)
    rig.light.damage(first_circuit(rig, Side.INPUT), math.inf)
    rig.run(0.08, rig.assert_every_path_arrives)
    assert not rig.said(Action.RESTORED)
    rig.run(0.015)
    assert rig.said(Action.RESTORED)


def test_without_a_spare_the_paths_stay_withdrawn_until_a_fibre_is_mended():
    rig = Rig()
    cut = [circuit.fibres[Side.INPUT] for circuit in rig.controller.circuits[:2]]
    for fibre in cut:
        rig.light.damage(fibre, math.inf)
    rig.run(0.06, rig.assert_every_path_arrives)
    assert len(rig.lit()) == 11 and rig.controller.is_settled
    assert rig.said(Action.NO_SPARE) == ["leaf 1 has no free input"]

    rig.light.damage(cut[0], 0)
    rig.controller.faulty.remove(cut[0])
    rig.run(0.06, rig.assert_every_path_arrives)
    assert len(rig.lit()) == 12


@pytest.mark.parametrize("side", Side)
def test_a_dead_spare_is_blamed_and_not_the_sound_end(side):
    rig = Rig(link_timeout=0.3)
    fibre = first_circuit(rig, side)
    spare = Fibre(side, 13 + rig.leaf_of[fibre])
    for dead in (fibre, spare):
        rig.light.damage(dead, math.inf)
    rig.run(0.32)
    assert rig.controller.faulty == {fibre, spare} and rig.said(Action.NO_SPARE)
    rig.assert_every_path_arrives()


def test_a_congested_spine_is_withdrawn_relieved_and_tried_again():
    rig = Rig(probation=0.05)
    tables, rig.loads = [nic.table for nic in rig.nics], JAMMED
    rig.run(1e-3)
    assert rig.calls[0] == "table" and "mirrors" in rig.calls
    assert not any(0 in rig.used(*pair) for pair in rig.routes)
    rig.loads = CALM
    rig.run(0.045, rig.assert_every_path_arrives)
    assert len(rig.lit()) == 16 and len(rig.used(0, 1)) == 5
    rig.run(0.07, rig.assert_every_path_arrives)
    assert len(rig.lit()) == 12 and [nic.table for nic in rig.nics] == tables


def test_a_full_fabric_and_a_passing_queue_raise_no_alarm():
    rig = Rig()
    rig.loads = [SpineLoad(40e-6, 1.0), SpineLoad(0.0, 0.95)]
    rig.run(2e-3)
    for rig.loads in [JAMMED, CALM] * 5:
        rig.run(90e-6)
    assert not rig.calls


def test_a_cut_takes_back_a_spare_that_was_lent():
    rig = Rig(probation=1.0)
    rig.loads = JAMMED
    rig.run(0.045)
    rig.light.damage(first_circuit(rig, Side.INPUT), math.inf)
    rig.run(0.05, rig.assert_every_path_arrives)
    assert not rig.said(Action.NO_SPARE) and len(rig.lit()) == 15
    assert sum(not circuit.is_relief for circuit in rig.controller.circuits) == 12


def test_a_new_plan_moves_only_what_differs():
    rig = Rig()
    before, stayed = rig.lit(), set(rig.lit().items())

    def check():
        rig.assert_every_path_arrives()
        stayed.intersection_update(rig.lit().items())

    rig.controller.plan([*RING, *RING, (0, 2), (2, 0), (1, 3), (3, 1)], ALL_PAIRS)
    rig.run(0.05, check)
    assert len(stayed) == 8 and len(rig.lit()) == len(before)
    assert all(len(rig.used(*pair)) == 4 for pair in rig.routes)


@pytest.mark.parametrize(
    ("circuits", "message"),
    [([(0, 1)] * 5, "5 inputs at leaf 1, which has 4"), ([(2, 2)], "leaf 3 to itself")],
)
def test_an_impossible_plan_changes_nothing(circuits, message):
    rig = Rig()
    with pytest.raises(InputError, match=message):
        rig.controller.plan(circuits, RING)
    rig.run(2e-3)
    assert not rig.calls
