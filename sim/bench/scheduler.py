"""``lightpace bench scheduler``: the pacer as Corundum's scheduler, on a model of the engine."""

import random
from itertools import cycle, islice
from typing import Any, NamedTuple

from ...defs.config import Config
from ...hdl.export.shells.scheduler import CorundumScheduler
from ...hdl.export.shells.scheduler_plugin import SchedulerPlugin
from ...hdl.export.verilog import Design, wrap
from ...host.bus import Window
from ...host.pacer import PacerDriver
from ..rigs.corundum.engine import TABLE_SIZE, TransmitEngine
from ..rtl.designs import cached_design
from ..rtl.loop import Bench
from ..rtl.simulation import Simulation

LINE_BPS = 100e9
_SETTLING_CYCLES = 5000
_CYCLES = 60_000
_METERING_CYCLES = 250_000
_SLOW_CYCLES = 600_000
_MOST_PACED = 0.6
"""Of a port. Beyond that, a queue's fair share would be less than its rate."""
_PAUSE_EVERY_CYCLES = 1000


class _Port(NamedTuple):
    bps: float = LINE_BPS
    pause_cycles: int = 0

    @property
    def mean_bps(self) -> float:
        return self.bps * (1 - self.pause_cycles / _PAUSE_EVERY_CYCLES)


_PORTS = {f"{g}g": _Port(g * 1e9) for g in (100, 50, 25, 10)} | {"paused": _Port(pause_cycles=500)}


class _Interface:
    """The scheduler, just out of reset, as a part of its own bench."""

    def __init__(self, design: Design, queues: list[int], port: _Port = _PORTS["100g"]) -> None:
        self.sim = sim = Simulation(design)
        sim["enable"], sim["tags"] = 1, TABLE_SIZE
        for queue in queues:
            sim.write32(4 * queue, 3)
        self.pacer = PacerDriver(Window(sim, 1 << sim.widths["s_axil_awaddr"] - 1))
        self._bps = 8 * self.pacer.clock_hz
        self.engine, self.bench = TransmitEngine(port.bps / self._bps), Bench([sim], [self])
        self._pause_cycles = port.pause_cycles
        names = ["m_request_valid", "m_request_ready", "status_valid", "doorbell_valid"]
        self._pins, self._words = sim.pins.data, [sim.word(name) for name in names]

    def drive(self, now: int) -> None:
        sim, engine, (_, ready, has_status, rings) = self.sim, self.engine, self._words
        if self._pause_cycles and now % _PAUSE_EVERY_CYCLES == 0:
            engine.pause(now, self._pause_cycles)
        status, is_rung = engine.status(now), bool(now % 4 == 0 and engine.doorbells)
        self._pins[ready], self._pins[rings] = engine.is_ready(now), is_rung
        self._pins[has_status] = status is not None
        if status:
            sim["status_tag"], sim["status_length"] = status.tag, status.length
        if is_rung:
            sim["doorbell_queue"] = engine.doorbells.popleft()

    def serve(self, now: int) -> None:
        if self._pins[self._words[0]] and self._pins[self._words[1]]:
            self.engine.request(now, self.sim["m_request_queue"], self.sim["m_request_tag"])

    def rate(self, queue: int, since: int = _SETTLING_CYCLES) -> float:
        return self.engine.bytes_per_cycle(queue, since) * self._bps


def _isolation(design: Design, last: int) -> dict[str, float]:
    card = _Interface(design, [0, 1, last])
    card.pacer.set_rate(1, 5e9)
    card.pacer.set_rate(last, 1e6)
    for queue, length in ((last, 60), (1, 1514), (0, 1514)):
        card.engine.post(queue, [length] * 30_000)
    card.bench.run(_SLOW_CYCLES)
    return {
        "unpaced_share_of_rest": card.rate(0) / (LINE_BPS - 5e9 - 1e6),
        "rate_5g_share": card.rate(1) / 5e9,
        "rate_1m_share": card.rate(last, 50_000) / 1e6,
    }


