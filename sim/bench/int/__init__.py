"""The INT roles: cycles, throughput, harm to other traffic, and agreement with the models."""

import time
from dataclasses import replace
from typing import Any

from ....defs.config import Config
from ....defs.int.settings import IntBenchSettings, IntSettings
from ...models.int import MODELS
from .checks import EVERY_LENGTH, every_length, harmed_lookalikes, random_run
from .throughput import cycle_figures, cycles_by_size, line_rate

_WIDTHS = (64, 512, 2048)
_LINES = {"100G": (512, 100e9), "400G": (2048, 400e9)}
_CLOCKS_HZ = (250e6, 322.265625e6)
_ALL_SIZES = range(60, 9019)
_SHOWN_SIZES = (60, 64, 65, 75, 76, 128, 129, 256, 257, 512, 513, 1024, 1025, 1514, 9014)


def measure(config: Config) -> dict[str, Any]:
    settings, options = config[IntSettings], config[IntBenchSettings]

    def at(width: int) -> IntSettings:
        return replace(settings, width=width)

    harmed = {
        f"lookalikes_harmed_{role}": harmed_lookalikes(role, settings, options.frames, options.seed)
        for role in ("transit", "sink")
    }

    cycles = [
        {"role": role, "width": width, "gap_cycles": None} | cycle_figures(role, at(width))
        for role in MODELS
        for width in dict.fromkeys((*_WIDTHS, settings.width))
    ]
    rates = {}
    for line, (width, line_bps) in _LINES.items():
        spent = cycles_by_size(IntSettings(width=width, ioam=settings.ioam), _ALL_SIZES)
        rates |= {f"{line}_{hz / 1e6:.0f}mhz": line_rate(spent, line_bps, hz) for hz in _CLOCKS_HZ}

    swept = [text for w in _WIDTHS for text in every_length(at(w).sizes_only(), options.seed)]
    started = time.process_time()
    runs = {r: random_run(r, settings.sizes_only(), options.frames, options.seed) for r in MODELS}
    frames_per_cpu_second = round(len(runs) * options.frames / (time.process_time() - started))
    random = [text for problems, _ in runs.values() for text in problems]
    transit = next(
        row for row in cycles if (row["role"], row["width"]) == ("transit", settings.width)
    )
    return {
        "cycles": cycles,
        "throughput_gbps": [
            {"frame_bytes": size} | {name: rate["gbps"][size] for name, rate in rates.items()}
            for size in _SHOWN_SIZES
        ],
        "below_line_rate": {name: rate["below_line_rate"] for name, rate in rates.items()},
        "latency_cycles": transit["latency_cycles"],
        "idle_cycles": sum(row["idle_cycles"] for row in cycles),
        "lengths": len(EVERY_LENGTH),
        "length_mismatches": len(swept),
        "random_frames": options.frames,
        "random_frames_per_cpu_second": frames_per_cpu_second,
        **harmed,
        **{f"random_{role}": counters for role, (_, counters) in runs.items()},
        "mismatches": len(swept) + len(random),
        "first_mismatch": next(iter(swept + random), None),
    }
