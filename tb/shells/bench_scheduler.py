"""The scheduler block, driven as Corundum's interface and its driver do."""

import random

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from lightpace.defs import corundum
from lightpace.host.bus import Window
from lightpace.host.pacer import PacerDriver
from lightpace.sim.rigs.corundum.engine import TransmitEngine
from tb.lib.axil import CocotbBus, on_host
from tb.lib.dut import note_error, start

QUEUES = 16
BPS = 8 * 250e6
TIMEOUT = {"timeout_time": 300, "timeout_unit": "us"}


class Interface:
    def __init__(self, dut, port=100e9, **delays):
        self.dut, self.bus, self.now = dut, CocotbBus(dut), 0
        self.engine = TransmitEngine(port / BPS, **delays)

    async def open(self, queues=range(QUEUES)):
        dut = self.dut
        dut.ctrl_reg_wr_en.value = dut.ctrl_reg_rd_en.value = 0
        await start(dut)
        schedulers = await self.register(corundum.BODY_OFFSET)
        assert await self.block(0) == corundum.SCHEDULERS
        assert await self.block(schedulers) == corundum.ROUND_ROBIN
        own = await self.register(schedulers + corundum.NEXT_OFFSET)
        assert await self.block(own) == corundum.PACER
        words, count = [await self.register(schedulers + offset) for offset in (0xC, 0x10)]
        page = await self.register(own + corundum.BODY_OFFSET) - words
        assert count == QUEUES
        self.pacer = await on_host(PacerDriver, Window(self.bus, page))
        self.enable = schedulers + 0x18
        await self.register(self.enable, 1)
        for queue in queues:
            await self.bus.write(4 * queue, 3)
        cocotb.start_soon(self._run())
        return self

    async def block(self, offset):
        return await self.register(offset), await self.register(offset + 4)

    async def register(self, offset, value=None):
        dut, way = self.dut, "rd" if value is None else "wr"
        dut.ctrl_reg_wr_data.value, dut.ctrl_reg_wr_strb.value = value or 0, 0xF
        dut[f"ctrl_reg_{way}_addr"].value, dut[f"ctrl_reg_{way}_en"].value = offset, 1
        await ClockCycles(dut.clk, 2)
        dut[f"ctrl_reg_{way}_en"].value = 0
        assert dut[f"ctrl_reg_{way}_ack"].value
        return int(dut.ctrl_reg_rd_data.value)

    async def _run(self):
        dut, engine, edge, driven = self.dut, self.engine, RisingEdge(self.dut.clk), None
        flags = (dut.m_axis_tx_req_ready, dut.s_axis_tx_req_status_valid, dut.s_axis_doorbell_valid)
        while True:
            status, rings = engine.status(self.now), bool(self.now % 4 == 0 and engine.doorbells)
            if (levels := (engine.is_ready(self.now), bool(status), rings)) != driven:
                for flag, level in zip(flags, driven := levels, strict=True):
                    flag.value = level
            if status:
                dut.s_axis_tx_req_status_tag.value = status.tag
                dut.s_axis_tx_req_status_len.value = status.length
            if rings:
                dut.s_axis_doorbell_queue.value = engine.doorbells.popleft()
            await edge
            if levels[0] and dut.m_axis_tx_req_valid.value:
                queue, tag = dut.m_axis_tx_req_queue.value, dut.m_axis_tx_req_tag.value
                engine.request(self.now, int(queue), int(tag))
            self.now += 1

    async def pace_beside_bulk(self, rate, length, *, bulk_length, frames):
        """Queue 1 is paced and queue 0 is not, and both are backlogged."""
        await on_host(self.pacer.set_rate, 1, rate)
        self.engine.post(0, [bulk_length] * frames)
        self.engine.post(1, [length] * frames)

    async def wait(self, cycles):
        await ClockCycles(self.dut.clk, cycles)

    def rate(self, queue, since):
        return self.engine.bytes_per_cycle(queue, since) * BPS

    def expect(self, queue, since, rate, within=0.01):
        error = self.rate(queue, since) / rate - 1
        note_error(100 * error, "% of a rate")
        assert abs(error) < within, f"queue {queue} is {error:.1%} off {rate:.3g} b/s"


@cocotb.test(**TIMEOUT)
async def slow_queues_leave_the_rest_of_the_line_to_an_unpaced_one(dut):
    card = await Interface(dut).open()
    await on_host(card.pacer.set_rate, 1, 5e9)
    await on_host(card.pacer.set_rate, 15, 1e6)
    for queue in (15, 1, 0):
        card.engine.post(queue, [1514] * 1000)
    await card.wait(22_000)
    card.expect(1, 6000, 5e9)
    card.expect(0, 6000, 95e9)
    assert 3 <= len(card.engine.sent[15]) <= 8, "1 Mb/s allows the burst and no more"


@cocotb.test(**TIMEOUT)
async def jumbo_frames_do_not_fill_the_engine_ahead_of_short_or_mixed_ones(dut):
    card = await Interface(dut).open()
    for queue, lengths in ((1, [256]), (2, [60, 1514])):
        await on_host(card.pacer.set_rate, queue, 5e9)
        card.engine.post(queue, lengths * 1000)
    card.engine.post(0, [9014] * 1000)
    await card.wait(26_000)
    for queue, rate in enumerate((90e9, 5e9, 5e9)):
        card.expect(queue, 14_000, rate, within=0.03)  # few frames, each up to a jumbo late


