"""The entry point. A command's module is imported only when it is needed."""

import importlib
import io
import pkgutil
import sys
from importlib import metadata
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ..defs.errors import LightpaceError, unknown_name
from . import commands
from .output import EXIT_BAD_INPUT


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(found.name for found in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.list_commands(ctx):
            raise unknown_name("command", cmd_name, self.list_commands(ctx))
        module = importlib.import_module(f".{cmd_name}", commands.__name__)
        command = typer.main.get_command(module.app)
        command.name = cmd_name
        return command


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"lightpace {metadata.version('lightpace')}")
        raise typer.Exit


@app.callback()
def _lightpace(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Open gateware for AI-cluster networks: generate it, run it, and hold it to its models."""


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # names from users' files, in an ASCII locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="lightpace")
    except (LightpaceError, OSError) as error:
        print(f"lightpace: {error}", file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)
