"""Descriptors that carry their own times."""

import random

import cocotb
import numpy as np

from lightpace.defs.pacer.settings import LATENCY_CYCLES
from tb.pacer.rig import TIMEOUT, Rig, rate_for_gap


@cocotb.test(**TIMEOUT)
async def one_flow_leaves_on_its_times_to_the_cycle(dut):
    rig = await Rig.start(dut)
    gaps = [100, 1, 1, 2, 7, 31, 32, 33, 60, 63, 64, 65, 70, 100, 1500, 10**6, 1 << 31, 5 << 32, 3]
    times = rig.cycle + np.cumsum(gaps)
    for time in times:
        rig.offer(3, time=int(time))
    await rig.drain(jumping=True)
    assert list(rig.cycles_of(3)) == list(times)


@cocotb.test(**TIMEOUT)
async def a_time_in_the_past_adds_nothing_and_the_rate_still_holds(dut):
    rig = await Rig.start(dut)
    await rig.set_rate(1, rate_for_gap(200))
    start = rig.cycle
    for time in (-(1 << 50), 0, 1000, 1001):
        rig.offer(1, time=start + time)
    await rig.drain()
    first = rig.taken[0].cycle + LATENCY_CYCLES
    assert list(rig.cycles_of(1)) == [first, first + 200, start + 1000, start + 1200]


@cocotb.test(**TIMEOUT)
async def many_flows_on_a_line_are_never_early_and_soon_after(dut):
    rig = await Rig.start(dut)
    await rig.set_line_rate(100e9)
    times = sorted(rig.cycle + 120 + random.randrange(2500) for _ in range(70))
    for time in times:
        rig.offer(random.randrange(16), random.randrange(60, 500), time=time)
    await rig.drain()
    await rig.check_each_once_in_order()
    lateness = [seen.cycle - times[seen.tag] for seen in rig.left]
    assert len(lateness) == len(times) and min(lateness) >= 0 and max(lateness) < 100


@cocotb.test(**TIMEOUT)
async def time_zero_is_no_time_whatever_the_clock_says(dut):
    rig = await Rig.start(dut, origin=random.randrange(1 << 55, 1 << 56))
    rig.offer(2, time=-rig.origin)
    await rig.drain()
    assert rig.left[0].cycle == rig.taken[0].cycle + LATENCY_CYCLES
