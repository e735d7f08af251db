"""The scheduler with the bench in its pacer's place, so that each turn is the bench's choice."""

from collections import defaultdict, deque
from typing import NamedTuple

from cocotb.triggers import RisingEdge

from tb.shells.bench_scheduler import Interface


class Descriptor(NamedTuple):
    flow: int
    length: int
    tag: int


class PlayedInterface(Interface):
    """``queued`` has each queue's descriptors, and ``requests`` what the engine has been asked.

    ``outputs`` are the descriptors that the bench has decided to give back on either port.
    """

    def __init__(self, dut):
        super().__init__(dut)
        self.queued, self.requests, self.offers = defaultdict(deque), [], []
        self.outputs = {"m_departure": deque(), "m_refused": deque()}
        self.doorbells, self.statuses = deque(), deque()
        self.takes_descriptors = self.takes_requests = True
        self.stalled_cycles = dut.more_tags.value = 0
        dut.pacer_m_departure_valid.value = dut.pacer_m_refused_valid.value = 0
        dut.s_axis_tx_req_status_valid.value = dut.s_axis_doorbell_valid.value = 0

    def give_back(self, port, queue, newest=False):
        descriptor = self.queued[queue].pop() if newest else self.queued[queue].popleft()
        self.outputs[port].append(descriptor)
        return descriptor

    def each_cycle(self):
        """Called after each clock edge."""

    async def _run(self):
        dut, edge, driven = self.dut, RisingEdge(self.dut.clk), {}

        def drive(**levels):
            for name, level in levels.items():
                if driven.get(name) != level:
                    dut[name].value = driven[name] = level

        drive(pacer_is_played=1)
        while True:
            offered = [port for port, waiting in self.outputs.items() if waiting]
            for port, waiting in self.outputs.items():
                drive(**{f"pacer_{port}_valid": bool(waiting)})
                if waiting:
                    drive(**{f"pacer_{port}_{k}": v for k, v in waiting[0]._asdict().items()})
            drive(s_axis_doorbell_valid=bool(self.doorbells))
            if self.doorbells:
                drive(s_axis_doorbell_queue=self.doorbells.popleft())
            drive(s_axis_tx_req_status_valid=bool(self.statuses))
            if self.statuses:
                tag, length = self.statuses.popleft()
                drive(s_axis_tx_req_status_tag=tag, s_axis_tx_req_status_len=length)
            drive(pacer_s_descriptor_ready=self.takes_descriptors)
            drive(m_axis_tx_req_ready=self.takes_requests)
            await edge
            self.now += 1
            is_stalled = "m_departure" in offered and not dut.pacer_m_departure_ready.value
            self.stalled_cycles = (self.stalled_cycles + 1) * is_stalled
            for port in offered:
                if dut[f"pacer_{port}_ready"].value:
                    self.outputs[port].popleft()
            if driven["pacer_s_descriptor_ready"] and dut.pacer_s_descriptor_valid.value:
                fields = (int(dut[f"pacer_s_descriptor_{n}"].value) for n in Descriptor._fields)
                self.offers.append(Descriptor(*fields))
                self.queued[self.offers[-1].flow].append(self.offers[-1])
            if driven["m_axis_tx_req_ready"] and dut.m_axis_tx_req_valid.value:
                queue, tag = dut.m_axis_tx_req_queue.value, dut.m_axis_tx_req_tag.value
                self.requests.append((int(queue), int(tag)))
            self.each_cycle()
