"""``lightpace synth``."""

from pathlib import Path
from typing import Annotated

import typer

from ...files.config import load_config
from ...hdl.export.core import core_names
from ...hdl.export.synthesis import PLACERS, TARGETS, synthesise
from ...sim.rtl.designs import cached_design
from ...sim.runs.cores import choose, rule_wanted
from ..options import ConfigOption, JsonOption, RuleOption, SeedOption, SetOption, command_app
from ..output import print_result, progress_bar

app = command_app()


@app.command()
def synth(
    name: Annotated[str, typer.Argument(metavar="CORE", help=", ".join(core_names()))],
    target: Annotated[str, typer.Option(metavar="|".join(TARGETS), help="FPGA family.")] = "xcup",
    route: Annotated[bool, typer.Option(help="On ECP5, also place and route.")] = True,
    keep: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the logs here.")] = None,
    seed: SeedOption = 1,
    placer: Annotated[
        str, typer.Option(metavar="|".join(PLACERS), help="Try floorplan if routing never ends.")
    ] = "heap",
    cc: RuleOption = None,
    config_file: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate a core's area and, on ECP5, its clock rate."""
    cc = rule_wanted(name, cc, config_file)
    core, settings = choose(name, cc, load_config(config_file, overrides))
    with progress_bar(f"Synthesising {name}"):
        design = cached_design(core, settings)
        figures = synthesise(design, target, route=route, seed=seed, placer=placer, keep=keep)
    print_result(figures, as_json)
