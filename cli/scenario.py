"""The options with which ``run`` and ``sweep`` describe a scenario. Each stands for a setting."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..defs.config import Config, known_tables
from ..sim.runs.fabric.scenario import FLAGS, load_scenario
from .options import Command, ConfigOption, SetOption, with_options

_ScenarioFile = Annotated[
    Path | None,
    typer.Argument(metavar="SCENARIO.toml", help="A scenario, or an earlier run's manifest."),
]


def with_scenario(command: Command) -> Command:
    """Give a command these options. Its first argument receives the ``Config`` that they make."""
    flags = {option: _option(option, *described) for option, described in FLAGS.items()}
    return with_options(_config, **flags)(command)


def _config(
    scenario: _ScenarioFile = None,
    config_file: ConfigOption = None,
    overrides: SetOption = None,
    **flags: str | None,
) -> Config:
    settings = {FLAGS[option][0]: value for option, value in flags.items()}
    return load_scenario([config_file, scenario], overrides or [], settings)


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
