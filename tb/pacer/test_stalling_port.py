"""With no line rate, the port alone holds packets up: it takes each once the last has left."""

from collections import deque

import numpy as np
import pytest

from lightpace.defs.ethernet import wire_bytes
from lightpace.defs.pacer.settings import PacerSettings
from lightpace.sim.bench.pacer_sharing import CASES, LINE, Flows
from lightpace.sim.models.pacer.ideal import shares
from lightpace.sim.rigs.pacer.rtl import set_rates, start_pacer
from lightpace.sim.rigs.pacer.traffic import Rates

DEFAULT = PacerSettings()


def shares_of_ideal(case, cycles):
    flows = [each for each in case for _ in range(each.number)]
    _, rate, length, depth, priority, weight = map(list, zip(*flows, strict=True))
    sim, driver = start_pacer(DEFAULT)
    set_rates(driver, Rates(rate, 0, DEFAULT.burst, priority, weight))
    # Each flow keeps about 20 kB on offer.
    depths = [min(20_000 // each + 4, most, 120) for each, most in zip(length, depth, strict=True)]
    offers = deque(flow for n in range(max(depths)) for flow, d in enumerate(depths) if n < d)
    sent, free_at = np.zeros(len(flows)), 0
    for now in range(-cycles // 4, cycles):
        sim["s_descriptor_valid"] = bool(offers)
        if offers:
            sim["s_descriptor_flow"], sim["s_descriptor_length"] = offers[0], length[offers[0]]
        sim["m_departure_ready"] = is_ready = now + cycles >= free_at
        sim.run()
        if offers and sim["s_descriptor_ready"]:
            offers.popleft()
        if sim["m_refused_valid"]:
            offers.append(sim["m_refused_flow"])
        if is_ready and sim["m_departure_valid"]:
            offers.append(flow := sim["m_departure_flow"])
            bits = 8 * wire_bytes(length[flow])
            free_at = max(free_at, now + cycles - 1) + bits / LINE * DEFAULT.clock
            sent[flow] += bits * (now >= 0)
    wanted = np.array([each or np.inf for each in rate])
    owed = shares(wanted, np.array(weight), np.array(priority), LINE)
    return (sent * DEFAULT.clock / cycles)[owed > 0] / owed[owed > 0]


URGENT = Flows(1, 2e9, 64, priority=7)
INTERRUPTED = {
    "weights": CASES["weights"],
    "256_bytes": CASES["priorities"],
    "64_bytes": [Flows(1, 0, 64, priority=3), Flows(30, 0, 1500), URGENT],
    "600_bytes": [Flows(1, 0, 600, priority=3), Flows(30, 0, 1500), URGENT],
    "1000_bytes": [Flows(1, 0, 1000, priority=3), Flows(30, 0, 4096), Flows(4, 1e9, 64, 127, 7)],
}


@pytest.mark.parametrize(
    "case",
    [
        [Flows(3, 0, 1500)],
        [Flows(1, 0, 1500, weight=4), Flows(3, 0, 4096)],
        [Flows(1, 0, 1500, priority=3), Flows(30, 0, 1500)],
        CASES["small_beside_bulk"],
        CASES["equal_in_bytes"],
    ],
    ids=["equal", "weights", "priorities", "small_beside_bulk", "equal_in_bytes"],
)
def test_every_flow_gets_its_share(case):
    assert shares_of_ideal(case, 40_000) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("case", INTERRUPTED)
def test_no_bulk_slips_in_when_a_third_flow_interrupts_short_frames(case):
    assert shares_of_ideal(INTERRUPTED[case], 30_000)[0] == pytest.approx(1, abs=0.025)
