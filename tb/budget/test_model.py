import math
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from lightpace.defs.budget.link import NRZ, NRZ_KR4, PAM4_KP4, Element, Link
from lightpace.defs.budget.presets import PMDS, find_pmd, transceiver
from lightpace.defs.budget.settings import BudgetSettings
from lightpace.defs.errors import InputError
from lightpace.sim.models.budget import Status, evaluate, survey, with_switch_loss
from lightpace.sim.models.budget.error_rate import (
    bit_error_rate,
    codeword_failure_rate,
    threshold_q,
)
from lightpace.sim.models.budget.reflections import double_echoes, mpi_penalty_db, near_end_echoes

PATCH = Element("patch", 0.5)
TEXTBOOK = (PATCH, *(Element("switch", db, in_switch=True) for db in (0.8, 1.2, 0.7)))
POWERS = transceiver(launch_dbm=-1, sensitivity_dbm=-9.5)
FR4, DR8 = transceiver("FR4"), transceiver("DR8")


def test_the_textbook_budget():
    one, two = evaluate(Link(POWERS, TEXTBOOK)), evaluate(Link(POWERS, (*TEXTBOOK, PATCH)))
    assert (one.loss_db, one.margin_db, one.received_dbm, one.passed) == (3.2, 5.3, -4.2, True)
    assert (two.loss_db, two.margin_db) == (3.7, 4.8)


@pytest.mark.parametrize(
    ("pmd", "margin_db"),
    [
        ("400GBASE-DR4", -0.2),
        ("800G-DR8", -0.2),
        ("fr4", 0.8),
        ("CWDM4", 1.8),
        ("LR4", 3.1),
        ("100GBASE-LR4", 3.1),
    ],
)
def test_the_textbook_losses_on_real_limits(pmd, margin_db):
    budget = evaluate(Link(transceiver(pmd), TEXTBOOK))
    assert budget.margin_db == margin_db
    assert budget.passed == (margin_db > 0) == (budget.ber < budget.signalling.threshold_ber)


def test_losses_that_add_up_exactly_to_the_limit_pass():
    budget = evaluate(Link(DR8, (Element("splice", 0.1),) * 30))
    assert (str(budget.margin_db), budget.passed) == ("0.0", True)


@pytest.mark.parametrize("pmd", PMDS, ids=lambda pmd: pmd.name)
def test_presets_are_complete_and_consistent(pmd):
    assert pmd.figures.keys() >= PMDS[0].figures.keys()
    assert pmd["launch_min_dbm"] - pmd["receive_min_dbm"] == pytest.approx(pmd["channel_loss_db"])
    assert evaluate(Link(transceiver(pmd.name))).overload_margin_db == 0


def test_a_misspelt_pmd_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean '400G-FR4'"):
        find_pmd("400G-FR5")


@pytest.mark.parametrize(
    ("measured", "allowed_db"),
    [
        ({"launch_dbm": -0.9}, 3),  # a module with a poor eye needs this much just to comply
        ({"launch_dbm": -3.9}, 2),
        ({"sensitivity_dbm": -6.9}, 4),
        ({"oma_dbm": 1.2, "tdecq_db": 3.4}, 3),
        ({"oma_dbm": 1.2, "tdecq_db": 2.4, "launch_dbm": 2}, 4),
        ({"oma_dbm": 1.2, "tdecq_db": 0.5}, 5),  # an eye cleaner than 1.4 dB earns nothing more
    ],
)
def test_measured_figures_move_the_allowed_loss(measured, allowed_db):
    assert transceiver("DR8", **measured).allowed_loss_db == pytest.approx(allowed_db)


@pytest.mark.parametrize("pmd", PMDS, ids=lambda pmd: pmd.name)
def test_average_power_earns_what_the_worst_compliant_module_of_that_power_has(pmd):
    for launch_dbm in np.linspace(pmd["launch_min_dbm"] + 0.1, pmd["launch_max_dbm"], 9):
        ratios = 10 ** (np.linspace(pmd["extinction_db"], 30, 60) / 10)
        omas_dbm = launch_dbm + 10 * np.log10(2 * (ratios - 1) / (ratios + 1))
        allowed = [
            transceiver(pmd.name, oma_dbm=oma, tdecq_db=tdecq).allowed_loss_db
            for oma in omas_dbm
            for tdecq in np.linspace(0, pmd["tdecq_max_db"], 8)
        ]
        worst = max(min(allowed), pmd["channel_loss_db"])  # less would not be compliant
        assert transceiver(pmd.name, launch_dbm=launch_dbm).allowed_loss_db == pytest.approx(worst)


