"""Flows that wait: a new pace or hold reaches them, and they can be read back."""

import math
import random

import cocotb
import numpy as np

from lightpace.defs.pacer.commands import MAX_WEIGHT, PRIORITIES, PaceOp
from lightpace.defs.pacer.cost import MIN_RATE, cost_of, rate_of
from lightpace.defs.pacer.settings import TIME_BITS
from tb.lib.axil import on_host
from tb.pacer.rig import SETTINGS, TIMEOUT, Rig, rate_for_gap

READ_BACK_CYCLES = 90


def any_pace(rig, flow, is_gap, length, shortest):
    """Commands one of any size and with any digits. Gives the cycles between its packets."""
    longest = 2**31 if is_gap else rate_for_gap(1.01, length) / MIN_RATE / 1.03
    cycles = math.exp(random.uniform(math.log(shortest), math.log(longest)))
    if is_gap:
        rig.command(flow, PaceOp.GAP, round(cycles))
        return round(cycles)
    cost = cost_of(rate_for_gap(cycles, length), SETTINGS.clock)
    rig.command(flow, PaceOp.RATE, cost)
    return rate_for_gap(1, length) / rate_of(cost, SETTINGS.clock)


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
    rig.offer_in_turn(range(3), 1)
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
    rig.offer_in_turn((1, 2, 3), 4, 60)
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


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(is_gap=[False, True])
async def a_flow_sends_the_integral_of_any_two_paces(dut, is_gap):
    rig = await Rig.start(dut)
    for _ in range(12):
        flow, length = random.randrange(SETTINGS.flows), random.choice([60, 1500, 65535])
        before, sent = any_pace(rig, flow, is_gap, length, 1000), len(rig.left)
        await rig.rest(1 << 33)
        rig.offer(flow, length, count=2)
        await rig.until_left(sent + 1)
        first = rig.left[-1].cycle
        await rig.rest(int(random.uniform(0.1, 0.6) * before))
        after, changed = any_pace(rig, flow, is_gap, length, 1000), rig.cycle
        await rig.drain(jumping=True)
        seen = (changed + 20, changed + 64)
        early, late = sorted(at + (first + before - at) * after / before for at in seen)
        slack = 2 + after / (length + 24 if not is_gap else 65536) / 1024
        assert early - slack <= rig.left[-1].cycle <= late + slack, f"{before} to {after} cycles"


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(beside=["nothing", "a flow in full flight"])
async def any_pace_share_backlog_and_wait_are_read_back(dut, beside):
    rig = await Rig.start(dut)
    for flow in random.sample(range(1, SETTINGS.flows), 12):
        is_gap, length = random.random() < 0.5, random.randrange(60, 65536)
        share = random.randrange(PRIORITIES), random.randint(1, MAX_WEIGHT)
        gap, backlog = any_pace(rig, flow, is_gap, length, 1000), random.randrange(1, 20)
        await rig.set_share(flow, *share)
        rig.offer(flow, length, count=backlog + 1)
        await rig.wait(60)
        rig.offer(0, count=100 * (beside != "nothing"))
        await rig.wait(random.randrange(30, 50))
        asked, state = rig.cycle, await on_host(rig.driver.inspect, flow)
        assert (state.priority, state.weight, state.backlog) == (*share, backlog)
        assert (state.mode, state.waits_for) == ("gap" if is_gap else "rate", "pace")
        shown = state.gap_cycles if is_gap else rate_for_gap(1, length) / state.rate_bps
        assert shown == gap
        assert 0 <= rig.cycles_of(flow)[0] + gap - asked - state.wait_cycles <= READ_BACK_CYCLES
        rig.command(flow, PaceOp.GAP, 0)
        await rig.drain()
    await rig.check_each_once_in_order()


@cocotb.test(**TIMEOUT)
async def reading_back_a_flow_in_full_flight_disturbs_nothing(dut):
    """It stops the flow's run for a while, as the list grows and its nodes are used again."""
    rig = await Rig.start(dut, offer=0.7)
    for _ in range(1200):
        rig.offer(3, random.randrange(2000))
    while len(rig.taken) < rig.offered:
        before = len(rig.left)
        state = await on_host(rig.driver.inspect, 3)
        assert state.backlog <= SETTINGS.flow_cap and not state.wait_cycles
        assert len(rig.left) > before
    await rig.drain()
    await rig.check_each_once_in_order()


@cocotb.test(**TIMEOUT)
async def holds_are_exact_on_either_side_of_each_half_of_their_range(dut):
    """A command has only the low 32 bits of its time."""
    rig = await Rig.start(dut)
    for edge in range(0, 1 << 33, 1 << 31):
        await rig.rest((edge - rig.origin - rig.cycle - 300) % (1 << 33))
        for flow, wait in enumerate((-(1 << 30), -1000, 200, 500, 1 << 30)):
            rig.command(flow, PaceOp.NOT_BEFORE, (rig.origin + rig.cycle + wait) % 2**32)
        begin, sent = rig.cycle, len(rig.left)
        await rig.wait(10)
        rig.offer_in_turn(range(5), 1)
        await rig.drain(jumping=True)
        waits = [seen.cycle - begin for seen in rig.left[sent:]]
        assert max(waits[:2]) < 60 and waits[2:] == [200, 500, 1 << 30]

        await rig.rest((edge - rig.origin - rig.cycle + 300) % (1 << 33))
        rig.command(0, PaceOp.NOT_BEFORE, (rig.origin + rig.cycle - 1000) % 2**32)
        await rig.wait(10)
        rig.offer(0)
        await rig.drain()


@cocotb.test(**TIMEOUT)
async def a_reset_forgets_the_changes_under_way_and_gives_every_flow_its_burst(dut):
    rig = await Rig.start(dut, burst=300)
    for _ in range(4):
        await on_host(rig.driver.set_default_rate, rate_for_gap(5000))
        await rig.wait(SETTINGS.flows)
        rig.offer_in_turn(range(SETTINGS.flows), 5, 60)
        await rig.wait(400)
        assert [len(rig.cycles_of(flow)) for flow in range(SETTINGS.flows)] == [4] * SETTINGS.flows
        await on_host(rig.driver.set_default_rate, rate_for_gap(3000))
        await rig.wait(random.randrange(60, 300))
        rig.origin = random.getrandbits(TIME_BITS)
        await rig.reset()
