"""A busy port, on the compiled Verilog. ``lightpace bench pacer-sharing`` runs these for longer."""

import numpy as np
import pytest

from lightpace.defs.pacer.commands import PaceOp
from lightpace.defs.pacer.cost import cost_of
from lightpace.defs.pacer.settings import PacerSettings
from lightpace.sim.bench import pacer_sharing as bench
from lightpace.sim.rigs.pacer.load import sustain
from lightpace.sim.rigs.pacer.rtl import run_rtl, start_pacer
from lightpace.sim.rtl.pump import pump
from tb.pacer.stimulus import busy_mix

DEFAULT = PacerSettings()


@pytest.mark.parametrize(
    ("case", "cycles", "tolerance"),
    [
        ("small_beside_bulk", 60_000, 0.01),
        ("share_beside_bulk", 350_000, 0.02),
        ("equal_in_bytes", 40_000, 0.02),
        ("fast_beside_slow", 400_000, 0.01),
        ("weights", 60_000, 0.02),
        ("priorities", 30_000, 0.04),
    ],
)
def test_a_flow_gets_its_share(case, cycles, tolerance):
    got = bench.share_of_ideal(DEFAULT, bench.CASES[case], cycles)
    assert got[0] == pytest.approx(1, abs=tolerance)


def test_a_raised_rate_ends_a_long_gap():
    assert bench.wake_cycles(DEFAULT, 50e9) <= 500 and bench.wake_cycles(DEFAULT, 0) <= 64


def test_changing_rates_are_integrated():
    assert 0.99 <= bench.sent_over_integral(DEFAULT, steps=150) <= 1.01


def test_a_top_priority_message_leaves_within_a_microsecond():
    assert bench.top_priority_cycles(DEFAULT, messages=100).max() <= 250


@pytest.mark.parametrize("flows", [2, 3, 8])
def test_a_few_very_uneven_flows_keep_their_rates(flows):
    weights = np.geomspace(1, 1000, flows)
    assert sustain(DEFAULT, 0.9 * weights / weights.sum()).worst_rate_error < 1e-3


@pytest.mark.parametrize(
    "seeds", [range(8), pytest.param(range(8, 200), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_random_mixes_keep_to_the_model(seeds):
    for seed in seeds:
        assert run_rtl(*busy_mix(seed), DEFAULT).verdict().first_mismatch is None, f"seed {seed}"


def test_a_storm_of_new_rates_wakes_every_flow():
    """Far more than the rescaler holds, so most must come back for it."""
    sim, driver = start_pacer(DEFAULT)
    driver.set_burst(0)
    driver.set_default_rate(100e3)
    flows = list(range(300))
    pump(sim, {"s_descriptor": {"flow": flows * 2, "length": [4096] * 600}}, ["m_refused"])
    costs = [cost_of(10e9, DEFAULT.clock)] * len(flows)
    pump(
        sim,
        {"s_command": {"flow": flows, "op": [PaceOp.RATE] * 300, "value": costs}},
        ["m_refused"],
    )
    sim.run(100_000)
    assert driver.read("departed") == 600
