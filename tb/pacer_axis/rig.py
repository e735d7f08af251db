"""Sends frames through the inline pacer in cocotb, and logs what becomes of each."""

import random
from collections import defaultdict, deque
from dataclasses import dataclass

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from lightpace.defs.pacer.settings import TIME_BITS
from lightpace.defs.pacer_axis.settings import PacerAxisSettings
from lightpace.hdl.pacer.axis.core import PacerAxis
from lightpace.host.pacer_axis import PacerAxisDriver
from tb.lib.axil import CocotbBus, on_host
from tb.lib.axis import Frame, FrameDriver, FrameMonitor
from tb.lib.dut import bench_settings, reset, start
from tb.lib.pacing import check_departures

SETTINGS = bench_settings(PacerAxisSettings)
TIMEOUT = {"timeout_time": 200, "timeout_unit": "us"}


@dataclass
class Sent:
    number: int
    flow: int
    frame: Frame
    stored_cycle: int | None = None
    left_cycle: int | None = None


class Rig:
    """The first beat's ``tuser`` numbers the frames."""

    @classmethod
    async def start(cls, dut, *, offer=1.0, ready=1.0):
        rig = cls()
        rig.dut, rig.cycle = dut, 0
        rig.origin = (1 << TIME_BITS) - random.randrange(100, 1500)  # `now` wraps in mid-run
        dut.now.value = rig.origin
        await start(dut)
        rig.sender = FrameDriver(dut, "s_axis", offer)
        rig.output = FrameMonitor(dut, "m_axis", ready, rig._receive)
        rig._forget()
        cocotb.start_soon(rig._watch())
        rig.driver = await on_host(PacerAxisDriver, CocotbBus(dut), SETTINGS)
        return rig

    def _forget(self):
        self.sent, self.left, self.dropped = [], [], []
        self._arriving, self._is_inside = deque(), False
        self.rates, self.line_rate = defaultdict(float), 0.0

    async def reset(self):
        await self.sender.stop()
        await reset(self.dut)
        self.output.forget()
        self._forget()

    async def _watch(self):
        dut, edge = self.dut, RisingEdge(self.dut.clk)
        while True:
            await edge
            self.cycle += 1
            dut.now.value = (self.origin + self.cycle) % (1 << TIME_BITS)
            if dut.rst.value:
                self._is_inside = False
                continue
            if dut.s_axis_tvalid.value and dut.s_axis_tready.value and dut.s_axis_tlast.value:
                self._arriving.popleft().stored_cycle = self.cycle
            if dut.dropped_valid.value:
                sent = self.sent[int(dut.dropped_user.value)]
                assert int(dut.dropped_id.value) == sent.frame.side[0]["tid"]
                self.dropped.append(sent)
            assert dut.m_axis_tvalid.value or not self._is_inside, "tvalid fell inside a frame"
            if dut.m_axis_tvalid.value and dut.m_axis_tready.value:
                if not self._is_inside:
                    self.sent[int(dut.m_axis_tuser.value)].left_cycle = self.cycle
                self._is_inside = not dut.m_axis_tlast.value

    def _receive(self, frame):
        sent = self.sent[frame.side[0]["tuser"]]
        assert frame == sent.frame, f"frame {sent.number} changed"
        self.left.append(sent)

    def send(self, flow, length):
        alias = random.getrandbits(SETTINGS.id_bits - SETTINGS.flow_bits) << SETTINGS.flow_bits
        first = {"tid": alias | flow, "tuser": len(self.sent)}
        sent = Sent(len(self.sent), flow, self.sender.send_frame(random.randbytes(length), first))
        self.sent.append(sent)
        self._arriving.append(sent)
        return sent

    async def host(self, method, *arguments):
        return await on_host(getattr(self.driver, method), *arguments)

    async def wait(self, cycles):
        await ClockCycles(self.dut.clk, cycles)

    async def settle(self):
        """Until all that was sent has been taken and judged."""
        while self._arriving:
            await self.wait(8)
        await self.wait(40)

    async def drain(self):
        """Every frame leaves or is dropped, once and counted, and all cells come back."""
        while len(self.left) + len(self.dropped) < len(self.sent):
            await self.wait(8)
        await self.wait(80)
        assert sorted(s.number for s in self.left + self.dropped) == list(range(len(self.sent)))
        for flow in range(SETTINGS.flows):
            numbers = [sent.number for sent in self.left if sent.flow == flow]
            assert numbers == sorted(numbers), f"flow {flow} is out of order"
        counters = await self.host("counters")
        assert counters["accepted"] == counters["departed"] == len(self.left)
        assert sum(counters[n] for n in counters if n.startswith("dropped")) == len(self.dropped)
        assert await self.host("read", "used_bytes") == 0
        return counters

    def check_against_model(self):
        """Needs an output that is always ready, and a line slower than the bus."""
        check_departures(
            [(s.stored_cycle + PacerAxis.LATENCY, s.flow, len(s.frame.data)) for s in self.sent],
            [(sent.number, sent.left_cycle) for sent in self.left],
            rates=[self.rates[flow] for flow in range(SETTINGS.flows)],
            line_rate=self.line_rate,
            burst=0,
            clock=SETTINGS.clock,
        )
