"""``lightpace swift``."""

from pathlib import Path
from typing import Annotated

import typer

from ...defs.swift.settings import SwiftSettings
from ...files.config import load_config
from ...sim.runs.engine import Engine
from ...sim.runs.swift.updates import update_table
from ..options import ConfigOption, EngineOption, JsonOption, OutputFile, SetOption, command_app
from ..output import exit_if, print_result, progress_bar, warn

app = command_app()


@app.command()
def swift(
    events: Annotated[
        Path,
        typer.Argument(
            metavar="EVENTS.csv", help="Columns: cwnd, delay_ns, hops, acked, since_decrease_ns."
        ),
    ],
    output: OutputFile,
    engine: EngineOption = Engine.BOTH,
    config_file: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Apply one independent Swift window update to each row, adding the column cwnd_out."""
    settings = load_config(config_file, overrides)[SwiftSettings]
    with progress_bar("Updating windows"):
        result = update_table(events, output, settings, engine, warn)
    print_result(result, as_json)
    exit_if(bool(result.get("mismatches")))
