"""The exported port against its models: under stalls, with junk on idle inputs, across a reset."""

import random
from collections import defaultdict, deque
from dataclasses import replace

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from lightpace.defs.egress import wire
from lightpace.defs.egress.settings import EgressSettings
from lightpace.hdl.egress.egress import Egress
from lightpace.host.egress import EgressDriver
from lightpace.sim.models.egress.frames import class_of, marked, pfc_frame
from lightpace.sim.rigs.egress.traffic import ipv4_frame, random_frame
from tb.egress.order import sending_order
from tb.lib.axil import CocotbBus, on_host
from tb.lib.axis import FrameDriver, FrameMonitor
from tb.lib.dut import bench_settings, note_error, reset, start

TIMEOUT = {"timeout_time": 400, "timeout_unit": "us"}
EVERY_CLASS = range(wire.CLASSES)
HOP_FIELDS = ("ingress_port", "queue_id", "ingress_time", "egress_time", "latency", "utilisation")
TIMES = 1 << wire.TIME_BITS


class Port:
    def __init__(self, dut, offer=1.0, ready=1.0):
        self.dut, self.settings = dut, bench_settings(EgressSettings)
        inputs = range(self.settings.inputs)
        self.inputs = [FrameDriver(dut, f"s_axis_{n}", offer) for n in inputs]
        self.peer = FrameDriver(dut, "s_pause", offer)
        self.left, self.pauses = [], [[] for _ in inputs]
        hop = [f"hop_{name}" for name in HOP_FIELDS]
        self.output = FrameMonitor(dut, "m_axis", ready, self.left.append, hop)
        for n in inputs:
            FrameMonitor(dut, f"m_pause_{n}", 0.5, self.pauses[n].append)
        self.now = -random.randrange(200) % TIMES
        cocotb.start_soon(self._keep_time())

    async def _keep_time(self):
        while True:
            self.dut.now.value = self.now
            await RisingEdge(self.dut.clk)
            self.now = (self.now + 1) % TIMES

    async def configure(self, **changes):
        self.settings = replace(self.settings, **changes)
        self.driver = await on_host(EgressDriver, CocotbBus(self.dut))
        await on_host(self.driver.configure, self.settings)

    async def pause(self, quanta_by_class):
        frame = pfc_frame(1, quanta_by_class)
        for index, at in enumerate(range(0, len(frame), self.settings.cell_bytes)):
            part = frame[at : at + self.settings.cell_bytes]
            beat = {"tdata": int.from_bytes(part, "little"), "tkeep": (1 << len(part)) - 1}
            is_last = (index + 1) * self.settings.cell_bytes >= len(frame)
            await self.peer.send(beat | {"tlast": int(is_last), "tuser": 0})
        await ClockCycles(self.dut.clk, 8)

    async def settle(self):
        """Until the inputs have been sent and nothing has left for a while."""
        quiet = 0
        while quiet < 48:
            await RisingEdge(self.dut.clk)
            is_busy = self.dut.m_axis_tvalid.value or any(each._sendQ for each in self.inputs)
            quiet = 0 if is_busy else quiet + 1

    async def exchange(self, frames_each, edit=lambda frame: frame):
        """Few enough frames that none is dropped; each leaves in its queue's order."""
        rng, expected = random.Random(random.getrandbits(32)), defaultdict(deque)
        self.left.clear()
        for index, source in enumerate(self.inputs):
            for _ in range(frames_each):
                sent = source.send_frame(random_frame(rng, 300))
                expected[index, class_of(sent.data, self.settings)].append(sent)
        await self.settle()
        for frame in self.left:
            sent = expected[frame.side[0]["hop_ingress_port"], frame.side[0]["hop_queue_id"]]
            assert frame.data == edit(sent[0].data), f"{sent[0].data.hex()} left as {frame}"
            assert frame.side[-1]["tuser"] == sent.popleft().side[-1]["tuser"]
            came, left, stay = (frame.side[0][f"hop_{name}"] for name in HOP_FIELDS[2:5])
            assert (came + stay) % TIMES == left and 0 < stay < 10_000
        assert not any(queue for (_, number), queue in expected.items() if number is not None)
        note_error(0, "bytes")


@cocotb.test(**TIMEOUT)
@cocotb.parametrize((("offer", "ready"), [(1.0, 1.0), (0.15, 0.5), (0.6, 0.7)]))
async def frames_leave_whole_and_in_order(dut, offer, ready):
    await start(dut)
    port = Port(dut, offer, ready)
    for changes in ({}, {"trust": "dscp", "dscp_map": "0:5,9:3", "cut_through": False}):
        await port.configure(ecn="none", default_class=random.randrange(8), **changes)
        await port.exchange(25)


