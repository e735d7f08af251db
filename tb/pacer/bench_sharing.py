"""A busy line: priorities and weights."""

import random

import cocotb

from lightpace.defs.pacer.commands import PaceOp
from lightpace.defs.pacer.settings import LATENCY_CYCLES
from tb.pacer.rig import SETTINGS, TIMEOUT, Rig


async def busy_rig(dut, **options):
    rig = await Rig.start(dut, burst=4096, **options)
    await rig.set_line_rate(100e9)
    return rig


@cocotb.test(**TIMEOUT)
async def priorities_are_strict(dut):
    rig = await busy_rig(dut)
    flows = random.sample(range(SETTINGS.flows), 8)
    for priority, flow in enumerate(flows):
        await rig.set_share(flow, priority=priority)
    rig.offer_in_turn(flows, 12)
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
    rig.offer_in_turn(range(1, 50), 2, 4096)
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
    rig.offer_in_turn(range(1, 50), 4)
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
