"""The functions of ``import lightpace``: the commands, for a program or a notebook.

Each imports its runner when called, as Amaranth, Numba and Matplotlib take seconds to load.
"""

import functools
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..defs.config import Config, checked_tables
from ..defs.errors import InputError, unknown_name
from ..defs.units import Quantity, parse_rate
from ..files.budget import LinkDescription, read_description
from ..files.captures import read_packets
from ..files.captures.flows import FlowClassifier
from ..files.config import load_config
from ..files.fabric_runs import has_failed
from ..files.guard import guarded
from .results import (
    BudgetResult,
    GenerateResult,
    PaceResult,
    RunResult,
    records_table,
    written_table,
)
from .runs.engine import Engine

File = str | os.PathLike[str]
Settings = Config | Mapping[str, Mapping[str, Any]] | File
"""A ``Config``, values by table and key, or a settings file or manifest."""


@guarded()
def generate(
    core: str,
    config: Settings | None = None,
    *,
    output: File | None = None,
    cc: File | None = None,
    shell: str = "",
) -> GenerateResult:
    """A core's Verilog and all that goes with it. ``output`` is a folder."""
    from .runs.cores import rule_wanted
    from .runs.generate import make_package

    file = Path(config) if isinstance(config, str | os.PathLike) else None
    rule = rule_wanted(core, _plain(cc), file)
    package = make_package(core, _config(config), cc=rule, shell=shell, warn=warnings.warn)
    if output:
        package.write(Path(output))
    return GenerateResult(package.top, package.files)


@guarded()
def pace(
    capture: File,
    rate: Quantity,
    config: Settings | None = None,
    *,
    output: File | None = None,
    rates: File | None = None,
    line_rate: Quantity = "100G",
    backlog: bool = False,
    engine: str = "both",
    report: File | None = None,
) -> PaceResult:
    """Pace each flow of a capture. ``output`` gets the frames, stamped with their departures."""
    from .runs.pacer.pace import pace_capture

    if engine not in list(Engine):
        raise unknown_name("engine", engine, map(str, Engine))
    with _destination(output) as paced:
        summary = pace_capture(
            Path(capture),
            paced,
            _config(config),
            rate=parse_rate(rate),
            rates_file=Path(rates) if rates else None,
            line_rate=parse_rate(line_rate),
            backlog=backlog,
            engine=Engine(engine),
            report=Path(report) if report else None,
            warn=warnings.warn,
        )
        numbers = {flow["name"]: flow["flow"] for flow in summary["per_flow"]}
        key_of, number_of = FlowClassifier().key, functools.cache(lambda k: numbers.get(k.name, -1))
        rows = ((p.time_ns, number_of(key_of(p.data)), p.length) for p in read_packets(paced))
        packets = np.fromiter(rows, [(name, np.int64) for name in ("time_ns", "flow", "length")])
    if summary.get("mismatches"):
        warnings.warn(
            f"the RTL and the model differ: {summary.get('first_mismatch')}", stacklevel=3
        )
    flows = records_table(summary["per_flow"], ("flow", "name", "packets"))
    return PaceResult(packets, flows, summary["duration_s"], summary.get("mismatches"), summary)


@guarded()
def run(
    scenario: Settings | None = None,
    config: Settings | None = None,
    *,
    output: File | None = None,
    **options: Quantity | File | None,
) -> RunResult:
    """Simulate a fabric. ``options`` are the command's, as in ``incast=8, size="1MB"``.

    They win over ``config``, and that over ``scenario``. ``output`` is a folder.
    """
    from .runs.fabric.run import run_scenario
    from .runs.fabric.scenario import (
        FLAGS,
        is_job,
        is_training,
        load_scenario,
        nested,
        overlaid,
        with_job_table,
    )

    for option in options.keys() - FLAGS.keys():
        raise unknown_name("option", option, FLAGS)
    layers: list[Any] = [
        load_scenario([Path(given)]) if isinstance(given, str | os.PathLike) else given or {}
        for given in (scenario, config)
    ]
    layers.append(nested({FLAGS[k][0]: _plain(v) for k, v in options.items() if v is not None}))
    layers.append({} if output else {"run": {"report": False}})
    tables = (each.given if isinstance(each, Config) else checked_tables(each) for each in layers)
    merged = Config(functools.reduce(overlaid, tables, {}))
    merged = with_job_table(merged)
    names = ("cases", "steps", "timeline") if is_training(merged) else ("flows", "series")
    names = ("ranks", "nodes", "links") if is_job(merged) else names
    with _destination(output) as folder:
        summary = run_scenario(merged, folder, warn=warnings.warn)
        found = {name: written_table(folder / f"{name}.csv") for name in names}
    return RunResult(summary, not has_failed(summary), found)


@guarded()
def budget(
    file: File | None = None,
    config: Settings | None = None,
    *,
    losses: Mapping[str, Quantity] | None = None,
    circulators: bool | None = None,
    loss_table: File | None = None,
    output: File | None = None,
    **optics: Quantity | None,
) -> BudgetResult:
    """An optical link's budget. ``optics`` are ``pmd``, ``launch``, ``sensitivity`` and so on.

    ``losses`` are by name, as in ``{"switch": 1.5, "patch": "0.5dB@-45dB"}``.
    """
    from .runs.budget import run_budget

    if not isinstance(losses or {}, Mapping):
        raise InputError('give the losses by name, like {"switch": 1.5}')
    link = (read_description(Path(file)) if file else LinkDescription()).with_options(
        {name: None if value is None else str(value) for name, value in optics.items()},
        [f"{name}={loss}" for name, loss in (losses or {}).items()],
        circulators,
    )
    with _destination(output) as rows:
        table = Path(loss_table) if loss_table else None
        written = rows if table or output else None
        summary = run_budget(link, _config(config), table, written, warnings.warn)
        pairs = written_table(rows) if table else None
    return BudgetResult(
        **{name: summary[name] for name in ("loss_db", "margin_db", "ber", "passed")},
        items=records_table(summary["items"], ("name", "count", "loss_db", "reflectance_db")),
        pairs=pairs,
        summary=summary,
    )


def _config(given: Settings | None) -> Config:
    if isinstance(given, str | os.PathLike):
        return load_config(Path(given))
    return given if isinstance(given, Config) else Config(given)


def _plain(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@contextmanager
def _destination(output: File | None) -> Iterator[Path]:
    """Where a runner writes: ``output``, or else a place that is gone afterwards."""
    with tempfile.TemporaryDirectory(prefix="lightpace-") as scratch:
        yield Path(output) if output else Path(scratch, "output")
