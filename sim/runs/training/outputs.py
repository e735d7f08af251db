"""The CSV files of a training run."""

from collections.abc import Sequence
from pathlib import Path

from ....files.table_writer import write_table
from ...training.results import MS, Case, tidy


def write_tables(folder: Path, cases: Sequence[Case]) -> None:
    write_table(
        folder / "cases.csv",
        ["case", *cases[0].figures],
        ([c.name, *c.figures.values()] for c in cases),
    )
    write_table(
        folder / "steps.csv",
        ("case", "step", "model", "step_ms", "ideal_collective_ms"),
        (
            (case.name, place + 1, step.model, tidy(step_ms), tidy(step.ideal_s * MS))
            for case in cases
            for place, (step, step_ms) in enumerate(zip(case.steps, case.step_ms, strict=False))
        ),
    )
    write_table(
        folder / "timeline.csv",
        ("case", "time_ms", "event", "detail"),
        (
            (case.name, tidy(moment.time_s * MS), str(moment.event), moment.detail)
            for case in cases
            for moment in case.timeline
        ),
    )
