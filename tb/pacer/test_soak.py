"""Long runs at the benches' settings, for faults that cost only throughput or need rare waits."""

import numpy as np
import pytest

from lightpace.defs.pacer.commands import PRIORITIES
from lightpace.defs.pacer.settings import MAX_FRAME_BYTES, TIME_BITS
from lightpace.sim.bench import pacer_sharing as bench
from lightpace.sim.bench.pacer_sharing import CASES, Flows
from lightpace.sim.rigs.pacer.load import sustain
from lightpace.sim.rigs.pacer.rtl import run_rtl
from lightpace.sim.rigs.pacer.traffic import Rates, Traffic
from tb.pacer.stimulus import busy_mix, random_case
from tb.pacer.suite import SMALL
from tb.pacer.test_stalling_port import LADDERS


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
    "paced_above_its_share": [Flows(1, 60e9, 1000, 16), Flows(2, 0, 700, 16, weight=2)],
    "slow_beside_fast": [Flows(1, 85e9, 256, 40), Flows(15, 0.6e9, 256, 2)],
    "jumbo_beside_short": [Flows(1, 0, 300, 40), Flows(2, 0, 20_000, 4)],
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
@pytest.mark.parametrize("priority", range(1, PRIORITIES))
def test_shares_are_the_same_at_every_priority_and_leave_nothing_below(priority):
    for index, name in enumerate(("weights", "every_level", "paced_above_its_share")):
        case = [flows._replace(priority=priority) for flows in SHARED[name]]
        case.append(Flows(2, 0, 1500, 2, priority - 1))
        got = bench.share_of_ideal(SMALL, case, 100_000, stalls=(index + priority) % 2)
        assert got == pytest.approx(1, abs=0.025), name


@pytest.mark.slow
@pytest.mark.parametrize("stalls", [False, True])
@pytest.mark.parametrize("length", [128, 256, 600])
def test_no_bulk_slips_in_when_a_third_flow_interrupts(length, stalls):
    case = [Flows(1, 0, length, 40, 3), Flows(12, 0, 1500, 2), Flows(1, 2e9, 64, 2, 7)]
    assert bench.share_of_ideal(SMALL, case, 40_000, stalls=stalls) == pytest.approx(1, abs=0.025)


@pytest.mark.slow
@pytest.mark.parametrize("stalls", [False, True])
def test_paced_flows_of_many_priorities_lose_nothing_to_bulk(stalls):
    for ladder in (LADDERS["three"], LADDERS["seven"]):
        paced = [Flows(1, rate, size, 8192 // size, priority) for rate, size, priority in ladder]
        got = bench.share_of_ideal(SMALL, [*paced, Flows(1, 0, 1500, 4)], 40_000, stalls=stalls)
        assert got[:-1] == pytest.approx(1, abs=0.03) and got[-1] > 0.75


@pytest.mark.slow
@pytest.mark.parametrize("stalls", [False, True])
@pytest.mark.parametrize(("flows", "length"), [(2, 256), (3, 600), (4, 1500), (8, 1000)])
def test_equal_paced_flows_that_nearly_fill_the_line_keep_their_rates(flows, length, stalls):
    case = [Flows(1, 97e9 / flows, length, 64 // flows)] * flows
    assert bench.share_of_ideal(SMALL, case, 40_000, stalls=stalls) == pytest.approx(1, abs=0.01)


RATES_BY_URGENCY = [0, 100e6, 1e9, 5e9, 20e9, 60e9]


@pytest.mark.parametrize("priorities", [1, 3, PRIORITIES])
def test_flows_that_wait_for_the_line_go_by_priority_and_then_the_fastest_first(priorities):
    random, waiting = np.random.default_rng(priorities), SMALL.flows - 1
    for _ in range(16):
        priority = random.choice(random.choice(PRIORITIES, priorities, replace=False), waiting)
        urgency = random.integers(len(RATES_BY_URGENCY), size=waiting)
        arrival = np.sort(np.append(0, 100 + random.integers(300, size=waiting)))
        length = np.array([30_000] + [4000] * waiting, np.int32)
        traffic = Traffic(arrival, np.arange(SMALL.flows, dtype=np.int32), length)
        by_flow = [0, *np.take(RATES_BY_URGENCY, urgency)]
        run = run_rtl(traffic, Rates(by_flow, 100e9, 4096, [0, *priority]), SMALL)
        ranks = [(priority[flow - 1], urgency[flow - 1]) for flow in run.departures.order[1:]]
        assert ranks == sorted(ranks, reverse=True)
        assert np.diff(run.departures.cycle)[1:].max() <= np.ceil(4024 / 50), "the line idled"


@pytest.mark.slow
@pytest.mark.parametrize("priority", range(1, PRIORITIES))
def test_an_urgent_message_waits_for_one_frame_and_what_is_committed(priority):
    random, bulk = np.random.default_rng(priority), SMALL.flows - 1
    times = 2000 + np.cumsum(random.integers(300, 600, 60))
    flow = np.append(np.tile(np.arange(bulk), times[-1] // 80 // bulk + 1), [bulk] * len(times))
    arrival = np.append(np.zeros(len(flow) - len(times), np.int64), times)
    traffic = Traffic(arrival, flow.astype(np.int32), np.where(flow < bulk, 4096, 64).astype("i"))
    rates = Rates([0] * SMALL.flows, 100e9, 4096, [priority - 1] * bulk + [priority])
    run = run_rtl(traffic, rates, SMALL)
    order, cycles = run.departures.order, run.departures.cycle
    assert (cycles - run.taken[order])[flow[order] == bulk].max() <= 160


@pytest.mark.slow
@pytest.mark.parametrize("spread", [30, 1000])
@pytest.mark.parametrize(("flows", "load"), [(2, 0.85), (4, 0.8)])
def test_a_few_uneven_flows_keep_their_rates(flows, load, spread):
    weights = np.geomspace(1, spread, flows)
    assert sustain(SMALL, load * weights / weights.sum()).worst_rate_error < 1e-3


@pytest.mark.slow
def test_new_rates_apply_within_the_gap():
    assert bench.wake_cycles(SMALL, 50e9) <= 500 and bench.wake_cycles(SMALL, 0) <= 64
    assert 0.99 <= bench.sent_over_integral(SMALL, steps=600) <= 1.01
