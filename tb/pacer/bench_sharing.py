"""A busy line: priorities, weights, and rates that change."""

import random

import cocotb
import numpy as np

from lightpace.defs.pacer.commands import PaceOp
from lightpace.defs.pacer.cost import cost_of
from lightpace.defs.pacer.settings import LATENCY_CYCLES
from tb.lib.axil import on_host
from tb.pacer.rig import SETTINGS, TIMEOUT, Rig, rate_for_gap

FRAME = 1476


async def busy_rig(dut, **options):
    rig = await Rig.start(dut, burst=4096, **options)
    await rig.set_line_rate(100e9)
    return rig


def offer_in_turn(rig, flows, count, length=FRAME):
    for flow in [*flows] * count:
        rig.offer(flow, length)


@cocotb.test(**TIMEOUT)
async def priorities_are_strict(dut):
    rig = await busy_rig(dut)
    flows = random.sample(range(SETTINGS.flows), 8)
    for priority, flow in enumerate(flows):
        await rig.set_share(flow, priority=priority)
    offer_in_turn(rig, flows, 12)
    await rig.drain()
    await rig.check_against_model()
    order = [flows.index(seen.flow) for seen in rig.left[6:]]
    assert order == sorted(order, reverse=True)


@cocotb.test(**TIMEOUT)
async def weights_share_the_line_by_bytes(dut):
    rig = await busy_rig(dut)
    lengths = {1: 4096, 2: 1000, 5: 2500}
    for weight, length in lengths.items():
        await rig.set_share(weight, weight=weight)
        rig.offer(weight, length, count=100)
    await rig.until_left(130)
    for weight, length in lengths.items():
        sent = (length + 24) * sum(seen.flow == weight for seen in rig.left[30:130])
        fair = sum(seen.length + 24 for seen in rig.left[30:130]) * weight / sum(lengths)
        assert abs(sent - fair) < 4608 * weight + 4120


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(held_by=["line", "output"])
async def an_urgent_message_passes_a_crowd(dut, held_by):
    rig = await Rig.start(dut, ready=1 if held_by == "line" else 0.03)
    await rig.set_line_rate(100e9 * (held_by == "line"))
    await rig.set_share(0, priority=7)
    offer_in_turn(rig, range(1, 50), 2, 4096)
    for _ in range(5):
        await rig.wait(random.randrange(250, 400))
        rig.offer(0)
    await rig.wait(500)
    for taken in (seen for seen in rig.taken if seen.flow == 0):
        (left,) = (seen.cycle for seen in rig.left if seen.tag == taken.tag)
        passed = [s for s in rig.left if taken.cycle + LATENCY_CYCLES + 30 < s.cycle < left]
        assert len(passed) <= (1 if held_by == "line" else 3)


