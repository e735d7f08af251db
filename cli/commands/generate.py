"""``lightpace generate``."""

from typing import Annotated

import typer

from ...defs.export.settings import ExportSettings
from ...files.config import load_config
from ...hdl.export.core import core_names
from ...hdl.export.package import package
from ...hdl.export.shells.plugin import plugin_package
from ...sim.runs.cores import choose, left_to_the_driver
from ..options import ConfigOption, JsonOption, OutputFolder, SetOption, command_app
from ..output import print_result, warn

app = command_app()


@app.command()
def generate(
    name: Annotated[str, typer.Argument(metavar="CORE", help=", ".join(core_names()))],
    output: OutputFolder,
    cc: Annotated[
        str | None,
        typer.Option(metavar="swift|hpcc|FILE.py", help="For swift and nic: the rule."),
    ] = None,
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
    config = load_config(config_file, overrides)
    core, settings = choose(name, cc, config)
    for table in left_to_the_driver(core, config):
        warn(f"[{table}] does not go into a NIC's Verilog: `lightpace ctl configure` writes it")
    if shell:
        files = plugin_package(core.name, shell, config)
    else:
        files = package(core, settings, config[ExportSettings])
    print_result(files.write(output), as_json)
