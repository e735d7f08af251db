"""Finds, from a file's first lines, its delimiter, its header and its decimal mark."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..defs.errors import InputError
from ..defs.numerals import decimal_mark, is_quantity, plain_numeral

SAMPLE_LINES = 1000
SAMPLE_CHARS = 1 << 18
DELIMITERS = ",;\t| "  # a space stands for any run of blanks

_SEP_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t ]*\n', re.IGNORECASE)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NAME\?|[A-Z/0]+!|#+(?=[,;\t]+[^,;\s]))")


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
    decimal_mark: str | None = None

    def records(self, lines: Iterable[str]) -> Iterator[list[str]]:
        """The cells of each record, less any empty ones at its end."""
        if self.delimiter == " ":
            lines = (" ".join(line.split()) + "\n" for line in lines)
        for record in csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True):
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            yield cells

    def split(self, line: str) -> list[str]:
        """The cells of one line on its own."""
        try:
            return next(self.records([line]))
        except csv.Error:
            return [line]

    def comment(self, line: str) -> str | None:
        """The text of a `#` line, without the quotes and padding that a spreadsheet adds to it."""
        line = line.strip()
        if line.startswith('"#') and line.count('"') % 2 == 0:
            cells = self.split(line)
            return cells[0][1:].strip() if len(cells) == 1 else None
        if line.startswith("#") and not _SPREADSHEET_ERROR.match(line):
            return line[1:].rstrip(self.delimiter + " ").strip()
        return None

    def plain(self, text: str, *, whole: bool = False) -> str:
        """`text` with its leading number rewritten from this file's style to Python's."""
        presumed = ".," if self.delimiter == ";" else "."
        if whole and self.delimiter != ",":
            presumed = ""  # `1.000` may be a float's one or a German thousand
        return plain_numeral(text, self.decimal_mark, presumed)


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


def find_layout(path: str | Path, sample: list[str], columns: Sequence[Column] = ()) -> Layout:
    """The delimiter is the one that gives the best header, and then the most numbers.

    Without `columns` there is no header, and rows start below any title.
    """
    names = {heading_key(a): column.name for column in columns for a in column.aliases}
    names |= {heading_key(column.name): column.name for column in columns}
    required = {column.name for column in columns if column.required}

    def tried(delimiter: str) -> tuple[tuple[int, ...], Layout]:
        layout = Layout(delimiter)
        rank = _find_header(layout, sample, names, required) if columns else ()
        # Lines that it does not part say nothing for a delimiter: `1,234` is a number too.
        parted = (line for line in _data(layout, sample)[:50] if delimiter in line.strip())
        rows = (
            layout.split(line.replace("\t", "_") if delimiter == " " else line) for line in parted
        )
        numbers = [cell for cells in rows for cell in cells if is_quantity(cell)]
        return (*rank, len(numbers), sum(map(len, numbers))), layout

    text = "".join(sample)
    declared = _SEP_LINE.match(text)
    delimiters = declared[1] if declared else [d for d in DELIMITERS if d in text] or ","
    layout = max(map(tried, delimiters), key=lambda each: each[0])[1]
    if columns:
        _place_columns(path, layout, [names.get(heading_key(h)) for h in layout.header], columns)
    else:
        layout.lines_before_rows = _title_lines(layout, sample)
    used = set(layout.positions.values())
    layout.decimal_mark = decimal_mark(
        cell
        for line in _data(layout, sample[layout.lines_before_rows :])
        for index, cell in enumerate(layout.split(line))
        if index in used or not columns
    )
    return layout


def _data(layout: Layout, lines: list[str]) -> list[str]:
    return [line for line in lines if line.strip() and layout.comment(line) is None]


def _find_header(
    layout: Layout, sample: list[str], names: Mapping[str, str], required: set[str]
) -> tuple[bool, bool, int]:
    """Give `layout` the line that names most columns, and say how good a header that is.

    A `#` line can be the header, as NumPy writes it, but only if no plain line is.
    """
    best, at_blanks = (False, False, 0), layout.delimiter == " "
    for number, line in enumerate(sample, 1):
        plain = not line.lstrip().startswith("#")
        cells = layout.split(line if plain else re.sub(r"#\s+", "", line, count=1))
        known = {names[key] for cell in cells if (key := heading_key(cell)) in names}
        # Split at blanks, a title such as "Rate of each flow" would pass for a header.
        if not known or (at_blanks and (2 * len(known) <= len(cells) or re.search("[,;|]", line))):
            continue
        complete = required <= known
        if (rank := (complete, complete and plain, len(known))) > best:
            best, layout.lines_before_rows, layout.header = rank, number, cells
        if best >= (True, True, 2) and not at_blanks:
            break
    return min(best, (True, True, 2))  # a wordier title must not beat a good header


def _place_columns(
    path: str | Path, layout: Layout, found: list[str | None], columns: Sequence[Column]
) -> None:
    if not found:
        wanted = ", ".join(c.name for c in [c for c in columns if c.required] or columns)
        raise HeaderError(f"{path}: no header: add a first line that names the columns ({wanted})")
    where, header = f"{path}, line {layout.lines_before_rows}", layout.header
    if missing := [repr(c.name) for c in columns if c.required and c.name not in found]:
        raise HeaderError(
            f"{where}: no column {', '.join(missing)} among {', '.join(header)[:500]}"
        )
    for column in columns:
        places = [index for index, name in enumerate(found) if name == column.name]
        # A column's own name wins over an alias, which may mean something else in this file.
        places = [i for i in places if heading_key(header[i]) == heading_key(column.name)] or places
        if len(places) > 1:
            raise InputError(
                f"{where}: columns {places[0] + 1} and {places[1] + 1} both give "
                f"{column.name!r}: remove or rename one"
            )
        layout.positions[column.name] = places[0] if places else None


def _title_lines(layout: Layout, sample: list[str]) -> int:
    """Those above the first line with several cells or a number."""
    for count, line in enumerate(sample):
        cells = [cell for cell in layout.split(line) if cell and layout.comment(line) is None]
        if any(map(is_quantity, cells)) or (len(cells) > 1 and layout.delimiter != " "):
            return count
    return len(sample)
