"""``lightpace generate``."""

from typing import Annotated

import typer

from ...defs.export.settings import ExportSettings
from ...files.config import load_config
from ...hdl.export.core import core_names
from ...hdl.export.package import package
from ...sim.runs.cores import chosen_core
from ..options import ConfigOption, JsonOption, OutputFolder, SetOption, command_app
from ..output import print_result

app = command_app()


@app.command()
def generate(
    name: Annotated[str, typer.Argument(metavar="CORE", help=", ".join(core_names()))],
    output: OutputFolder,
    cc: Annotated[
        str, typer.Option(metavar="FILE.py", help="For swift: a rule of your own in its place.")
    ] = "swift",
    config_file: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a core's Verilog, C header, SystemRDL, FuseSoC core, constraints and data sheet."""
    core, config = chosen_core(name, cc), load_config(config_file, overrides)
    files = package(core, config[core.settings], config[ExportSettings])
    print_result(files.write(output), as_json)