@cocotb.test(**TIMEOUT)
async def a_starved_flow_follows_its_new_priority(dut):
    rig = await busy_rig(dut)
    for flow in range(1, 50):
        rig.command(flow, PaceOp.PRIORITY, 3)
    await rig.wait(60)
    offer_in_turn(rig, range(1, 50), 4)
    rig.offer(0)
    await rig.wait(1200)
    assert not len(rig.cycles_of(0))
    rig.command(0, PaceOp.PRIORITY, 4)
    await rig.wait(300)
    assert len(rig.cycles_of(0)) == 1
    await rig.drain()
    await rig.check_each_once_in_order()


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(load=[0.5, 2, 10])
async def a_random_mix_keeps_to_the_model(dut, load):
    rig = await busy_rig(dut)
    flows = random.sample(range(SETTINGS.flows), 6)
    for flow in flows:
        await rig.set_rate(flow, load * random.uniform(5e9, 28e9))
        await rig.set_share(flow, random.choice([0, 0, 0, 5]), random.randint(1, 4))
    for flow in flows:
        rig.offer(flow, random.choice([64, 200, 700]), count=100)
    for _ in range(6):
        await rig.wait(300)
        rig.change_rate(random.choice(flows), load * random.uniform(5e9, 28e9))
    await rig.drain()
    await rig.check_against_model()


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(kind=["rate", "gap", "default"])
async def the_rest_of_a_gap_is_scaled_to_a_new_pace(dut, kind):
    """From waits in the wheel and beyond it, to longer and shorter ones."""
    rig = await Rig.start(dut)

    async def set_pace(flow, gap):
        if kind == "default":
            await on_host(rig.driver.set_default_rate, rate_for_gap(gap, 1476))
        elif kind == "rate":
            rig.command(flow, PaceOp.RATE, cost_of(rate_for_gap(gap, 1476), SETTINGS.clock))
        else:
            rig.command(flow, PaceOp.GAP, gap)
        await rig.wait(2)

    for flow, (before, after) in enumerate(
        [(900, 400), (900, 10**6), (10**7, 600), (10**5, 10**7)]
    ):
        await set_pace(flow, before)
        await rig.rest(200 + SETTINGS.flows)
        rig.offer(flow, 1476, count=3)
        await rig.until_left(3 * flow + 1)
        await rig.rest(before // 4)
        await set_pace(flow, after)
        first, changed = rig.cycles_of(flow)[0], rig.cycle
        await rig.drain(jumping=True)
        _, second, third = rig.cycles_of(flow)
        seen = [changed, changed + 64]
        bounds = sorted(cycle + (first + before - cycle) * after / before for cycle in seen)
        assert bounds[0] - 2 <= second <= bounds[1] + 2
        assert abs(third - second - after) <= 1 + 2e-6 * after


@cocotb.test(**TIMEOUT)
async def a_command_at_any_moment_wakes_its_flow(dut):
    """It races with the ticket: in the pipeline, being parked, and at rest."""
    rig = await Rig.start(dut)
    for delay in [*range(15, 45), 200]:
        flow, gap = delay % 16, random.choice([1500, 10**6])
        rig.command(flow, PaceOp.GAP, gap)
        rig.offer(flow, count=2)
        await rig.wait(delay)
        rig.command(flow, PaceOp.GAP, 0)
        await rig.wait(64)
        assert len(rig.left) == rig.offered, f"after {delay} cycles of {gap}"
        await rig.rest(2000)


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(later=[1500, 10**8])
async def an_earlier_hold_wakes_a_flow_and_its_neighbours_wait_on(dut, later):
    rig = await Rig.start(dut)
    start = rig.cycle
    for flow in range(3):
        rig.command(flow, PaceOp.NOT_BEFORE, (rig.origin + start + later) % 2**32)
    await rig.wait(5)
    offer_in_turn(rig, range(3), 1)
    await rig.wait(150)
    rig.command(1, PaceOp.NOT_BEFORE, (rig.origin + start + 400) % 2**32)
    await rig.drain(jumping=True)
    assert [(seen.flow == 1, seen.cycle - start >= later) for seen in rig.left] == [
        (True, False),
        (False, True),
        (False, True),
    ]
    assert rig.cycles_of(1)[0] == start + 400


@cocotb.test(**TIMEOUT)
async def a_flow_can_be_read_back_whatever_it_is_doing(dut):
    rig = await Rig.start(dut)
    rate = await on_host(rig.driver.set_rate, 1, rate_for_gap(5000))
    await rig.set_share(1, priority=6, weight=200)
    rig.command(2, PaceOp.PAUSE)
    rig.command(3, PaceOp.GAP, 77)
    rig.command(3, PaceOp.NOT_BEFORE, (rig.origin + rig.cycle + 9000) % 2**32)
    await rig.wait(8)
    offer_in_turn(rig, (1, 2, 3), 4, 60)
    rig.offer(4, count=400)
    await rig.wait(80)
    flat_out, paced, paused, held, empty = [
        await on_host(rig.driver.inspect, flow) for flow in (4, 1, 2, 3, 5)
    ]
    assert 0 < flat_out.backlog < 100 and flat_out.waits_for == "line"
    assert (paced.rate_bps, paced.priority, paced.weight, paced.backlog) == (rate, 6, 200, 3)
    assert 5000 - 400 < paced.wait_cycles < 5000 - 60 and paced.waits_for == "pace"
    assert (paused.backlog, paused.mode, paused.waits_for) == (4, "default", "resume")
    assert (held.gap_cycles, held.waits_for) == (77, "hold") and 8500 < held.wait_cycles < 8900
    assert (empty.backlog, empty.weight, empty.waits_for) == (0, 1, "descriptors")
    rig.command(2, PaceOp.RESUME)
    await rig.drain(jumping=True)
    await rig.check_each_once_in_order()
    assert np.diff(rig.cycles_of(1)).tolist() == [5000] * 3
