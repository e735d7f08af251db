import random

import cocotb
import numpy as np

from lightpace.hdl.pacer.core import Pacer
from tb.lib.axil import on_host
from tb.lib.dut import note_error
from tb.pacer.rig import ORDINARY_POOL, SETTINGS, TIMEOUT, Rig, rate_for_gap


@cocotb.test(**TIMEOUT)
async def unconfigured_flows_pass_at_one_a_cycle(dut):
    rig = await Rig.start(dut)
    for flow in [3] * 60 + list(range(16)):
        rig.offer(flow, length=random.randrange(1 << 16))
    await rig.drain()
    await rig.check_against_model()
    assert rig.left[0].cycle - rig.taken[0].cycle == Pacer.LATENCY
    assert (np.diff(rig.cycles_of(3)[:45]) == 1).all()


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(gap=[1.68, 7.3, 31.4, 33.1, 63.5, 66.6, 300.7, 1023.5, 1100.2])
async def gaps_are_exact_through_every_tier(dut, gap):
    rig = await Rig.start(dut)
    await rig.set_rate(5, rate_for_gap(gap))
    rig.offer(5, count=min(int(3000 / gap) + 2, SETTINGS.flow_cap))
    await rig.drain()
    await rig.check_against_model()
    drift = rig.cycles_of(5) - rig.cycles_of(5)[0] - gap * np.arange(len(rig.left))
    assert np.abs(drift).max() < 1.001
    note_error(np.abs(drift).max(), "cycles")


@cocotb.test(**TIMEOUT)
async def flows_due_cycles_apart_leave_in_order_of_time(dut):
    rig = await Rig.start(dut)
    gaps = [400 - 2 * flow for flow in range(6)]  # the flows pass each other without meeting
    for flow, gap in enumerate(gaps):
        await rig.set_rate(flow, rate_for_gap(gap) * (1 - 1e-6))
    for _ in range(3):
        for flow in range(6):
            rig.offer(flow)
    await rig.drain()
    assert [set(np.diff(rig.cycles_of(flow))) for flow in range(6)] == [{gap} for gap in gaps]


@cocotb.test(**TIMEOUT)
@cocotb.parametrize((("burst", "line"), [(0, 0), (4096, 0), (0, 100e9), (1500, 25e9)]))
async def random_traffic_keeps_to_the_model(dut, burst, line):
    rig = await Rig.start(dut, offer=random.choice([1, 0.5]), burst=burst)
    await rig.set_line_rate(line)
    flows = random.sample(range(SETTINGS.flows), 12)
    for flow in flows[1:]:
        await rig.set_rate(flow, 10 ** random.uniform(9.5, 11.9))
    for _ in range(120):
        length = random.choice([0, 59, 60, 61, random.randrange(1515)])
        rig.offer(random.choice(flows), length, count=random.choice([1, 1, 2, 9]))
        await rig.wait(random.choice([1, 1, 5, 30, 150]))
    await rig.drain()
    await rig.check_against_model()


@cocotb.test(**TIMEOUT)
@cocotb.parametrize((("offer", "ready"), [(1, 0.2), (0.3, 0.9), (0.6, 0.6)]))
async def stalls_lose_nothing(dut, offer, ready):
    rig = await Rig.start(dut, offer=offer, ready=ready, burst=200)
    for flow in range(0, 16, 2):
        await rig.set_rate(flow, rate_for_gap(random.uniform(1, 90)))
    for _ in range(300):
        rig.offer(random.randrange(16), count=random.choice([1, 1, 4]))
    await rig.drain()
    await rig.check_each_once_in_order()


@cocotb.test(**TIMEOUT)
async def a_stall_earns_no_more_than_the_burst(dut):
    rig = await Rig.start(dut, ready=0, burst=3 * 84)
    await rig.set_rate(1, rate_for_gap(20))
    rig.offer(1, count=20)
    await rig.wait(600)
    rig.output.chance = 1
    await rig.drain()
    # Two that waited at the output, the burst, and the one that is due.
    assert sum(rig.cycles_of(1) < rig.cycles_of(1)[0] + 20) == 2 + 3 + 1


@cocotb.test(**TIMEOUT)
async def full_flows_are_refused_and_shut_nobody_out(dut):
    rig = await Rig.start(dut)
    for flow in range(3):
        await on_host(rig.driver.pause, flow)
        rig.offer(flow, count=SETTINGS.flow_cap + 5)
    rig.offer(9)
    await rig.wait(250)
    assert [seen.flow for seen in rig.left] == [9]
    counters = await on_host(rig.driver.counters)
    queued = [SETTINGS.flow_cap + 5 - sum(seen.flow == n for seen in rig.refused) for n in range(3)]
    assert queued[0] == SETTINGS.flow_cap and counters["refused_cap"] == 5
    for flow in (1, 2):  # each takes half of what is left, as counted three offers earlier
        assert 0 <= queued[flow] - (ORDINARY_POOL - sum(queued[:flow])) / 2 <= 2.5
    for flow in range(3):
        await on_host(rig.driver.resume, flow)
    await rig.drain()
    await rig.check_each_once_in_order()


@cocotb.test(**TIMEOUT)
async def overload_starves_no_flow(dut):
    rig = await Rig.start(dut, burst=4096)
    await rig.set_line_rate(25e9)
    await rig.set_rate(15, rate_for_gap(500))
    rig.offer(15, count=5)
    for _ in range(400):
        rig.offer(random.randrange(4), length=100)
        await rig.wait(8)
    await rig.drain()
    await rig.check_against_model()
    assert rig.cycles_of(15)[-1] - rig.taken[0].cycle < 2500


@cocotb.test(**TIMEOUT)
async def reset_forgets_everything(dut):
    rig = await Rig.start(dut)
    for flow in range(16):
        await rig.set_rate(flow, rate_for_gap(3 * 2**flow))
        rig.offer(flow, count=4)
    await on_host(rig.driver.pause, 2)
    await rig.reset()
    for flow in list(range(16)) * 3:
        rig.offer(flow)
    await rig.drain()
    await rig.wait(1200)
    await rig.check_against_model()
