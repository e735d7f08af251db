"""What one simulated case comes to."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...defs.config import Config
from ...defs.training.settings import CostSettings, TrainingSettings
from ...host.controller.controller import Action
from ..fabric.engine.state import NONE
from ..fabric.statistics import PS_PER_US, Floats, percentile
from .cluster import Cluster, Sample
from .cost import cost_figures
from .faults import Fault
from .job import Step
from .timeline import Fact, Moment

MS = 1e3


@dataclass(frozen=True)
class Case:
    name: str
    config: Config
    figures: dict[str, Any]  # that every case of a study has
    reaction: dict[str, Any]  # the times from the fault, or from the change of model
    steps: list[Step]
    step_ms: Floats  # of those that finished
    rpc_us: Floats  # infinite if it did not finish
    timeline: list[Moment]
    samples: list[Sample]
    mismatches: int
    first_mismatch: str

    @property
    def is_complete(self) -> bool:
        return len(self.step_ms) == len(self.steps)


def case_of(name: str, cluster: Cluster) -> Case:
    job, flows, switch = cluster.job, cluster.sim.world.flows, cluster.switch
    step_ms = np.diff([0, *cluster.barriers_s]) * MS
    answered_ps = cluster.sim.world.triggers["fired_at"][job.responses]
    waited_ps = answered_ps - flows["not_before"][job.requests]
    rpc_us = np.where(answered_ps == NONE, np.inf, waited_ps / PS_PER_US)
    figures = _step_figures(cluster.training, job.steps, step_ms) | _packet_figures(cluster)
    if len(rpc_us):
        figures |= {
            "rpc_calls": len(rpc_us),
            "rpc_p50_us": percentile(rpc_us, 50),
            "rpc_p99_us": percentile(rpc_us, 99),
        }
    if cluster.training.study == "cost":
        busy = figures["accelerator_utilisation"]
        figures |= cost_figures(cluster.hybrid, cluster.config[CostSettings], busy)
    timeline = cluster.timeline
    reaction = _fault_times(timeline, cluster.fault)
    reaction |= _change_times(timeline, [*cluster.moved.values()])
    return Case(
        name,
        cluster.config,
        {key: tidy(value) for key, value in figures.items()},
        {key: tidy(value) for key, value in reaction.items()},
        job.steps,
        step_ms,
        rpc_us,
        timeline,
        cluster.samples,
        switch.mismatches if switch else 0,
        switch.first_mismatch if switch else "",
    )


def tidy(value: Any) -> Any:
    """For JSON: unknown and infinite are None."""
    if isinstance(value, float):
        return round(float(value), 6) if math.isfinite(value) else None
    return value if value is None else int(value)


def _step_figures(training: TrainingSettings, steps: list[Step], step_ms: Floats) -> dict[str, Any]:
    """A step that did not finish counts as infinitely slow."""
    every_ms = np.append(step_ms, [np.inf] * (len(steps) - len(step_ms)))
    job_ms, compute_ms = every_ms.sum(), len(steps) * training.compute * MS
    figures = {
        "steps_finished": len(step_ms),
        "job_ms": job_ms,
        "step_p50_ms": percentile(every_ms, 50),
        "step_p99_ms": percentile(every_ms, 99),
        "link_utilisation": sum(step.ideal_s for step in steps) * MS / (job_ms - compute_ms),
        "accelerator_utilisation": compute_ms / job_ms,
    }
    if training.moe_from:
        figures["dense_step_p50_ms"] = percentile(every_ms[: training.moe_from - 1], 50)
        figures["moe_step_p50_ms"] = percentile(every_ms[training.moe_from - 1 :], 50)
    return figures


def _packet_figures(cluster: Cluster) -> dict[str, Any]:
    flows, progress = cluster.sim.world.flows, cluster.sim.progress
    return {
        "flows_total": len(flows),
        "flows_finished": (flows["finished_at"] != NONE).sum(),
        "delivered_bytes": flows["delivered_bytes"].sum(),
        "undelivered_bytes": np.abs(flows["bytes"] - flows["delivered_bytes"]).sum(),
        "data_packets": progress.data_packets,
        "drops": progress.buffer_drops + progress.link_drops,
        "retransmits": progress.retransmits,
        "loss_rate": (progress.buffer_drops + progress.link_drops) / max(progress.data_packets, 1),
    }


def _fault_times(timeline: list[Moment], fault: Fault) -> dict[str, float]:
    struck_s, end = fault.struck_s, fault.sound_end
    if struck_s is None:
        return {}
    if fault.settings.kind != "spine" and not end:
        return {"fault_ms": struck_s * MS}

    def times_ms(event: str, from_ms: float = 0, *, of_circuit: bool = False) -> list[float]:
        moments = (moment for moment in timeline if moment.event == event)
        if of_circuit:  # the one that was struck or, for a spine, any
            name = re.compile(rf"\b{end or 'input'}\b")
            moments = (moment for moment in moments if name.search(moment.detail))
        return [ms for moment in moments if (ms := (moment.time_s - struck_s) * MS) >= from_ms]

    def first(times: list[float]) -> float:
        return min(times, default=math.nan)

    detect_ms = first(times_ms(Action.DETECTED))
    restored_ms = first(times_ms(Action.RESTORED, detect_ms, of_circuit=True))
    trained_ms = light_ms = math.nan
    # A probe may drop a link that has only just come up, so the light that lasted counts.
    for lit, trained in zip(
        times_ms(Fact.FIRST_LIGHT, detect_ms, of_circuit=True),
        times_ms(Fact.RETRAINED, detect_ms, of_circuit=True),
        strict=False,
    ):
        if not trained > restored_ms:
            light_ms, trained_ms = lit, trained
    return {
        "fault_ms": struck_s * MS,
        "detect_ms": detect_ms,
        "reroute_ms": first(times_ms(Fact.REROUTED, detect_ms)),
        "first_light_ms": light_ms,
        "retrain_ms": trained_ms - light_ms,
        "restore_ms": first(times_ms(Fact.REROUTED, restored_ms)),
    }


def _change_times(timeline: list[Moment], moved: list[Moment | None]) -> dict[str, float]:
    """Of the new plan's circuits alone, as a fault also moves mirrors."""
    changed_s = next((m.time_s for m in timeline if m.event == Fact.MODEL_CHANGES), None)
    if changed_s is None:
        return {}
    up_s = {moment.detail: moment.time_s for moment in moved if moment}
    lit_s = [
        moment.time_s
        for moment in timeline
        if moment.event == Fact.FIRST_LIGHT and moment.time_s <= up_s.get(moment.detail, -1)
    ]

    def last_ms(times_s: Iterable[float]) -> float:
        return (max(times_s, default=math.nan) - changed_s) * MS if all(moved) else math.nan

    return {
        "circuits_moved": len(up_s),
        "change_first_light_ms": last_ms(lit_s),
        "change_restore_ms": last_ms(up_s.values()),
    }
