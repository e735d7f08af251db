"""The golden model, compiled, on ``Traffic``."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from numba.extending import register_jitable

from ....defs.errors import InputError
from ....defs.pacer.settings import LATENCY_CYCLES
from ...models.pacer import audit, ideal, service
from .traffic import Departures, Rates, Traffic

_MAX_MODEL_CYCLES = 1 << 48

for _rule in (
    *(ideal.speed_of, ideal.fair_levels, ideal.shares, ideal.next_due, ideal.due_after_change),
    *(audit.has_port_to_itself, service.quantum_bytes),
):
    register_jitable(_rule)
_schedule = njit(cache=True)(ideal.schedule)
_audit = njit(cache=True)(audit.audit)
_check_service = njit(cache=True)(service.check_service)


@dataclass(frozen=True)
class Verdict:
    mismatches: int
    worst_error_cycles: float | None
    """Of undisturbed departures, if there were any."""
    worst_shortfall: float
    """The most that any flow fell behind its share, over the bound on that."""
    first_mismatch: str | None


def _costs(rates: Any, clock_hz: float) -> Any:
    return np.array([rate and 8 * clock_hz / rate for rate in rates], float)


def model_inputs(rates: Rates, clock_hz: float) -> tuple[Any, Any, float]:
    """The costs, weights and priorities by flow, the changes, and the line's cost."""
    flows = (_costs(rates.by_flow, clock_hz), rates.weights(), rates.priorities())
    when, who = (np.array([change[n] for change in rates.changes], np.int64) for n in range(2))
    changes = (when, who, _costs([change.rate for change in rates.changes], clock_hz))
    return flows, changes, _costs([rates.line], clock_hz)[0]


def run_model(traffic: Traffic, rates: Rates, clock_hz: float) -> Departures:
    """The ideal schedule, delayed by the gateware's fixed latency so that the two compare."""
    if len(traffic) and traffic.arrival[-1] > _MAX_MODEL_CYCLES:
        raise InputError(
            f"the capture spans {traffic.arrival[-1] / clock_hz / 86400:.0f} days, too long for "
            "the model's floating-point times: use --engine rtl, or repair the times"
        )
    order, cycle = (traffic.allocate(len(traffic), kind) for kind in (np.int64, np.float64))
    flows, changes, line_cost = model_inputs(rates, clock_hz)
    if len(traffic):
        packets = (traffic.arrival, traffic.wire_bytes, traffic.following)
        opens = np.arange(len(traffic.first_packet)) * traffic.stagger_cycles
        flows = (traffic.first_packet, opens, *flows)
        _schedule(packets, flows, changes, rates.burst_bytes, line_cost, (order, cycle))
    cycle += LATENCY_CYCLES
    return Departures(order, cycle)


def judge(
    traffic: Traffic, rates: Rates, clock_hz: float, taken: Any, departures: Departures
) -> Verdict:
    """``taken`` is, by packet, the cycle in which the pacer took it."""
    if not len(traffic):
        return Verdict(0, None, 0.0, None)
    earliest, offers = (traffic.allocate(len(traffic), np.int64) for _ in range(2))
    offers[:] = np.add(taken, LATENCY_CYCLES, out=earliest)
    offers.sort()
    flows, changes, line_cost = model_inputs(rates, clock_hz)
    left, rest = (departures.order, departures.cycle), (changes, rates.burst_bytes, line_cost)
    packets = (earliest, offers, traffic.flow, traffic.wire_bytes)
    found = _audit(left, packets, flows[0], *rest)
    packets = (earliest, traffic.flow, traffic.wire_bytes, traffic.following)
    short = _check_service(left, packets, (traffic.first_packet, *flows), *rest)
    return Verdict(
        found.mismatches + short.flows,
        found.worst_error_cycles if found.undisturbed else None,
        short.worst,
        _describe(found, traffic, departures) or _describe_shortfall(short, departures),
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


def _describe_shortfall(short: service.Shortfall, departures: Departures) -> str | None:
    if not short.flows:
        return None
    return (
        f"below its share: by cycle {departures.cycle[short.first_position]}, flow "
        f"{short.first_flow} has sent {short.first_bytes:.0f} bytes less than in the model"
    )
