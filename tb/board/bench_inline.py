"""The bump in the wire from its pins: cocotbext-eth on RGMII, and the real `ctl` on the UART."""

import json
import logging
import os
import random
import select
import subprocess
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import cocotb
import pytest
from cocotb.clock import Clock
from cocotb.simtime import get_sim_time
from cocotb.triggers import Timer
from cocotbext.eth import GmiiFrame, RgmiiSink, RgmiiSource
from scapy.layers.inet import UDP

from lightpace.defs.board.registers import MAX_FRAME_BYTES, SIDES
from lightpace.defs.board.settings import BoardSettings
from lightpace.defs.ethernet import wire_bytes
from lightpace.defs.int.settings import IntSettings
from lightpace.defs.int.wire import Hop
from lightpace.defs.pacer_axis.flow_hash import hashed_flow
from lightpace.sim.models.flow_hash import flow_key
from lightpace.sim.models.int import Source
from lightpace.sim.models.int.packet import Packet
from lightpace.sim.rigs.live.hosts import LIGHTPACE
from tb.board.terminal import levels_of, terminal_at
from tb.int.frames import ipv4
from tb.lib.dut import bench_settings

FS_PER_BYTE = 8_000_000
TX_HZ, CORE_HZ = json.loads(os.environ.get("BENCH_PLL_HZ", "[0, 0]"))
OTHER = dict(zip(SIDES, reversed(SIDES), strict=True))


