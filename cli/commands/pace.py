"""``lightpace pace``."""

from pathlib import Path
from typing import Annotated

import typer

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
    rates: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="Rates, priorities and weights of some flows."),
    ] = None,
    line_rate: Annotated[str, typer.Option(metavar="R", help="The port's rate.")] = "100G",
    backlog: Annotated[bool, typer.Option("--backlog", help="All frames arrive at once.")] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Plot each flow's rate and gaps, before and after."),
    ] = None,
    engine: EngineOption = Engine.BOTH,
    config_file: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Pace a capture, and write it with each frame's departure as its time."""
    from ...sim.runs.pacer.pace import pace_capture  # Numba would slow `--help`

    config = load_config(config_file, overrides)
    with progress_bar("Pacing") as progress:
        result = pace_capture(
            capture,
            output,
            config,
            rate=parse_rate(rate),
            rates_file=rates,
            line_rate=parse_rate(line_rate),
            backlog=backlog,
            engine=engine,
            report=report,
            progress=progress,
            warn=warn,
        )
    if not as_json:
        columns = ["flow", "name", "packets"]
        for key, usual in (("priority", 0), ("weight", 1)):
            columns += [key] * any(flow[key] != usual for flow in result["per_flow"])
        rows = [
            [
                *(flow[key] for key in columns),
                format_rate(flow["asked_bps"]) if flow["asked_bps"] else "unpaced",
                flow["achieved_bps"] and format_rate(flow["achieved_bps"]),
            ]
            for flow in result.pop("per_flow")
        ]
        print_table([*columns, "asked", "achieved"], rows)
    print_result(result, as_json)
    exit_if(bool(result.get("mismatches")))
