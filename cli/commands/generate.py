"""``lightpace generate``."""

from typing import Annotated

import typer

from ...defs.export.settings import ExportSettings
from ...files.config import load_config
from ...hdl.export.core import core_names
from ...hdl.export.package import package
from ...hdl.export.shells.plugin import plugin_package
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
    shell: Annotated[
        str,
        typer.Option(
            metavar="corundum|opennic",
            help="For pacer-axis: a whole plug-in for this NIC, with INT source and sink.",
        ),
    ] = "",
    config_file: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a core's Verilog, C header, SystemRDL, FuseSoC core, constraints and data sheet."""
    core, config = chosen_core(name, cc), load_config(config_file, overrides)
    if shell:
        files = plugin_package(core.name, shell, config)
    else:
        files = package(core, config[core.settings], config[ExportSettings])
    print_result(files.write(output), as_json)
