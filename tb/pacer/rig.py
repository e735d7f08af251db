"""Drives the pacer's clock input and streams in cocotb, and logs all that crosses them."""

import random
from collections import defaultdict
from typing import NamedTuple

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles, RisingEdge

from lightpace.defs.pacer.commands import PaceOp
from lightpace.defs.pacer.cost import cost_of, rate_of
from lightpace.defs.pacer.settings import LATENCY_CYCLES, TIME_BITS, PacerSettings
from lightpace.host.pacer import PacerDriver
from tb.lib.axil import CocotbBus, on_host
from tb.lib.dut import bench_settings, reset, start
from tb.lib.pacing import check_departures
from tb.lib.streams import StreamDriver, StreamMonitor

SETTINGS = bench_settings(PacerSettings)
ORDINARY_POOL = SETTINGS.pool_shared - SETTINGS.pool_shared // 8
"""What flows that are neither slow nor favoured may share."""
TIMEOUT = {"timeout_time": 400, "timeout_unit": "us"}
FIELDS = ("flow", "length", "tag")
_PATIENCE_CYCLES = 4000
"""Of the clock, that is without jumps, in which something must leave."""
_TAGS, _TAG_STRIDE = 1 << SETTINGS.tag_bits, 40503  # odd, so that numbers use every bit of a tag


def rate_for_gap(cycles, length=60):
    return 8 * (length + 24) * SETTINGS.clock / cycles


class Seen(NamedTuple):
    cycle: int
    flow: int
    length: int
    tag: int