def test_a_just_compliant_fr4_module_is_five_decibels_short_on_nine():
    def margin_db(**figures):
        return evaluate(Link(transceiver("FR4", **figures), (Element("a", 9),))).margin_db

    assert margin_db(launch_dbm=2.96) == margin_db(oma_dbm=1.8, tdecq_db=3.4) == -5
    assert margin_db(oma_dbm=1.8, tdecq_db=3.4, extinction_db=4.5) == -4.9
    assert margin_db(launch_dbm=2.96, extinction_db=6) == pytest.approx(-2.96, abs=0.01)
    # With 1 dB of extinction that power is an OMA of -3.44 dBm, where the least is -0.3.
    assert margin_db(launch_dbm=2.96, extinction_db=1) == pytest.approx(-8.14, abs=0.01)


def test_no_power_makes_up_for_a_tdecq_above_the_limit():
    budget = evaluate(Link(transceiver("FR4", oma_dbm=3, tdecq_db=3.5), (PATCH,)))
    assert not budget.passed
    assert (budget.status, budget.margin_db) == ("TDECQ above the PMD's limit", -math.inf)


def test_an_oma_earns_no_more_than_the_stated_launch_power_can_carry():
    budget = evaluate(Link(transceiver("FR4", oma_dbm=3, tdecq_db=1, launch_dbm=-20)))
    assert budget.margin_db == pytest.approx(4 + (-20 + 3.01) - -0.3, abs=0.01)


@pytest.mark.parametrize(("extinction_db", "average_dbm"), [(None, 5.99), (4.77, 9)])
def test_overload_counts_the_average_power_that_an_oma_implies(extinction_db, average_dbm):
    optics = transceiver("FR4", oma_dbm=9, tdecq_db=1, extinction_db=extinction_db)
    budget = evaluate(Link(optics, (Element("patch", 1),)))
    assert budget.status == "overload"
    assert budget.overload_margin_db == pytest.approx(3.5 - (average_dbm - 1), abs=0.01)


def test_overload():
    budget = evaluate(Link(transceiver("FR4", launch_dbm=5), (PATCH,)))
    assert (budget.status, budget.overload_margin_db) == (Status.OVERLOAD, -1)


@pytest.mark.parametrize(
    "link",
    [
        *(Link(transceiver("FR4", launch_dbm=dbm)) for dbm in (-math.inf, math.nan, -200)),
        *(with_switch_loss(Link(FR4, (), True), db) for db in (None, math.nan, math.inf, 1e9)),
    ],
)
def test_no_light_is_dark_and_fails(link):
    budget = evaluate(link)
    assert (budget.status, budget.received_dbm, budget.ber) == (Status.DARK, None, 0.5)
    assert budget.margin_db == -math.inf
    assert not budget.passed


def test_error_rates_at_known_points():
    assert threshold_q(PAM4_KP4) == pytest.approx(3.414, abs=1e-3)
    assert threshold_q(NRZ) == pytest.approx(7.034, abs=1e-3)
    rates = [bit_error_rate(db, PAM4_KP4) for db in (-1, 0, 1, 2, 1e9)]
    assert rates == pytest.approx([2.5e-3, 2.4e-4, 6.5e-6, 2.4e-8, 0], rel=0.03)
    assert codeword_failure_rate(rates[0], PAM4_KP4) == pytest.approx(0.28, abs=0.01)
    assert codeword_failure_rate(rates[1], PAM4_KP4) == pytest.approx(8e-13, rel=0.05, abs=0)
    assert codeword_failure_rate(1e-3, NRZ_KR4) == pytest.approx(binom.sf(7, 528, 1 - 0.999**10))
    assert codeword_failure_rate(1e-3, NRZ) is None


def test_the_error_rate_is_that_of_a_simulated_gray_coded_receiver():
    random, gray = np.random.default_rng(1), np.array([0, 1, 3, 2])
    sent = random.integers(0, 4, 1_000_000)
    noise = random.normal(0, 0.5 / (3.414 * 10**-0.2), sent.size)
    decided = np.clip(np.rint(sent + noise), 0, 3).astype(int)
    measured = np.bitwise_count(gray[sent] ^ gray[decided]).mean() / 2
    assert bit_error_rate(-2, PAM4_KP4) == pytest.approx(measured, rel=0.02)


