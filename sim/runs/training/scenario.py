"""``lightpace run`` of a scenario with a ``[training]`` table, from its settings to its folder."""

import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ....defs.budget.settings import BudgetSettings
from ....defs.config import Config
from ....defs.fabric.settings import FabricSettings, RunSettings, WorkloadSettings
from ....defs.multipath.settings import MultipathSettings
from ....defs.ocs.settings import OcsSettings, OpticsSettings, PlantSettings, ServoSettings
from ....defs.training.settings import (
    ControllerSettings,
    CostSettings,
    FaultSettings,
    HybridSettings,
    RpcSettings,
    TrainingSettings,
)
from ....files.atomic import atomic_folder
from ....files.fabric_runs import REPORT, write_manifest, write_summary
from ....files.tables import TableWriter
from ...fabric.observation import OnProgress
from ..fabric.scenario import self_contained
from .cluster import Cluster
from .results import MS, Case, case_of, tidy
from .studies import NO_FAULT, cases_of

TABLES = (
    *(TrainingSettings, HybridSettings, FaultSettings, ControllerSettings, RpcSettings),
    *(CostSettings, BudgetSettings),
    *(OcsSettings, OpticsSettings, ServoSettings, PlantSettings),
)
COMPARED = (
    *("job_ms", "step_p50_ms", "step_p99_ms", "link_utilisation", "drops", "moe_step_p50_ms"),
    *("accelerator_ms_lost", "rpc_p50_us", "rpc_p99_us"),
    *("transceivers", "network_watts", "idle_cost_per_hour"),
)


def run_scenario(
    config: Config,
    folder: Path,
    on_progress: OnProgress = lambda done, total: None,
    warn: Callable[[str], None] = lambda message: None,
) -> dict[str, Any]:
    """Simulate every case of the study, fill ``folder``, and return the summary."""
    config, began = with_switch_size(config), time.perf_counter()
    tables, inputs = self_contained(config)
    with atomic_folder(folder) as scratch:
        for name, path in inputs.items():
            (scratch / name).parent.mkdir(parents=True)
            shutil.copyfile(path, scratch / name)
        cases = simulate(config, on_progress)
        summary = summarise(cases)
        summary["wall_seconds"] = time.perf_counter() - began
        for message in (*summary["warnings"], *summary["failures"]):
            warn(message)
        _write_tables(scratch, cases)
        if config[RunSettings].report:
            from ...report.training import training_page  # Matplotlib takes a while to import

            page = training_page(summary, tables, cases)
            (scratch / REPORT).write_text(page.html(), encoding="utf-8")
        write_summary(scratch, summary)
        write_manifest(scratch, tables, inputs)
    if not config[RunSettings].report:
        (folder / REPORT).unlink(missing_ok=True)  # it would describe an earlier run
    return summary


def with_switch_size(config: Config) -> Config:
    """Unless ``ocs.ports`` is given, the switch is as large as the leaves need."""
    needed = max(config[HybridSettings].switch_ports, 2)
    if "ports" not in config.given.get("ocs", {}):
        return config.updated({"ocs": {"ports": needed}})
    if config[OcsSettings].ports < needed:
        raise config[OcsSettings].refusal("ports", f"the leaves of [hybrid] need {needed}")
    return config


def simulate(config: Config, on_progress: OnProgress = lambda done, total: None) -> list[Case]:
    configs, steps = cases_of(with_switch_size(config)), config[TrainingSettings].steps
    # All are built first, so that a case that cannot run is refused before any has.
    clusters = [(name, Cluster(each)) for name, each in configs.items()]
    cases: list[Case] = []
    while clusters:
        name, cluster = clusters.pop(0)
        cluster.run(lambda done: on_progress(len(cases) * steps + done, len(configs) * steps))
        cases.append(case_of(name, cluster))
    for sound in (case for case in cases if case.name == NO_FAULT):
        for case in cases:
            known = case.is_complete and sound.is_complete
            late_ms = case.step_ms.sum() - sound.step_ms.sum() if known else None
            hosts = case.config[HybridSettings].hosts
            case.figures["accelerator_ms_lost"] = tidy(late_ms and late_ms * hosts)
    return cases


def summarise(cases: Sequence[Case]) -> dict[str, Any]:
    """The first case in full, and the chief figures of all."""
    first = cases[0]
    run = first.config[RunSettings]
    summary = {
        "cases": [
            {"case": case.name} | {k: case.figures[k] for k in COMPARED if k in case.figures}
            for case in cases
        ],
        "timeline": [
            {
                "time_ms": tidy(moment.time_s * MS),
                "event": str(moment.event),
                "detail": moment.detail,
            }
            for moment in first.timeline
        ],
        "study": first.config[TrainingSettings].study,
        "cc": Path(run.cc).name,
        "engine": run.engine,
        "hosts": first.config[HybridSettings].hosts,
        **first.figures,
        **first.reaction,
    }
    if run.engine == "both":
        summary["mismatches"] = first.mismatches
    return summary | {"warnings": list(_warnings(cases)), "failures": list(_failures(first))}


def _warnings(cases: Sequence[Case]) -> Iterator[str]:
    first = cases[0]
    config, fault = first.config, first.config[FaultSettings]
    unread = {
        FabricSettings: ("topology", "hosts_per_leaf", "oversubscription"),
        RunSettings: ("warmup", "lockstep"),
        MultipathSettings: ("weights",),
        WorkloadSettings: tuple(WorkloadSettings.rules()),
    }
    for kind, keys in unread.items():
        for key in (key for key in keys if getattr(config[kind], key) != getattr(kind(), key)):
            yield f"{kind.TABLE}.{key} has no effect on a training job"
    if config[RunSettings].engine != "model" and not config[HybridSettings].circuits:
        yield "run.engine has no effect: it runs the mirror controller, and there are no circuits"
    if first.mismatches:
        yield f"the RTL and the model first differ at {first.first_mismatch}"
    if fault.kind != "none" and "detect_ms" not in first.reaction:
        yield "the fault struck nothing that was in use: see fault.step and fault.port"
    for case in cases[1:]:
        if not case.is_complete:
            yield f"{case.name}: {_unfinished(case)}"


def _failures(case: Case) -> Iterator[str]:
    if not case.is_complete:
        yield _unfinished(case)
    elif case.figures["undelivered_bytes"]:
        yield f"{case.figures['undelivered_bytes']:,} bytes were not delivered"


def _unfinished(case: Case) -> str:
    return (
        f"step {len(case.step_ms) + 1} of {len(case.steps)} did not finish within "
        "training.timeout or run.duration"
    )


def _write_tables(folder: Path, cases: Sequence[Case]) -> None:
    def write(name: str, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            TableWriter(file, header).write_all(rows)

    write("cases.csv", ["case", *cases[0].figures], ([c.name, *c.figures.values()] for c in cases))
    write(
        "steps.csv",
        ("case", "step", "model", "step_ms", "ideal_collective_ms"),
        (
            (case.name, place + 1, step.model, tidy(step_ms), tidy(step.ideal_s * MS))
            for case in cases
            for place, (step, step_ms) in enumerate(zip(case.steps, case.step_ms, strict=False))
        ),
    )
    write(
        "timeline.csv",
        ("case", "time_ms", "event", "detail"),
        (
            (case.name, tidy(moment.time_s * MS), str(moment.event), moment.detail)
            for case in cases
            for moment in case.timeline
        ),
    )
