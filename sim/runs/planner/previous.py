"""The plan that ``--from`` names, and how far a new one departs from it."""

from pathlib import Path
from typing import Any

import numpy as np

from ....defs.config import Config
from ....defs.errors import InputError
from ....defs.ocs.settings import OcsSettings
from ....defs.planner.plan import Cabling, Plan
from ....defs.planner.settings import PlannerSettings
from ....files.plans import read_plan
from ....files.traffic import Traffic, block_key
from ....host.planner.graph import count_links
from ....host.planner.stages import Stage


def read_previous(
    path: Path | None, config: Config, circulators: bool | None
) -> tuple[Plan | None, list[str] | None]:
    """The plan and its blocks' names, if it suits these settings."""
    if not path:
        return None, None
    plan, names = read_plan(path)
    cabling, uplinks = plan.cabling, config[PlannerSettings].uplinks
    if uplinks not in (0, cabling.uplinks) or circulators == (not cabling.circulators):
        raise InputError(
            f"{path} has {cabling.uplinks} uplinks ({cabling}), and a change of "
            "circuits cannot recable: drop planner.uplinks and --circulators, or --from"
        )
    if cabling.ports > (ocs := config[OcsSettings]).ports:
        raise ocs.refusal("ports", f"{path} is cabled to {cabling.ports}")
    if any(a == b for a, b in plan.node_pairs()):
        raise InputError(f"{path} joins a node to itself: is it a torus?")
    return plan, names


def on_blocks(traffic: Traffic, names: list[str], cabling: Cabling) -> Traffic:
    """Blocks keep their cables, also those that have no traffic today."""
    place_of = {block_key(name): place for place, name in enumerate(names)}
    if unknown := [name for name in traffic.names if block_key(name) not in place_of]:
        raise InputError(f"the previous plan has no block {unknown[0]!r}")
    if len(names) != cabling.nodes:
        raise InputError(f"the previous plan has {cabling.nodes} blocks, not {len(names)}")
    rates, places = np.zeros((len(names),) * 2), [place_of[block_key(n)] for n in traffic.names]
    rates[np.ix_(places, places)] = traffic.rates_bps
    return Traffic(names, rates)


def change_figures(previous: Plan | None, plan: Plan, stages: list[Stage]) -> dict[str, Any]:
    if not previous:
        return {}
    old, new = (count_links(p.cabling.nodes, p.node_pairs()) for p in (previous, plan))
    return {
        "changed": plan.changed_from(previous),
        "changed_bound": np.maximum(new - old, 0).sum() // (2 if plan.cabling.circulators else 1),
        "stages": len(stages),
        "stage_capacity": min((stage.capacity for stage in stages), default=1.0),
    }
