"""``lightpace bench ocs``: switching and holding figures, on the Verilog against its model."""

import os
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np

from ....defs.config import Config
from ....defs.errors import ToolError
from ....defs.ocs.formats import TICK_SECONDS
from ...rigs.ocs.hold import Hold, hold
from ...rigs.ocs.reshuffle import Reshuffle, connect_all, reshuffle
from ...rigs.ocs.switch import SimulatedSwitch
from ...runs.engine import Engine
from ...runs.ocs.switch import with_stress_drift
from .baseline import hill_climb_ticks

SEEDS = range(1, 6)
STALE = {"plant": {"table_error": 400e-6}}
HOLD_SECONDS, RTL_HOLD_SECONDS = 10.0, 0.5


class _Runs:
    """Runs the loops, and adds up their mismatches."""

    def __init__(self) -> None:
        self.mismatches = 0

    def switch(self, config: Config, engine: Engine, seed: int, share: float = 1) -> Reshuffle:
        switch, random = (
            SimulatedSwitch(config, engine, seed=seed).start(),
            np.random.default_rng(seed),
        )
        count = max(2, round(share * switch.settings.ports))
        result = reshuffle(switch, connect_all(switch, random), count, random)
        self.mismatches += switch.mismatches
        return result

    def hold(self, config: Config, engine: Engine, seed: int, seconds: float) -> Hold:
        switch = SimulatedSwitch(with_stress_drift(config), engine, seed=seed).start()
        result = hold(switch, connect_all(switch, np.random.default_rng(seed)), seconds)
        self.mismatches += switch.mismatches
        return result


def _worst(values: list[float | None]) -> float | None:
    """None if any run never got there."""
    return None if None in values else max(value or 0 for value in values)


def _switching(runs: _Runs, config: Config, prefix: str) -> dict[str, Any]:
    results = [runs.switch(config, Engine.BOTH, seed) for seed in SEEDS]
    floats = [runs.switch(config, Engine.FLOAT, seed) for seed in SEEDS]
    climbs_ms = 1e3 * TICK_SECONDS * np.array([hill_climb_ticks(config, seed) for seed in SEEDS])
    return {
        f"{prefix}locked": min(result.locked for result in results),
        f"{prefix}first_light_ms": _worst([result.first_light_ms for result in results]),
        f"{prefix}lock_ms": _worst([result.lock_ms for result in results]),
        f"{prefix}float_lock_ms": _worst([result.lock_ms for result in floats]),
        f"{prefix}hill_climb_median_ms": np.median(climbs_ms),
        f"{prefix}hill_climb_p95_ms": np.quantile(climbs_ms, 0.95, method="higher"),
        f"{prefix}hill_climb_never": int(np.isinf(climbs_ms).sum()),
    }


def _holding(runs: _Runs, config: Config) -> dict[str, Any]:
    results = [runs.hold(config, Engine.MODEL, seed, HOLD_SECONDS) for seed in SEEDS]
    runs.hold(config, Engine.BOTH, SEEDS[0], RTL_HOLD_SECONDS)
    floating = runs.hold(config, Engine.FLOAT, SEEDS[0], HOLD_SECONDS)
    untracked = config.updated({"servo": {"tracking": False}})
    return {
        "excess_mean_db": max(result.mean_db for result in results),
        "excess_p99_db": max(result.p99_db for result in results),
        "excess_max_db": max(result.max_db for result in results),
        "float_excess_mean_db": floating.mean_db,
        "untracked_mean_db": runs.hold(untracked, Engine.MODEL, SEEDS[0], HOLD_SECONDS).mean_db,
    }


def _command_times(config: Config) -> dict[str, float]:
    """The quickest of three whole commands, from the interpreter's start to its exit."""
    given = [f"--set={t}.{k}={v}" for t, values in config.given.items() for k, v in values.items()]
    wall, cpu = [], []
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "lightpace.cli", "ocs", "switch", "-o", folder, *given]
        for _ in range(3):
            before = os.times()
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode > 1:
                raise ToolError(f"`lightpace ocs switch` failed: {done.stderr}")
            spent = np.subtract(os.times(), before)
            wall.append(spent[4])
            cpu.append(spent[2] + spent[3])
    return {"switch_wall_seconds": min(wall), "switch_cpu_seconds": min(cpu)}


def measure(config: Config) -> dict[str, Any]:
    """Each figure is the worst of five seeds."""
    runs = _Runs()
    halves = [runs.switch(config, Engine.BOTH, seed, share=0.5) for seed in SEEDS]
    return {
        **_switching(runs, config, ""),
        **_switching(runs, config.updated(STALE), "stale_"),
        "unmoved_change_db": _worst([result.unmoved_change_db for result in halves]),
        **_holding(runs, config),
        **_command_times(config),
        "mismatches": runs.mismatches,
    }
