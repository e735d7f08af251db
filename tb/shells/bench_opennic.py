"""The user plug-in, driven as OpenNIC drives it."""

import random
from types import SimpleNamespace

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge

from lightpace.defs.int.wire import TCP, UDP
from lightpace.defs.pacer_axis.flow_hash import OTHER_FLOW
from lightpace.sim.rigs.int.traffic import build_frame
from tb.lib.axil import CocotbBus, on_host
from tb.lib.axis import FrameMonitor
from tb.lib.dut import CLOCK_PERIOD_NS
from tb.lib.streams import StreamDriver
from tb.shells.rig import (
    ARP,
    PAGE_BYTES,
    TIMEOUT,
    drivers,
    ip_frame,
    is_report,
    switch_on,
    with_telemetry,
)

FUNCTION, MAC = 1 << 0, 1 << 6
SIDE = ("tuser_size", "tuser_src", "tuser_dst")
ICMP = 1


class Path:
    """One direction. ``tuser_size`` is the frame's length on every beat, going in and out."""

    def __init__(self, dut, entry, exit, source, destination):
        pins = SimpleNamespace(clk=dut.axis_aclk, rst=dut.rst)
        for name, handle in dut._items():
            if name.startswith((entry, exit)):
                setattr(pins, name, handle)
        self._sender = StreamDriver(pins, entry, ("tdata", "tkeep", "tlast", *SIDE), 0.8)
        self._ports = [f"{exit}_{name}" for name in SIDE]
        self._source, self._destination, self._clock = source, destination, dut.axis_aclk
        self.frames = []
        FrameMonitor(pins, exit, 0.7, self._receive, extra=self._ports)

    def _receive(self, frame):
        expected = [len(frame.data), self._source, self._destination]
        assert all([side[port] for port in self._ports] == expected for side in frame.side)
        self.frames.append(frame.data)

    def send(self, frame):
        side = {"tuser_size": len(frame), "tuser_src": self._source, "tuser_dst": 0}
        for start in range(0, len(frame), 64):
            part = frame[start : start + 64]
            data = int.from_bytes(part + random.randbytes(64 - len(part)), "little")
            keep, is_last = (1 << len(part)) - 1, start + 64 >= len(frame)
            self._sender.append({"tdata": data, "tkeep": keep, "tlast": is_last} | side)

    async def take(self, count):
        while len(self.frames) < count:
            await ClockCycles(self._clock, 4)
        taken, self.frames = self.frames, []
        return taken


async def reset_module(dut, *, hold=False):
    """The shell pulses ``mod_rstn``, or may hold it low, and waits for ``mod_rst_done``."""
    edge = RisingEdge(dut.axil_aclk)
    await edge
    dut.mod_rstn.value = 0
    await edge
    dut.mod_rstn.value = int(not hold)
    await edge
    assert not dut.mod_rst_done.value
    while not dut.mod_rst_done.value:
        await edge
    dut.mod_rstn.value = 1


async def start(dut, bus_period_ns=2 * CLOCK_PERIOD_NS):
    for name in ("awvalid", "wvalid", "arvalid", "bready", "rready"):
        dut[f"s_axil_{name}"].value = 0
    dut.s_axis_qdma_h2c_tvalid.value = dut.s_axis_adap_rx_250mhz_tvalid.value = 0
    dut.bus_rstn.value, dut.mod_rstn.value = 0, 1
    Clock(dut.axis_aclk, CLOCK_PERIOD_NS, unit="ns").start(start_high=False)
    Clock(dut.axil_aclk, bus_period_ns, unit="ns").start(start_high=False)
    await ClockCycles(dut.axil_aclk, 2)
    await reset_module(dut)
    dut.bus_rstn.value = 1
    return CocotbBus(dut, clock=dut.axil_aclk)


def transmit_path(dut):
    return Path(dut, "s_axis_qdma_h2c", "m_axis_adap_tx_250mhz", FUNCTION, MAC)


