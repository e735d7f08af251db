"""``Traffic`` through the generated Verilog."""

import dataclasses
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....defs.pacer.cost import cost_of, rate_of
from ....defs.pacer.settings import PacerSettings
from ....hdl.export.cores.pacer import CORE
from ....host.pacer import PacerDriver
from ...feedback import OnProgress, ignore
from ...rtl.loop import CompiledBench
from ...rtl.simulation import Simulation
from . import feeder
from .golden import Verdict, judge
from .traffic import Change, Departures, Rates, Traffic

_STEPS_A_BATCH = 1 << 18
_SETTLING_CYCLES = 16
_DEPTH_CYCLES = 256


@dataclass(frozen=True)
class RtlRun:
    traffic: Traffic
    rates: Rates
    """Those that the driver really set."""
    clock_hz: float
    taken: Any
    departures: Departures
    counters: dict[str, int]
    cycles_evaluated: int
    failure: str | None

    def verdict(self) -> Verdict:
        verdict = judge(self.traffic, self.rates, self.clock_hz, self.taken, self.departures)
        return dataclasses.replace(verdict, first_mismatch=self.failure or verdict.first_mismatch)


def start_pacer(
    settings: PacerSettings, *, now: int = 0, hostile_ram: bool = False
) -> tuple[Simulation, PacerDriver]:
    """A pacer that has cleared its tables, with both outputs ready."""
    # The burst is a register, so every value of it can share one compiled core.
    built = dataclasses.replace(settings, burst=PacerSettings().burst)
    sim = Simulation.of(CORE, built, hostile_ram=hostile_ram)
    sim["now"], sim["m_departure_ready"], sim["m_refused_ready"] = now, 1, 1
    sim.reset()
    sim.run(settings.table_depth + _SETTLING_CYCLES)
    driver = PacerDriver(sim, built)
    driver.set_burst(settings.burst)
    return sim, driver


def set_rates(driver: PacerDriver, rates: Rates) -> Rates:
    usual = Counter(rates.by_flow).most_common(1)[0][0] if rates.by_flow else 0
    default = driver.set_default_rate(usual)
    by_flow = [
        default if rate == usual else driver.set_rate(flow, rate)
        for flow, rate in enumerate(rates.by_flow)
    ]
    for flow, (priority, weight) in enumerate(
        zip(rates.priorities(), rates.weights(), strict=True)
    ):
        if priority != 0:
            driver.set_priority(flow, int(priority))
        if weight != 1:
            driver.set_weight(flow, int(weight))
    driver.set_burst(rates.burst_bytes)
    return dataclasses.replace(rates, by_flow=by_flow, line=driver.set_line_rate(rates.line))


def _depths(traffic: Traffic, rates: Rates, clock_hz: float) -> Any:
    """Descriptors for as many of each flow's mean frames as it can send in ``_DEPTH_CYCLES``."""
    fastest = np.array([rate or np.inf for rate in rates.by_flow], float)
    for _, flow, rate in rates.changes:
        fastest[flow] = max(fastest[flow], rate or np.inf)
    bytes_a_cycle = np.minimum(fastest, rates.line or np.inf) / (8 * clock_hz)
    packets, size_bytes = np.zeros(len(fastest)), np.zeros(len(fastest))
    for first in range(0, len(traffic), _STEPS_A_BATCH):
        part = slice(first, first + _STEPS_A_BATCH)
        packets += np.bincount(traffic.flow[part], minlength=len(fastest))
        size_bytes += np.bincount(traffic.flow[part], traffic.wire_bytes[part], len(fastest))
    frames = _DEPTH_CYCLES * np.minimum(bytes_a_cycle / (size_bytes / packets), 1)
    return np.where(frames < 0.25, 1, np.ceil(frames) + 1)


def run_rtl(
    traffic: Traffic,
    rates: Rates,
    settings: PacerSettings,
    *,
    progress: OnProgress = ignore,
    may_jump: bool = True,
    now: int = 0,
    hostile_ram: bool = False,
) -> RtlRun:
    sim, driver = start_pacer(settings, now=now, hostile_ram=hostile_ram)
    rates = set_rates(driver, rates)
    sim.run(_SETTLING_CYCLES)

    flows = np.zeros(len(traffic.first_packet), feeder.FLOW)
    flows["to_offer"] = flows["to_leave"] = traffic.first_packet
    state = np.zeros(1, feeder.STATE)
    state["origin"], state["offering"], state["may_jump"] = sim["now"], -1, may_jump
    state["flow_cap"], state["tag_mask"] = settings.flow_cap, (1 << min(settings.tag_bits, 63)) - 1
    state["stagger"] = traffic.stagger_cycles
    state["shared"], state["crowded"] = settings.pool_sure, settings.pool_sure // 2
    state["reserve"], flows["depth"] = (
        settings.pool_reserve,
        _depths(traffic, rates, driver.clock_hz),
    )
    rows = [(cycle, flow, cost_of(rate, driver.clock_hz)) for cycle, flow, rate in rates.changes]
    changes = np.array(rows, np.int64).reshape(-1, 3)
    queues = (feeder.new_queue(len(flows)), feeder.new_queue(len(flows)))
    host = (state, flows, *queues, feeder.new_trials())
    packets = (traffic.arrival, traffic.flow, traffic.length, traffic.following)
    taken, order, cycle = results = tuple(
        traffic.allocate(len(traffic), np.int64) for _ in range(3)
    )
    bench = CompiledBench([sim], feeder.drive, feeder.serve)

    is_over, first_cycle = not len(traffic), sim.cycles_evaluated
    while not is_over:
        is_over = bench.run((packets, changes, results, host), _STEPS_A_BATCH)
        progress(state["left"][0], len(traffic))
    evaluated, left = sim.cycles_evaluated - first_cycle, state["left"][0]
    when = f"in cycle {sim['now'] - state['origin'][0]}, after {left} departures"
    failure = {
        feeder.STUCK: f"the pacer stopped {when}",
        feeder.WRONG_DESCRIPTOR: f"the pacer gave a descriptor out of turn {when}",
    }.get(state["status"][0])
    made = [Change(at, flow, rate_of(cost, driver.clock_hz)) for at, flow, cost in changes.tolist()]
    rates = dataclasses.replace(rates, changes=made[: state["changed"][0]])
    departures = Departures(order[:left], cycle[:left])
    return RtlRun(
        traffic, rates, driver.clock_hz, taken, departures, driver.counters(), evaluated, failure
    )