class Rig:
    """Tags number the descriptors. Cycles count from the start, wherever ``now`` began."""

    @classmethod
    async def start(cls, dut, *, offer=1.0, ready=1.0, burst=0, origin=None):
        rig = cls()
        rig.dut, rig.cycle, rig.burst, rig.jump_until = dut, 0, burst, 0
        # Often just short of a wrap: of `now` itself, or of the shorter times inside.
        wrap = 1 << random.choice([TIME_BITS, TIME_BITS, 34, 32])
        anywhere = random.choice([wrap - random.randrange(2000), random.getrandbits(TIME_BITS)])
        rig.origin = origin or anywhere
        dut.now.value = rig.origin % (1 << TIME_BITS)
        await start(dut)
        cocotb.start_soon(rig._keep_time())
        rig.descriptors = StreamDriver(
            dut, "s_descriptor", FIELDS + ("time",) * SETTINGS.timed, offer
        )
        rig.commands = StreamDriver(dut, "s_command", ("flow", "op", "value"))
        rig.output = StreamMonitor(dut, "m_departure", FIELDS, ready, lambda _: None)
        StreamMonitor(dut, "m_refused", FIELDS, ready, lambda _: None)
        await rig._configure()
        return rig

    async def _configure(self):
        self.taken, self.left, self.refused = [], [], []
        self.offered, self.forgotten, self.rates, self.line_rate = 0, 0, defaultdict(float), 0.0
        self.priorities, self.weights, self.changes = defaultdict(int), defaultdict(lambda: 1), []
        self.driver = await on_host(PacerDriver, CocotbBus(self.dut), SETTINGS)
        await on_host(self.driver.set_burst, self.burst)
        await on_host(self.driver.use_default_rate, 0)  # answered once the tables are clear

    def forget_departures(self):
        """Start the logs afresh, so that the model may be given other rates."""
        self.forgotten += len(self.left)
        self.taken, self.left, self.offered = [], [], 0

    async def reset(self, cycles=2):
        await self.descriptors.stop()
        await self.commands.stop()
        await reset(self.dut, cycles)
        await self.wait(1)
        await self._configure()

    async def _keep_time(self):
        dut, edge = self.dut, RisingEdge(self.dut.clk)
        logs = {"s_descriptor": "taken", "m_departure": "left", "m_refused": "refused"}
        ports = {n: [dut[f"{n}_{part}"] for part in ("valid", "ready", *FIELDS)] for n in logs}
        while True:
            await edge
            for name, (valid, ready, *fields) in ports.items():
                if valid.value and ready.value:
                    flow, length, tag = (int(field.value) for field in fields)
                    number = tag * pow(_TAG_STRIDE, -1, _TAGS) % _TAGS
                    getattr(self, logs[name]).append(Seen(self.cycle, flow, length, number))
            self.cycle += 1
            if self.cycle < self.jump_until and dut.idle.value:
                wait = (int(dut.next_event.value) - self.origin - self.cycle) % (1 << TIME_BITS)
                if not wait >> TIME_BITS - 1:
                    self.cycle = min(self.cycle + wait, self.jump_until)
            dut.now.value = (self.origin + self.cycle) % (1 << TIME_BITS)

    async def set_rate(self, flow, rate):
        self.rates[flow] = await on_host(self.driver.set_rate, flow, rate)

    def change_rate(self, flow, rate):
        cost = cost_of(rate, SETTINGS.clock)
        self.command(flow, PaceOp.RATE, cost)
        self.changes.append((self.cycle + 1, flow, rate_of(cost, SETTINGS.clock)))

    async def set_share(self, flow, priority=0, weight=1):
        await on_host(self.driver.set_priority, flow, priority)
        await on_host(self.driver.set_weight, flow, weight)
        self.priorities[flow], self.weights[flow] = priority, weight

    async def set_line_rate(self, rate):
        self.line_rate = await on_host(self.driver.set_line_rate, rate)

    def command(self, flow, op, value=0):
        self.commands.append({"flow": flow, "op": op, "value": value})

    def offer(self, flow, length=60, count=1, time=0):
        time = (self.origin + time) % (1 << TIME_BITS)
        for _ in range(count):
            tag = self.offered * _TAG_STRIDE % _TAGS
            self.descriptors.append({"flow": flow, "length": length, "tag": tag, "time": time})
            self.offered += 1

    def offer_in_turn(self, flows, count, length=1476):
        for flow in [*flows] * count:
            self.offer(flow, length)

    async def wait(self, cycles):
        await ClockCycles(self.dut.clk, cycles)

    async def rest(self, cycles):
        """Let time pass, by jumping wherever the pacer allows."""
        self.jump_until = (end := self.cycle + cycles) - 2
        await self._until(lambda: self.cycle >= end)

    async def until_left(self, count):
        await self._until(lambda: len(self.left) >= count)

    async def _until(self, is_done, every=1):
        progress, waited = None, 0
        while not is_done():
            await self.wait(every)
            progress, before = len(self.left) + len(self.refused), progress
            waited = waited + every if progress == before else 0
            assert waited < _PATIENCE_CYCLES, f"nothing more has left by cycle {self.cycle}"

    async def drain(self, *, jumping=False):
        self.jump_until = jumping and self.cycle + (1 << 40)
        await self._until(lambda: len(self.left) + len(self.refused) >= self.offered, every=8)
        self.jump_until = 0
        await self.wait(80)  # for anything that should not come

    def cycles_of(self, flow):
        return np.array([seen.cycle for seen in self.left if seen.flow == flow])

    async def check_each_once_in_order(self):
        given = sorted(self.left + self.refused, key=lambda seen: seen.tag)
        assert [seen[1:] for seen in given] == [seen[1:] for seen in self.taken]
        for flow in {seen.flow for seen in self.left}:
            tags = [seen.tag for seen in self.left if seen.flow == flow]
            assert tags == sorted(tags), f"flow {flow} is out of order"
        counters = await on_host(self.driver.counters)
        assert counters["accepted"] == counters["departed"] == self.forgotten + len(self.left)
        assert counters["refused_cap"] + counters["refused_pool"] == len(self.refused)

    async def check_against_model(self):
        await self.check_each_once_in_order()
        packets = sorted(self.left, key=lambda seen: seen.tag)
        number = {seen.tag: index for index, seen in enumerate(packets)}
        flows = range(max(seen.flow for seen in packets) + 1)
        check_departures(
            [(self.taken[p.tag].cycle + LATENCY_CYCLES, p.flow, p.length) for p in packets],
            [(number[seen.tag], seen.cycle) for seen in self.left],
            rates=[self.rates[flow] for flow in flows],
            priorities=[self.priorities[flow] for flow in flows],
            weights=[self.weights[flow] for flow in flows],
            changes=self.changes,
            line_rate=self.line_rate,
            burst=self.burst,
            clock=SETTINGS.clock,
        )
