"""With no line rate, the port alone holds packets up: it takes each once the last has left."""

import pytest

from lightpace.defs.pacer.settings import PacerSettings
from lightpace.sim.bench.pacer_sharing import CASES, Flows, share_of_ideal
from lightpace.sim.rigs.pacer.load import Backlog
from lightpace.sim.rigs.pacer.traffic import Rates

DEFAULT = PacerSettings()
URGENT = Flows(1, 2e9, 64, priority=7)
SHARED = {
    "equal": [Flows(1, 0, 1500)] * 3,
    "weights": [Flows(1, 0, 1500, weight=4), *[Flows(1, 0, 4096)] * 3],
    "priorities": [Flows(1, 0, 1500, priority=3), Flows(30, 0, 1500)],
    "small_beside_bulk": CASES["small_beside_bulk"],
    "equal_in_bytes": CASES["equal_in_bytes"],
    "slow_beside_faster": [Flows(1, 2e9, 256), Flows(1, 16e9, 256), Flows(2, 0, 500)],
}
INTERRUPTED = {
    "weights": CASES["weights"],
    "256_bytes": CASES["priorities"],
    "64_bytes": [Flows(1, 0, 64, priority=3), Flows(30, 0, 1500), URGENT],
    "600_bytes": [Flows(1, 0, 600, priority=3), Flows(30, 0, 1500), URGENT],
    "1000_bytes": [
        Flows(1, 0, 1000, priority=3),
        Flows(30, 0, 4096),
        *[URGENT._replace(rate=1e9)] * 4,
    ],
}


@pytest.mark.parametrize("case", SHARED)
def test_every_flow_gets_its_share(case):
    assert share_of_ideal(DEFAULT, SHARED[case], 60_000, stalls=True) == pytest.approx(1, abs=0.03)


def test_a_crowd_of_slow_flows_gives_way_to_a_fast_one():
    crowd = [Flows(1, 85e9, 256), Flows(200, 50e6, 256, depth=4)]
    assert share_of_ideal(DEFAULT, crowd, 400_000, stalls=True)[0] > 0.99


@pytest.mark.parametrize("stalls", [True, False], ids=["stalling", "line_rate_set"])
@pytest.mark.parametrize("case", INTERRUPTED)
def test_no_bulk_slips_in_when_a_third_flow_interrupts_short_frames(case, stalls):
    got = share_of_ideal(DEFAULT, INTERRUPTED[case], 40_000, stalls=stalls)
    assert got[0] == pytest.approx(1, abs=0.025)


HEAVY, BULK = Flows(1, 0, 1500, weight=16), Flows(20, 0, 1500, depth=30)
ABOVE = {
    "short": [Flows(2, 10e9, 64, priority=7)],
    "fast": [Flows(2, 35e9, 1500, priority=7)],
}


@pytest.mark.parametrize("stalls", [True, False], ids=["stalling", "line_rate_set"])
@pytest.mark.parametrize("above", ABOVE)
def test_weights_hold_under_paced_flows_of_a_higher_priority(above, stalls):
    got = share_of_ideal(DEFAULT, [HEAVY, BULK, *ABOVE[above]], 250_000, stalls=stalls)
    assert got == pytest.approx(1, abs=0.05)


LADDERS = {
    "three": [(28e9, 1500, 7), (31e9, 600, 6), (30e9, 1500, 5)],
    "seven": [(rate * 1e9, 1500, 7 - n) for n, rate in enumerate((25, 20, 15, 12, 10, 8, 5))],
    "short": [(21e9, 1500, 7), (7e9, 600, 6), (21e9, 256, 5), (16e9, 1500, 4), (30e9, 256, 4)],
}


@pytest.mark.parametrize("stalls", [True, False], ids=["stalling", "line_rate_set"])
@pytest.mark.parametrize("ladder", LADDERS)
def test_paced_flows_of_many_priorities_lose_nothing_to_bulk(ladder, stalls):
    paced = [Flows(1, rate, length, 60, priority) for rate, length, priority in LADDERS[ladder]]
    got = share_of_ideal(DEFAULT, [*paced, Flows(1, 0, 1500)], 30_000, stalls=stalls)
    assert got[:-1] == pytest.approx(1, abs=0.03) and got[-1] > 0.75


def test_a_late_flow_that_loses_its_priority_shuts_nobody_out():
    rates = Rates([0, 30e9, 0], 100e9, 4096, [5, 5, 0])
    backlog = Backlog(DEFAULT, rates, [1500, 256, 1500], [32] * 3)
    backlog.run(2000)
    backlog.driver.set_priority(0, 0)
    backlog.run(2000)
    assert backlog.run(10_000)[0][[0, 2]] == pytest.approx([115, 115], rel=0.1)


def test_the_port_does_not_idle_for_short_frames_that_outrank_its_bulk():
    case = [Flows(5, 0, 1024), Flows(2, 10e9, 64, priority=3)]
    assert share_of_ideal(DEFAULT, case, 30_000, stalls=True) == pytest.approx(1, abs=0.04)