class Rig:
    """The 125 MHz clocks run only from `link_up` to `link_down`, which keeps `ctl` quick."""

    def __init__(self, dut):
        self.dut, self._clocks = dut, []
        self._bit_fs = round(1e15 / bench_settings(BoardSettings).baud)
        logging.getLogger("cocotb.chip").setLevel(logging.WARNING)
        self.sources = {s: RgmiiSource(*self._pins(s, "rx"), dut[f"{s}_rx_clk"]) for s in SIDES}
        self.sinks = {s: RgmiiSink(*self._pins(s, "tx"), dut[f"{s}_phy_clk"]) for s in SIDES}

    def _pins(self, side, way):
        return self.dut[f"{side}_{way}_data"], self.dut[f"{side}_{way}_ctl"]

    async def start(self):
        self.dut.uart_rx.value = 1
        if hasattr(self.dut, "button_n"):
            self.dut.button_n.value = 1
        for pin in ("pll_op", "left_rx_clk", "right_rx_clk", "left_phy_clk", "right_phy_clk"):
            self.dut[pin].value = 0
        Clock(self.dut.pll_os, round(1e15 / CORE_HZ), "fs").start()
        await self.reset()
        assert self.dut.phy_reset.value == 1, "the pin is active low"
        return self

    async def reset(self):
        self._clock("pll_op", round(1e15 / TX_HZ))
        self.dut.pll_lock.value = 0
        await Timer(100, "ns")
        self.dut.pll_lock.value = 1
        await Timer(2, "us")
        self.link_down()

    def _clock(self, pin, period_fs):
        self._clocks.append(Clock(self.dut[pin], period_fs, "fs"))
        self._clocks[-1].start()

    async def link_up(self, left_ppm=0, right_ppm=0):
        """A positive offset makes that link partner faster than the board."""
        self._clock("pll_op", round(1e15 / TX_HZ))
        for side, ppm in zip(SIDES, (left_ppm, right_ppm), strict=True):
            await Timer(random.randrange(1, FS_PER_BYTE), "fs")
            self._clock(f"{side}_rx_clk", FS_PER_BYTE - 8 * ppm)
        await Timer(100, "ns")
        for side in SIDES:
            edges = []
            for _ in range(2):
                await self.dut[f"{side}_tx_clk"].rising_edge
                edges.append(get_sim_time("fs"))
            assert edges[1] - edges[0] == FS_PER_BYTE
            await Timer(2, "ns")
            self._clock(f"{side}_phy_clk", FS_PER_BYTE)
        await Timer(300, "ns")

    def link_down(self):
        while self._clocks:
            self._clocks.pop().stop()

    async def drain(self, quiet_us=25):
        """What each port sent, once both have been quiet."""
        for source in self.sources.values():
            await source.wait()
        counts = None
        while counts != (counts := [sink.count() for sink in self.sinks.values()]):
            await Timer(quiet_us, "us")
        sent = {s: [k.recv_nowait() for _ in range(k.count())] for s, k in self.sinks.items()}
        for frames in sent.values():
            for frame in frames:
                assert frame.get_preamble() == bytes.fromhex("55" * 7 + "d5")
                assert frame.check_fcs() and not frame.error
            for one, two in pairwise(frames):
                assert two.sim_time_start - one.sim_time_end >= 12 * FS_PER_BYTE
        return sent

    async def ctl(self, *arguments):
        with terminal_at(Path("port").absolute()) as terminal:
            command = [*LIGHTPACE, "ctl", *map(str, arguments), "--device", terminal.path, "--json"]
            listening = cocotb.start_soon(self._listen(terminal))
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                while process.poll() is None:
                    select.select([terminal.descriptor], [], [], 0.002)
                    for level in levels_of(terminal.read()):
                        self.dut.uart_rx.value = level
                        await Timer(self._bit_fs, "fs")
                    await Timer(20 * self._bit_fs, "fs")
                    while self._is_replying:
                        await Timer(10 * self._bit_fs, "fs")
                assert process.returncode == 0
                listening.cancel()
                return json.loads(process.stdout.read())

    async def _listen(self, terminal):
        pin, self._heard_fs = self.dut.uart_tx, 0
        while True:
            await pin.falling_edge
            self._heard_fs, byte = get_sim_time("fs"), 0
            await Timer(self._bit_fs // 2, "fs")
            for bit in range(9):
                await Timer(self._bit_fs, "fs")
                byte |= int(pin.value) << bit
            assert byte >> 8, "no stop bit"
            terminal.write([byte & 0xFF])

    @property
    def _is_replying(self):
        return get_sim_time("fs") - self._heard_fs < 12 * self._bit_fs

    async def mac(self, *names):
        return list((await self.ctl("read", *names, "--core", "mac")).values())


def datagram(size, port=1):
    head = bytes(ipv4() / UDP(sport=port, dport=7777) / random.randbytes(size - 42))
    assert len(head) == size
    return head


def payloads(frames):
    return [bytes(frame.get_payload()) for frame in frames]


def by_flow(frames):
    """The pacer keeps only each flow's own order."""
    flows = defaultdict(list)
    for frame in frames:
        flows[flow_key(frame)].append(frame)
    return flows


@cocotb.test(timeout_time=5, timeout_unit="ms")
@cocotb.parametrize(ppm=[200, -200])
async def frames_cross_both_ways_at_line_rate(dut, ppm):
    rig = await Rig(dut).start()
    await rig.link_up(ppm, -ppm)
    sizes = [MAX_FRAME_BYTES, *range(60, 77), 1514, *[60] * 60, MAX_FRAME_BYTES, 1514, 1514, 61]
    offered = {side: [datagram(size, random.randrange(4)) for size in sizes] for side in SIDES}
    for side, frames in offered.items():
        for frame in frames:
            rig.sources[side].send_nowait(GmiiFrame.from_payload(frame))
    sent = await rig.drain()
    for side in SIDES:
        assert sorted(map(len, payloads(sent[side]))) == sorted(sizes), side
    assert by_flow(payloads(sent["right"])) == by_flow(offered["left"])
    assert payloads(sent["left"]) == offered["right"]
    for frames in sent.values():
        # Behind the longest frame a queue has formed, so the line must not rest.
        span = frames[-1].sim_time_start - frames[0].sim_time_start
        assert span / FS_PER_BYTE <= sum(wire_bytes(len(f)) for f in payloads(frames[:-1])) + 64


def _damaged():
    """One of each kind."""
    flipped, signalled, unframed = (GmiiFrame.from_payload(datagram(200)) for _ in range(3))
    flipped.data[random.randrange(8, 212)] ^= 1 << random.randrange(8)
    signalled.error = [int(n == 100) for n in range(len(signalled.data))]
    unframed.data[7] = 0xD4
    runt = GmiiFrame.from_payload(datagram(59), min_len=0)
    return [flipped, signalled, unframed, runt, GmiiFrame(b"\x55\xd5"), GmiiFrame(b"\x55\xd5\x01")]


@cocotb.test(timeout_time=20, timeout_unit="ms")
async def bad_frames_are_dropped_and_counted(dut):
    rig, good = await Rig(dut).start(), {}
    await rig.link_up(200, 200)
    for side, source in rig.sources.items():
        source.ifg = 8  # repeaters may shrink the gap, and the preamble
        bad = [*_damaged(), *(GmiiFrame.from_payload(datagram(n)) for n in (2044, 4500))]
        good[side] = [datagram(random.randrange(60, 100)) for _ in bad]
        for index, (wrong, right) in enumerate(zip(bad, good[side], strict=True)):
            source.send_nowait(wrong)
            source.send_nowait(GmiiFrame(GmiiFrame.from_payload(right).data[index % 4 :]))
    sent = await rig.drain()
    rig.link_down()
    for side in SIDES:
        assert payloads(sent[OTHER[side]]) == good[side]
    names = ("received", "damaged", "oversize", "overflows", "sent")
    assert await rig.mac(*(f"{s}_{name}" for s in SIDES for name in names)) == [8, 6, 2, 0, 8] * 2


@cocotb.test(timeout_time=20, timeout_unit="ms")
async def a_faster_partner_loses_whole_frames_and_a_reset_forgets_the_rest(dut):
    rig = await Rig(dut).start()
    await rig.link_up(0, 500_000)  # what takes 200 ppm a quarter of a second
    offered = [datagram(random.randrange(60, 600)) for _ in range(50)]
    for frame in offered:
        rig.sources["right"].send_nowait(GmiiFrame.from_payload(frame))
    sent = payloads((await rig.drain())["left"])
    assert sent == [frame for frame in offered if frame in sent] and 30 < len(sent) < 50
    rig.link_down()
    assert await rig.mac("right_received", "right_overflows") == [len(sent), 50 - len(sent)]

    await rig.reset()  # while the PHYs give no clock
    await Timer(20, "us")
    await rig.link_up()
    rig.sources["right"].send_nowait(GmiiFrame.from_payload(offered[0]))
    assert payloads((await rig.drain())["left"]) == offered[:1]
    dut.right_rx_data.value = 0b1101
    await Timer(1, "us")
    rig.link_down()
    assert await rig.mac("right_received", "right_overflows", "right_link.speed") == [1, 0, 2]


@cocotb.test(timeout_time=50, timeout_unit="ms")
async def ctl_paces_a_hashed_flow_and_switches_telemetry_on(dut):
    rig = await Rig(dut).start()
    cores = (await rig.ctl("identify"))["cores"]
    assert [core["core"] for core in cores] == ["pacer-axis", "int-source", "mac", "serial"]
    count = (await rig.ctl("read", "flows", "--core", "pacer-axis"))["flows"]
    flows = {p: hashed_flow(count, "10.0.0.1", "10.0.0.2", 17, (p, 7777)) for p in range(1, 9)}
    slow, fast = 1, next(port for port in flows if flows[port] != flows[1])
    await rig.ctl("rate", flows[slow], "100M")
    await rig.ctl("write", "burst=0", "--core", "pacer-axis")
    await rig.ctl("int", "--set", "int.node_id=7")

    await rig.link_up(200, 200)
    offered = [datagram(226, port) for port in [slow] * 6 + [fast] * 2]
    for frame in offered:
        rig.sources["left"].send_nowait(GmiiFrame.from_payload(frame))
    sent = (await rig.drain())["right"]
    paced = [frame for frame in sent if frame.get_payload()[35] == slow]
    assert len(paced) == 6 and sent[-1] is paced[-1]
    span_us = (paced[-1].sim_time_start - paced[1].sim_time_start) / 1e9
    assert span_us == pytest.approx(4 * 20, abs=0.1), "250 wire bytes at 100M take 20 us"

    source, waits = Source(IntSettings(node_id=7)), []
    for frame, original in zip(payloads(paced), offered, strict=False):
        record = frame[Packet.find(frame).payload + 16 :]
        hop = Hop(latency=int.from_bytes(record[4:8]), queue_depth=int.from_bytes(record[9:12]))
        assert frame == source.process(original, hop).frame
        waits.append(hop.latency)
    assert waits[-1] - waits[1] == pytest.approx(4 * 18_000, abs=100), "they came 2 us apart"


@cocotb.test(timeout_time=50, timeout_unit="ms")
async def telemetry_on_a_full_line_starves_no_frame(dut):
    """The sender cuts through, so the source must not pause inside a frame as it grows it."""
    rig = await Rig(dut).start()
    await rig.ctl("int", "--set", "int.instructions=0xFF00")
    await rig.link_up(200, 200)
    sizes = [*range(60, 77), 1400, 1514, *range(200, 209)]
    for size in sizes:
        rig.sources["left"].send_nowait(GmiiFrame.from_payload(datagram(size)))
        if size == 1400:
            await rig.sources["left"].wait()
            await Timer(30, "us")  # the next one finds the sender's queue empty
    sent = payloads((await rig.drain())["right"])
    assert [len(frame) for frame in sent] == [size + (16 + 44) * (size < 1514) for size in sizes]
