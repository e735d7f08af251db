"""What must make no difference to any departure's cycle.

The model allows the choice among ready flows some slack, and a fault can hide in that. But no flow
number, priority or time is special, so two runs that differ only in those must agree exactly.
"""

from dataclasses import replace

import numpy as np
import pytest

from lightpace.defs.pacer.commands import PRIORITIES, PaceOp
from lightpace.defs.pacer.settings import TIME_BITS
from tb.pacer.script import FLOWS, START, Script, new_pacer, play

pytestmark = pytest.mark.slow

CYCLES = 8000
BUSY_FROM = START + 100
WHEEL_TURN_CYCLES = 1024
_LENGTHS = [(60, 61), (60, 300), (200, 700), (1000, 1515), (60, 1515), (3000, 9000)]
_OUTPUTS = {
    "free": [{}],
    "line": [{"line_rate": rate} for rate in (50e9, 100e9, 100e9, 400e9)],
    "stalling": [{"port_rate": rate} for rate in (50e9, 100e9, 200e9)],
}


def random_script(random, output, priorities):
    """Paced and unpaced flows, backlogged or in messages, whose commands come in bunches."""
    script = Script(**random.choice(_OUTPUTS[output]), burst=random.choice([0, 4096, 4096, 20_000]))
    flows = random.choice([2, 3, 5, 8, FLOWS])
    load = random.choice([0.5, 0.9, 1.0, 1.5, 4])
    capacity = script.line_rate or min(script.port_rate, 400e9)

    def rate():
        return np.clip(load * capacity / flows * np.exp(random.normal()), 1e8, 800e9)

    unpaced = random.choice([0, 0.3, 0.8])
    for flow in range(flows):
        script.offer(START, flow)  # a first run goes by whatever forecast the reset left
        script.set_rate(0, flow, rate() * (random.random() >= unpaced))
        script.command(0, flow, PaceOp.PRIORITY, random.choice(priorities))
        script.command(0, flow, PaceOp.WEIGHT, random.choice([1, 1, 2, 3]))
        low, high = _LENGTHS[random.integers(2 if output == "free" else len(_LENGTHS))]
        lengths, depth = random.integers(low, high, 50), random.integers(1, 96 // flows + 1)
        if random.random() < 0.7:
            script.backlog(flow, lengths, min(depth, 36), BUSY_FROM + random.integers(500))
        else:
            script.backlog(flow, lengths, 0, refills=0)
            for cycle in random.integers(BUSY_FROM, CYCLES, 30):
                script.offer(cycle, flow, random.integers(1, depth + 1))
    for cycle in random.integers(BUSY_FROM, CYCLES, random.choice([0, 10, 100])):
        for at in cycle + random.integers(8, size=random.integers(1, 4)):
            flow, wait = random.integers(flows), random.integers(200)
            match random.integers(6):
                case 0:
                    script.command(at, flow, PaceOp.PAUSE)
                    script.command(at + 8 + wait, flow, PaceOp.RESUME)
                case 1:
                    script.command(at, flow, PaceOp.NOT_BEFORE, at + wait)
                case 2:
                    script.command(at, flow, PaceOp.PRIORITY, random.choice(priorities))
                case 3:
                    script.command(at, flow, PaceOp.GAP, wait // 4)
                case _:
                    script.set_rate(at, flow, rate())
    return script


def washed_pacer(junk_seed=1):
    """Every node of its pool has held a short frame: the one behind a list enters a forecast."""
    script, sim = Script(), new_pacer(junk_seed)
    for flow in range(FLOWS):
        script.backlog(flow, 60, 7)
    play(script, 600, sim=sim)
    return sim


def other_names(random):
    """Flow 0 keeps its own, as it counts as having claimed the line until another does."""
    return [0, *1 + random.permutation(FLOWS - 1)]


def with_priorities(script, new):
    commands = [
        (cycle, flow, op, new.get(value, value) if op == PaceOp.PRIORITY else value)
        for cycle, flow, op, value in script.commands
    ]
    return replace(script, commands=commands)


def assert_same(wanted, found, what):
    assert len(wanted[0]) > 20
    wanted, found = np.transpose(wanted), np.transpose(found)
    if not np.array_equal(wanted, found):
        pairs = zip([*wanted.tolist(), None], [*found.tolist(), None], strict=False)
        one, other = next(pair for pair in pairs if pair[0] != pair[1])
        raise AssertionError(f"{what}: (cycle, flow, bytes) is {other}, not {one}")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("output", _OUTPUTS)
def test_flow_numbers_priority_numbers_the_time_and_the_past_make_no_difference(output, seed):
    """The second run has other junk in its RAM, and begins with a reset in heavy traffic."""
    random = np.random.default_rng([seed, len(output)])
    for number in range(6):
        # The ends keep their numbers: 0 has less of the pool, and a re-sorting ranks as 7.
        count, ends = random.choice([1, 1, 2, 3]), random.permutation([0, PRIORITIES - 1])
        first, second = (np.sort(random.permutation(PRIORITIES - 2)[:count]) + 1 for _ in range(2))
        script = random_script(random, output, [*first, *ends[: random.choice([0, 0, 1, 2])]])
        wanted = play(script, CYCLES, sim=washed_pacer())

        used = washed_pacer(junk_seed=2 + number)
        past = random_script(random, random.choice([*_OUTPUTS]), range(PRIORITIES))
        past.lengths[:] = 60
        play(past, random.integers(700, 1500), sim=used)
        wrap = int(random.integers(1 << TIME_BITS)) << int(random.integers(10, TIME_BITS + 1))
        now = wrap - WHEEL_TURN_CYCLES * int(random.integers(CYCLES // WHEEL_TURN_CYCLES))
        renamed = with_priorities(script, dict(zip(first, second, strict=True)))
        found = play(renamed, CYCLES, sim=used, now=now, names=other_names(random))
        assert_same(wanted, found, f"script {number}")


@pytest.mark.parametrize("seed", range(4))
def test_fast_flows_leave_alike_whichever_cycle_they_begin_in(seed):
    """Their waits are too short for the wheel, whose buckets are at fixed times."""
    random = np.random.default_rng(seed)
    for number in range(10):
        flows = random.choice([2, 3, 4, 8, FLOWS])
        script = Script(burst=random.choice([0, 1000, 4096]))
        shares = np.exp(random.uniform(0, random.choice([0.7, 3]), flows))
        shares *= random.choice([0.3, 0.6, 0.9, 1.2]) / shares.sum()
        for flow, share in enumerate(np.maximum(shares, 1 / 55)):
            script.set_rate(0, flow, share * 84 * 8 * 250e6)
            script.backlog(flow, 60, min(96 // flows, 36))
        now = int(random.integers(1 << TIME_BITS))
        found = play(script, 3000, sim=washed_pacer(), now=now, names=other_names(random))
        assert_same(play(script, 3000, sim=washed_pacer()), found, f"script {number}")
