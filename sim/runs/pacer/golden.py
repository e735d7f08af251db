"""The golden model, compiled, on ``Traffic``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ....defs.errors import InputError
from ....defs.pacer.settings import LATENCY_CYCLES
from ...models.pacer import audit, ideal
from .traffic import Departures, Rates, Traffic

_MAX_MODEL_CYCLES = 1 << 48

register_jitable(ideal.next_due)
register_jitable(audit.has_port_to_itself)
_schedule = njit(cache=True)(ideal.schedule)
_audit = njit(cache=True)(audit.audit)


@dataclass(frozen=True)
class Verdict:
    mismatches: int
    worst_error_cycles: float | None
    """Of undisturbed departures, if there were any."""
    first_mismatch: str | None


def _costs(rates: Rates, clock_hz: float) -> tuple[Any, float]:
    costs = np.array([rate and 8 * clock_hz / rate for rate in [*rates.by_flow, rates.line]], float)
    return costs[:-1], costs[-1]


def run_model(traffic: Traffic, rates: Rates, clock_hz: float) -> Departures:
    """The ideal schedule, delayed by the gateware's fixed latency so that the two compare."""
    if len(traffic) and traffic.arrival[-1] > _MAX_MODEL_CYCLES:
        raise InputError(
            f"the capture spans {traffic.arrival[-1] / clock_hz / 86400:.0f} days, too long for "
            "the model's floating-point times: use --engine rtl, or repair the times"
        )
    order, cycle = (traffic.allocate(len(traffic), kind) for kind in (np.int64, np.float64))
    cost, line_cost = _costs(rates, clock_hz)
    if len(traffic):
        packets = (traffic.arrival, traffic.flow, traffic.wire_bytes, traffic.following)
        flows = (traffic.first_packet, np.arange(len(cost)) * traffic.stagger_cycles, cost)
        _schedule(*packets, *flows, rates.burst_bytes, line_cost, order, cycle)
    cycle += LATENCY_CYCLES
    return Departures(order, cycle)


def judge(
    traffic: Traffic, rates: Rates, clock_hz: float, taken: Any, departures: Departures
) -> Verdict:
    """``taken`` is, by packet, the cycle in which the pacer took it."""
    earliest, offers = (traffic.allocate(len(traffic), np.int64) for _ in range(2))
    offers[:] = np.add(taken, LATENCY_CYCLES, out=earliest)
    offers.sort()
    cost, line_cost = _costs(rates, clock_hz)
    found = _audit(
        *(departures.order, departures.cycle, earliest, offers, traffic.flow, traffic.wire_bytes),
        *(cost, rates.burst_bytes, line_cost),
    )
    return Verdict(
        found.mismatches,
        found.worst_error_cycles if found.undisturbed else None,
        _describe(found, traffic, departures),
    )


def _describe(found: audit.Audit, traffic: Traffic, departures: Departures) -> str | None:
    fault = audit.Fault(found.first_fault)
    if fault is audit.Fault.NONE:
        return None
    if fault is audit.Fault.LOST:
        return f"only {len(departures.order)} of {len(traffic)} packets left"
    packet, cycle = departures.order[found.first_position], departures.cycle[found.first_position]
    return (
        f"{fault.name.lower().replace('_', ' ')}: packet {packet} of flow {traffic.flow[packet]} "
        f"left in cycle {cycle}; the model has {cycle - found.first_error_cycles:.2f}"
    )
