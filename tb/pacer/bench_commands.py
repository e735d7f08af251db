import random

import cocotb
import numpy as np

from lightpace.defs.pacer.commands import PaceOp
from lightpace.defs.pacer.cost import cost_of
from tb.lib.axil import on_host
from tb.pacer.rig import ORDINARY_POOL, SETTINGS, TIMEOUT, Rig, rate_for_gap


@cocotb.test(**TIMEOUT)
async def a_change_of_kind_begins_a_whole_new_gap(dut):
    rig = await Rig.start(dut)
    await on_host(rig.driver.set_default_rate, rate_for_gap(3000))
    rig.offer(7, count=7)
    changes = [
        (PaceOp.GAP, 177),
        (PaceOp.RATE, cost_of(rate_for_gap(450), SETTINGS.clock)),
        (PaceOp.GAP, 300),
    ]
    for index, (op, value) in enumerate(changes):
        await rig.until_left(2 * index + 1)
        rig.command(7, op, value)
    await rig.drain()
    gaps = np.diff(rig.cycles_of(7))
    assert list(gaps[1::2]) == [177, 450, 300]
    assert all(0 <= longer <= 64 for longer in gaps[::2] - gaps[1::2])


@cocotb.test(**TIMEOUT)
async def a_flow_in_full_flight_follows_a_change(dut):
    rig = await Rig.start(dut)
    await on_host(rig.driver.set_gap, 2, 2)
    rig.offer(2, length=9000, count=38)
    await rig.until_left(4)
    rig.command(2, PaceOp.GAP, 5)
    await rig.drain()
    gaps = list(np.diff(rig.cycles_of(2)))
    assert gaps == sorted(gaps) and set(gaps[:4]) == {2} and set(gaps[4 + 17 :]) == {5}


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(wait=[-500, 60, 90, 400, 2500])
async def not_before_holds_to_the_cycle(dut, wait):
    rig = await Rig.start(dut)
    await on_host(rig.driver.set_gap, 4, 50)
    time = rig.cycle + wait
    rig.command(4, PaceOp.NOT_BEFORE, (rig.origin + time) % 2**32)
    await rig.wait(2)
    rig.offer(4, count=2)
    rig.offer(6)
    await rig.drain()
    first = max(time, rig.taken[0].cycle + 25)
    assert list(rig.cycles_of(4)) == [first, first + 50]
    assert rig.cycles_of(6)[0] <= rig.taken[2].cycle + 26


@cocotb.test(**TIMEOUT)
async def not_before_stops_a_flow_in_full_flight(dut):
    rig = await Rig.start(dut)
    await on_host(rig.driver.set_gap, 4, 3)
    rig.offer(4, count=38)
    await rig.until_left(2)
    time = rig.cycle + 300
    await on_host(rig.driver.hold_until, 4, rig.origin + time)
    await rig.drain()
    later = rig.cycles_of(4)[rig.cycles_of(4) > time - 200]
    assert len(later) > 10 and list(later) == list(range(time, time + 3 * len(later), 3))


@cocotb.test(**TIMEOUT)
async def pause_holds_one_flow_until_resumed(dut):
    rig = await Rig.start(dut)
    for flow in (1, 2):
        await on_host(rig.driver.set_gap, flow, 70)
        rig.offer(flow, count=8)
    await rig.until_left(4)
    rig.command(1, PaceOp.PAUSE)
    await rig.wait(700)
    assert (len(rig.cycles_of(1)), len(rig.cycles_of(2))) == (2, 8)
    rig.command(1, PaceOp.RESUME)
    await rig.drain()
    await rig.check_each_once_in_order()
    assert set(np.diff(rig.cycles_of(1)[2:])) == {70}


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(flows=[1, 3, 16])
async def a_storm_of_commands_loses_nothing(dut, flows):
    """Arrivals, pauses and resumes race with tickets that are being retired."""
    rig = await Rig.start(dut, ready=0.9, burst=100)
    for _ in range(900):
        flow = random.randrange(flows)
        op = random.choice([*PaceOp, PaceOp.RESUME, PaceOp.RESUME])
        soon = (rig.origin + rig.cycle + random.randrange(-20, 80)) % 2**32
        value = {PaceOp.RATE: random.getrandbits(26), PaceOp.NOT_BEFORE: soon}
        value[PaceOp.PRIORITY] = random.randrange(8)
        rig.command(flow, op, value.get(op, random.randrange(40)))
        rig.offer(random.randrange(flows), count=random.random() < 0.3)
        await rig.wait(random.randrange(1, 8))
    for flow in range(flows):
        await on_host(rig.driver.resume, flow)
    await rig.drain()
    await rig.check_each_once_in_order()


