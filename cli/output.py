"""Results on standard output; warnings and progress on standard error."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

EXIT_CHECK_FAILED = 1
EXIT_BAD_INPUT = 2


def _plain(value: Any) -> Any:
    """JSON has no NaN, no infinity and no NumPy types."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(value: Any) -> Text:
    if isinstance(value, list | tuple):
        return Text("\n").join(_cell(item) for item in value)
    if isinstance(value, Mapping):
        return Text(", ").join(Text(f"{key} ") + _cell(item) for key, item in value.items())
    text = f"{value:.6g}" if isinstance(value, float) else "-" if value is None else str(value)
    return Text("".join(c if c.isprintable() else " " for c in text))  # never markup or escapes


def _print(table: Table) -> None:
    Console(width=None if sys.stdout.isatty() else 200, highlight=False).print(table)


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(_plain(result), indent=2, default=str))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column in columns:
        table.add_column(Text(column), overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    _print(table)


def print_result(result: Mapping[str, Any], as_json: bool) -> None:
    """As JSON, or as a table for each list of records and then a line for each other value."""
    if as_json:
        return print_json(result)
    summary = Table.grid(padding=(0, 2))
    summary.add_column()
    summary.add_column(overflow="fold")
    for key, value in _plain(result).items():
        if value and isinstance(value, list) and isinstance(value[0], Mapping):
            print_table(list(value[0]), ([record.get(c) for c in value[0]] for record in value))
        else:
            summary.add_row(Text(key, style="bold"), _cell(value))
    _print(summary)


def warn(message: str) -> None:
    print(f"lightpace: {message}", file=sys.stderr)


def exit_if(check_failed: bool) -> None:
    if check_failed:
        raise typer.Exit(EXIT_CHECK_FAILED)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float, float], None]]:
    """Gives a function of (done, total). The bar shows only on a terminal."""
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)
