"""Finds, from a table's first lines, its delimiter, its header and where its rows start."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..defs.errors import InputError

SAMPLE_LINES = 1000
SAMPLE_CHARS = 1 << 18
DELIMITERS = (",", ";", "\t", "|", " ")  # a space stands for any run of blanks

_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!|#+(?=[,;\t]+[^,;\s]))")
_NUMERIC = re.compile(r"[-+\u2212]?[.,]?\d[\d.,]*([eE][-+]?\d+)?( ?[^\W\d][\w/]*)?")


class HeaderError(InputError):
    """No line names the required columns. A reader may then try the file as a grid."""


@dataclass(frozen=True)
class Column:
    """A column to look for. Case, spaces and punctuation in headings do not matter."""

    name: str
    aliases: tuple[str, ...] = ()
    required: bool = True


@dataclass
class Layout:
    delimiter: str
    lines_before_rows: int = 0
    header: list[str] = field(default_factory=list)
    positions: dict[str, int | None] = field(default_factory=dict)
    comments: list[str] = field(default_factory=list)
    sample_cells: list[str] = field(default_factory=list)  # evidence for the decimal mark

    def reader(self, lines: Iterable[str]) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)

    def split_unquoted(self, line: str) -> list[str]:
        return line.split(None if self.delimiter == " " else self.delimiter)

    def split(self, line: str) -> list[str]:
        """The cells of one line on its own, less any empty ones at its end."""
        try:
            cells = next(self.reader([line])) if '"' in line else self.split_unquoted(line)
        except csv.Error:
            return []
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cells


def take_sample(lines: Iterator[str]) -> list[str]:
    """The first lines of a file, in which its layout is sought."""
    sample, chars = [], 0
    for line in lines:
        sample.append(line)
        chars += len(line)
        if len(sample) == SAMPLE_LINES or chars > SAMPLE_CHARS:
            break
    return sample


def heading_key(heading: str) -> str:
    """What is left of a heading to compare: `Delay (µs)` and `delay_us` give the same."""
    folded = unicodedata.normalize("NFKC", heading).casefold().replace("μ", "u")
    return re.sub(r"[\W_]", "", folded)


def comment_text(line: str, delimiter: str) -> str | None:
    """The text of a `#` line, without the quotes and padding that a spreadsheet adds to it."""
    line = line.strip()
    if line.startswith('"#') and line.count('"') % 2 == 0:
        cells = Layout(delimiter).split(line)
        return cells[0][1:].strip() if len(cells) == 1 else None
    if line.startswith("#") and not _SPREADSHEET_ERROR.match(line):
        return line[1:].rstrip(delimiter + " ").strip()
    return None


def find_header(path: str | Path, sample: list[str], columns: Sequence[Column]) -> Layout:
    """The layout in which a line names every required column.

    A `#` line can be the header, as NumPy writes it, but only if no plain line is.
    """
    names = {heading_key(a): column.name for column in columns for a in column.aliases}
    names |= {heading_key(column.name): column.name for column in columns}
    required = {column.name for column in columns if column.required}
    delimiters = _delimiters(path, sample)
    best, best_rank, best_found = Layout(","), (False, False, 0, False), []
    for number, line in enumerate(sample, 1):
        plain = not line.lstrip().startswith("#")
        for delimiter in delimiters:
            cells = Layout(delimiter).split(line if plain else re.sub(r"#\s+", "", line, count=1))
            found = [names.get(heading_key(cell)) for cell in cells]
            known = {name for name in found if name}
            # Split at blanks, a title such as "Rate of each flow" would pass for a header.
            if not known or (delimiter == " " and 2 * len(known) <= len(cells)):
                continue
            if delimiter == " " and any(other in line for other in ",;"):
                continue
            complete = required <= known
            rank = (complete, complete and plain, len(known), len(cells) > 1)
            if rank > best_rank:
                best, best_rank, best_found = Layout(delimiter, number, cells), rank, found
        if best_rank[1] and best_rank[3] and best.delimiter != " ":
            break

    if not best_found:
        wanted = ", ".join(column.name for column in columns if column.required or not required)
        raise HeaderError(f"{path}: no header: add a first line that names the columns ({wanted})")
    where = f"{path}, line {best.lines_before_rows}"
    if missing := [c.name for c in columns if c.required and c.name not in best_found]:
        raise HeaderError(
            f"{where}: no column {', '.join(map(repr, missing))} among {', '.join(best.header)}"
        )
    for column in columns:
        places = [index for index, name in enumerate(best_found) if name == column.name]
        # A column's own name wins over an alias, which may mean something else in this file.
        exact = [i for i in places if heading_key(best.header[i]) == heading_key(column.name)]
        places = exact or places
        if len(places) > 1:
            raise InputError(
                f"{where}: columns {places[0] + 1} and {places[1] + 1} both give "
                f"{column.name!r}: remove or rename one"
            )
        best.positions[column.name] = places[0] if places else None

    used = set(best.positions.values())
    best.comments = _comments(sample[: best.lines_before_rows - 1], best.delimiter)
    best.sample_cells = [
        cell
        for line in _records(sample[best.lines_before_rows :])
        for index, cell in enumerate(best.split(line))
        if index in used
    ]
    return best


def find_grid(path: str | Path, sample: list[str]) -> Layout:
    """The layout under which most of the text is in cells that are numbers."""
    records = _records(sample)[:50]

    def numeric_chars(delimiter: str) -> int:
        cells = _all_cells(Layout(delimiter), records)
        return sum(len(cell) for cell in cells if _NUMERIC.fullmatch(cell) and cell[-1] != ",")

    # `1,2,3` is one long "number" under any other delimiter, so those must really occur.
    counts = Counter(d for line in records for d in DELIMITERS if d in line.strip())
    delimiters = _delimiters(path, sample)
    common = [d for d in delimiters if 2 * counts[d] > max(counts.values(), default=0)]
    layout = Layout(max(common or delimiters[:1], key=numeric_chars))

    # Rows start at the first line with several cells or a number; what is above is a title.
    for line in sample:
        cells = [cell for cell in layout.split(line) if cell]
        numeric = any(_NUMERIC.fullmatch(cell) for cell in cells)
        if _records([line]) and (numeric or (len(cells) > 1 and layout.delimiter != " ")):
            break
        layout.lines_before_rows += 1
    layout.comments = _comments(sample[: layout.lines_before_rows], layout.delimiter)
    layout.sample_cells = _all_cells(layout, _records(sample[layout.lines_before_rows :])[:50])
    return layout


def _all_cells(layout: Layout, lines: list[str]) -> list[str]:
    return [cell for line in lines for cell in layout.split(line)]


def _delimiters(path: str | Path, sample: list[str]) -> tuple[str, ...]:
    if not any(line.strip() for line in sample):
        raise InputError(f"{path}: the file is empty")
    declared = _SEP_LINE.fullmatch(sample[0])
    return (declared[1],) if declared and declared[1] != '"' else DELIMITERS


def _records(lines: list[str]) -> list[str]:
    return [line for line in lines if line.strip() and comment_text(line, ",") is None]


def _comments(lines: list[str], delimiter: str) -> list[str]:
    return [text for line in lines if (text := comment_text(line, delimiter)) is not None]
