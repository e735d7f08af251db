"""cocotb-bus drivers and monitors for streams of records, each a dict by field name."""

import random

from cocotb.triggers import RisingEdge
from cocotb_bus.drivers import Driver
from cocotb_bus.monitors import Monitor


def _handshake(dut, name):
    prefix = f"{name}_t" if hasattr(dut, f"{name}_tvalid") else f"{name}_"
    return getattr(dut, f"{prefix}valid"), getattr(dut, f"{prefix}ready")


class StreamDriver(Driver):
    """``append`` records. They are offered with ``chance`` each cycle, with junk in between."""

    def __init__(self, dut, name, fields, chance=1.0):
        self.chance = chance
        self._valid, self._ready = _handshake(dut, name)
        self._fields = {field: getattr(dut, f"{name}_{field}") for field in fields}
        self._edge = RisingEdge(dut.clk)
        self._valid.value = 0
        self._is_sending = False
        super().__init__()

    async def stop(self):
        """Drop what is queued, and wait for the record in hand, which may not be on offer yet."""
        self.clear()
        while self._is_sending:
            await self._edge

    async def _driver_send(self, transaction, sync=True):
        self._is_sending = True
        while random.random() >= self.chance:
            for port in self._fields.values():
                port.value = random.getrandbits(len(port))
            await self._edge
        for field, port in self._fields.items():
            port.value = transaction[field]
        self._valid.value = 1
        await self._edge
        while not self._ready.value:
            await self._edge
        self._valid.value = 0
        self._is_sending = False


class StreamMonitor(Monitor):
    """Takes records, ready with ``chance`` each cycle, and fails if a stalled offer changes."""

    def __init__(self, dut, name, fields, chance=1.0, callback=None):
        self.name = name
        self.chance = chance
        self._valid, self._ready = _handshake(dut, name)
        self._fields = {field: getattr(dut, f"{name}_{field}") for field in fields}
        self._edge, self._reset = RisingEdge(dut.clk), dut.rst
        super().__init__(callback)

    async def _monitor_recv(self):
        stalled = None
        while True:
            self._ready.value = ready = random.random() < self.chance
            await self._edge
            offer = None
            if self._reset.value:
                stalled = None
            elif self._valid.value:
                offer = {field: int(port.value) for field, port in self._fields.items()}
            assert stalled in (None, offer), f"{self.name}: {stalled} became {offer} while stalled"
            stalled = None if ready else offer
            if ready and offer is not None:
                self._recv(offer)