def _beside_bulk(
    design: Design, port: _Port, cycles: int, bulk: int, *paced: list[int]
) -> dict[str, float]:
    """Paced queues, which repeat these lengths, beside an unpaced one of ``bulk`` bytes."""
    numbers = range(1, len(paced) + 1)
    cycles += _METERING_CYCLES
    frames = cycles // 20
    rate = min(5e9, _MOST_PACED * port.mean_bps / len(paced))
    card = _Interface(design, [0, *numbers], port)
    for queue, lengths in zip(numbers, paced, strict=True):
        card.pacer.set_rate(queue, rate)
        card.engine.post(queue, list(islice(cycle(lengths), frames)))
    card.engine.post(0, [bulk] * (frames))
    card.bench.run(cycles)
    shares = [card.rate(queue, _METERING_CYCLES) / rate for queue in numbers]
    rest = port.mean_bps - rate * len(paced)
    return {
        "unpaced_share_of_rest": card.rate(0, _METERING_CYCLES) / rest,
        "worst_paced_share": max(shares, key=lambda share: abs(share - 1)),
    }


def _ports_and_lengths(design: Design) -> dict[str, float]:
    rng, count = random.Random(1), 30_000

    def mixes(most: int) -> list[list[int]]:
        even = [rng.randint(60, most) for _ in range(count)]
        return [even, rng.choices((60, most), (9, 1), k=count), [60, most]]

    # Each runs until the bytes that a queue may be ahead or behind are well under 1% of its own.
    cases = {
        "full": (250_000, 1514, [1514]),
        "short": (125_000, 1514, [64]),
        "jumbo": (500_000, 9014, [1514], [256]),
        "mixed": (750_000, 1514, *mixes(1514)),
        "mixed_jumbo": (2_500_000, 1514, *mixes(9014)),
    }
    return {
        f"{port_name}_{name}_{figure}": value
        for port_name, port in _PORTS.items()
        for name, case in cases.items()
        for figure, value in _beside_bulk(design, port, *case).items()
    }


def _late_backlog(design: Design) -> float:
    """The worst of a 50G queue's backlogs, each a different time after a lone frame."""
    card, shares = _Interface(design, [0]), []
    card.pacer.set_rate(0, 50e9)
    for delay in (0, 30, 45, 60, 200, 450, 500, 550, 2000):
        card.engine.post(0, [1514])
        card.bench.run(delay)
        start = card.bench.now
        card.engine.post(0, [1514] * 300)
        card.bench.run(_CYCLES // 3 + 2000)
        shares.append(card.rate(0, start + _SETTLING_CYCLES) / 50e9)
    return max(shares, key=lambda share: abs(share - 1))


def _every_queue(design: Design, queues: int) -> dict[str, float]:
    """A 5G queue and an unpaced one, while all the others are backlogged at 100 kb/s."""
    card = _Interface(design, list(range(queues)))
    card.pacer.set_default_rate(1e5)
    card.pacer.set_rate(0, 0)
    card.pacer.set_rate(1, 5e9)
    card.pacer.set_burst(2048)
    for queue in range(queues):
        card.engine.post(queue, [1514] * (20 if queue > 1 else 100_000))
    settled = 180 * queues + _SETTLING_CYCLES
    card.bench.run(settled + _CYCLES)
    return {
        "queues_served": sum(bool(frames) for frames in card.engine.sent.values()),
        "crowded_unpaced_share_of_rest": card.rate(0, settled) / (LINE_BPS - 5e9),
        "crowded_rate_5g_share": card.rate(1, settled) / 5e9,
    }


def measure(config: Config) -> dict[str, Any]:
    pacer = SchedulerPlugin("corundum", config).cores["pacer"]
    own, queues = wrap(CorundumScheduler(pacer), "scheduler"), pacer.settings.flows
    verilog = own.verilog + cached_design(pacer.core, pacer.settings).verilog
    design = Design(own.top, verilog, own.ports)
    return {
        "queues": queues,
        **_isolation(design, queues - 1),
        **_ports_and_lengths(design),
        "late_backlog_share": _late_backlog(design),
        **_every_queue(design, queues),
    }
