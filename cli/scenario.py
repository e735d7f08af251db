"""The options with which ``run`` and ``sweep`` describe a scenario. Each stands for a setting."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ..defs.config import known_tables
from ..sim.runs.fabric.scenario import load_scenario
from .options import ConfigOption, SetOption

# Option: the setting, and what its value looks like.
FLAGS = {
    "incast": ("workload.incast", "N"),
    "collective": ("workload.collective", "NAME"),
    "cdf": ("workload.cdf", "FILE"),
    "flows": ("workload.flows", "FILE"),
    "hosts": ("workload.hosts", "N"),
    "size": ("workload.size", "SIZE"),
    "load": ("workload.load", "SHARE"),
    "cdf_unit": ("workload.cdf_unit", "UNIT"),
    "start_unit": ("workload.start_unit", "UNIT"),
    "topology": ("fabric.topology", "NAME|FILE"),
    "link": ("fabric.link", "RATE"),
    "balance": ("fabric.balance", "NAME"),
    "loss": ("fabric.loss", "CHANCE"),
    "recovery": ("recovery.mode", "NAME"),
    "cc": ("run.cc", "NAME|FILE"),
    "engine": ("run.engine", "NAME"),
    "duration": ("run.duration", "TIME"),
    "warmup": ("run.warmup", "TIME"),
    "seed": ("run.seed", "N"),
}

_ScenarioFile = Annotated[
    Path | None,
    typer.Argument(metavar="[SCENARIO.toml]", help="A scenario, or an earlier run's manifest."),
]


def with_scenario(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options. Its first argument receives the ``Config`` that they make."""

    @functools.wraps(command)
    def wrapper(
        scenario: Path | None, config_file: Path | None, overrides: Any, **given: Any
    ) -> None:
        flags = {setting: given.pop(option) for option, (setting, _) in FLAGS.items()}
        command(load_scenario([config_file, scenario], overrides or [], flags), **given)

    added = {"scenario": _ScenarioFile, "config_file": ConfigOption, "overrides": SetOption}
    added |= {option: _option(option, *described) for option, described in FLAGS.items()}
    keyword = inspect.Parameter.KEYWORD_ONLY
    own = list(inspect.signature(command).parameters.values())[1:]
    parameters = [parameter.replace(kind=keyword) for parameter in own]
    parameters += [
        inspect.Parameter(n, keyword, default=None, annotation=a) for n, a in added.items()
    ]
    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _option(option: str, setting: str, metavar: str) -> Any:
    table, key = setting.split(".")
    rule = known_tables()[table].rules()[key]
    default = getattr(known_tables()[table](), key)
    choices = f": {', '.join(filter(None, rule.choices))}" if rule.choices else ""
    described = typer.Option(
        f"--{option.replace('_', '-')}",
        metavar=metavar,
        help=f"{rule.doc}{choices}" + (f" (default: {rule.show(default)})" if default else ""),
        rich_help_panel=table.title(),
    )
    return Annotated[str | None, described]
