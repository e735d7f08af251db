"""The inline pacer: frames, their times, and what happens at each limit."""

import random

import cocotb

from lightpace.hdl.pacer.axis.core import PacerAxis
from tb.pacer_axis.rig import SETTINGS, TIMEOUT, Rig

CELL = SETTINGS.cell_bytes


def any_length():
    edges = [0, 1, SETTINGS.bus_bytes, CELL, CELL + 1, SETTINGS.max_frame]
    return random.choice([random.choice(edges), random.randint(1, SETTINGS.max_frame)])


@cocotb.test(**TIMEOUT)
async def a_lone_frame_takes_the_stated_latency(dut):
    rig = await Rig.start(dut)
    await rig.wait(2 * SETTINGS.flows)
    sent = rig.send(3, 100)
    await rig.drain()
    assert sent.left_cycle - sent.stored_cycle == PacerAxis.LATENCY
    assert dut.idle.value


@cocotb.test(**TIMEOUT)
async def departures_follow_the_ideal_pacer(dut):
    rig = await Rig.start(dut)
    await rig.host("set_burst", 0)
    await rig.host("set_flow_bytes", SETTINGS.buffer_bytes)
    rig.line_rate = await rig.host("set_line_rate", 10e9)
    for flow, rate in enumerate([0.7e9, 1.3e9, 3e9]):
        rig.rates[flow] = await rig.host("set_rate", flow, rate)
    for _ in range(50):
        rig.send(random.randrange(4), any_length())
    await rig.drain()
    rig.check_against_model()


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(drops=[False, True], stalls=[(1.0, 0.4), (0.6, 0.9)])
async def random_frames_under_stalls(dut, drops, stalls):
    rig = await Rig.start(dut, offer=stalls[0], ready=stalls[1])
    await rig.host("set_dropping", drops)
    await rig.host("set_flow_cap", 3)
    await rig.host("set_burst", 0)
    await rig.host("set_rate", 0, 1e9)
    for _ in range(100):
        rig.send(random.choice([0, 1, random.randrange(SETTINGS.flows)]), any_length())
    await rig.drain()
    assert bool(rig.dropped) == drops


@cocotb.test(**TIMEOUT)
async def dropping_at_the_cap_spares_other_flows(dut):
    rig = await Rig.start(dut)
    await rig.host("set_dropping", True)
    await rig.host("set_flow_cap", 5)
    await rig.host("set_flow_bytes", 6 * CELL)
    for flow in (0, 1):
        await rig.host("pause", flow)
    short = [rig.send(0, 8) for _ in range(30)]
    long = [rig.send(1, 3 * CELL) for _ in range(30)]
    other = [rig.send(2, 2 * CELL) for _ in range(3)]
    await rig.settle()
    await rig.wait(100)
    assert rig.dropped == short[5:] + long[3:]  # 6 cells are not yet more than the cap
    assert rig.left == other
    assert await rig.host("read", "used_bytes") == (5 + 9) * CELL
    for flow in (0, 1):
        await rig.host("resume", flow)
    assert (await rig.drain())["dropped_cap"] == len(rig.dropped)


@cocotb.test(**TIMEOUT)
async def every_length_passes_back_to_back(dut):
    rig = await Rig.start(dut)
    for length in range(SETTINGS.max_frame + 1):
        rig.send(length % 3, length)
    await rig.drain()
    assert not rig.dropped


@cocotb.test(**TIMEOUT)
async def dropping_and_registers_go_on_while_the_link_is_down(dut):
    rig = await Rig.start(dut, ready=0)
    await rig.host("set_dropping", True)
    for _ in range(200):
        rig.send(random.randrange(SETTINGS.flows), random.choice([8, any_length()]))
    await rig.settle()
    await rig.host("set_rate", 1, 5e9)
    assert rig.dropped and not rig.left
    rig.output.chance = 1
    await rig.drain()


@cocotb.test(**TIMEOUT)
async def stalling_at_the_cap_holds_up_other_flows(dut):
    rig = await Rig.start(dut)
    await rig.host("set_flow_cap", 2)
    await rig.host("pause", 0)
    for flow in [0, 0, 0] + [1] * 30:
        rig.send(flow, 8)
    await rig.wait(300)
    assert not rig.left and not dut.s_axis_tready.value
    assert await rig.host("read", "stalled") == 1
    await rig.host("resume", 0)
    await rig.drain()
    assert not rig.dropped


@cocotb.test(**TIMEOUT)
async def one_flow_leaves_half_the_buffer_and_many_fill_it_without_a_stall(dut):
    rig = await Rig.start(dut)
    await rig.host("set_dropping", True)
    await rig.host("set_flow_bytes", 1 << 31)
    for flow in range(SETTINGS.flows):
        await rig.host("pause", flow)
    for _ in range(40):
        rig.send(0, 2 * CELL)
    await rig.settle()
    usable = SETTINGS.cells - SETTINGS.reserved_cells
    assert abs(await rig.host("read", "used_bytes") // CELL - usable // 2) <= 3
    for flow in range(1, SETTINGS.flows):
        rig.send(flow, SETTINGS.max_frame)
    await rig.settle()
    for flow in range(SETTINGS.flows):
        await rig.host("resume", flow)
    assert (await rig.drain())["dropped_full"] >= 12


@cocotb.test(**TIMEOUT)
async def long_frames_are_dropped_even_when_stalling(dut):
    rig = await Rig.start(dut)
    lengths = [SETTINGS.max_frame + 1, SETTINGS.frame_cells * CELL + 1, 2 * SETTINGS.buffer_bytes]
    long = []
    for length in lengths:
        long.append(rig.send(1, length))
        rig.send(1, SETTINGS.max_frame)
    assert (await rig.drain())["dropped_long"] == len(long)
    assert rig.dropped == long


@cocotb.test(**TIMEOUT)
async def a_reset_forgets_what_flows_held(dut):
    rig = await Rig.start(dut, offer=0.7, ready=0.3)
    await rig.host("set_dropping", True)
    await rig.host("pause", 0)
    for _ in range(60):
        rig.send(random.randrange(2), any_length())
    await rig.wait(400)
    await rig.reset()
    for _ in range(30):
        rig.send(random.randrange(2), any_length())
    await rig.drain()
    assert not rig.dropped
