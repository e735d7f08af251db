"""Run a simulation to its end, sampling it on the way."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...defs.fabric.limits import PS_PER_SECOND, picoseconds
from ...defs.fabric.settings import RunSettings, WorkloadSettings
from ...defs.swift.events import ONE_PACKET
from ...files.workloads.workload import ENDLESS
from ..feedback import OnProgress
from ..models.recovery.policy import NEVER
from .engine.state import NONE, RATE_FRACTION, Progress
from .fitting import FlowPath
from .network import rate_bps_of
from .simulation import Simulation

SAMPLES = 400  # at most; then neighbours merge, and the step doubles
WINDOW_PERCENTILES = (10, 50, 90)
WATCHED_FLOWS = 2

SAMPLE = np.dtype(
    [
        ("time_ps", np.int64),
        ("wire_bytes", np.int64),  # these four add up from the start
        ("drops", np.int64),
        ("rtt_count", np.int64),
        ("rtt_sum_ps", np.float64),
        ("rtt_peak_ps", np.int64),  # these two are the largest since the sample before
        ("queue_peak_bytes", np.int64),
        ("flows_running", np.int64),
        ("windows", np.float64, len(WINDOW_PERCENTILES)),  # in packets; NaN if no flow runs
        ("watched_windows", np.float64, WATCHED_FLOWS),
    ]
)


@dataclass(frozen=True)
class Tally:
    """The counts up to one moment."""

    time_ps: int
    progress: Progress
    delivered_bytes: NDArray[np.int64]
    sent_bytes: NDArray[np.int64]  # by port
    rtt_bins: NDArray[np.int64]
    queue_bins: NDArray[np.int64]


@dataclass(frozen=True)
class Observation:
    """Rates are taken from ``warm`` to ``loaded``, which is ``final`` unless flows then drained."""

    start_ps: int
    warm: Tally
    loaded: Tally
    final: Tally
    flows: Any  # the engine's table
    samples: NDArray[np.void]
    watched: NDArray[np.intp]  # rows of the flows whose own windows were sampled
    paths: list[FlowPath]  # each kind that a connection took
    ports: dict[str, NDArray[Any]]  # their ends, rates and counters
    wall_seconds: float
    cpu_seconds: float
    is_deadlocked: bool = False  # nothing more can happen, and ports are paused


def observe(sim: Simulation, on_progress: OnProgress) -> Observation:
    began_wall, began_cpu = time.perf_counter(), time.process_time()
    settings, flows = sim.config[RunSettings], _listed_flows(sim)
    start_ps, warm = sim.start_ps, _tally(sim, sim.start_ps)
    warm_ps = start_ps + picoseconds(settings.warmup)
    end_ps = start_ps + picoseconds(settings.duration) if settings.duration else NEVER
    step_ps = max(min(_least_time_ps(sim), end_ps - start_ps) // SAMPLES + 1, 1000)
    loaded, arrivals_end_ps = None, NEVER
    if sim.config[WorkloadSettings].cdf and sim.config[WorkloadSettings].drain:
        arrivals_end_ps, end_ps = end_ps, NEVER
    watched = np.argsort(-flows["bytes"], kind="stable")[:WATCHED_FLOWS]
    all_bytes = float(flows["bytes"].sum(dtype=np.float64))

    samples, count = np.zeros(SAMPLES, SAMPLE), 0
    now_ps, running = start_ps, True
    while running and now_ps < end_ps:
        if count == SAMPLES:
            count, step_ps = _merge_pairs(samples), 2 * step_ps
        until_ps = min(now_ps + step_ps, end_ps)
        if now_ps < warm_ps <= until_ps and sim.advance(warm_ps):
            warm = _tally(sim, warm_ps)
        if now_ps < arrivals_end_ps <= until_ps and sim.advance(arrivals_end_ps):
            loaded = _tally(sim, arrivals_end_ps)
        running = sim.advance(until_ps)
        now_ps = until_ps if running else max(sim.progress.closed_at, now_ps, warm.time_ps)
        samples[count] = _sample(sim, now_ps, watched)
        count += 1
        if end_ps != NEVER:
            on_progress((now_ps - start_ps) / PS_PER_SECOND, settings.duration)
        else:
            on_progress(sim.progress.payload_bytes, all_bytes)
    if count > 1 and now_ps - samples["time_ps"][count - 2] < step_ps / 2:
        count -= _merge_pairs(samples[count - 2 : count])  # a sliver's rates would be noise
    if not running:  # stale timers outlive the last flow, if others wait in vain for a trigger
        now_ps = max(sim.progress.closed_at, warm.time_ps)
    took = time.perf_counter() - began_wall, time.process_time() - began_cpu
    is_stuck = not sim.world.agenda.cursor[0].entries_used and sim.world.ports["paused"].any()
    final = _tally(sim, now_ps)
    return Observation(
        start_ps,
        warm,
        loaded or final,
        final,
        _listed_flows(sim),
        samples[:count],
        watched,
        sim.paths,
        _ports(sim),
        *took,
        bool(is_stuck),
    )


def _ports(sim: Simulation) -> dict[str, NDArray[Any]]:
    ports, numbers = sim.world.ports, sim.network.numbers
    ends = {"from": numbers[ports["node"]], "to": numbers[ports["peer"]]}
    return ends | {"rate_gbps": rate_bps_of(ports["ps_per_byte"]) / 1e9} | sim.counters()


def _listed_flows(sim: Simulation) -> Any:
    """The workload's, without those that a listener has posted."""
    return np.asarray(sim.world.flows)[: len(sim.workload.flows)]


