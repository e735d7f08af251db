"""Drives the pacer's clock input and streams in cocotb, and logs all that crosses them."""

import random
from collections import defaultdict
from typing import NamedTuple

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles, RisingEdge

from lightpace.defs.pacer.settings import LATENCY_CYCLES, TIME_BITS, PacerSettings
from lightpace.host.pacer import PacerDriver
from lightpace.sim.models.pacer.audit import Fault, audit
from tb.lib.axil import CocotbBus, on_host
from tb.lib.dut import bench_settings, note_error, reset, start
from tb.lib.streams import StreamDriver, StreamMonitor

SETTINGS = bench_settings(PacerSettings)
TIMEOUT = {"timeout_time": 2, "timeout_unit": "ms"}
FIELDS = ("flow", "length", "tag")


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
    async def start(cls, dut, *, offer=1.0, ready=1.0, burst=0):
        rig = cls()
        rig.dut, rig.cycle, rig.burst = dut, 0, burst
        # Often just short of a wrap: of `now` itself, or of the shorter times inside.
        wrap = 1 << random.choice([TIME_BITS, TIME_BITS, 34, 32])
        rig.origin = random.choice([wrap - random.randrange(2000), random.getrandbits(TIME_BITS)])
        dut.now.value = rig.origin % (1 << TIME_BITS)
        await start(dut)
        cocotb.start_soon(rig._keep_time())
        rig.descriptors = StreamDriver(dut, "s_descriptor", FIELDS, offer)
        rig.commands = StreamDriver(dut, "s_command", ("flow", "op", "value"))
        rig.output = StreamMonitor(dut, "m_departure", FIELDS, ready, lambda _: None)
        StreamMonitor(dut, "m_refused", FIELDS, ready, lambda _: None)
        await rig._configure()
        return rig

    async def _configure(self):
        self.taken, self.left, self.refused = [], [], []
        self.offered, self.rates, self.line_rate = 0, defaultdict(float), 0.0
        self.driver = await on_host(PacerDriver, CocotbBus(self.dut), SETTINGS)
        await on_host(self.driver.set_burst, self.burst)
        await on_host(self.driver.use_default_rate, 0)  # answered once the tables are clear

    async def reset(self):
        self.descriptors.clear()
        await ClockCycles(self.dut.clk, 20)
        await reset(self.dut)
        await self._configure()

    async def _keep_time(self):
        dut, edge = self.dut, RisingEdge(self.dut.clk)
        logs = {"s_descriptor": "taken", "m_departure": "left", "m_refused": "refused"}
        ports = {n: [dut[f"{n}_{part}"] for part in ("valid", "ready", *FIELDS)] for n in logs}
        while True:
            await edge
            for name, (valid, ready, *fields) in ports.items():
                if valid.value and ready.value:
                    seen = Seen(self.cycle, *(int(field.value) for field in fields))
                    getattr(self, logs[name]).append(seen)
            self.cycle += 1
            dut.now.value = (self.origin + self.cycle) % (1 << TIME_BITS)

    async def set_rate(self, flow, rate):
        self.rates[flow] = await on_host(self.driver.set_rate, flow, rate)

    async def set_line_rate(self, rate):
        self.line_rate = await on_host(self.driver.set_line_rate, rate)

    def command(self, flow, op, value=0):
        self.commands.append({"flow": flow, "op": op, "value": value})

    def offer(self, flow, length=60, count=1):
        for _ in range(count):
            self.descriptors.append({"flow": flow, "length": length, "tag": self.offered})
            self.offered += 1

    async def wait(self, cycles):
        await ClockCycles(self.dut.clk, cycles)

    async def drain(self):
        while len(self.left) + len(self.refused) < self.offered:
            await self.wait(8)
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
        assert counters["accepted"] == counters["departed"] == len(self.left)
        assert counters["refused_cap"] + counters["refused_pool"] == len(self.refused)

    async def check_against_model(self):
        await self.check_each_once_in_order()
        packets = sorted(self.left, key=lambda seen: seen.tag)
        number = {seen.tag: index for index, seen in enumerate(packets)}
        earliest = np.array([self.taken[seen.tag].cycle + LATENCY_CYCLES for seen in packets])
        rates = [self.rates[flow] for flow in range(max(seen.flow for seen in packets) + 1)]
        *costs, line_cost = (
            rate and 8 * SETTINGS.clock / rate for rate in [*rates, self.line_rate]
        )
        found = audit(
            np.array([number[seen.tag] for seen in self.left]),
            np.array([seen.cycle for seen in self.left]),
            earliest,
            earliest,
            np.array([seen.flow for seen in packets]),
            np.array([max(seen.length, 60) + 24 for seen in packets]),
            np.array(costs),
            self.burst,
            line_cost,
        )
        culprit = self.left[found.first_position]
        assert not found.mismatches, (
            f"{Fault(found.first_fault).name}: {culprit}, "
            f"but the model has cycle {culprit.cycle - found.first_error_cycles:.2f}"
        )
        note_error(found.worst_error_cycles, "cycles")
