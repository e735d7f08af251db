"""A study is the scenario as written, and then the same with a few settings changed."""

from ...defs.budget.settings import BudgetSettings
from ...defs.config import Config
from ...defs.fabric.settings import FabricSettings, RunSettings
from ...defs.ocs.settings import OcsSettings, OpticsSettings, PlantSettings, ServoSettings
from ...defs.training.settings import (
    ControllerSettings,
    CostSettings,
    FaultSettings,
    HybridSettings,
    RpcSettings,
    TrainingSettings,
)
from ...files.config import Tables

TABLES = (
    *(TrainingSettings, HybridSettings, FaultSettings, ControllerSettings, RpcSettings),
    *(CostSettings, BudgetSettings),
    *(OcsSettings, OpticsSettings, ServoSettings, PlantSettings),
)
"""The settings that a job reads, beside the fabric's."""
NO_FAULT, CLOS = "no fault", "electrical Clos"


def completed(config: Config) -> Config:
    """Unless ``ocs.ports`` is given, the switch is as large as the leaves need."""
    needed = max(config[HybridSettings].switch_ports, 2)
    if "ports" not in config.given.get("ocs", {}):
        return config.updated({"ocs": {"ports": needed}})
    if config[OcsSettings].ports < needed:
        raise config[OcsSettings].refusal("ports", f"the leaves of [hybrid] need {needed}")
    return config


def cases_of(config: Config) -> dict[str, Config]:
    """By name. Only the first runs on ``run.engine``; those that it is held against use models."""
    first, others = _changes(config)
    base = config.updated({"run": {"engine": "model"}})
    return {first: config} | {name: base.updated(tables) for name, tables in others.items()}


def _changes(config: Config) -> tuple[str, dict[str, Tables]]:
    training, hybrid = config[TrainingSettings], config[HybridSettings]
    no_fault: Tables = {"fault": {"kind": "none"}}
    has_fault = config[FaultSettings].kind != "none"
    if training.study in ("topology", "cost") and not hybrid.circuits:
        raise training.refusal("study", "compares circuits with a Clos: set hybrid.circuits")
    clos = no_fault | {"hybrid": {"circuits": 0, "spines": hybrid.spines + hybrid.circuits}}
    match training.study:
        case "fault":
            if not has_fault:
                raise training.refusal("study", "needs a fault.kind")
            return "controller", {
                NO_FAULT: no_fault,
                "path tables alone": {"controller": {"reaction": "reroute"}},
                "no controller": {"controller": {"reaction": "none"}},
            }
        case "pacing":
            if config[RunSettings].cc == "none":
                raise training.refusal("study", "compares run.cc with none: choose another run.cc")
            return "paced", {
                "unpaced": {"run": {"cc": "none"}, "fabric": {"pfc": False}},
                "unpaced with PFC": {"run": {"cc": "none"}, "fabric": {"pfc": True}},
            }
        case "topology":
            return "reconfigured" if hybrid.layout == "follow" else "as given", {
                "fixed ring": {"hybrid": {"layout": "ring"}},
                "fixed mesh": {"hybrid": {"layout": "mesh"}},
                CLOS: clos,
            }
        case "priorities":
            if not config[RpcSettings].rate:
                raise training.refusal("study", "needs calls to measure: set rpc.rate")
            if not (config[FabricSettings].priorities or config[FabricSettings].pfc):
                raise training.refusal("study", "needs fabric.priorities = true")
            level = {"fabric": {"priorities": False}, "rpc": {"priority": training.priority}}
            return "priorities", {"no priorities": level}
        case "cost":
            return "hybrid", {CLOS: clos}
    return "as given", {NO_FAULT: no_fault} if has_fault else {}
