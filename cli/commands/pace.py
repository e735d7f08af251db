"""``lightpace pace``."""

from pathlib import Path
from typing import Annotated

import typer

from ...defs.pacer.settings import PacerSettings
from ...defs.units import format_rate, parse_rate
from ...files.config import load_config
from ...sim.runs.engine import Engine
from ..options import ConfigOption, EngineOption, JsonOption, OutputFile, SetOption, command_app
from ..output import exit_if, print_result, print_table, progress_bar, warn

app = command_app()


@app.command()
def pace(
    capture: Annotated[Path, typer.Argument(metavar="IN", help="pcap or pcapng, gzipped or not.")],
    output: OutputFile,
    rate: Annotated[str, typer.Option(metavar="R", help="Each flow's wire rate; 0 is unpaced.")],
    rates: Annotated[Path | None, typer.Option(metavar="CSV", help="Rates of some flows.")] = None,
    line_rate: Annotated[str, typer.Option(metavar="R", help="The port's rate.")] = "100G",
    backlog: Annotated[bool, typer.Option("--backlog", help="All frames arrive at once.")] = False,
    engine: EngineOption = Engine.BOTH,
    config_file: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Pace a capture, and write it with each frame's departure as its time."""
    from ...sim.runs.pacer.pace import pace_capture  # Numba would slow `--help`

    settings = load_config(config_file, overrides)[PacerSettings]
    with progress_bar("Pacing") as progress:
        result = pace_capture(
            capture,
            output,
            settings,
            rate=parse_rate(rate),
            rates_file=rates,
            line_rate=parse_rate(line_rate),
            backlog=backlog,
            engine=engine,
            progress=progress,
            warn=warn,
        )
    if not as_json:
        rows = [
            [
                *(flow[key] for key in ("flow", "name", "packets")),
                format_rate(flow["asked_bps"]) if flow["asked_bps"] else "unpaced",
                flow["achieved_bps"] and format_rate(flow["achieved_bps"]),
            ]
            for flow in result.pop("per_flow")
        ]
        print_table(["flow", "name", "packets", "asked", "achieved"], rows)
    print_result(result, as_json)
    exit_if(bool(result.get("mismatches")))
