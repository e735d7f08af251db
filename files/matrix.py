"""A square matrix as people keep it: its names in any column, and remarks beside the numbers."""

from ..defs.numerals import is_quantity
from ..defs.units import keyword
from .tables import Row

_NO_NUMBER = ("-", "\u2013", "\u2014", "dark", "nan", "inf", "-inf")


def arrange(rows: list[Row]) -> None:
    """Put the column that names the rows first, if there is one, and take out those of remarks."""
    if len(rows) < 2:
        return
    width = max(len(row.cells) for row in rows)
    columns = [[keyword(row.text(place)) for row in rows] for place in range(width)]
    headings = {column[0] for column in columns} - {""}
    if named := [at for at, column in enumerate(columns) if _names_rows(column, headings)][:1]:
        names = columns[named[0]][1:]
        order = [*named, *(at for at, column in enumerate(columns) if column[0] in names)]
        for at in set(range(width)) - set(order):
            cells = [cell for cell in columns[at][1:] if cell]
            if 2 * sum(map(_is_value, cells)) > len(cells):
                message = f"take out {rows[0].text(at)[:40]!r}, or give it a row of its own"
                raise rows[0].error(message, at)
    else:
        first = 0 if all(map(is_quantity, rows[0].cells[:1])) else 1
        order = [
            at
            for at, column in enumerate(columns)
            if not (at and _is_prose(column[first:]) and headings.isdisjoint(column[1:]))
        ]
    for row in rows:
        row.cells = [row.text(at) for at in order]
        while row.cells and not row.cells[-1]:
            row.cells.pop()
    rows[0].table.file_columns = order


def _is_value(cell: str) -> bool:
    return is_quantity(cell) or cell in _NO_NUMBER


def _is_prose(cells: list[str]) -> bool:
    return any(cells) and not any(map(_is_value, cells))


def _names_rows(column: list[str], headings: set[str]) -> bool:
    """Numbers count as names only under a heading, as they may well be values."""
    corner, *names = column
    is_text = not _is_value(corner) if corner else _is_prose(names)
    return is_text and len(set(names)) == len(names) and set(names) <= headings - {corner}
