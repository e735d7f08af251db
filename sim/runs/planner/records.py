"""Stages and weights, as a plan's file holds them."""

from typing import Any

import numpy as np

from ....files.plans import circuit_records
from ....host.planner.stages import Stage
from ....host.planner.traffic import Design


def stage_record(stage: Stage) -> dict[str, Any]:
    def steps(index: int) -> dict[str, Any]:
        before, after = stage.before[index].items(), stage.after[index].items()
        return {
            "switch": index + 1,
            "drain": circuit_records(dict(sorted(before - after))),
            "replace": {"circuits": circuit_records(stage.after[index])},
            "undrain": circuit_records(dict(sorted(after - before))),
        }

    return {"capacity": stage.capacity, "switches": [steps(index) for index in stage.after]}


def weight_records(design: Design, names: list[str]) -> list[dict[str, Any]]:
    weights, records = design.routing.weights.round(6), []
    for a, b in np.argwhere(weights.any(axis=1)).tolist():
        via = {names[k]: weights[a, k, b] for k in weights[a, :, b].nonzero()[0].tolist()}
        direct = via.pop(names[b], 0.0)
        records.append({"source": names[a], "target": names[b], "direct": direct, "via": via})
    return records
