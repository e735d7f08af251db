import itertools
import random
from collections import Counter

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge
from cocotb_bus.scoreboard import Scoreboard
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiResp

from lightpace.host.driver import Driver
from tb.hdl_lib.fixture import BINS, FixtureSettings, fixture_registers
from tb.lib.axil import CocotbBus, on_host
from tb.lib.dut import bench_settings, start
from tb.lib.streams import StreamDriver, StreamMonitor

REGISTERS = fixture_registers(bench_settings(FixtureSettings))
TIMEOUT = {"timeout_time": 200, "timeout_unit": "us"}


async def started(dut):
    await start(dut)
    return await on_host(Driver, CocotbBus(dut), REGISTERS)


@cocotb.test(**TIMEOUT)
async def wide_registers_are_atomic(dut):
    driver = await started(dut)
    seen = set()

    async def watch():
        while True:
            await RisingEdge(dut.clk)
            seen.add(int(dut.wide.value))

    cocotb.start_soon(watch())
    values = [random.getrandbits(80) for _ in range(4)]
    for value in values:
        await on_host(driver.write, "wide", value)
        assert await on_host(driver.read, "wide") == value
        twin = await on_host(driver.read, "twin")
        assert twin >> 32 == twin & 0xFFFFFFFF != 0
    assert seen == {0, *values}


@cocotb.test(**TIMEOUT)
async def a_command_is_answered_only_once_taken(dut):
    driver = await started(dut)
    await on_host(driver.write, "slow", 0xAB_1234_5678)
    assert await on_host(driver.read, "echo") == 0xAB_1234_5678


@cocotb.test(**TIMEOUT)
async def an_outside_manager_gets_every_answer(dut):
    """Address and data in either order, stalled responses, byte strobes, unmapped addresses."""
    await start(dut)
    manager = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.clk)
    writes, reads = manager.write_if, manager.read_if
    for channel in (writes.aw_channel, writes.w_channel, writes.b_channel, reads.r_channel):
        channel.set_pause_generator(random.random() < 0.7 for _ in itertools.count())
    expected = bytearray((0x11223344).to_bytes(4, "little"))
    for _ in range(12):
        lane, byte = random.randrange(4), random.randbytes(1)
        expected[lane : lane + 1] = byte
        identity = cocotb.start_soon(manager.read_dword(0))
        assert (await manager.write(0x10 + lane, byte)).resp == AxiResp.OKAY
        await manager.write_dword(random.choice([0x0, 0x4C, 0x810, 0xFFC]), 0xFFFFFFFF)
        assert await identity == int.from_bytes(b"TEST")
        assert (await manager.read(0x10, 4)).data == expected
        assert await manager.read_dword(random.choice([0xC, 0x810, 0xFFC])) == 0


@cocotb.test(**TIMEOUT)
@cocotb.parametrize((("offer", "ready"), [(1, 1), (0.3, 1), (1, 0.3), (0.5, 0.5)]))
async def buffers_keep_order_and_rate(dut, offer, ready):
    driver = await started(dut)
    records = [
        {"value": random.getrandbits(32), "extra": random.getrandbits(70)} for _ in range(200)
    ]
    expected = list(records)
    scoreboard = Scoreboard(dut)
    scoreboard.add_interface(StreamMonitor(dut, "m_out", records[0], ready), expected)
    source = StreamDriver(dut, "s_in", records[0], offer)
    for record in records:
        source.append(record)
    await ClockCycles(dut.clk, len(records) + 6 if offer == ready == 1 else 5 * len(records))
    assert not expected and scoreboard.errors == 0
    assert await on_host(driver.counters) == {"sum": sum(record["value"] for record in records)}


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(offer=[1, 0.6])
async def forwarding_loses_no_update(dut, offer):
    driver = await started(dut)
    counts, expected, got = Counter(), [], []
    StreamMonitor(dut, "m_count", ["data"], callback=lambda record: got.append(record["data"]))
    source = StreamDriver(dut, "s_bin", ["data"], offer)
    for chosen in random.choices(range(1, BINS), k=300):
        counts[chosen] += 1
        expected.append(counts[chosen])
        source.append({"data": chosen})
    await ClockCycles(dut.clk, 700)
    assert got == expected
    await on_host(driver.write, "seen", 0b0100)
    assert await on_host(driver.read, "seen") == 0b1010
