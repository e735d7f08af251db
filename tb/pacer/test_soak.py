"""Long runs at the benches' settings, for faults that cost only throughput or need rare waits."""

import numpy as np
import pytest

from lightpace.defs.pacer.settings import MAX_FRAME_BYTES, TIME_BITS
from lightpace.sim.bench import pacer_sharing as bench
from lightpace.sim.bench.pacer_sharing import CASES, Flows
from lightpace.sim.rigs.pacer.load import sustain
from lightpace.sim.rigs.pacer.rtl import run_rtl
from lightpace.sim.rigs.pacer.traffic import Rates, Traffic
from tb.pacer.stimulus import busy_mix, random_case
from tb.pacer.suite import SMALL


@pytest.mark.parametrize("slowest", [1.1e5, 1e8, 1e10])
def test_random_traffic_keeps_to_the_model(slowest):
    for seed in range(10):
        traffic, rates = random_case(seed, SMALL.flows, 1000, slowest)
        run = run_rtl(traffic, rates, SMALL, now=2**TIME_BITS - 3000 * seed)
        assert run.verdict().first_mismatch is None, f"seed {seed}"


# With more flows than three, it is this small pool that sets the load.
@pytest.mark.parametrize(("flows", "load"), [(1, 1.0), (2, 0.8), (3, 0.8), (8, 0.7), (16, 0.7)])
def test_a_few_fast_flows_keep_their_rates(flows, load):
    weights = np.linspace(1, 2, flows)
    assert sustain(SMALL, load * weights / weights.sum()).worst_rate_error < 1e-3


@pytest.mark.parametrize("flows", [2, 3])
def test_overload_leaves_no_cycle_unused(flows):
    assert sustain(SMALL, np.ones(flows)).departures_per_cycle > 0.999


def test_the_slowest_line_is_exact_for_the_longest_frames():
    length = np.random.default_rng(1).integers(MAX_FRAME_BYTES, size=60, dtype=np.int32)
    traffic = Traffic(np.zeros(len(length), np.int64), np.zeros(len(length), np.int32), length)
    run = run_rtl(traffic, Rates([0], 10e6, 0), SMALL)
    assert list(np.diff(run.departures.cycle)) == list(traffic.wire_bytes[:-1] * 200)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_busy_port_keeps_to_the_model(seed):
    run = run_rtl(*busy_mix(seed, SMALL.flows, 40_000), SMALL)
    assert run.verdict().first_mismatch is None


SHARED = {
    "small_beside_bulk": [Flows(1, 1e9, 64, 8), Flows(8, 0, 4096, 4)],
    "equal_in_bytes": CASES["equal_in_bytes"],
    "weights": [Flows(1, 0, 1000, 16, weight=weight) for weight in (1, 2, 5, 12)],
    "large_weights": [Flows(1, 0, 9000, 8, weight=weight) for weight in (37, 74)],
    "priorities": [Flows(1, 0, 256, 40, 3), Flows(8, 0, 1500, 2), Flows(1, 2e9, 64, 4, 7)],
    "every_priority": [Flows(1, 20e9 * (n > 3), 1500, 8, n) for n in range(8)],
    "every_level": [Flows(1, r, 256, 16) for r in (1e9, 4e9, 16e9, 40e9)] + [Flows(2, 0, 500, 16)],
}


@pytest.mark.slow
@pytest.mark.parametrize("stalls", [False, True])
@pytest.mark.parametrize("case", SHARED)
def test_flows_get_their_shares(case, stalls):
    cycles = 1_200_000 if case == "large_weights" else 100_000
    got = bench.share_of_ideal(SMALL, SHARED[case], cycles, stalls=stalls)
    assert got == pytest.approx(1, abs=0.025)


@pytest.mark.slow
def test_new_rates_apply_within_the_gap():
    assert bench.wake_cycles(SMALL, 50e9) <= 500 and bench.wake_cycles(SMALL, 0) <= 64
    assert 0.99 <= bench.sent_over_integral(SMALL, steps=600) <= 1.01
