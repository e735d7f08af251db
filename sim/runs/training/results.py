"""What one simulated case comes to."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....defs.config import Config
from ....defs.training.settings import CostSettings, TrainingSettings
from ....host.controller.controller import Action
from ...fabric.engine.state import NONE
from ...fabric.statistics import PS_PER_US, Floats, percentile
from .cluster import Cluster, Sample
from .cost import cost_figures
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
    return Case(
        name,
        cluster.config,
        {key: tidy(value) for key, value in figures.items()},
        {key: tidy(value) for key, value in _reaction(cluster).items()},
        job.steps,
        step_ms,
        rpc_us,
        cluster.timeline,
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


def _reaction(cluster: Cluster) -> dict[str, float]:
    timeline, figures = cluster.timeline, {}

    def times_ms(event: str, start_s: float, fibre: object = None) -> list[float]:
        return [
            (moment.time_s - start_s) * MS
            for moment in timeline
            if moment.event == event
            and moment.time_s >= start_s
            and (fibre is None or str(fibre) in moment.detail.split(" to "))
        ]

    if (struck_s := cluster.fault.struck_s) is not None:
        end = cluster.fault.sound_end
        if cluster.fault.settings.kind != "spine" and not end:
            return {"fault_ms": struck_s * MS}

        def first_ms(event: str, not_before_ms: float, fibre: object = None) -> float:
            later = (ms for ms in times_ms(event, struck_s, fibre) if ms >= not_before_ms)
            return min(later, default=math.nan)

        detect_ms = first_ms(Action.DETECTED, 0)
        light_ms = first_ms(Fact.FIRST_LIGHT, detect_ms, end)
        trained_ms = first_ms(Fact.RETRAINED, light_ms, end)
        figures |= {
            "fault_ms": struck_s * MS,
            "detect_ms": detect_ms,
            "reroute_ms": first_ms(Fact.REROUTED, detect_ms),
            "first_light_ms": light_ms,
            "retrain_ms": trained_ms - light_ms,
            "restore_ms": first_ms(Fact.REROUTED, first_ms(Action.RESTORED, trained_ms)),
        }
    for changed_s in (moment.time_s for moment in timeline if moment.event == Fact.MODEL_CHANGES):
        lit_ms = times_ms(Fact.FIRST_LIGHT, changed_s)
        figures |= {
            "circuits_moved": len(lit_ms),
            "change_first_light_ms": max(lit_ms, default=math.nan),
            "change_restore_ms": max(times_ms(Action.RESTORED, changed_s), default=math.nan),
        }
    return figures