@cocotb.test(**TIMEOUT)
async def every_capable_frame_is_marked_in_a_deep_queue(dut):
    await start(dut)
    port = Port(dut)
    await port.configure(ecn="0,1,2,3,4,5,6,7", ecn_depth=0, cut_through=False)
    await port.exchange(25, marked)
    assert await on_host(port.driver.read, "marked") > 0


@cocotb.test(**TIMEOUT)
async def a_backlog_leaves_in_the_models_order(dut):
    await start(dut)
    port = Port(dut, ready=0.8)
    await port.configure(ecn="none", weights="1,2,0,3,1,1,0,1")
    await on_host(port.driver.write, "pfc_obey", 0xFF)
    await port.pause(dict.fromkeys(EVERY_CLASS, wire.MAX_QUANTA))
    backlog = [
        [ipv4_frame(random.randint(60, 500), serial % 8, serial) for serial in range(72)]
        for _ in port.inputs
    ]
    for source, frames in zip(port.inputs, backlog, strict=True):
        for frame in frames:
            source.send_frame(frame)
    await port.settle()
    assert not port.left
    await port.pause(dict.fromkeys(EVERY_CLASS, 0))
    await port.settle()
    left = [(frame.side[0]["hop_ingress_port"], frame.data) for frame in port.left]
    assert left == sending_order(port.settings, backlog)


@cocotb.test(**TIMEOUT)
@cocotb.parametrize((("index", "number"), [(0, 3), (1, 4), (2, 3), (0, 4), (1, 3), (2, 4)]))
async def a_filling_class_is_paused_and_resumed(dut, index, number):
    await start(dut)
    port, mac = Port(dut, ready=0.0), random.getrandbits(48) & ~(1 << 40)
    await port.configure(mac=mac.to_bytes(6).hex(":"))
    for _ in range(port.settings.xoff_bytes // 1024 + 2):
        port.inputs[index].send_frame(ipv4_frame(1024, number))
    await ClockCycles(dut.clk, port.settings.xoff_bytes // port.settings.cell_bytes + 100)
    assert (await on_host(port.driver.held_bytes, index))[number] > port.settings.xoff_bytes
    port.output.chance = 1.0
    await port.settle()
    expected = [[] for _ in port.inputs]
    expected[index] = [pfc_frame(mac, {number: quanta}) for quanta in (wire.MAX_QUANTA, 0)]
    assert [[frame.data for frame in each] for each in port.pauses] == expected
    assert port.left[-1].side[0]["hop_utilisation"] > 0


@cocotb.test(**TIMEOUT)
async def a_full_lossy_class_drops_whole_frames_and_counts_them(dut):
    await start(dut)
    port = Port(dut, ready=0.0)
    await port.configure(ecn="none")
    lossy, each = (0, 1, 2, 5, 6, 7), 7
    for source in port.inputs:
        for number in lossy * each:
            source.send_frame(ipv4_frame(1500, number))
    await ClockCycles(dut.clk, len(lossy) * each * 48 + 20)
    port.output.chance = 1.0
    await port.settle()
    assert {len(frame.data) for frame in port.left} == {1500}
    for index in range(len(port.inputs)):
        passed = sum(frame.side[0]["hop_ingress_port"] == index for frame in port.left)
        assert 0 < await on_host(port.driver.read, f"dropped_{index}") == len(lossy) * each - passed


@cocotb.test(**TIMEOUT)
async def an_oversize_frame_is_cut_short_with_an_error_on_every_input(dut):
    await start(dut)
    port = Port(dut)
    await port.configure(ecn="none")
    for index, source in enumerate(port.inputs):
        sent = source.send_frame(ipv4_frame(port.settings.mtu + 100, 0))
        await port.settle()
        assert port.left[index].data == sent.data[: port.settings.mtu]
        assert port.left[index].side[-1]["tuser"]
        assert await on_host(port.driver.read, f"truncated_{index}") == 1


@cocotb.test(**TIMEOUT)
async def an_idle_port_cuts_through(dut):
    await start(dut)
    port = Port(dut)
    await ClockCycles(dut.clk, 2)
    port.inputs[2].send_frame(ipv4_frame(1500, 0))
    await RisingEdge(dut.s_axis_2_tvalid)
    await ClockCycles(dut.clk, Egress.LATENCY)
    assert not dut.m_axis_tvalid.value
    await RisingEdge(dut.clk)
    assert dut.m_axis_tvalid.value


@cocotb.test(**TIMEOUT)
async def reset_in_mid_run_forgets_frames_and_pauses(dut):
    await start(dut)
    port = Port(dut, ready=0.1)
    await port.pause({3: wire.MAX_QUANTA})
    for number in EVERY_CLASS:
        port.inputs[number % 3].send_frame(ipv4_frame(600, number))
    await ClockCycles(dut.clk, 90)
    await reset(dut)
    port.output.forget()
    port.output.chance = 1.0
    await port.configure(ecn="none")
    await port.exchange(20)
    assert await on_host(port.driver.held_bytes, 0) == [0] * wire.CLASSES