@cocotb.test(**TIMEOUT)
async def sizes_are_right_from_the_first_beat_both_ways(dut):
    cores = await drivers(await start(dut))
    transmit = transmit_path(dut)
    receive = Path(dut, "s_axis_adap_rx_250mhz", "m_axis_qdma_c2h", MAC, FUNCTION)
    frames = [ARP, build_frame(bytes(1400)), *(ip_frame(300) for _ in range(30))]
    for path in (transmit, receive):
        for frame in frames[:8]:
            path.send(frame)
        assert sorted(await path.take(8)) == sorted(frames[:8])

    await switch_on(cores.source)
    await switch_on(cores.sink, reports=True)
    marked = [with_telemetry(frame) for frame in frames]
    for frame, received in zip(frames, marked, strict=True):
        transmit.send(frame)
        receive.send(received)
    assert sorted(await transmit.take(len(frames))) == sorted(marked)
    await ClockCycles(dut.axis_aclk, 300)
    assert [frame for frame in receive.frames if not is_report(frame)] == frames
    reports = await on_host(cores.sink.read, "reports")
    assert sum(map(is_report, receive.frames)) == reports > 5


@cocotb.test(**TIMEOUT)
async def sizes_stay_right_after_a_drop_at_any_beat(dut):
    cores = await drivers(await start(dut))
    await switch_on(cores.source)
    transmit, longest = transmit_path(dut), await on_host(cores.pacer.read, "max_frame")
    excesses = [1, *(-longest % 64 + 64 * beats + last for beats in range(5) for last in (0, 1))]
    kept = [ip_frame(300) for _ in excesses]
    for excess, frame in zip(excesses, kept, strict=True):
        transmit.send(bytes(longest + excess))
        transmit.send(frame)
    assert sorted(await transmit.take(len(kept))) == sorted(map(with_telemetry, kept))
    assert await on_host(cores.pacer.read, "dropped_long") == len(excesses)


def classified(pacer):
    """Frames of each kind that the classifier tells apart, with the flow that they belong to."""
    yield ARP, OTHER_FLOW
    for version, prefix in ((4, "10.0.0."), (6, "fd00::")):
        for protocol, tags in ((TCP, ()), (UDP, (0x8100,))):
            hosts = random.randint(1, 9), random.randint(1, 9)
            ports = random.getrandbits(16), random.getrandbits(16)
            addresses = [f"{prefix}{host}" for host in hosts]
            fields = {"version": version, "tags": tags, "hosts": hosts, "ports": ports}
            frame = build_frame(bytes(90), protocol=protocol, **fields)
            yield frame, pacer.hashed_flow(*addresses, protocol, ports)
            yield build_frame(b"", protocol=ICMP, **fields), pacer.hashed_flow(*addresses, ICMP)
    portless = pacer.hashed_flow("10.0.0.1", "10.0.0.2", UDP)
    for odd in ({"fragment_bits": 0x2000}, {"fragment_bits": 1}, {"ip_options": bytes(4)}):
        yield build_frame(bytes(30), **odd), portless
    yield build_frame(b"")[:34], portless


@cocotb.test(**TIMEOUT)
async def a_frame_belongs_to_the_flow_that_the_host_computes(dut):
    pacer = (await drivers(await start(dut))).pacer
    transmit, cases = transmit_path(dut), list(classified(pacer))
    for flow in range(pacer.flows):
        await on_host(pacer.pause, flow)
    for frame, _ in cases:
        transmit.send(frame)
    await ClockCycles(dut.axis_aclk, 120)
    for flow in sorted({flow for _, flow in cases}):
        await on_host(pacer.resume, flow)
        await ClockCycles(dut.axis_aclk, 90)
        assert await transmit.take(0) == [frame for frame, own in cases if own == flow]


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(bus_period_ns=[8, 3, 13])
async def registers_cross_the_clocks_and_answer_through_a_reset(dut, bus_period_ns):
    bus = await start(dut, bus_period_ns)
    source = (await drivers(bus)).source
    for node in (random.getrandbits(32) for _ in range(4)):
        await on_host(source.write, "node_id", node)
        assert await on_host(source.read, "node_id") == node
    assert await bus.read(3 * PAGE_BYTES) == await bus.read(0xF_F000) == 0

    async def reset_soon():
        await ClockCycles(dut.axil_aclk, random.randrange(1, 20))
        await reset_module(dut, hold=bus_period_ns == 3)

    resetting, seen = cocotb.start_soon(reset_soon()), set()
    while not resetting.done():
        seen.add(await on_host(source.read, "node_id"))
    await ClockCycles(dut.axil_aclk, 8)
    assert 0 in seen and seen <= {node, 0, 1}
    assert await on_host(source.read, "node_id") == 1
