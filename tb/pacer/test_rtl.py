"""Long runs on the compiled Verilog."""

import numpy as np
import pytest

from lightpace.defs.errors import InputError
from lightpace.defs.pacer.settings import MAX_FRAME_BYTES, TIME_BITS, PacerSettings
from lightpace.hdl.pacer.stall import PATIENCE_CYCLES
from lightpace.sim.rigs.pacer.load import Backlog, sustain
from lightpace.sim.rigs.pacer.rtl import run_rtl, start_pacer
from lightpace.sim.rigs.pacer.traffic import Rates, Traffic
from lightpace.sim.rtl.pump import pump
from tb.pacer.stimulus import random_case

DEFAULT = PacerSettings()
TINY = PacerSettings(flows=20, descriptors=7, flow_cap=3, tag_bits=5)


@pytest.mark.parametrize(
    ("settings", "hostile"), [(DEFAULT, False), (TINY, True)], ids=["default", "tiny"]
)
def test_random_traffic_keeps_to_the_model(settings, hostile):
    refused = 0
    for seed in range(12):
        traffic, rates = random_case(seed, settings.flows, 2000, slowest=1e6)
        run = run_rtl(traffic, rates, settings, now=2**TIME_BITS - 3000 * seed, hostile_ram=hostile)
        assert run.verdict().first_mismatch is None, f"seed {seed}"
        assert run.counters["accepted"] == run.counters["departed"] == len(traffic)
        refused += run.counters["refused_cap"] + run.counters["refused_pool"]
    assert refused > 1000


@pytest.mark.parametrize("seed", range(6))
def test_jumping_equals_stepping(seed):
    traffic, rates = random_case(seed, 30, 60)
    jumped, stepped = (run_rtl(traffic, rates, DEFAULT, may_jump=may) for may in (True, False))
    assert list(jumped.departures.order) == list(stepped.departures.order)
    assert list(jumped.departures.cycle) == list(stepped.departures.cycle)
    assert jumped.cycles_evaluated < stepped.cycles_evaluated


def test_the_longest_gap_is_exact_and_quick():
    traffic = Traffic(
        np.zeros(4, np.int64), np.zeros(4, np.int32), np.full(4, MAX_FRAME_BYTES, np.int32)
    )
    run = run_rtl(traffic, Rates([100e3], 100e9, 0), DEFAULT)
    assert set(np.diff(run.departures.cycle)) == {(MAX_FRAME_BYTES + 24) * 20_000}
    assert run.cycles_evaluated < 2000


@pytest.mark.parametrize("idle_bits", [31, 32, 33, 34, 35, 48])
def test_the_burst_is_the_same_after_any_rest(idle_bits):
    arrival = np.repeat([0, 2**idle_bits - 50], 6)
    traffic = Traffic(arrival, np.zeros(12, np.int32), np.full(12, 976, np.int32))
    cycles = run_rtl(traffic, Rates([1e9], 0, 2000), DEFAULT).departures.cycle - arrival
    assert list(cycles[:6]) == list(cycles[6:]) == [25, 26, 27, 2025, 4025, 6025]


def test_every_flow_keeps_its_rate_near_one_departure_a_cycle():
    weights = np.geomspace(1, 1000, DEFAULT.flows)
    run = sustain(DEFAULT, 0.98 * weights / weights.sum())
    assert run.worst_rate_error < 1e-3 and run.departures_per_cycle > 0.979


def test_a_long_stall_loses_nothing_and_honours_a_pause():
    sim, driver = start_pacer(DEFAULT)
    sim["m_departure_ready"] = 0
    offers = {"flow": [0, 0, 1, 2, 1, 2], "tag": range(6)}
    pump(sim, {"s_descriptor": offers}, ["m_refused"])
    driver.pause(1)
    sim.run(PATIENCE_CYCLES + 200)
    sim["m_departure_ready"] = 1
    sim.run(200)
    assert driver.read("departed") == 4
    driver.resume(1)
    sim.run(200)
    assert driver.read("departed") == 6


def test_the_driver_refuses_what_the_core_cannot_hold():
    _, driver = start_pacer(DEFAULT)
    with pytest.raises(InputError, match="flows 0 to 1023"):
        driver.set_rate(1024, 1e9)
    with pytest.raises(InputError, match=r"larger pacer\.flow_cap"):
        driver.set_flow_cap(128)
    assert driver.read("flow_cap") == 127
    with pytest.raises(InputError, match="gap = -1"):
        driver.set_gap(0, -1)


def test_flooded_slow_flows_leave_room_for_a_fast_one():
    backlog = Backlog(DEFAULT, Rates([1e6] * 20 + [50e9], 100e9, 4096), [60] * 21, [180] * 21)
    backlog.run(10_000)
    assert backlog.run(20_000)[1][20] == pytest.approx(1 / 3.36, rel=1e-3)
    assert backlog.driver.read("refused_pool")


def test_a_short_reset_that_restarts_the_clock_holds_no_flow():
    sim, _ = start_pacer(DEFAULT, now=200_000)
    sim.reset(cycles=1)
    sim["now"] = 0
    sim.run(DEFAULT.flows + 20)
    moved = pump(sim, {"s_descriptor": {"flow": [0, 1]}}, ["m_departure"])
    assert len(moved["m_departure"]) == 2


def test_a_pause_is_prompt_behind_a_slow_line():
    sim, driver = start_pacer(DEFAULT)
    driver.set_line_rate(1e9)
    pump(sim, {"s_descriptor": {"flow": [3] * 40, "length": [1500] * 40}}, ["m_refused"])
    driver.pause(3)
    before = driver.read("departed")
    sim.run(100_000)
    assert driver.read("departed") == before + 1


def test_a_round_longer_than_the_short_times_leaves_the_line_busy():
    flow = np.tile(np.arange(1024, dtype=np.int32), 3)
    traffic = Traffic(
        np.zeros(len(flow), np.int64), flow, np.full(len(flow), MAX_FRAME_BYTES, np.int32)
    )
    assert run_rtl(traffic, Rates([10e9] * 1024, 10e6, 0), DEFAULT).verdict().first_mismatch is None
