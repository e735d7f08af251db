"""The NIC's side of the link, against IEEE 802.1Qbb and its data sheet, in all eight classes.

Nothing here runs Python in every cycle, so that long timers can be sat out.
"""

import random
from types import SimpleNamespace

import cocotb
from cocotb.triggers import RisingEdge, Timer
from cocotb.utils import get_sim_time

from lightpace.defs.egress import wire
from lightpace.defs.egress.wire import CLASSES, MAX_QUANTA, WATCHDOG_TICK_CYCLES
from lightpace.defs.ethernet import ETHERTYPE_IPV4, ETHERTYPE_IPV6
from lightpace.defs.nic.registers import own_registers
from lightpace.defs.nic.settings import NicSettings
from lightpace.sim.models.egress.frames import class_of, pfc_frame, read_pfc
from tb.lib.axis import FrameMonitor
from tb.lib.bench_registers import Manager
from tb.lib.dut import CLOCK_PERIOD_NS, bench_settings, start

TIMEOUT = {"timeout_time": 400, "timeout_unit": "us"}
SETTINGS = bench_settings(NicSettings)
MAP, LANES = own_registers(SETTINGS), SETTINGS.bus_bytes
ALL = (1 << CLASSES) - 1


class Link:
    @classmethod
    async def start(cls, dut, **registers):
        self = cls()
        self.dut, self._bus = dut, Manager(dut, most_wait=0)
        dut.now.value = 0
        await start(dut)
        dut.m_axis_tready.value = dut.m_axis_reports_tready.value = 1
        await self.write(**registers)
        return self

    @property
    def cycle(self):
        return int(get_sim_time("ns") // CLOCK_PERIOD_NS)

    async def write(self, **registers):
        for name, value in registers.items():
            await self._bus.write(MAP[name], value)

    async def read(self, *names):
        return [await self._bus.read(MAP[name]) for name in names]

    async def rest(self, cycles):
        await Timer(cycles * CLOCK_PERIOD_NS - 1, "ns")
        await RisingEdge(self.dut.clk)

    async def deliver(self, frame, length=None, *, ends=True):
        """The bytes beyond ``length`` lie in the dead lanes."""
        dut, length = self.dut, length or len(frame)
        for first in range(0, length, LANES):
            dut.s_axis_tdata.value = int.from_bytes(frame[first : first + LANES], "little")
            dut.s_axis_tkeep.value = (1 << min(length - first, LANES)) - 1
            dut.s_axis_tlast.value = ends and first + LANES >= length
            dut.s_axis_tuser.value, dut.s_axis_tvalid.value = 0, 1
            await RisingEdge(dut.clk)
        dut.s_axis_tvalid.value = 0

    async def pause(self, classes, quanta=MAX_QUANTA):
        await self.deliver(pfc_frame(random.getrandbits(48), dict.fromkeys(named(classes), quanta)))


def named(classes):
    return [number for number in range(CLASSES) if classes >> number & 1]


def flipped(frame, bit):
    return (int.from_bytes(frame, "little") ^ 1 << bit).to_bytes(len(frame), "little")


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(rate_bits=[(2, 3, 5, 7), (8, 9, 11, 13), (15, 16, 16)])
async def each_class_is_paused_for_its_own_quanta(dut, rate_bits):
    link = await Link.start(dut, pfc_obey=ALL, watchdog=0)
    for bits in rate_bits:
        rate = random.getrandbits(bits) | 1 << bits - 1 | 1
        per_cycle = rate / 2**wire.QUANTA_FRACTION
        cycles = random.sample(range(60, 4000 if bits == 16 else 1200, 30), CLASSES)
        quanta = [max(round(each * per_cycle), 1) for each in cycles]
        await link.write(quanta_per_cycle=rate)
        (before,) = await link.read("paused_cycles")
        await link.deliver(pfc_frame(1, dict(enumerate(quanta))))
        ends = [link.cycle + each / per_cycle for each in quanta]
        for moment in sorted({round(end) + side for end in ends for side in (-4, 5)}):
            if moment > link.cycle:
                await link.rest(moment - link.cycle)
                (paused,) = await link.read("paused")
                for number, end in enumerate(ends):
                    assert paused >> number & 1 == (moment < end) or abs(moment - end) < 3
        await link.rest(10)
        (after,) = await link.read("paused_cycles")
        assert 0 <= after - before - max(quanta) / per_cycle <= 1


@cocotb.test(**TIMEOUT)
async def a_frame_pauses_and_resumes_only_the_classes_that_it_enables(dut):
    link, asked = await Link.start(dut, quanta_per_cycle=0, watchdog=0), 0
    lone_bits = [0] * 16 + [1 << bit for bit in range(16)]
    for step in range(4 * len(lone_bits)):
        times = {n: lone_bits[(step * 7 + 13 * n) % len(lone_bits)] for n in range(CLASSES)}
        frame = bytearray(pfc_frame(1, times))
        frame[wire.ENABLE_AT] = random.getrandbits(CLASSES) | ALL * (step < len(lone_bits))
        await link.deliver(frame)
        for number, quanta in read_pfc(frame).items():
            asked = asked & ~(1 << number) | bool(quanta) << number
        await link.write(pfc_obey=(obeyed := ALL if step < 64 else random.getrandbits(CLASSES)))
        assert await link.read("paused") == [asked & obeyed]


@cocotb.test(**TIMEOUT)
async def only_a_whole_pfc_frame_is_obeyed(dut):
    link = await Link.start(dut, pfc_obey=ALL, quanta_per_cycle=0, watchdog=0)
    good, received, ignored = pfc_frame(1, {5: 9}), 0, 0
    changed = (flipped(good, bit) for bit in range(8 * wire.ENABLE_AT))
    cut = ((good.ljust(100, b"\1"), length) for length in (*range(12, 36), 64, 65, 100))
    for frame, length in (*((frame, len(frame)) for frame in changed), *cut):
        await link.pause(ALL, 0)
        await link.deliver(frame, length)
        await link.rest(2)
        is_pfc = read_pfc(frame[:length]) is not None
        received += 1 + is_pfc
        ignored += not is_pfc and frame[:length][12:14] == wire.CONTROL_TYPE.to_bytes(2)
        assert await link.read("paused") == [is_pfc << 5]
    assert await link.read("pauses_received", "control_ignored") == [received, ignored]


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(ticks=[1, 2, 4, 10])
async def a_storm_begins_and_ends_after_the_watchdogs_time(dut, ticks):
    link = await Link.start(dut, pfc_obey=ALL, quanta_per_cycle=0, watchdog=ticks)
    some = random.getrandbits(CLASSES)
    for classes in (some, ALL ^ some):
        for quanta, before, after in ((1, [classes, 0], [0, classes]), (0, [0, classes], [0, 0])):
            await link.pause(classes, quanta)
            await link.rest(ticks * WATCHDOG_TICK_CYCLES - 16)
            assert await link.read("paused", "storms") == before
            await link.rest(WATCHDOG_TICK_CYCLES + 8)
            assert await link.read("paused", "storms") == after
        for cleared in (ALL ^ classes, classes):
            assert await link.read("storms_seen") == [classes]
            await link.write(storms_seen=cleared)
    await link.pause(ALL)
    await link.rest((ticks + 2) * WATCHDOG_TICK_CYCLES)
    await link.write(watchdog=0)
    await link.rest(2 * WATCHDOG_TICK_CYCLES)
    assert await link.read("paused", "storms") == [ALL, 0], "0 is never"


@cocotb.test(**TIMEOUT)
async def a_long_watchdog_does_not_run_out_early(dut):
    link = await Link.start(dut, pfc_obey=ALL, quanta_per_cycle=0)
    for bit in range(2, MAP["watchdog"].width):
        await link.write(watchdog=1 << bit | 1)
        await link.pause(ALL)
        await link.rest(3 * WATCHDOG_TICK_CYCLES + 20)
        await link.pause(ALL, 0)
    assert await link.read("storms_seen") == [0]


def frame_of(tag, kind, dscp):
    """Random but for those."""
    shift = 6 if kind == ETHERTYPE_IPV6 else 2
    start = random.getrandbits(16) & ~(63 << shift) | dscp << shift
    words = [tag, random.getrandbits(16)] * bool(tag) + [kind, start]
    return random.randbytes(12) + b"".join(w.to_bytes(2) for w in words) + random.randbytes(50)


@cocotb.test(**TIMEOUT)
async def a_frame_of_the_class_of_data_asks_for_a_pause_and_no_other_does(dut):
    """`xoff` is one cell, so each is followed by a pause and its end."""

    async def check(frame, length=None):
        number = class_of(frame[:length], port)
        classes = 1 << (number or 0) if random.random() < 0.9 else random.getrandbits(CLASSES)
        await link.write(data_classes=classes)
        await link.deliver(frame, length)
        await link.rest(22)
        is_data = number is not None and classes >> number & 1
        times = [quanta, 0] * is_data
        assert [each.data for each in sent] == [
            pfc_frame(mac, dict.fromkeys(named(classes), each)) for each in times
        ]
        sent.clear()

    link, sent = await Link.start(dut, xoff=LANES, xon=0), []
    FrameMonitor(dut, "m_axis", 1, sent.append)
    kinds = [(t, k) for t in (0, *wire.VLAN_TYPES) for k in (ETHERTYPE_IPV4, ETHERTYPE_IPV6)]
    table, mac, quanta = (random.getrandbits(bits) for bits in (3 * 64, 48, 16))
    for _ in range(2):
        table, mac, quanta = table ^ (1 << 3 * 64) - 1, mac ^ (1 << 48) - 1, quanta ^ MAX_QUANTA
        await link.write(dscp_map=table, mac=mac, pause_quanta=quanta)
        classes = [table >> 3 * dscp & 7 for dscp in range(64)]
        port = SimpleNamespace(trust="dscp", default_class=0, dscp_classes=classes)
        for dscp in range(64):
            await check(frame_of(*random.choice(kinds), dscp))
    telling = [dscp for dscp in range(64) if classes[dscp]]
    for tag, kind in (*kinds, (0, wire.CONTROL_TYPE)):
        for bit in (*range(8 * 12, 8 * 14), *range(8 * 16, 8 * 18 if tag else 0)):
            await check(flipped(frame_of(tag, kind, random.choice(telling)), bit))
        for length in (wire.PARSED_BYTES - 1, wire.PARSED_BYTES):
            await check(frame_of(tag, kind, random.choice(telling)), length)


@cocotb.test(**TIMEOUT)
async def a_pause_is_asked_for_again_after_each_refresh(dut):
    async def sent_at():
        await RisingEdge(dut.m_axis_tvalid)
        return link.cycle

    link = await Link.start(dut, refresh=5, xoff=0)
    for cycles in (0x2A, 0x55, 0x100, 0x2AA, 0x555):
        await link.write(refresh=cycles)
        first = await sent_at()
        assert await sent_at() - first - cycles in range(6)
    for bit in range(8, MAP["refresh"].width):
        await link.write(pfc_send=0, refresh=1 << bit | 9)
        (before,) = await link.read("pauses_sent")
        await link.write(pfc_send=1)
        await link.rest(200)
        assert await link.read("pauses_sent") == [before + 1]


@cocotb.test(**TIMEOUT)
async def a_frame_that_is_too_long_or_stalls_is_ended_once(dut):
    link, longest = await Link.start(dut), SETTINGS.port.frame_cells * LANES
    for length, truncated in ((longest, 0), (longest + 1, 1), (5 * longest, 2), (longest, 2)):
        await link.deliver(bytes(length))
        await link.rest(4)
        assert await link.read("truncated") == [truncated]
    for cycles, truncated in ((wire.STALL_CYCLES - 4, 2), (wire.STALL_CYCLES + 4, 3), (2200, 4)):
        await link.deliver(bytes(2 * LANES), ends=False)
        await link.rest(cycles)
        await link.deliver(bytes(3 * LANES))
        await link.rest(100)
        assert await link.read("truncated") == [truncated]
    await link.rest(wire.STALL_CYCLES + 100)
    counted = await link.read("received", "truncated", "held_data", "held_other", "dropped")
    assert counted == [7, 4, 0, 0, 0]
