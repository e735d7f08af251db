"""Keeps many flows backlogged for millions of cycles, remembering only totals."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ....defs.ethernet import OVERHEAD_BYTES, wire_bytes
from ....defs.pacer.cost import MIN_RATE
from ....defs.pacer.settings import PacerSettings
from .feeder import Words, new_queue, pop, push
from .rtl import set_rates, start_pacer
from .traffic import Rates

_MIN_WINDOW_CYCLES = 400_000


@dataclass(frozen=True)
class Sustained:
    departures_per_cycle: float
    worst_rate_error: float
    cycles_per_second: float


def sustain(settings: PacerSettings, shares: NDArray[np.float64]) -> Sustained:
    """Flow ``n`` asks for ``shares[n]`` frames a cycle, with the line limit off.

    Frames are as short as they can be without the slowest flow falling below the lowest rate.
    """
    sim, driver = start_pacer(settings)
    size = max(wire_bytes(0), int(MIN_RATE / (8 * shares.min() * settings.clock)) + 1)
    rates = shares * 8 * size * settings.clock
    # Without a burst at first, or the opening bursts would overload the pacer for long after.
    set_rates(driver, Rates(rates.tolist(), line=0, burst_bytes=0))
    backlog = min(max(settings.pool_shared // len(shares), 1), settings.flow_cap // 2 + 1)
    unoffered, queue = np.full(len(shares), backlog), new_queue(len(shares))
    for flow in range(len(shares)):
        push(queue, flow)
    sim["s_descriptor_length"] = size - OVERHEAD_BYTES
    core = (sim.step, sim.handle, sim.pins.view(np.int64), Words.of(sim))

    def run(cycles: int) -> Any:
        seen = np.zeros((len(shares), 3), np.int64)
        _keep_backlogged(*core, queue, unoffered, seen, cycles)
        return seen.T

    run(4 * len(shares) + 1000)
    driver.set_burst(settings.burst)
    run(32 * len(shares) + 20_000)
    window = max(int(2.1 / shares.min()), _MIN_WINDOW_CYCLES)  # two departures of the slowest
    started = time.process_time()
    count, first, last = run(window)
    seconds = time.process_time() - started
    achieved = (count - 1) / np.maximum(last - first, 1)
    return Sustained(count.sum() / window, np.abs(achieved / shares - 1).max(), window / seconds)


@njit(cache=True)
def _keep_backlogged(
    step: Any, handle: int, pins: Any, at: Words, queue: Any, unoffered: Any, seen: Any, cycles: int
) -> None:
    """Replaces each descriptor that leaves. ``seen`` gets each flow's count, first and last."""
    pins[at.m_departure_ready] = 1
    for cycle in range(cycles):
        pins[at.s_descriptor_valid] = offers = queue[0] != queue[1]
        if offers:
            pins[at.s_descriptor_flow] = pop(queue)
        step(handle)
        if offers:
            flow = pins[at.s_descriptor_flow]
            unoffered[flow] -= pins[at.s_descriptor_ready]
            if unoffered[flow]:
                push(queue, flow)
        if pins[at.m_departure_valid]:
            flow = pins[at.m_departure_flow]
            count, first, _ = seen[flow]
            seen[flow, 0], seen[flow, 1], seen[flow, 2] = (
                count + 1,
                first if count else cycle,
                cycle,
            )
            unoffered[flow] += 1
            if unoffered[flow] == 1:
                push(queue, flow)
    pins[at.s_descriptor_valid] = pins[at.m_departure_ready] = 0
