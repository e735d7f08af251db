"""``lightpace bench balance``: permutation traffic on 128 hosts, under each load balancer."""

import math
from typing import Any

from ...defs.config import Config
from ...defs.multipath.settings import MODES
from ..fabric.statistics import completion_times_ps
from ..runs.fabric.engines import simulate
from ..runs.fabric.plan import make_plan
from ..runs.fabric.scenario import nested, overlaid

PERMUTATION = {
    "workload.collective": "permutation",
    "workload.hosts": 128,
    "fabric.topology": "leaf-spine",
}
SIZES = ("2MB", "16MB", "64MB")
_ACKS_FIRST = {"multipath.mode": "spray", "fabric.priorities": True}
CASES: dict[str, dict[str, Any]] = {
    **{mode: {"multipath.mode": mode} for mode in MODES},
    "spray, ACKs first": _ACKS_FIRST,
    "spray, ACKs first, window 64": _ACKS_FIRST | {"swift.initial_cwnd": 64},
}


def measure(config: Config) -> dict[str, Any]:
    """The last flow's time over that of a lone flow. ``workload.size`` chooses one size."""
    given_size = config.given.get("workload", {}).get("size")
    sizes = [given_size] if given_size else SIZES
    rows = [
        {"balance": name} | {str(size): _time_over_ideal(config, case, size) for size in sizes}
        for name, case in CASES.items()
    ]
    return {"time_over_ideal": rows}


def _time_over_ideal(config: Config, case: dict[str, Any], size: Any) -> float | None:
    tables = overlaid(nested(PERMUTATION), config.given)
    tables = overlaid(tables, nested(case | {"workload.size": size}))
    seen = simulate(make_plan(Config(tables))).seen
    ratio = float(completion_times_ps(seen).max() / seen.flows["ideal"].max())
    return round(ratio, 3) if math.isfinite(ratio) else None
