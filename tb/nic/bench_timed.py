"""With ``nic.timed``, a message leaves at its time, and holds up only those behind it."""

import random

import cocotb
from cocotb.triggers import RisingEdge
from cocotb.utils import get_sim_time

from lightpace.defs.transport.settings import NOTICE_BITS
from lightpace.defs.transport.work import Status
from tb.lib.axil import on_host
from tb.lib.dut import CLOCK_PERIOD_NS, note_error
from tb.nic.peer import FarEnd

TIMEOUT = {"timeout_time": 400, "timeout_unit": "us"}
NOTICE = 1 << NOTICE_BITS
TO_MEMORY = 45
"""Cycles from a message's time to its first read, on an idle line."""


async def started(dut, round_trip=None, **tables):
    """With a ``round_trip``, the far end acknowledges each frame after so many cycles."""
    bench = await FarEnd.start(dut, **{"nic": {"probe": 0, "initial_rto": "1ms"}} | tables)
    bench.reads, answered = [], 0

    async def watch():
        nonlocal answered
        while True:
            await RisingEdge(dut.clk)
            if dut.m_axi_arvalid.value and dut.m_axi_arready.value:
                bench.reads.append((bench.cycle, int(dut.m_axi_araddr.value)))
            if round_trip and answered < len(bench.data):
                frame = bench.data[answered]
                if get_sim_time("ns") // CLOCK_PERIOD_NS >= frame.cycles[-1] + round_trip:
                    bench.acknowledge(frame)
                    answered += 1

    cocotb.start_soon(watch())
    return bench


def lateness(bench, address, at):
    first = address & -bench.settings.bus_bytes
    return next(cycle for cycle, read in bench.reads if read in (address, first)) - at


def check_punctual(bench, posted):
    for address, at in posted:
        late = lateness(bench, address, at)
        note_error(max(late - TO_MEMORY, 0), "cycles")
        assert 0 <= late <= TO_MEMORY, f"read {late} cycles after its time, {at}"


@cocotb.test(**TIMEOUT)
async def messages_leave_at_their_times_however_far_off(dut):
    bench = await started(dut, round_trip=300)
    idle_notice = 64 * bench.settings.connections
    waits = [200, 1500, NOTICE - 600, NOTICE + 900, idle_notice - 500, idle_notice + 2500]
    connections = random.sample(range(1, bench.settings.connections), len(waits))
    for connection in (0, *connections):
        await bench.open(connection)
    begin, posted, payloads = bench.cycle, [], {}
    for connection, wait in zip(connections, waits, strict=True):
        at, length = begin + wait + random.randrange(100), random.randrange(1, 2500)
        posted.append((bench.post(bench.sends, connection, length, at), at))
        payloads[connection] = bench.memory.read(posted[-1][0], length)
    await bench.settle(2500)
    at, untimed = bench.cycle, bench.post(bench.sends, 0, 100)
    await bench.until(lambda: len(bench.sent) > len(waits), 2 * idle_notice)

    check_punctual(bench, posted)
    assert lateness(bench, untimed, at) < 100
    assert {done["status"] for done in bench.sent} == {Status.OK}
    for connection, payload in payloads.items():
        own = [f.packet for f in bench.data if f.packet.fields["connection"] == connection]
        assert b"".join(packet.payload for packet in own) == payload


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(packets=[1, 3])
async def a_train_keeps_its_spacing_just_under_the_rules_rate(dut, packets):
    """Turns that find nothing due would each cost a gap of HPCC's."""
    bench = await started(dut, round_trip=900, hpcc={"base_rtt": "20us", "rate": "20G"})
    await bench.open(5)
    spacing = round(1.2 * packets * bench.parts.hpcc.packet * 8 / 20e9 * bench.settings.clock)
    first, posted = bench.cycle + 300, []
    for index in range(bench.settings.messages):
        at = first + index * spacing
        posted.append((bench.post(bench.sends, 5, packets * bench.settings.mtu, at), at))
    await bench.until(lambda: len(bench.sent) == len(posted))
    check_punctual(bench, posted)


@cocotb.test(**TIMEOUT)
async def a_message_waits_for_the_times_of_those_before_it(dut):
    bench = await started(dut, round_trip=200)
    await bench.open(2)
    at = bench.cycle + 1200
    times = [None, at, None, at - 600, at + 1000]
    addresses = [bench.post(bench.sends, 2, 1500, time) for time in times]
    await bench.until(lambda: len(bench.sent) == len(times))
    late = [lateness(bench, address, at) for address in addresses]
    assert late == sorted(late) and late[0] < -1000 and late[1] >= 0 and late[3] < 700
    check_punctual(bench, [(addresses[n], times[n]) for n in (1, 4)])


@cocotb.test(**TIMEOUT)
async def a_lost_packet_does_not_wait_for_a_later_message(dut):
    bench = await started(dut, nic={"probe": 0, "initial_rto": "6us"}, swift={"min_rto": "6us"})
    await bench.open(7)
    at = bench.cycle + 3 * NOTICE
    bench.post(bench.sends, 7, 100)
    address = bench.post(bench.sends, 7, 100, at)
    await bench.until(lambda: len(bench.data) == 2)
    assert bench.cycle < at - NOTICE
    assert bench.data[0].packet.payload == bench.data[1].packet.payload
    bench.acknowledge(bench.data[1])
    await bench.until(lambda: len(bench.data) == 3)
    assert lateness(bench, address, at) >= 0


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(wait=[1500, 1 << 40])
async def closing_takes_a_waiting_message_back(dut, wait):
    bench = await started(dut)
    await bench.open(9)
    bench.post(bench.sends, 9, 100, bench.cycle + wait)
    await bench.settle(100)
    await on_host(bench.driver.transport.close, 9)
    await bench.until(lambda: bench.sent, 600)
    assert bench.sent[0]["status"] == Status.CLOSED

    await bench.open(9, incarnation=2)
    address = bench.post(bench.sends, 9, 77)
    await bench.settle(2000)
    assert [frame.packet.payload for frame in bench.data] == [bench.memory.read(address, 77)]


@cocotb.test(**TIMEOUT)
async def time_zero_is_no_time_whatever_the_clock_says(dut):
    bench = await FarEnd.start(dut, first_cycle=random.randrange(1 << 55, 1 << 56))
    await bench.open(1)
    bench.post(bench.sends, 1, 100, bench.cycle + 500)
    bench.post(bench.sends, 1, 100)
    await bench.until(lambda: len(bench.data) == 2, 1500)
