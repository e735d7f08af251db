"""Long runs on the benches' build: its accounts must come out even, whatever has passed."""

import random

import numpy as np
import pytest

from lightpace.hdl.export.cores.pacer_axis import CORE
from lightpace.host.pacer_axis import PacerAxisDriver
from lightpace.sim.rtl.axis import pump_frames
from lightpace.sim.rtl.simulation import Simulation
from tb.pacer_axis.suite import SMALL

pytestmark = pytest.mark.slow
CELL = SMALL.cell_bytes


def exchange(sim, frames, flows, **options):
    return pump_frames(sim, "s_axis", frames, ["m_axis"], {"tid": flows}, **options)["m_axis"].data


@pytest.mark.parametrize("rounds", [2, 10, 60])  # most mutants die in a short run
def test_each_flow_may_hold_exactly_its_bytes_after_any_traffic(rounds):
    sim, rng = Simulation.of(CORE, SMALL, seed=rounds, hostile_ram=True), random.Random(rounds)
    driver = PacerAxisDriver(sim, SMALL)
    for turn in range(rounds):
        driver.set_dropping(drops := turn % 2 == 1)
        driver.set_flow_bytes(rng.randrange(SMALL.buffer_bytes))
        busy = rng.sample(range(SMALL.flows), rng.choice([1, 2, 5, SMALL.flows]))
        most = rng.choice([8, 70, SMALL.max_frame + 20])
        frames = [n.to_bytes(2) + rng.randbytes(rng.randint(0, most - 2)) for n in range(400)]
        flows, before = np.array(rng.choices(busy, k=len(frames))), driver.counters()
        offer, ready = rng.choices([0.2, 0.7, 1], k=2)
        left = exchange(sim, frames, flows, offer_chance=offer, ready_chance=ready, seed=turn)
        numbers = np.array([int.from_bytes(frame[:2]) for frame in left])
        assert left == [frames[number] for number in numbers]
        assert all((np.diff(numbers[flows[numbers] == flow]) > 0).all() for flow in busy)
        counted = {name: count - before[name] for name, count in driver.counters().items()}
        at_limits = counted["dropped_cap"] + counted["dropped_full"]
        assert counted["dropped_long"] == sum(len(frame) > SMALL.max_frame for frame in frames)
        assert len(left) + at_limits + counted["dropped_long"] == len(frames)
        assert (drops or not at_limits) and driver.read("used_bytes") == 0

        driver.set_dropping(True)
        for flow in busy[:4]:
            driver.set_flow_bytes((pairs := rng.randrange(1, 9)) * 2 * CELL)
            driver.pause(flow)
            assert not exchange(sim, [bytes(2 * CELL)] * 12, np.full(12, flow))
            assert driver.read("used_bytes") == (pairs + 1) * 2 * CELL
            driver.resume(flow)
            sim["m_axis_tready"] = 1
            sim.run(300)


@pytest.mark.parametrize("rate", [3e6, 70e6, 1.1e9])
def test_jumping_while_idle_equals_stepping_at_any_time(rate):
    def departures(start, jumps):
        sim = Simulation.of(CORE, SMALL)
        sim["now"] = start
        sim.reset()
        driver = PacerAxisDriver(sim, SMALL)
        driver.set_burst(0)
        driver.set_rate(0, rate)
        sim["s_axis_tkeep"] = sim["s_axis_tlast"] = sim["m_axis_tready"] = sim["s_axis_tvalid"] = 1
        sim.run(3)
        sim["s_axis_tvalid"], times = 0, []
        while len(times) < 3:
            sim.run()
            times += [sim["now"]] * sim["m_axis_tvalid"]
            if jumps and sim["idle"]:
                sim["now"] = max(sim["now"], sim["next_event"])
        return times, sim.cycles_evaluated

    for start in (0x555555555555, 0xAAAAAAAAAAAA):
        (stepped, every), (jumped, few) = departures(start, False), departures(start, True)
        assert jumped == stepped and (rate > 1e7 or few < every / 4)