def _least_time_ps(sim: Simulation) -> int:
    """A guess from below at the run's length, which sets the first step."""
    flows, ports = _listed_flows(sim), sim.world.ports
    if not len(flows):
        return 0
    if (flows["bytes"] == ENDLESS).any() or not len(ports):
        return NEVER
    busiest_bytes = max(np.bincount(flows[end], flows["bytes"]).max() for end in ("src", "dst"))
    sending_ps = busiest_bytes * ports["ps_per_byte"].min() / (1 << RATE_FRACTION)
    return int(max(sending_ps, flows["not_before"].max() - sim.start_ps))


def _tally(sim: Simulation, time_ps: int) -> Tally:
    progress: Any = sim.world.progress
    delivered_bytes = _listed_flows(sim)["delivered_bytes"]
    arrays = (
        delivered_bytes,
        sim.world.ports["sent_bytes"],
        sim.world.rtt_bins,
        sim.world.queue_bins,
    )
    return Tally(time_ps, progress.copy()[0], *(array.copy() for array in arrays))


def _sample(sim: Simulation, time_ps: int, watched: NDArray[np.intp]) -> tuple[Any, ...]:
    progress, connections = sim.progress, sim.world.connections
    flows, windows = connections["flow"], connections["window"]
    ranked = windows[flows != NONE]
    ranked.sort()
    ranks = [percent * len(ranked) // 100 for percent in WINDOW_PERCENTILES]
    own = [np.nan] * WATCHED_FLOWS
    for place, flow in enumerate(watched.tolist()):
        if flows.item(row := (flows == flow).argmax()) == flow:
            own[place] = windows.item(row) / ONE_PACKET
    peaks = progress.rtt_peak, progress.queue_peak
    progress.rtt_peak = progress.queue_peak = 0
    return (
        time_ps,
        progress.wire_bytes,
        progress.buffer_drops + progress.link_drops,
        progress.rtt_count,
        progress.rtt_sum,
        *peaks,
        len(ranked),
        [ranked.item(rank) / ONE_PACKET for rank in ranks] if len(ranked) else np.nan,
        own,
    )


def _merge_pairs(samples: NDArray[np.void]) -> int:
    merged = samples[1::2].copy()
    for peak in ("rtt_peak_ps", "queue_peak_bytes"):
        merged[peak] = np.maximum(samples[peak][::2], merged[peak])
    samples[: len(merged)] = merged
    return len(merged)
