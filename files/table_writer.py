"""The one CSV writer. ``tables`` reads back what it writes."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

from .atomic import atomic_text_file

__all__ = ["TableWriter", "csv_text", "write_table"]

Rows = Iterable[Iterable[object]]

# Leading apostrophes count too, so that reading takes off exactly what writing put on.
FORMULA = re.compile(r"'*\s*[-=+@\t\r]")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class TableWriter:
    """Writes CSV to an open text file. None is an empty cell; floats keep every digit.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which the reader
    takes off again.
    """

    def __init__(self, file: IO[str], header: Sequence[str], comments: Iterable[str] = ()) -> None:
        self._plain = csv.writer(file, lineterminator="\n")
        self._quoted = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        for comment in comments:
            for line in comment.splitlines():
                self._plain.writerow([f"# {line}"])
        self.write(header)

    def write(self, row: Iterable[object]) -> None:
        cells = [_inert(cell) if isinstance(cell, str) else cell for cell in row]
        looks_like_comment = cells and str(cells[0]).lstrip().startswith("#")
        (self._quoted if looks_like_comment else self._plain).writerow(cells)

    def write_all(self, rows: Rows) -> None:
        for row in rows:
            self.write(row)


def csv_text(header: Sequence[str], rows: Rows, comments: Iterable[str] = ()) -> str:
    TableWriter(text := io.StringIO(), header, comments).write_all(rows)
    return text.getvalue()


def write_table(path: Path, header: Sequence[str], rows: Rows) -> None:
    with atomic_text_file(path) as file:
        TableWriter(file, header).write_all(rows)


def _inert(text: str) -> str:
    text = text.replace("\r\n", "\n").replace("\r", "\n")  # csv leaves a bare CR unquoted
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text
