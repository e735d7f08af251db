"""The options that every command spells the same way."""

from pathlib import Path
from typing import Annotated

import typer

from ..sim.runs.engine import Engine

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE.toml", help="Settings, a table a core.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="TABLE.KEY=VALUE", help="One setting; wins over --config."),
]
EngineOption = Annotated[
    Engine, typer.Option(help="The generated Verilog, the golden model, or both compared.")
]
SeedOption = Annotated[int, typer.Option(min=0, max=2**31 - 1, help="Seeds all that is random.")]
OutputFile = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="File to write.")]
OutputFolder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="Folder to write into.")
]


def command_app(help: str | None = None) -> typer.Typer:
    """The ``app`` of a command's module. One with several subcommands needs ``help``."""
    return typer.Typer(add_completion=False, help=help, no_args_is_help=help is not None)
