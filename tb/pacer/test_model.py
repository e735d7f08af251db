"""The golden model, against cases worked by hand; and the audit, against planted faults."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightpace.defs.errors import InputError
from lightpace.defs.pacer.cost import MAX_RATE, MIN_RATE, cost_of, line_cost_of, rate_of
from lightpace.defs.pacer.settings import LATENCY_CYCLES
from lightpace.sim.models.pacer import ideal
from lightpace.sim.rigs.pacer.golden import judge, model_inputs, run_model
from lightpace.sim.rigs.pacer.traffic import Change, Departures, Rates, Traffic
from tb.pacer.stimulus import busy_mix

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
    assert list(departures.order) == [0, 3, 1, 4, 2]


@pytest.mark.parametrize(
    ("demand", "weight", "priority", "expected"),
    [
        ([2, 2.6, 4, 5], [1, 1, 1, 1], [0, 0, 0, 0], [2, 2.6, 2.7, 2.7]),
        ([1, np.inf, np.inf], [9, 1, 2], [0, 0, 0], [1, 3, 6]),
        ([4, np.inf, np.inf, 1], [1, 1, 5, 1], [7, 3, 3, 0], [4, 1, 5, 0]),
        ([1, 2, 0], [1, 1, 1], [0, 5, 7], [1, 2, 0]),
    ],
)
def test_shares_of_a_line_of_ten(demand, weight, priority, expected):
    given = map(np.array, (demand, weight, priority))
    assert list(ideal.shares(*given, 10.0)) == pytest.approx(expected)


def test_a_change_scales_what_is_left_of_a_gap():
    changes = [Change(1000, 0, 4e9), Change(1800, 0, 2e9), Change(2800, 0, 0)]
    assert times(traffic([0] * 4), Rates([1e9], 0, 0, changes=changes)) == [0, 1500, 2700, 2800]


def test_the_schedule_gives_a_fast_flow_its_rate_through_a_crowd_of_slow_ones():
    packets = traffic([*range(1, 1001), *[0] * 3000], 256)
    left = run_model(packets, Rates([85e9] + [10e6] * 1000, 100e9, 4096), CLOCK)
    fast = left.cycle[packets.flow[left.order] == 0]
    assert np.diff(fast[100:]).mean() == pytest.approx(280 * 2 / 85, rel=1e-3)


def test_the_schedule_gives_every_flow_its_share():
    for seed in range(10):
        packets, rates = busy_mix(seed)
        left = run_model(packets, rates, CLOCK)
        left = Departures(left.order, left.cycle.astype(np.int64))
        assert judge(packets, rates, CLOCK, packets.arrival, left).worst_shortfall < 0.5


def test_compiled_equals_interpreted():
    packets, rates = busy_mix(3)
    flows, changes, line_cost = model_inputs(rates, CLOCK)
    results = np.empty(len(packets), int), np.empty(len(packets))
    arrays = (packets.arrival, packets.wire_bytes, packets.following)
    flows = (packets.first_packet, np.zeros(len(rates.by_flow), int), *flows)
    ideal.schedule(arrays, flows, changes, rates.burst_bytes, line_cost, results)
    assert times(packets, rates) == pytest.approx(list(results[1]))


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


@pytest.mark.parametrize(
    ("turn", "shares", "short"),
    [
        ([0, 1], {}, None),
        ([0, 0, 0, 1, 1], {}, 1),
        ([0, 0, 0, 1], {"weight": [3, 1]}, None),
        ([0, 1], {"weight": [3, 1]}, 0),
        ([0] * 9 + [1], {"priority": [1, 0]}, 0),
        ([0] * 900 + [1] * 900, {"priority": [1, 0]}, None),
        ([0] * 900 + [1] * 900, {}, 1),
    ],
)
def test_the_audit_sees_a_flow_below_its_share(turn, shares, short):
    flows = np.resize(turn, 1800)
    found = verdict(flows, 30 * np.arange(1800), rates=Rates([0, 0], 100e9, 4096, **shares))
    if short is None:
        assert found.first_mismatch is None
    else:
        assert found.first_mismatch.startswith("below its share")
        assert f"flow {short} has sent" in found.first_mismatch


@pytest.mark.parametrize(("second", "complaint"), [(1000, "early"), (1550, None), (3100, "late")])
def test_the_audit_follows_a_change(second, complaint):
    rates = Rates([1e9], 100e9, 0, changes=[Change(1000, 0, 4e9)])
    found = verdict([0, 0], [0, second], rates=rates).first_mismatch
    assert (found and found.partition(":")[0]) == complaint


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
