"""Directed cases in which the documented rules leave no slack, though the audit would."""

import numpy as np
import pytest

from lightpace.defs.ethernet import wire_bytes
from lightpace.defs.pacer.commands import PRIORITIES, PaceOp
from lightpace.defs.pacer.settings import QUANTUM_BYTES, TIME_BITS
from tb.pacer.script import FLOWS, START, Script, play
from tb.pacer.suite import SMALL

pytestmark = pytest.mark.slow

SORTER_DEPTH = 12


def unpaced(weights, longest, priority=0, **output):
    script, random = Script(**output), np.random.default_rng(longest + priority)
    flows = random.permutation(FLOWS)[: len(weights)]
    for flow, weight in zip(flows, weights, strict=True):
        script.command(0, flow, PaceOp.WEIGHT, weight)
        script.command(0, flow, PaceOp.PRIORITY, priority)
        script.backlog(flow, random.integers(longest // 2, longest, 257), 72 // len(weights))
    return script, flows


def assert_turns_are_quanta(departures, flows, weights, quantum, longest):
    """What a turn overdraws comes off the next, so the sum is never out by a whole frame."""
    _, flow, size = departures
    begins = np.flatnonzero(np.diff(flow, prepend=-1))
    for own, weight in zip(flows, weights, strict=True):
        turns = np.add.reduceat(size, begins)[flow[begins] == own][8:-1]
        assert len(turns) > 10
        assert np.ptp(np.cumsum(turns - weight * quantum)) < wire_bytes(longest), f"flow {own}"


@pytest.mark.parametrize(
    ("weights", "longest", "output", "doublings"),
    [
        ((1, 2, 5), 900, {"line_rate": 100e9}, 0),
        ((1, 1, 1), 1500, {"line_rate": 200e9}, 1),
        ((1, 2, 1), 9000, {"line_rate": 400e9}, 2),
        ((1, 2, 1), 9000, {"line_rate": 800e9}, 3),
        ((1, 2, 1), 9000, {"port_rate": 100e9}, 1),
        ((1, 1, 1), 18_000, {"port_rate": 400e9}, 2),
        ((1, 1, 1), 36_000, {"port_rate": 800e9}, 3),
        ((1, 1, 1), 65_535, {"port_rate": 800e9}, 4),
    ],
)
def test_a_turn_is_a_quantum_that_covers_the_longest_frame_and_64_cycles(
    weights, longest, output, doublings
):
    script, flows = unpaced(weights, longest, **output)
    departures = play(script, 40_000)
    assert_turns_are_quanta(departures, flows, weights, QUANTUM_BYTES << doublings, longest)


@pytest.mark.parametrize("priority", range(PRIORITIES))
def test_no_turn_is_gained_or_lost_in_over_a_thousand_rounds(priority):
    script, flows = unpaced((1, 1), 1500, priority, line_rate=125e9)
    departures = play(script, 160_000)
    assert_turns_are_quanta(departures, flows, (1, 1), QUANTUM_BYTES, 1500)


@pytest.mark.parametrize("weights", [(1, 6, 11), (1, 21, 42), (1, 85), (1, 170), (1, 255)])
def test_every_round_gives_each_flow_its_weight_in_quanta(weights):
    script, flows = unpaced(weights, 4000, line_rate=125e9)
    _, flow, size = play(script, 20_000 + 500 * sum(weights))
    # The lightest flow may go first in one round and last in the next.
    rounds = np.cumsum(size * (flow == flows[0])) / QUANTUM_BYTES
    for own, weight in zip(flows, weights, strict=True):
        lead = np.cumsum(size * (flow == own)) / (weight * QUANTUM_BYTES) - rounds
        assert np.ptp(lead[len(lead) // 4 :]) < 3, f"weight {weight}"


@pytest.mark.parametrize("spacing", [1, 2, 3])
def test_flows_that_are_due_close_together_each_leave_in_their_own_cycle(spacing):
    random = np.random.default_rng(spacing)
    script, wanted = Script(burst=0), []
    for begin in range(START, 60_000, 400):
        flows = random.permutation(FLOWS)[:SORTER_DEPTH]
        steps = random.integers(1, spacing + 1, SORTER_DEPTH)
        for flow, due in zip(
            flows, begin + random.integers(200, 330) + steps.cumsum(), strict=True
        ):
            script.command(begin, flow, PaceOp.NOT_BEFORE, due)
            script.offer(begin + random.integers(30, 100), flow)
            wanted.append((due, flow))
    cycle, flow, _ = play(script, 61_000, now=int(random.integers(1 << TIME_BITS)))
    assert list(zip(cycle, flow, strict=True)) == wanted


@pytest.mark.parametrize(
    ("flows", "gap"), [(8, 33), (12, 40), (12, 60), (16, 33), (16, 48), (16, 62), (16, 100)]
)
def test_a_crowd_of_evenly_spread_flows_keeps_its_gaps_exactly(flows, gap):
    script = Script(burst=0)
    for flow in range(flows):
        script.command(0, flow, PaceOp.GAP, gap)
        script.backlog(flow, 60, 4, START + flow * (gap // flows))
    cycle, flow, _ = play(script, 4000)
    for own in range(flows):
        assert set(np.diff(cycle[flow == own])[10:]) == {gap}, f"flow {own}"


@pytest.mark.parametrize(
    ("gap", "most"), [(1, 19), (9, 17), (10, 2), (13, 2), (17, 1), (24, 1), (31, 1), (40, 1)]
)
def test_a_pause_in_any_cycle_lets_only_the_pipeline_go_and_spares_other_flows(gap, most):
    script, flow = Script(burst=0), gap % FLOWS
    script.command(0, flow, PaceOp.GAP, gap)
    script.backlog(flow, 60, SMALL.flow_cap)
    pauses = [500 + 600 * n + n for n in range(2 * gap + 4)]
    for number, at in enumerate(pauses):
        script.command(at - 100, flow ^ 1 << number % SMALL.flow_bits, PaceOp.PAUSE)
        script.command(at, flow, PaceOp.PAUSE)
        script.command(at - number + 300, flow, PaceOp.RESUME)
    cycle, _, _ = play(script, pauses[-1] + 200)
    for at in pauses:
        assert np.count_nonzero((cycle > at) & (cycle < at + 200)) <= most, f"cycle {at}"
        assert set(np.diff(cycle[(cycle > at - 130) & (cycle <= at)])) == {gap}
