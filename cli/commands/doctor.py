"""``lightpace doctor``."""

from typing import Annotated

import typer

from ...files.config import load_config
from ...sim.rtl import verilator
from ...sim.runs.doctor import find_tools
from ..options import ConfigOption, JsonOption, SetOption, command_app
from ..output import EXIT_BAD_INPUT, print_json, print_table, warn

app = command_app()


@app.command()
def doctor(
    install: Annotated[bool, typer.Option("--install", help="Get Verilator if needed.")] = False,
    config_file: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the outside tools, say how to get those that are missing, and check any settings."""
    load_config(config_file, overrides)
    if install:
        verilator.install(warn)
    tools = find_tools()
    missing = {tool.name: tool.remedy for tool in tools if tool.found is None}
    if as_json:
        print_json({tool.name: tool.found for tool in tools} | {"missing": missing})
    else:
        rows = [(t.name, t.purpose, t.found or f"missing: {t.remedy}") for t in tools]
        print_table(["tool", "needed for", "found"], rows)
    if essential := [tool for tool in tools if tool.is_essential and tool.found is None]:
        warn("; ".join(f"{tool.name} is missing: {tool.remedy}" for tool in essential))
        raise typer.Exit(EXIT_BAD_INPUT)
