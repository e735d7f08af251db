"""``lightpace bench training``: the examples, and the reaction to each kind of fault."""

from pathlib import Path
from typing import Any

from ...defs.config import Config
from ...defs.errors import InputError
from ...defs.training.settings import TrainingBenchSettings
from ..runs.fabric.scenario import load_scenario
from ..runs.training.results import Case
from ..runs.training.scenario import simulate

EXAMPLES = Path(__file__).parents[2] / "examples"

_TIMES = ("detect_ms", "reroute_ms", "first_light_ms", "retrain_ms", "restore_ms")
_STEPS = ("step_p50_ms", "step_p99_ms", "link_utilisation", "drops")
_COSTS = ("transceivers", "network_watts", "uplink_watts", "network_price")
_HOURLY = ("network_cost_per_hour", "idle_cost_per_hour")
_ALONE = "training.study=none"
# The mirrors care nothing for the job, so a short one serves to time them.
_SHORT = f"{_ALONE} training.steps=1 training.compute=0 training.gradients=2MB fault.step=1"


def measure(config: Config) -> dict[str, Any]:
    bench = config[TrainingBenchSettings]
    if not EXAMPLES.is_dir():
        raise InputError("`bench training` runs the files of examples/: use it from a checkout")
    parts = {
        "cut": lambda: _rows("fibre-cut", "", (*_STEPS, "job_ms", "accelerator_ms_lost", *_TIMES)),
        "first_light": lambda: _first_light(bench.seeds),
        "faults": _other_faults,
        "pacing": lambda: _rows("pacing", "", (*_STEPS, "loss_rate")),
        "all_reduce": _all_reduce,
        "topology": _topology,
        "inference": lambda: _rows(
            "inference", "", ("rpc_calls", "rpc_p50_us", "rpc_p99_us", *_STEPS)
        ),
        "cost": lambda: _rows("cost", "", (*_STEPS, *_COSTS, *_HOURLY)),
    }
    results: dict[str, Any] = {n: part() for n, part in parts.items() if bench.part in ("all", n)}
    return results | {
        "mismatches": sum(row["mismatches"] for row in results.get("first_light", ()))
    }


def _cases(example: str, changes: str) -> list[Case]:
    return simulate(load_scenario([EXAMPLES / f"training-{example}.toml"], changes.split()))


def _row(case: Case, keys: tuple[str, ...]) -> dict[str, Any]:
    figures = case.figures | case.reaction
    return {key: figures.get(key) for key in (*keys, "undelivered_bytes")}


def _rows(example: str, changes: str, keys: tuple[str, ...]) -> list[dict[str, Any]]:
    return [{"case": case.name} | _row(case, keys) for case in _cases(example, changes)]


def _first_light(seeds: int) -> list[dict[str, Any]]:
    """On the Verilog, held to the model. Each seed is another die, and cuts another fibre."""
    rows = []
    for name, error in (("typical", "150urad"), ("stale", "400urad")):
        cases = [
            _cases(
                "fibre-cut",
                f"{_SHORT} run.engine=both run.seed={seed} plant.table_error={error} "
                f"fault.port={1 + 5 * seed % 12} fault.side={('input', 'output')[seed % 2]} "
                "hybrid.retrain=5ms",
            )[0]
            for seed in range(1, seeds + 1)
        ]
        times_ms = [case.reaction["first_light_ms"] or float("inf") for case in cases]
        rows.append(
            {
                "table": name,
                "best_ms": min(times_ms),
                "worst_ms": max(times_ms),
                "undelivered_bytes": sum(case.figures["undelivered_bytes"] for case in cases),
                "mismatches": sum(case.mismatches for case in cases),
            }
        )
    return rows


def _other_faults() -> list[dict[str, Any]]:
    keys = (*_TIMES, "drops", "accelerator_ms_lost")
    return [
        {"fault": kind} | row
        for kind in ("fade", "spine")
        for row in _rows("fibre-cut", f"fault.kind={kind}", keys)
        if row["case"] in ("controller", "no controller")
    ]


def _all_reduce() -> list[dict[str, Any]]:
    """A ring waits a round trip at each stage, which only a long message hides."""
    one_step = f"{_ALONE} training.steps=1 fault.kind=none training.gradients=256MB"
    cases = {
        "swift": "",
        "swift, cutting on SACK loss": "swift.cut_on_sack_loss=true",
        "swift, a hash a flow": "fabric.balance=ecmp",
        "unpaced": "run.cc=none",
    }
    return [
        {"case": name} | _row(_cases("fibre-cut", f"{one_step} {changes}")[0], _STEPS)
        for name, changes in cases.items()
    ]


def _topology() -> list[dict[str, Any]]:
    keys = ("job_ms", "dense_step_p50_ms", "moe_step_p50_ms", "drops", "change_restore_ms")
    return [
        {"spines": spines} | row
        for spines in (1, 2)
        for row in _rows("topology", f"hybrid.spines={spines}", keys)
    ]
