"""Long runs at the benches' settings, for faults that cost only throughput or need rare waits."""

import numpy as np
import pytest

from lightpace.defs.pacer.settings import MAX_FRAME_BYTES, TIME_BITS
from lightpace.sim.rigs.pacer.load import sustain
from lightpace.sim.rigs.pacer.rtl import run_rtl
from lightpace.sim.rigs.pacer.traffic import Rates, Traffic
from tb.pacer.stimulus import random_case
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
