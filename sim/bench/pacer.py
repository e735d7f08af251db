"""The pacer's figures, all from the generated Verilog."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...defs.config import Config
from ...defs.pacer.cost import MAX_RATE, MIN_RATE
from ...defs.pacer.settings import MAX_FRAME_BYTES, PacerSettings
from ..rigs.pacer.load import Sustained, sustain
from ..rigs.pacer.rtl import RtlRun, run_rtl
from ..rigs.pacer.traffic import Rates, Traffic

_LOADS = (0.999, 0.99, 0.95, 0.93, 0.9, 0.8, 0.6, 0.25)
_RATE_TOLERANCE = 1e-3
_FEW_FLOWS = (2, 3, 4, 6, 8, 16)
_RATES = (MIN_RATE, 333e3, 7.7e6, 249e6, 251e6, 1.1e9, 9.7e9, 37e9, 100e9, 397e9, 777e9, MAX_RATE)
_SIZE_MIXES = ((60,), (1500,), (60, 61, 576, 1514, 4096, 9000), (MAX_FRAME_BYTES,))


def measure(config: Config) -> dict[str, Any]:
    settings = config[PacerSettings]
    many = _highest_load(settings, np.geomspace(1, 1000, settings.flows))
    even = [np.linspace(1, 2, flows) for flows in _FEW_FLOWS]
    uneven = [np.geomspace(1, spread, flows) for flows in _FEW_FLOWS for spread in (30, 1000)]
    return {
        "flows": settings.flows,
        "departures_per_cycle": many.departures_per_cycle,
        "worst_flow_error_ppm": many.worst_rate_error * 1e6,
        "few_flows_departures_per_cycle": _safe_load(settings, even),
        "few_uneven_flows_departures_per_cycle": _safe_load(settings, uneven),
        "single_flow_departures_per_cycle": _highest_load(
            settings, np.ones(1), 1.0
        ).departures_per_cycle,
        **_accuracy(settings),
        "isolation_error_ppm": _isolation_error(settings) * 1e6,
        "sim_cycles_per_second": round(many.cycles_per_second),
    }


def _highest_load(settings: PacerSettings, weights: NDArray[Any], *try_first: float) -> Sustained:
    """The highest total at which every flow keeps its rate."""
    for load in (*try_first, *_LOADS):
        run = sustain(settings, load * weights / weights.sum())
        if run.worst_rate_error <= _RATE_TOLERANCE:
            return run
    return Sustained(0.0, float("nan"), 0.0)


def _safe_load(settings: PacerSettings, mixes: list[NDArray[Any]]) -> float:
    """The total up to which every mix keeps its rates. One may fail at a load and hold above it."""
    safe = 0.0
    for load in reversed(_LOADS):
        runs = (sustain(settings, load * weights / weights.sum()) for weights in mixes)
        if any(run.worst_rate_error > _RATE_TOLERANCE for run in runs):
            break
        safe = load
    return safe


def _backlog(settings: PacerSettings, flow: Any, length: Any, rates: Rates) -> RtlRun:
    traffic = Traffic(np.zeros(len(flow), np.int64), flow.astype(np.int32), length.astype(np.int32))
    return run_rtl(traffic, rates, settings)


def _accuracy(settings: PacerSettings) -> dict[str, Any]:
    """One backlogged flow, at every rate and size mix that the departure limit allows."""
    random = np.random.default_rng(1)
    rate_error = gap_error = 0.0
    mismatches = 0
    for rate in _RATES:
        cost = 8 * settings.clock / rate
        for sizes in _SIZE_MIXES:
            mean_gap = cost * (np.mean(sizes) + 24)
            if mean_gap < 1 or cost >= 1 << 15:
                continue
            # Frames that take under a cycle each need the burst to make up for it.
            has_short_gaps = cost * (min(sizes) + 24) < 1
            length = random.choice(sizes, max(int(200_000 / mean_gap), 400))
            rates = Rates([rate], line=0, burst_bytes=settings.burst if has_short_gaps else 0)
            run = _backlog(settings, np.zeros(len(length)), length, rates)
            mismatches += run.verdict().mismatches
            ideal_gaps = run.traffic.wire_bytes[:-1] * cost
            skipped = 100 * has_short_gaps  # the opening burst
            cycles = run.departures.cycle[1 + skipped :]
            slope = np.polyfit(np.cumsum(ideal_gaps)[skipped:], cycles, 1)[0]
            rate_error = max(rate_error, abs(1 / slope - 1))
            if not has_short_gaps:
                gap_error = max(gap_error, np.abs(np.diff(run.departures.cycle) - ideal_gaps).max())
    return {
        "rate_error_ppm": rate_error * 1e6,
        "gap_error_cycles": gap_error,
        "mismatches": mismatches,
    }


def _isolation_error(settings: PacerSettings) -> float:
    """A 50G flow of the shortest frames, on a 100G line, beside a 1 Mb/s flow held at its cap."""
    flooded, fast = 2 * settings.flow_cap, 300_000
    flow = np.repeat([0, 1], [flooded, fast])
    rates = Rates([1e6, 50e9], line=100e9, burst_bytes=settings.burst)
    run = _backlog(settings, flow, np.full(len(flow), 60), rates)
    cycles = run.departures.cycle[flow[run.departures.order] == 1][1000:]
    achieved = 8 * run.traffic.wire_bytes[0] * settings.clock * (len(cycles) - 1) / np.ptp(cycles)
    return abs(achieved / 50e9 - 1)