@cocotb.test(**TIMEOUT)
async def an_arrival_at_any_moment_of_a_retirement_is_served(dut):
    rig = await Rig.start(dut)
    for delay in range(18, 40):
        rig.offer(8)
        await rig.wait(delay)
        rig.offer(8)
        await rig.drain()
    await rig.check_against_model()


@cocotb.test(**TIMEOUT)
async def bad_commands_are_counted_and_change_nothing(dut):
    rig = await Rig.start(dut)
    for op, value in ((PaceOp.PRIORITY, 8), (PaceOp.WEIGHT, 0), (PaceOp.WEIGHT, 257)):
        rig.command(0, op, value)
    await on_host(rig.driver.write, "inspect", SETTINGS.table_depth)
    await on_host(rig.driver.write, "command", flow=SETTINGS.table_depth, op=PaceOp.PAUSE)
    rig.offer(0, count=3)
    await rig.drain()
    await rig.check_against_model()
    assert await on_host(rig.driver.read, "bad_commands") == 5
    state = await on_host(rig.driver.inspect, 0)
    assert (state.priority, state.weight, state.paused) == (0, 1, False)


@cocotb.test(**TIMEOUT)
async def the_cap_can_be_lowered_under_a_backlog(dut):
    rig = await Rig.start(dut)
    await on_host(rig.driver.pause, 0)
    rig.offer(0, count=10)
    await rig.wait(20)
    await on_host(rig.driver.set_flow_cap, 2)
    for flow in (0, 1):
        rig.offer(flow, count=3)
    await on_host(rig.driver.resume, 0)
    await rig.drain()
    assert [seen.tag for seen in rig.refused] == [10, 11, 12, 15]


@cocotb.test(**TIMEOUT)
async def any_cap_is_exact_however_many_have_left(dut):
    rig = await Rig.start(dut)
    for _ in range(24):
        cap, refused = random.randint(1, SETTINGS.flow_cap), len(rig.refused)
        await on_host(rig.driver.set_flow_cap, cap)
        await on_host(rig.driver.pause, 7)
        rig.offer(7, count=cap + 3)
        await rig.wait(cap + 30)
        assert len(rig.refused) - refused == 3, f"cap {cap}, after {len(rig.left)} departures"
        await on_host(rig.driver.resume, 7)
        await rig.drain()
    await rig.check_each_once_in_order()


@cocotb.test(**TIMEOUT)
async def no_flow_queues_more_than_is_still_free(dut):
    rig = await Rig.start(dut)
    for held in random.sample(range(22, SETTINGS.flow_cap), 8):
        for flow in (0, 1):
            await on_host(rig.driver.pause, flow)
        rig.offer(0, count=held)
        await rig.wait(held + 10)
        refused, queued = len(rig.refused), -1
        while len(rig.refused) == refused:  # one at a time, so that each sees the pool as it is
            rig.offer(1)
            queued += 1
            await rig.wait(12)
        assert queued == (ORDINARY_POOL - held) // 2 + 1, f"beside {held}"
        for flow in (0, 1):
            await on_host(rig.driver.resume, flow)
        await rig.drain()
