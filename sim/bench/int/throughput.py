"""Cycle counts of the generated Verilog, and the line rates that follow from them."""

from random import Random
from typing import Any

import numpy as np

from ....defs.ethernet import wire_bytes
from ....defs.int.settings import IntSettings
from ....defs.int.wire import Hop, record_words
from ...rigs.int.engines import RtlRole
from ...rigs.int.traffic import random_frame, sized_frame
from .checks import EVERY_LENGTH, with_int

_RUN_FRAMES = 24


def _run(role: str, settings: IntSettings, frames: list[bytes]) -> RtlRole:
    rtl = RtlRole(role, settings)
    rtl.run(frames, [Hop()] * len(frames))
    return rtl


def cycle_figures(role: str, settings: IntSettings) -> dict[str, int]:
    """Back to back: runs of each short size, then every length and random frames, shuffled."""
    rng, version = Random(1), 6 if settings.ioam else 4
    runs = [sized_frame(size, rng, version) for size in range(14, 320) for _ in range(_RUN_FRAMES)]
    mixed = [sized_frame(length, rng, version) for length in EVERY_LENGTH]
    if role != "source":
        runs, mixed = with_int(runs, settings), with_int(mixed, settings)
    mixed += [random_frame(rng, settings, 0.1 if role == "source" else 0.8) for _ in range(4000)]
    rng.shuffle(mixed)
    ports = _run(role, settings, runs + mixed).ports
    figures = {
        "latency_cycles": int(ports["m_axis"].beats.cycles[0] - ports["s_axis"].beats.cycles[0]),
        "idle_cycles": ports["s_axis" if role == "sink" else "m_axis"].idle_cycles,
    }
    return figures | ({} if role == "sink" else {"gap_cycles": ports["m_axis"].gap_cycles})


def cycles_by_size(settings: IntSettings, sizes: range) -> dict[int, int]:
    """The cycles that transit spends on a frame, by its size as it leaves, frames back to back."""
    rng = Random(1)
    growth = 4 * record_words(settings.instructions)
    smallest = with_int([sized_frame(42, rng)], settings)[0]
    # Padding costs the same cycles as payload. Frames too small for INT are plain.
    frames = [
        smallest.ljust(size - growth, b"\0") if size - growth >= len(smallest) else bytes(size)
        for size in sizes
    ]
    port = _run("transit", settings, [frames[0], *frames]).ports["m_axis"]
    spent = np.diff(port.beats.cycles[port.last]).tolist()
    return dict(zip(map(len, port.data[1:]), spent, strict=True))


def line_rate(cycles: dict[int, int], line_bps: float, clock_hz: float) -> dict[str, Any]:
    """Wire rate by frame size, and the ranges of sizes in which it is below the line's."""
    rates = {size: 8 * wire_bytes(size) * clock_hz / spent for size, spent in cycles.items()}
    ranges: list[list[int]] = []
    for size in (size for size, rate in rates.items() if rate < line_bps):
        if ranges and ranges[-1][1] == size - 1:
            ranges[-1][1] = size
        else:
            ranges.append([size, size])
    return {
        "gbps": {size: round(min(rate, line_bps) / 1e9, 1) for size, rate in rates.items()},
        "below_line_rate": ", ".join(f"{low}-{high}" for low, high in ranges),
    }
