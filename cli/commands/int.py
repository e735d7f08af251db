"""``lightpace int``."""

import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from ...defs.errors import InputError
from ...defs.int.settings import HopSettings, IntSettings
from ...files.config import load_config
from ...sim.runs.engine import Engine
from ...sim.runs.int.captures import run_capture
from ...sim.runs.int.decode import COLUMNS, Decoder
from ..options import (
    ConfigOption,
    EngineOption,
    JsonOption,
    OutputFile,
    SetOption,
    command_app,
    with_options,
)
from ..output import exit_if, print_result, print_table, progress_bar, warn

app = command_app("In-band telemetry: run a capture through an INT role, or read its records.")

Capture = Annotated[Path, typer.Argument(metavar="IN", help="A pcap or pcapng capture.")]
ThroughRole = Callable[[str, Path | None], None]
_TABLE_ROWS = 1000


def _through_role(
    capture: Capture,
    output: OutputFile,
    engine: EngineOption = Engine.BOTH,
    config_file: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> ThroughRole:
    """The options of every role, as a function of the role and its reports' file."""
    config = load_config(config_file, overrides)
    given = capture, output, config[IntSettings], config[HopSettings], engine

    def through(role: str, reports: Path | None) -> None:
        with progress_bar(f"INT {role}") as progress:
            result = run_capture(role, *given, reports=reports, warn=warn, progress=progress)
        print_result(result, as_json)
        exit_if(bool(result.get("mismatches")))

    return through


@app.command()
@with_options(_through_role)
def source(through: ThroughRole) -> None:
    """Add INT headers and the first hop's record."""
    through("source", None)


@app.command()
@with_options(_through_role)
def transit(through: ThroughRole) -> None:
    """Push one more hop's record."""
    through("transit", None)


@app.command()
@with_options(_through_role)
def sink(
    through: ThroughRole,
    reports: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write Telemetry Reports here, as pcap.")
    ] = None,
) -> None:
    """Remove INT and restore the original packets."""
    through("sink", reports)


@app.command()
def decode(
    capture: Capture,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.csv", help="Write CSV here.")
    ] = None,
    config_file: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
    source_only: Annotated[
        int | None, typer.Option(metavar="BYTES", help="Domain data that only the source adds.")
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Draw each path, and name the congested hop."),
    ] = None,
) -> None:
    """Show the hop records of INT and IOAM packets, or of Telemetry Reports about them."""
    decoder = Decoder(capture, load_config(config_file, overrides)[IntSettings], source_only)
    if as_csv and as_json and not output:
        raise InputError("--csv and --json both want standard output: add -o FILE.csv")
    listed = {}
    with decoder.reporting(report):
        if output:
            decoder.save_csv(output)
        elif as_csv:
            decoder.write_csv(sys.stdout)
        elif as_json:
            listed = {"records": list(decoder)}
        else:
            _print_records(decoder)
    if output or not as_csv:
        print_result(decoder.counts | listed, as_json)
    for message in decoder.warnings:
        warn(message)


def _print_records(decoder: Decoder) -> None:
    records = iter(decoder)
    rows = list(itertools.islice(records, _TABLE_ROWS))
    hidden = sum(1 for _ in records)
    columns = [key for key in COLUMNS if any(row.get(key, "") != "" for row in rows)]
    if rows:
        print_table(columns, ([row.get(key, "") for key in columns] for row in rows))
    if hidden:
        warn(f"{hidden} more records are not shown: --csv or --json gives them all")
