"""``lightpace budget``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ...defs.budget.presets import PMDS
from ...files.budget import LinkDescription, read_description
from ...files.config import load_config
from ...sim.runs.budget import list_presets, run_budget
from ..options import ConfigOption, JsonOption, SetOption, command_app
from ..output import exit_if, print_result, warn

app = command_app()


def _option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


@app.command()
def budget(
    file: Annotated[Path | None, typer.Argument(metavar="FILE.toml", help="A link.")] = None,
    pmd: Annotated[str | None, _option("NAME", ", ".join(pmd.name for pmd in PMDS))] = None,
    launch: Annotated[str | None, _option("POWER", "Average launch power of a lane.")] = None,
    sensitivity: Annotated[str | None, _option("POWER", "Least average receive power.")] = None,
    overload: Annotated[str | None, _option("POWER", "Most average receive power.")] = None,
    oma: Annotated[str | None, _option("POWER", "Measured OMA; needs a PMD and --tdecq.")] = None,
    tdecq: Annotated[str | None, _option("DB", "Measured TDECQ, or TDP for NRZ.")] = None,
    loss: Annotated[
        list[str] | None,
        _option("NAME=DB[@DB]", "A loss and any reflectance, like patch=0.5dB@-45dB. Repeatable."),
    ] = None,
    circulators: Annotated[bool | None, typer.Option(help="Both ways on one fibre.")] = None,
    loss_table: Annotated[Path | None, _option("CSV", "A switch's loss for each pair.")] = None,
    output: Annotated[Path | None, _option("CSV", "Each pair's margin.", "--output", "-o")] = None,
    presets: Annotated[
        bool, typer.Option("--presets", help="List the PMDs' figures and their sources.")
    ] = False,
    config_file: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Work out an optical link's loss, margin and bit error rate."""
    if presets:
        return print_result(list_presets(pmd), as_json)
    optics = {
        "pmd": pmd,
        "launch": launch,
        "sensitivity": sensitivity,
        "overload": overload,
        "oma": oma,
        "tdecq": tdecq,
    }
    description = read_description(file) if file else LinkDescription()
    description = description.with_options(optics, loss or [], circulators)
    result = run_budget(description, load_config(config_file, overrides), loss_table, output, warn)
    print_result(result, as_json)
    exit_if(not result["passed"])