@pytest.mark.parametrize(("floor", "status"), [(1e-6, Status.OK), (1e-3, Status.ERROR_FLOOR)])
def test_an_error_floor(floor, status):
    budget = evaluate(Link(POWERS), BudgetSettings(ber_floor=floor))
    assert (budget.ber, budget.status) == (floor, status)


@pytest.mark.parametrize(
    ("faces", "discount", "extinction_db", "penalty_db"),
    [(0, 1, 3.5, 0.49), (0, 0.6, 4.5, 0.25), (2, 1, 3.5, 0.85), (2, 0.6, 4.5, 0.42)],
)
def test_reflection_penalties_of_lossless_links(faces, discount, extinction_db, penalty_db):
    elements = (Element("connector", 0, -45),) * 4 + (Element("face", 0, -38),) * faces
    link = Link(replace(DR8, extinction_db=extinction_db), elements)
    budget = evaluate(link, BudgetSettings(mpi_discount=discount))
    assert budget.mpi_penalty_db == pytest.approx(penalty_db, abs=0.005)
    assert budget.margin_db == pytest.approx(3 - (penalty_db - 0.1), abs=0.005)


@pytest.mark.parametrize("levels", [2, 4])
def test_the_penalty_is_the_closure_of_an_eye_made_of_fields(levels):
    echo, powers = 0.002, np.linspace(1, 10**0.35, levels)
    top, below = np.sqrt(powers[[-1, -2]])
    eye = (top - echo * top) ** 2 - (below + echo * top) ** 2
    exact_db = -10 * math.log10(eye / (top**2 - below**2))
    assert exact_db <= mpi_penalty_db(echo, levels, 3.5) <= 1.25 * exact_db


@given(st.lists(st.tuples(st.floats(0, 3), st.floats(-60, -20)), max_size=6))
def test_double_echoes_are_the_sum_over_pairs(parts):
    losses, reflectances = zip((0, -26), *parts, (0, -26), strict=True)
    expected = sum(
        math.sqrt(10 ** ((reflectances[i] + reflectances[j] - 2 * sum(losses[i:j])) / 10))
        for i, j in combinations(range(len(losses)), 2)
    )
    assert double_echoes(DR8, [Element("", *part) for part in parts]) == pytest.approx(expected)


def test_with_circulators_one_reflection_meets_the_attenuated_signal():
    near = [Element("connector", 0, -43), Element("fibre", 3)]
    for elements in (near, near[::-1]):
        assert near_end_echoes(elements, 0.7, 200) == pytest.approx(10 ** (-40 / 20))
    assert near_end_echoes([Element("fibre", 3)], 0.5, 54) == pytest.approx(10 ** (-50 / 20))
    assert mpi_penalty_db(10 ** (-40 / 20), 4, 3.5) == pytest.approx(1.06, abs=0.005)


def test_circulators_cost_two_passes_and_can_close_the_eye():
    budget = evaluate(Link(FR4, TEXTBOOK, circulators=True))
    assert (budget.loss_db, budget.status) == (4.6, Status.NO_MARGIN)
    assert budget.margin_db < -0.6
    open_end = (Element("dirty connector", 0.5, -20),)
    assert evaluate(Link(FR4, open_end)).passed
    assert evaluate(Link(FR4, open_end, circulators=True)).status == Status.EYE_CLOSED


@pytest.mark.parametrize("elements", [(PATCH,), TEXTBOOK])
def test_a_survey_puts_each_pairs_loss_in_the_switchs_place(elements):
    losses = {(1, 1): 1.0, (1, 2): 2.5, (2, 1): 2.8, (2, 2): 2.6}
    result = survey(Link(DR8, elements), losses)
    assert (result.worst_pair, result.yield_fraction) == ((2, 1), 0.5)
    assert result.budgets[2, 1].margin_db == -0.3
    assert survey(Link(DR8, elements), losses | {(3, 3): math.nan}).worst_pair == (3, 3)


def test_an_overloaded_pair_is_worse_than_one_that_passes():
    link = Link(transceiver("FR4", launch_dbm=5))
    assert survey(link, {(1, 1): 3.0, (1, 2): 1.0}).worst_pair == (1, 2)
