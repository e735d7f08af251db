"""A switch's insertion loss for each pair of ports: a row a pair, or a square matrix."""

import math
from pathlib import Path

from ..defs.errors import InputError
from ..defs.units import keyword, parse_db
from .matrix import arrange
from .table_layout import HeaderError
from .tables import Column, Row, open_grid, open_table

MAX_PORTS = 512
MAX_BYTES = 32 << 20

Losses = dict[tuple[int, int], float]

_COLUMNS = [
    Column("in_port", ("in", "input", "input port", "source", "source port", "src", "ingress")),
    Column("out_port", ("out", "output", "output port", "target", "target port", "dst", "egress")),
    Column("loss_db", ("loss", "insertion loss", "insertion loss dB", "IL", "IL dB")),
]


def says_dark(text: str) -> bool:
    return keyword(text) in ("dark", "nan", "inf", "-inf")


def parse_loss(text: str) -> float:
    """Decibels; infinite for `dark`."""
    loss_db = math.inf if says_dark(text) else parse_db(text)
    if loss_db < 0:
        raise InputError(f"{text} is a gain: write a loss as a positive number")
    return loss_db


def read_loss_table(path: str | Path) -> Losses:
    """Decibels by (input, output). A cell that is blank or says `dark` gives infinity."""
    try:
        losses = _read_pairs(path)
    except HeaderError as error:
        losses = _read_matrix(path)
        if not losses:
            raise InputError(
                f"{error}; or give a square matrix of at most {MAX_PORTS} ports"
            ) from None
    if not losses:
        raise InputError(f"{path}: there are no rows under the header")
    return losses


def _loss(row: Row, column: str | int) -> float:
    return row.quantity(column, parse_loss) if row.text(column) else math.inf


def _read_pairs(path: str | Path) -> Losses:
    losses: Losses = {}
    with open_table(path, _COLUMNS, max_rows=MAX_PORTS**2, max_bytes=MAX_BYTES) as table:
        for row in table:
            pair = row.integer("in_port", 0), row.integer("out_port", 0)
            if pair in losses:
                raise row.error(f"input {pair[0]} to output {pair[1]} is listed twice")
            losses[pair] = _loss(row, "loss_db")
    return losses


def _read_matrix(path: str | Path) -> Losses:
    """Inputs down, outputs across. Empty if the file is no square matrix."""
    rows: list[Row] = []
    with open_grid(path, max_bytes=MAX_BYTES) as grid:
        for row in grid:
            rows.append(row)
            if len(rows) > MAX_PORTS + 1 or len(row.cells) > 2 * MAX_PORTS:
                return {}
    arrange(rows)
    if len(rows) < 2 or len(rows) != max(len(row.cells) for row in rows):
        return {}

    top, *others = rows
    if not any(cell[:1].isdigit() for cell in top.cells):
        return {}  # a header, though not one that is understood
    if _is_labelled(top, others):
        rows, first_column = others, 1
        inputs = [row.integer(0, 0) for row in rows]
        outputs = [top.integer(column + 1, 0) for column in range(len(rows))]
        if len(set(inputs)) < len(rows) or len(set(outputs)) < len(rows):
            raise InputError(f"{path}: a port labels two rows or two columns")
    elif len(rows) > MAX_PORTS:
        return {}
    else:
        first_column = 0
        inputs = outputs = list(range(1, len(rows) + 1))
    return {
        (source, target): _loss(row, column)
        for source, row in zip(inputs, rows, strict=True)
        for column, target in enumerate(outputs, first_column)
    }


def _is_labelled(top: Row, others: list[Row]) -> bool:
    """Whether the first row holds port numbers; its corner alone could be a dark pair."""
    corner = top.text(0)
    try:
        outputs = [top.integer(column, 0) for column in range(1, len(top.cells))]
        if corner in ("", "0"):
            others[0].integer(0, 0)  # a loss such as 2.0 looks like a port, but seldom both ways
            return outputs == sorted(set(outputs))
    except InputError:
        return False
    return corner[0].isalpha() and not says_dark(corner)
