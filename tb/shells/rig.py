"""What the benches of both shells share: one lane of a flat bus, the drivers, and test traffic."""

import random
from types import SimpleNamespace

from lightpace.defs.int.settings import IntSettings
from lightpace.defs.int.wire import TCP, UDP, Hop
from lightpace.host.bus import Window
from lightpace.host.int import IntDriver
from lightpace.host.pacer_axis import PacerAxisDriver
from lightpace.sim.models.int.source import Source
from lightpace.sim.rigs.int.traffic import build_frame
from tb.lib.axil import on_host

TIMEOUT = {"timeout_time": 40, "timeout_unit": "us"}
PAGE_BYTES = 0x1000
ARP = bytes.fromhex("ffffffffffff020000000001 0806 0001080006040001") + bytes(38)
# Node and ports: the fields that do not depend on when a frame passed.
TELEMETRY = IntSettings(instructions=0xC000, node_id=7, watch_entries=1, mtu=1500)
UNAVAILABLE_PORT = 0xFFFF


class Lane:
    """One interface's part of a signal that has ``count`` of them side by side."""

    def __init__(self, signal, index, count, driven):
        self._signal, self._driven = signal, driven
        self._bits = len(signal) // count
        self._low, self._mask = index * self._bits, (1 << self._bits) - 1

    def __len__(self):
        return self._bits

    @property
    def value(self):
        return int(self._signal.value) >> self._low & self._mask

    @value.setter
    def value(self, value):
        # A write shows only after the time step, so other lanes come from what was last driven.
        others = self._driven.get(self._signal, 0) & ~(self._mask << self._low)
        self._signal.value = self._driven[self._signal] = others | int(value) << self._low


async def drivers(bus, port=0):
    def connect():
        pacer, source, sink = (Window(bus, (3 * port + page) * PAGE_BYTES) for page in range(3))
        return SimpleNamespace(
            pacer=PacerAxisDriver(pacer),
            source=IntDriver(source, "source"),
            sink=IntDriver(sink, "sink"),
        )

    return await on_host(connect)


async def switch_on(driver, settings=TELEMETRY, **ports):
    await on_host(driver.write, "node_id", settings.node_id)
    if driver.role == "source":
        await on_host(driver.write, "instructions", settings.instructions)
    await on_host(driver.enable, **ports)


def ip_frame(most_bytes=150):
    payload = random.randbytes(random.randint(18, most_bytes))
    return build_frame(payload, protocol=random.choice([TCP, UDP]), version=random.choice([4, 6]))


def with_telemetry(frame, port=0):
    hop = Hop(ingress_port=UNAVAILABLE_PORT, egress_port=port)
    return Source(TELEMETRY).process(frame, hop).frame


def is_report(frame):
    return frame[36:38] == TELEMETRY.collector_port.to_bytes(2) and frame[30:34] == bytes(
        [192, 0, 2, 2]
    )
