"""Waits of every size, which jumps of ``now`` make quick, crowded moments, and sudden resets."""

import random
from itertools import accumulate

import cocotb
import numpy as np

from lightpace.defs.ethernet import wire_bytes
from lightpace.defs.pacer.commands import VALUE_BITS, PaceOp
from lightpace.defs.pacer.cost import FINE_FRACTION_BITS
from lightpace.defs.pacer.settings import BURST_BITS, LATENCY_CYCLES, LENGTH_BITS, TIME_BITS
from tb.lib.axil import on_host
from tb.pacer.rig import ORDINARY_POOL, SETTINGS, TIMEOUT, Rig, rate_for_gap

FLOWS = range(SETTINGS.flows)


def of_length(bits):
    return 1 << bits - 1 | random.getrandbits(bits - 1)


def hold(rig, flow, cycle):
    rig.command(flow, PaceOp.NOT_BEFORE, (rig.origin + cycle) % (1 << VALUE_BITS))


@cocotb.test(**TIMEOUT)
async def gaps_and_holds_of_every_size_are_exact(dut):
    rig = await Rig.start(dut)
    for bits in range(7, VALUE_BITS + 1):
        flow, gap = bits % SETTINGS.flows, of_length(bits)
        first = rig.cycle + of_length(min(bits, VALUE_BITS - 1))
        rig.command(flow, PaceOp.GAP, gap)
        hold(rig, flow, first)
        await rig.wait(3)
        rig.offer(flow, count=3)
        await rig.drain(jumping=True)
        assert list(rig.cycles_of(flow)[-3:] - first) == [0, gap, 2 * gap]
        await rig.rest(of_length(TIME_BITS - 2))


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(line=[False, True])
async def any_rate_length_and_burst_keep_to_the_model(dut, line):
    """One flow at a time, so that every departure is held to the cycle."""
    rig = await Rig.start(dut)
    for flow in FLOWS:
        rig.burst = of_length(random.randint(1, BURST_BITS))
        await on_host(rig.driver.set_burst, rig.burst)
        await rig.set_rate(flow, 10 ** random.uniform(5.01, 11.9))
        await rig.set_line_rate(line and 10 ** random.uniform(7.01, 11))
        for _ in range(4):
            rig.offer(flow, of_length(random.choice([LENGTH_BITS, random.randint(5, LENGTH_BITS)])))
        await rig.drain(jumping=True)
        await rig.check_against_model()
        await rig.rest(1 << 33)
        rig.forget_departures()


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(line=[False, True])
async def every_bit_of_a_gaps_fraction_is_carried(dut, line):
    """The gaps add up to the least step above or below a whole cycle, so any error shows."""
    rig, whole = await Rig.start(dut), 1 << FINE_FRACTION_BITS
    for flow in FLOWS:
        lengths = [2 * random.randrange(30, 700) + is_odd for is_odd in (1, 0, 0, 0, 0)]
        totals = list(accumulate(map(wire_bytes, lengths[:-1]), initial=0))
        cost = whole + (-1) ** flow * pow(totals[-1], -1, whole) % whole
        if line:
            await on_host(rig.driver.write, "line_cost", cost)
        else:
            rig.command(flow, PaceOp.RATE, cost)
        hold(rig, flow, first := rig.cycle + 100)
        await rig.wait(3)
        for length in lengths:
            rig.offer(flow, length)
        await rig.drain(jumping=True)
        assert list(rig.cycles_of(flow) - first) == [cost * total // whole for total in totals]
        await rig.rest(4000)


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(slowest=[1e5, 1e8, 2e9])
async def slow_and_fast_flows_together_keep_to_the_model(dut, slowest):
    rig = await Rig.start(dut, burst=random.choice([0, 3000]))
    for flow in FLOWS:
        await rig.set_rate(flow, 1.01 * slowest * 100 ** random.random())
    for _ in range(70):
        rig.offer(random.choice(FLOWS), random.randrange(1500), count=random.choice([1, 1, 3]))
        await rig.rest(random.choice([1, 1, round(1e11 / slowest)]))
    await rig.drain(jumping=True)
    await rig.check_against_model()


@cocotb.test(**TIMEOUT)
async def no_rest_brings_back_an_old_wait_or_changes_the_burst(dut):
    rig = await Rig.start(dut, burst=2 * 84)
    await rig.set_rate(3, rate_for_gap(64))
    for bits in range(VALUE_BITS - 1, TIME_BITS - 1):
        hold(rig, 3, rig.cycle + 100)
        await rig.rest((1 << bits) - 20)
        rig.offer(3, count=4)
        await rig.drain()
        waits = rig.cycles_of(3)[-4:] - rig.taken[-4].cycle - LATENCY_CYCLES
        assert list(waits) == [0, 1, 2, 64], f"after 2**{bits} cycles"


@cocotb.test(**TIMEOUT)
@cocotb.parametrize((("offer", "ready"), [(1, 1), (0.6, 1), (0.4, 1), (1, 0.3)]))
async def flows_due_at_nearly_one_time_are_neither_early_nor_forgotten(dut, offer, ready):
    rig = await Rig.start(dut, offer=offer, ready=ready)
    for wait in (140, 200, 400, 1500, 70_000):
        for spread in (1, 8, 40):
            due = {flow: rig.cycle + wait + random.randrange(spread) for flow in FLOWS}
            for flow in FLOWS:
                hold(rig, flow, due[flow])
            await rig.wait(len(FLOWS))
            for flow in random.sample(FLOWS, len(FLOWS)):
                rig.offer(flow)
            await rig.drain(jumping=True)
            lateness = np.array([rig.cycles_of(flow)[-1] - due[flow] for flow in FLOWS])
            assert lateness.min() >= 0
            assert ready < 1 or lateness.max() < 64
    await rig.check_each_once_in_order()


@cocotb.test(**TIMEOUT)
async def the_whole_pool_is_there_to_fill_again_and_again(dut):
    rig = await Rig.start(dut)
    for _ in range(6):
        accepted = len(rig.left)
        for flow in FLOWS:
            rig.command(flow, PaceOp.PAUSE)
        await rig.wait(3 * len(FLOWS))
        for flow in [*FLOWS] * 9:
            rig.offer(flow)
        await rig.wait(10 * len(FLOWS))
        for flow in FLOWS:
            rig.command(flow, PaceOp.RESUME)
        await rig.drain()
        assert len(rig.left) - accepted >= ORDINARY_POOL - 4
        rig.offer(0, count=random.randrange(16))
        await rig.drain()
    await rig.check_each_once_in_order()


@cocotb.test(**TIMEOUT)
async def the_last_free_nodes_go_round_and_round(dut):
    rig = await Rig.start(dut)
    *stuck, moving = FLOWS
    for flow in stuck:
        rig.command(flow, PaceOp.PAUSE)
    await rig.wait(3 * len(FLOWS))
    for flow in stuck:  # the first take the shared pool, and the rest the reserve
        rig.offer(flow, count=SETTINGS.flow_cap)
    for count in range(1, 150):
        rig.offer(moving, random.randrange(60, 1500))
        await rig.until_left(count)
        await rig.wait(10)
    for flow in stuck:
        rig.command(flow, PaceOp.RESUME)
    await rig.drain()
    await rig.check_each_once_in_order()


@cocotb.test(**TIMEOUT)
async def a_short_reset_in_heavy_traffic_leaves_nothing_behind(dut):
    rig = await Rig.start(dut)
    for _ in range(14):
        rig.output.chance = random.choice([1, 1, 0.3, 0])
        await rig.set_line_rate(random.choice([0, 0, 1e9]))
        for flow in FLOWS:
            rig.command(flow, PaceOp.GAP, random.choice([0, 3, 30, 50, 150, 3000]))
        for _ in range(200):
            flow = random.choice(FLOWS)
            rig.offer(flow)
            rig.command(flow, random.choice([PaceOp.PAUSE, *[PaceOp.RESUME] * 4]))
        await rig.wait(random.randrange(30, 200))
        await rig.reset(cycles=1)
        rig.output.chance = 1
        for flow in [*FLOWS, *FLOWS]:
            rig.offer(flow)
        await rig.drain()
        await rig.check_against_model()
        assert dut.idle.value and not rig.refused