@cocotb.test(**TIMEOUT)
async def rates_hold_on_a_slow_port_and_after_it_pauses_and_speeds_up(dut):
    card = await Interface(dut, port=25e9).open()
    await card.pace_beside_bulk(5e9, 64, bulk_length=1514, frames=2000)
    await card.wait(32_000)
    card.expect(1, 20_000, 5e9)
    card.expect(0, 20_000, 20e9, within=0.02)
    card.engine.pause(card.now, 6000)
    card.engine.port_bytes_per_cycle = 50e9 / BPS
    await card.wait(26_000)
    card.expect(1, 50_000, 5e9)
    card.expect(0, 50_000, 45e9, within=0.02)


@cocotb.test(timeout_time=500, timeout_unit="us")
async def the_shortest_frames_get_half_of_a_10g_port(dut):
    card = await Interface(dut, port=10e9).open()
    await card.pace_beside_bulk(4.5e9, 64, bulk_length=1514, frames=3000)
    await card.wait(110_000)
    card.expect(1, 75_000, 4.5e9, within=0.02)


@cocotb.test(**TIMEOUT)
async def short_frames_keep_their_rate_beside_jumbo_frames_on_a_slow_port(dut):
    card = await Interface(dut, port=50e9).open()
    await card.pace_beside_bulk(5e9, 256, bulk_length=9014, frames=1000)
    await card.wait(70_000)
    card.expect(1, 45_000, 5e9, within=0.02)  # its first or last may be a jumbo late
    card.expect(0, 45_000, 45e9, within=0.02)


@cocotb.test(**TIMEOUT)
async def rates_hold_when_the_int_plug_in_adds_bytes_behind_the_scheduler(dut):
    card = await Interface(dut).open()
    card.engine.added_bytes = 64
    await card.pace_beside_bulk(5e9, 128, bulk_length=1400, frames=1000)
    await card.wait(20_000)
    card.expect(1, 10_000, 5e9)
    card.expect(0, 10_000, (100e9 - 5e9 * 216 / 152) * 1424 / 1488, within=0.02)


@cocotb.test(**TIMEOUT)
async def a_line_rate_that_is_set_is_obeyed(dut):
    card = await Interface(dut, port=50e9).open()
    await on_host(card.pacer.set_line_rate, 40e9)
    card.engine.post(0, [1514] * 1000)
    await card.wait(7000)
    card.expect(0, 4000, 40e9, within=0.002)


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(
    (("burst", "longest", "frames"), [(0, 1514, 5), (0, 9014, 18), (2048, 9014, 3)])
)
async def only_the_default_burst_grows_to_two_jumbo_frames(dut, burst, longest, frames):
    card = await Interface(dut, fetch=20, complete=10).open()
    await on_host(card.pacer.set_rate, 1, 1e6)
    if burst:
        await on_host(card.pacer.set_burst, burst)
    card.engine.post(0, [longest])
    await card.wait(400)
    card.engine.post(1, [1020] * 30)
    await card.wait(2500)
    assert abs(len(card.engine.sent[1]) - frames) <= 1


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(delay=[40, 480])
async def a_backlog_gets_its_rate_just_after_the_queue_ran_dry(dut, delay):
    card = await Interface(dut).open()
    await on_host(card.pacer.set_default_rate, 50e9)
    card.engine.post(3, [1514])
    await card.wait(delay + random.randrange(40))
    card.engine.post(3, [1514] * 1000)
    await card.wait(9000)
    card.expect(3, 4000, 50e9)


@cocotb.test(**TIMEOUT)
async def priorities_and_weights_share_the_line(dut):
    card = await Interface(dut).open()
    await on_host(card.pacer.set_weight, 1, 3)
    await on_host(card.pacer.set_priority, 2, 7)
    for queue, length in ((0, 1514), (1, 1000)):
        card.engine.post(queue, [length] * 1000)
    await card.wait(18_000)
    card.expect(1, 6000, 75e9, within=0.05)
    card.engine.post(2, [1514] * 1000)
    await card.wait(4000)
    card.expect(2, 19_500, 100e9, within=0.02)


@cocotb.test(**TIMEOUT)
async def no_doorbell_is_lost_whenever_it_comes_and_however_few_descriptors_fit(dut):
    card = await Interface(dut, fetch=20, complete=10).open()
    await on_host(card.pacer.set_flow_cap, 2)
    for queue in range(0, QUEUES, 2):
        await on_host(card.pacer.set_rate, queue, 20e9)
    for _ in range(25):
        for _ in range(6):
            lengths = [random.randint(14, 600) for _ in range(random.choice([1, 1, 3]))]
            card.engine.post(random.randrange(3), lengths)
            await card.wait(random.randint(1, 50))
        for _ in range(40):
            if any(card.engine.queues.values()):
                await card.wait(50)
        assert not any(card.engine.queues.values())
    await card.wait(1000)
    assert [await card.bus.read(4 * queue) for queue in range(3)] == [1] * 3
    assert (await on_host(card.pacer.counters))["refused_cap"]


@cocotb.test(**TIMEOUT)
async def a_queue_waits_for_both_of_its_enables(dut):
    card = await Interface(dut, fetch=20, complete=10).open(queues=[4])
    await card.register(card.enable, 0)
    for queue in (4, 5):
        card.engine.post(queue, [100] * 3)
    for write, left in (
        (card.bus.write(0, 0), [3, 3]),
        (card.register(card.enable, 1), [0, 3]),
        (card.bus.write(4 * 5, 3), [0, 0]),
    ):
        await write
        await card.wait(200)
        assert [len(card.engine.queues[queue]) for queue in (4, 5)] == left
