"""The inline pacer's throughput by frame size, and what a flooded flow does to another."""

from typing import Any, NamedTuple

import numpy as np

from ...defs.config import Config
from ...defs.ethernet import MIN_FRAME_BYTES, wire_bytes
from ...defs.pacer_axis.settings import PacerAxisSettings
from ...hdl.export.cores.pacer_axis import CORE
from ...host.pacer_axis import PacerAxisDriver
from ..rtl.axis import Frames, pump_frames
from ..rtl.simulation import Simulation

_LINE_RATE = 100e9
_BEATS_PER_RUN = 12_000
_MOST_LAG_CYCLES = 128
# Only a frame's beats matter to the core, so these are the ends of each short count, and some long.
_SIZES = (MIN_FRAME_BYTES, 64, 65, 75, 76, 128, 129, 192, 193, 256, 257, 513, 1514, 4097, 9000)
_FEW_FLOWS = (1, 2, 3, 8, 16, 64)


class Run(NamedTuple):
    """Back-to-back frames of one size, each of an unpaced flow chosen at random."""

    wire_rate: float
    stall_cycles: int
    """In which the input had to wait."""
    lag_cycles: int
    """In which the output was idle, between its first beat and its last."""

    @property
    def keeps_up(self) -> bool:
        """With the bus: it never stalled it, and not by filling the buffer."""
        return not self.stall_cycles and self.lag_cycles <= _MOST_LAG_CYCLES


def measure(config: Config) -> dict[str, Any]:
    settings = config[PacerAxisSettings]
    sim = Simulation.of(CORE, settings)
    sizes = [size for size in _SIZES if size < settings.max_frame] + [settings.max_frame]
    flows = [count for count in _FEW_FLOWS if count < settings.flows] + [settings.flows]
    runs = {size: [saturate(sim, settings, size, count) for count in flows] for size in sizes}
    rates = {
        size: min(bus_rate(settings, size) if run.keeps_up else run.wire_rate for run in runs[size])
        for size in sizes
    }
    longer = [run for size in sizes if size > settings.bus_bytes for run in runs[size]]
    gbps = {str(size): rate / 1e9 for size, rate in rates.items()}
    return {
        "width": settings.width,
        "throughput_gbps": gbps,
        "sizes_below_100g": [size for size in sizes if rates[size] < _LINE_RATE],
        "sizes_the_bus_cannot": [size for size in sizes if bus_rate(settings, size) < _LINE_RATE],
        "multi_beat_stall_cycles": sum(run.stall_cycles for run in longer),
        "multi_beat_most_lag_cycles": max(run.lag_cycles for run in longer),
        "neighbour_share_dropping": neighbour_share(sim, settings, drops=True),
        "neighbour_share_stalling": neighbour_share(sim, settings, drops=False),
    }


def bus_rate(settings: PacerAxisSettings, size: int) -> float:
    """In wire bits a second, with one beat in every cycle."""
    return 8 * wire_bytes(size) * settings.clock / -(-size // settings.bus_bytes)


def _restart(sim: Simulation, settings: PacerAxisSettings) -> PacerAxisDriver:
    sim.reset()
    sim.run(settings.table_depth + 8)
    return PacerAxisDriver(sim, settings)


def _send(sim: Simulation, size: int, flows: Any, **options: Any) -> dict[str, Frames]:
    frames = [bytes(size)] * len(flows)
    return pump_frames(sim, "s_axis", frames, ["m_axis"], {"tid": flows}, **options)


def saturate(sim: Simulation, settings: PacerAxisSettings, size: int, flows: int) -> Run:
    _restart(sim, settings)
    count = max(_BEATS_PER_RUN // -(-size // settings.bus_bytes), 16)
    moved = _send(sim, size, np.random.default_rng(size).integers(flows, size=count))
    beats, lag = len(moved["m_axis"].beats), moved["m_axis"].idle_cycles
    return Run(bus_rate(settings, size) * beats / (beats + lag), moved["s_axis"].idle_cycles, lag)


def neighbour_share(sim: Simulation, settings: PacerAxisSettings, *, drops: bool) -> float:
    """Two flows are each offered half the bus, and one is paced at a twentieth of it.

    Returns the share of its offer that the other gets.
    """
    size, count = min(1514, settings.max_frame), 2000
    driver = _restart(sim, settings)
    driver.set_dropping(drops)
    driver.set_rate(0, bus_rate(settings, size) / 20)
    quiet = 40 * -(-size // settings.bus_bytes) + 256
    left = _send(sim, size, np.arange(count) % 2, quiet_cycles=quiet)["m_axis"]
    starts = left.beats.cycles[left.first][left.beats["tid"][left.first] == 1][count // 8 :]
    achieved = 8 * wire_bytes(size) * settings.clock * (len(starts) - 1) / int(np.ptp(starts))
    return achieved / (bus_rate(settings, size) / 2)
