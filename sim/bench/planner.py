"""``lightpace bench planner``: 64 blocks of 256 uplinks, torus figures, and goodput."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from ...defs.config import Config
from ...defs.planner.settings import PlannerSettings
from ...files.table_writer import write_table
from ...host.planner.torus import POD_CUBES
from ..runs.planner.commands import TRAFFIC_UPLINKS, Options, run_goodput, run_torus, run_traffic

BLOCKS = 64
PATTERNS = ("gravity", "skewed", "rings")
BUSIEST_BLOCK_LOAD = 0.5
_PLAN_KEYS = (
    *("lp_bound", "peak_utilisation", "above_bound", "direct_share"),
    *("mesh_peak_utilisation", "mesh_above_bound", "mesh_direct_share"),
)
_CHANGE_KEYS = ("changed", "changed_bound", "stages", "stage_capacity", "stage_peak_utilisation")


def demand(pattern: str, blocks: int, seed: int) -> Any:
    """A matrix whose busiest block sends or receives 1."""
    random, shape = np.random.default_rng(seed), (blocks, blocks)
    matrix = random.lognormal(0, 1.5 if pattern == "skewed" else 0.5, shape)
    if pattern == "gravity":
        sizes = random.uniform(0.5, 1, blocks)
        matrix *= np.outer(sizes, sizes)
    for _ in range(4 if pattern == "rings" else 0):
        ring = random.permutation(blocks)
        matrix[ring, np.roll(ring, 1)] += 40
    np.fill_diagonal(matrix, 0)
    return matrix / max(matrix.sum(axis=0).max(), matrix.sum(axis=1).max())


def _timed(options: Options, matrix: Any, folder: Path) -> dict[str, Any]:
    """From a CSV file to a plan file."""
    settings, path = options.config[PlannerSettings], folder / "traffic.csv"
    gbps = matrix * BUSIEST_BLOCK_LOAD * (settings.uplinks or TRAFFIC_UPLINKS) * settings.rate / 1e9
    rows = ((a + 1, b + 1, rate) for (a, b), rate in np.ndenumerate(gbps))
    write_table(path, ("source", "target", "gbps"), rows)
    began = time.process_time()
    return run_traffic(options, path) | {"cpu_seconds": time.process_time() - began}


def measure(config: Config) -> dict[str, Any]:
    plans, changes = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for pattern in PATTERNS:
            first = Options(config, folder / "first.json")
            result = _timed(first, demand(pattern, BLOCKS, 1), folder)
            plans.append({"traffic": pattern} | _pick(result, "cpu_seconds", *_PLAN_KEYS))
            second = Options(config, folder / "second.json", previous_file=first.output)
            result = _timed(second, demand(pattern, BLOCKS, 2), folder)
            figures = _pick(result, "cpu_seconds", "above_bound", "circuits", *_CHANGE_KEYS)
            changes.append({"traffic": pattern} | figures)
    slices = [
        run_torus(Options(config), shape, twisted, POD_CUBES, [])
        for shape in ("4x4x8", "4x8x8")
        for twisted in (False, True)
    ]
    return {
        "plans": plans,
        "changes": changes,
        "slices": [
            _pick(s, "shape", "twisted", "circuits", "diameter", "mean_hops") for s in slices
        ],
        "goodput": run_goodput("8x8x16", POD_CUBES, [])["goodput"],
        "worst_cpu_seconds": max(row["cpu_seconds"] for row in plans + changes),
    }


def _pick(result: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: result.get(key) for key in keys}
