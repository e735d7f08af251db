"""Short ways to simulate a scenario."""

from pathlib import Path

from lightpace.defs.config import Config
from lightpace.defs.fabric.settings import RunSettings
from lightpace.defs.swift.settings import SwiftSettings
from lightpace.sim.fabric.rules import find_rule, model_rule
from lightpace.sim.fabric.simulation import Simulation
from lightpace.sim.fabric.statistics import summarise
from lightpace.sim.runs.fabric.engines import simulate
from lightpace.sim.runs.fabric.plan import make_plan
from lightpace.sim.runs.fabric.scenario import load_scenario

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
TIMINGS = ("wall_seconds", "cpu_seconds", "setup_seconds")


def scenario(settings, file=None) -> Config:
    """``settings`` are ``table.key=value`` items with spaces between them."""
    return load_scenario([file], settings.split())


def observed(settings, file=None):
    return simulate(make_plan(scenario(settings, file))).seen


def summary(settings, file=None):
    return summarise(observed(settings, file))


def simulation(settings, **options) -> Simulation:
    plan = make_plan(config := scenario(settings))
    rule = model_rule(find_rule(config[RunSettings].cc), config[SwiftSettings])
    return Simulation(config, plan.network, plan.workload, rule, **options)


def without_timings(result):
    return {key: value for key, value in result.items() if key not in TIMINGS}


def written(folder, text, name="input.txt"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name
