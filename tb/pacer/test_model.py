"""The golden model, against cases worked by hand; and the audit, against planted faults."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightpace.defs.errors import InputError
from lightpace.defs.pacer.cost import MAX_RATE, MIN_RATE, cost_of, line_cost_of, rate_of
from lightpace.defs.pacer.settings import LATENCY_CYCLES
from lightpace.sim.models.pacer import ideal
from lightpace.sim.runs.pacer.golden import judge, run_model
from lightpace.sim.runs.pacer.traffic import Departures, Rates, Traffic

CLOCK = 250e6


def traffic(flows, length=1476, arrival=0):
    count = len(flows)
    arrivals = np.broadcast_to(arrival, count).astype(np.int64)
    return Traffic(arrivals, np.array(flows, np.int32), np.full(count, length, np.int32))


def times(packets, rates):
    return list(run_model(packets, rates, CLOCK).cycle - LATENCY_CYCLES)


def test_a_full_frame_takes_123_04_ns_at_100g():
    assert times(traffic([0] * 3, 1514), Rates([100e9], 0, 0)) == pytest.approx([0, 30.76, 61.52])


def test_short_frames_cost_84_bytes():
    assert times(traffic([0] * 2, 14), Rates([1e9], 0, 0)) == [0, 168]


def test_a_burst_is_spent_once_and_earned_back_by_idling():
    packets = traffic([0] * 8, arrival=[0] * 4 + [10**6] * 4)
    expected = [0, 0, 0, 3000]
    assert times(packets, Rates([1e9], 0, 3000)) == expected + [10**6 + t for t in expected]


def test_flows_share_the_line_in_turn():
    departures = run_model(traffic([0, 0, 0, 1, 1]), Rates([0, 0], 10e9, 0), CLOCK)
    assert list(np.diff(departures.cycle)) == [300] * 4
    assert list(departures.order) == [0, 1, 3, 2, 4]


def test_compiled_equals_interpreted():
    random = np.random.default_rng(1)
    packets = traffic(random.permutation(200) % 5, arrival=np.sort(random.integers(9999, size=200)))
    rates = Rates([1e9, 3e9, 0, 40e9, 7e8], 25e9, 500)
    order, cycle = np.empty(200, int), np.empty(200)
    cost = np.array([rate and 8 * CLOCK / rate for rate in rates.by_flow])
    arrays = (packets.arrival, packets.flow, packets.wire_bytes, packets.following)
    ideal.schedule(*arrays, packets.first_packet, np.zeros(5), cost, 500, 0.08, order, cycle)
    assert times(packets, rates) == pytest.approx(list(cycle))


def verdict(flows, cycles, order=None, rates=None):
    order = np.arange(len(cycles)) if order is None else np.array(order)
    packets = traffic(flows)
    departures = Departures(order, np.array(cycles) + LATENCY_CYCLES)
    return judge(packets, rates or Rates([1e9, 1e9], 100e9, 0), CLOCK, packets.arrival, departures)


def test_the_audit_passes_the_ideal_schedule():
    assert verdict([0, 1, 0, 1], [0, 30, 3000, 3030]).mismatches == 0


@pytest.mark.parametrize(
    ("flows", "cycles", "order", "complaint"),
    [
        (
            [0, 0],
            [0, 2998],
            None,
            "early: packet 1 of flow 0 left in cycle 3023; the model has 3025",
        ),
        ([0, 0], [0, 3003], None, "late"),
        ([0, 1], [0, 28], None, "above line rate"),
        ([0, 1], [0, 96], None, "line left idle"),
        ([0, 0], [0, 3000], [1, 0], "out of order"),
        ([0, 0], [0, 3000], [0, 0], "out of order"),
        ([0, 0], [0], None, "only 1 of 2"),
    ],
)
def test_the_audit_names_each_fault(flows, cycles, order, complaint):
    found = verdict(flows, cycles, order)
    assert found.mismatches == 1 and found.first_mismatch.startswith(complaint)


def test_the_audit_sees_starvation():
    found = verdict([0] * 5000 + [1], range(5001), rates=Rates([0, 0], 0, 0))
    assert found.first_mismatch.startswith("starved: packet 5000")


@given(st.floats(MIN_RATE, MAX_RATE))
def test_a_cost_is_never_fast_and_within_2_ppm(rate):
    assert 1 - 2e-6 < rate_of(cost_of(rate, CLOCK), CLOCK) / rate <= 1 + 1e-15


@pytest.mark.parametrize("rate", [-1, 99e3, 801e9, float("nan")])
def test_rates_out_of_range_are_refused(rate):
    with pytest.raises(InputError, match="from 100 kb/s to 800 Gb/s"):
        cost_of(rate, CLOCK)


def test_the_line_has_a_higher_floor():
    with pytest.raises(InputError, match="line rate 1 Mb/s is out of range"):
        line_cost_of(1e6, CLOCK)


def test_the_audit_sees_a_fast_flow_that_is_too_slow():
    found = verdict([0] * 9, range(0, 9 * 40, 40), rates=Rates([100e9], 0, 0))
    assert found.first_mismatch.startswith("late")


def test_the_model_refuses_a_span_that_it_cannot_resolve():
    with pytest.raises(InputError, match="spans 52 days"):
        run_model(traffic([0, 0], arrival=[0, 2**50]), Rates([1e9], 0, 0), CLOCK)
