"""Keeps many flows backlogged for millions of cycles, remembering only totals."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....defs.ethernet import OVERHEAD_BYTES, wire_bytes
from ....defs.pacer.cost import MIN_RATE
from ....defs.pacer.settings import PacerSettings
from ...rtl.loop import CompiledBench
from .feeder import new_queue, pop, push
from .rtl import set_rates, start_pacer
from .traffic import Rates

_MIN_WINDOW_CYCLES = 400_000
_FLOW = np.dtype(
    [(n, np.int64) for n in ("length", "unoffered", "inside", "refused")] + [("port_cycles", float)]
)


class Backlog:
    """A host that keeps ``depths[n]`` descriptors of ``lengths[n]`` bytes on offer for flow ``n``.

    One that is refused is offered again after its flow's next departure. With a ``port_rate``, the
    output stalls until the last frame has left at that rate.
    """

    def __init__(
        self,
        settings: PacerSettings,
        rates: Rates,
        lengths: Sequence[int],
        depths: Sequence[int],
        port_rate: float = np.inf,
    ) -> None:
        sim, self.driver = start_pacer(settings)
        self._bench = CompiledBench([sim], _drive, _serve)
        set_rates(self.driver, rates)
        self._flows, self._queue = np.zeros(len(lengths), _FLOW), new_queue(len(lengths))
        self._flows["length"], self._flows["unoffered"] = lengths, depths
        self._flows["port_cycles"] = [
            8 * wire_bytes(n) * settings.clock / port_rate for n in lengths
        ]
        self._port_free_at = np.zeros(1)
        for flow in range(len(lengths)):
            push(self._queue, flow)

    def run(self, cycles: int) -> tuple[Any, Any]:
        """Gives each flow's departures, and their number a cycle from its first to its last."""
        seen = np.zeros((len(self._flows), 3), np.int64)
        self._bench.run((self._queue, self._flows, seen, self._port_free_at), cycles)
        count, first, last = seen.T
        return count, np.maximum(count - 1, 0) / np.maximum(last - first, 1)


@dataclass(frozen=True)
class Sustained:
    departures_per_cycle: float
    worst_rate_error: float
    cycles_per_second: float


def sustain(settings: PacerSettings, shares: NDArray[np.float64]) -> Sustained:
    """Flow ``n`` asks for ``shares[n]`` frames a cycle, with the line limit off.

    Frames are as short as they can be without the slowest flow falling below the lowest rate.
    """
    size = max(wire_bytes(0), int(MIN_RATE / (8 * shares.min() * settings.clock)) + 1)
    # Without a burst at first, or the opening bursts would overload the pacer for long after.
    rates = Rates((shares * 8 * size * settings.clock).tolist(), line=0, burst_bytes=0)
    depth = min(max(settings.pool_shared // len(shares), 1), settings.flow_cap // 2 + 1)
    backlog = Backlog(settings, rates, [size - OVERHEAD_BYTES] * len(shares), [depth] * len(shares))
    backlog.run(4 * len(shares) + 1000)
    backlog.driver.set_burst(settings.burst)
    backlog.run(32 * len(shares) + 20_000)
    window = max(int(2.1 / shares.min()), _MIN_WINDOW_CYCLES)  # two departures of the slowest
    started = time.process_time()
    count, achieved = backlog.run(window)
    seconds = time.process_time() - started
    return Sustained(count.sum() / window, np.abs(achieved / shares - 1).max(), window / seconds)


def _give(flows: Any, flow: int, count: int, queue: Any) -> None:
    if not flows[flow].unoffered:
        push(queue, flow)
    flows[flow].unoffered += count


def _drive(world: Any, _number: int, pins: Any) -> None:
    queue, flows, _, port_free_at = world
    pins.m_departure_ready = pins.cycles_evaluated + 1 >= port_free_at[0]
    pins.s_descriptor_valid = offers = queue[0] != queue[1]
    if offers:
        pins.s_descriptor_flow = flow = pop(queue)
        pins.s_descriptor_length = flows[flow].length


def _serve(world: Any, _number: int, pins: Any) -> bool:
    """Replaces each descriptor that leaves. ``seen`` gets each flow's count, first and last."""
    (queue, flows, seen, port_free_at), cycle = world, pins.cycles_evaluated
    if pins.s_descriptor_valid:
        flow = pins.s_descriptor_flow
        flows[flow].unoffered -= pins.s_descriptor_ready
        flows[flow].inside += pins.s_descriptor_ready
        if flows[flow].unoffered:
            push(queue, flow)
    if pins.m_refused_valid:
        flow = pins.m_refused_flow
        flows[flow].inside -= 1
        if flows[flow].inside:
            flows[flow].refused += 1
        else:
            _give(flows, flow, 1, queue)
    if pins.m_departure_valid and pins.m_departure_ready:
        flow = pins.m_departure_flow
        port_free_at[0] = max(port_free_at[0], cycle - 1) + flows[flow].port_cycles
        count, first, _ = seen[flow]
        seen[flow, 0], seen[flow, 1] = count + 1, first if count else cycle
        seen[flow, 2] = cycle
        again = min(flows[flow].refused, 1)
        flows[flow].inside -= 1
        flows[flow].refused -= again
        _give(flows, flow, 1 + again, queue)
    return False
