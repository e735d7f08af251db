"""What the functions of ``lightpace`` return. A ``summary`` is the command's JSON object."""

import csv
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.void]
"""A structured array, a record a row. A column of numbers with blanks holds floats and NaN."""


@dataclass(frozen=True)
class GenerateResult:
    top: str
    files: dict[str, str] = field(repr=False)
    """Text by file name."""


@dataclass(frozen=True, eq=False)
class PaceResult:
    packets: Table = field(repr=False)
    """In order of departure: ``time_ns``, ``flow`` and ``length``."""
    flows: Table
    duration_s: float
    mismatches: int | None
    """None unless both engines ran."""
    summary: dict[str, Any] = field(repr=False)


@dataclass(frozen=True, eq=False)
class RunResult:
    summary: dict[str, Any]
    passed: bool
    tables: dict[str, Table] = field(repr=False)
    """The run's CSV files, by their names without the suffix."""

    @property
    def flows(self) -> Table:
        return self.tables["flows"]

    @property
    def series(self) -> Table:
        return self.tables["series"]


@dataclass(frozen=True, eq=False)
class BudgetResult:
    """With a loss table, the figures are the worst pair's."""

    loss_db: float
    margin_db: float
    ber: float
    passed: bool
    items: Table
    pairs: Table | None = field(repr=False)
    summary: dict[str, Any] = field(repr=False)


def table_of(columns: Mapping[str, NDArray[Any]]) -> Table:
    rows = len(next(iter(columns.values())))
    table = np.empty(rows, [(name, column.dtype) for name, column in columns.items()])
    for name, column in columns.items():
        table[name] = column
    return table


def records_table(records: Sequence[Mapping[str, Any]], names: Sequence[str]) -> Table:
    """``names`` are the columns of a table without rows."""
    return table_of(
        {
            name: np.array([math.nan if row[name] is None else row[name] for row in records])
            for name in (records[0] if records else names)
        }
    )


def written_table(path: Path) -> Table:
    """A CSV file that this call wrote, so that its layout need not be found."""
    with path.open(encoding="utf-8", newline="") as file:
        return table_of(
            {name: _typed(cells) for name, *cells in zip(*csv.reader(file), strict=True)}
        )


def _typed(cells: list[str]) -> NDArray[Any]:
    with suppress(ValueError, OverflowError):
        return np.array([int(cell) for cell in cells], np.int64)
    with suppress(ValueError):
        return np.array([float(cell or "nan") for cell in cells])
    return np.array(cells)
