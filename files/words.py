"""Files of space-separated words, as network simulators read and write them."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from itertools import chain
from pathlib import Path
from typing import TypeVar

from ..defs.errors import InputError
from .table_layout import Layout, find_layout, take_sample
from .text import open_lines

_T = TypeVar("_T")

_COMMENT = re.compile(r"(#|//).*")


@dataclass(slots=True)
class Line:
    """The words of one line. Every accessor's error names the file, the line and ``what``."""

    path: Path
    number: int
    words: list[str]
    layout: Layout

    @property
    def where(self) -> str:
        return f"{self.path}, line {self.number}"

    @property
    def is_numeric(self) -> bool:
        """Whether it starts as data does, and not as prose or a heading."""
        return self.words[0].lstrip("+-.")[:1].isdecimal()

    def error(self, message: str) -> InputError:
        return InputError(f"{self.where}: {message}")

    def word(self, place: int, what: str) -> str:
        if place >= len(self.words):
            raise self.error(f"{what} is missing")
        return self.words[place]

    def parse(self, place: int, what: str, parser: Callable[[str], _T]) -> _T:
        word = self.word(place, what)
        try:
            return parser(word)
        except ValueError as error:
            raise self.error(f"{what}: {error}") from None

    def decimal(
        self, place: int, what: str, low: float = 0, high: float = math.inf, *, whole: bool = False
    ) -> Decimal:
        """A number, exactly as written: 2.000000001 seconds keeps its nanosecond."""
        value = self.parse(place, what, lambda word: _decimal(self.layout.plain(word, whole=whole)))
        if not low <= value <= high:
            bound = f"at least {low:,}" if value < low else f"at most {high:,}"
            raise self.error(f"{what} is {self.words[place][:40]}, and must be {bound}")
        return value

    def integer(self, place: int, what: str, low: int = 0, high: int = 2**62) -> int:
        word = self.word(place, what)
        if word.isdecimal() and len(word) < 19 and low <= (value := int(word)) <= high:
            return value
        exact = self.decimal(place, what, low, high, whole=True)
        if exact != int(exact):
            raise self.error(f"{what} is {word[:40]}, and must be a whole number")
        return int(exact)


def _decimal(word: str) -> Decimal:
    try:
        value = Decimal(word)
        if value.is_finite() and abs(value.adjusted()) < 400:
            return value
    except InvalidOperation:
        pass
    raise ValueError(f"{word[:40]!r} is not a number")


def _words(layout: Layout, text: str) -> list[str]:
    """Blanks part words in any file. An empty cell between others is an empty word."""
    if layout.delimiter.isspace():
        return text.replace('"', "").rstrip(",; \t\n").split()
    cells = layout.split(text.lstrip(layout.delimiter))
    return [word for cell in cells for word in cell.split() or [""]]


@contextmanager
def open_words(path: Path) -> Iterator[Iterator[Line]]:
    """The lines that hold anything but a comment."""
    with open_lines(path) as lines:
        texts = (_COMMENT.sub("", text) if "#" in text or "/" in text else text for text in lines)
        sample = take_sample(texts)
        layout = find_layout(path, sample)
        yield (
            Line(path, number, words, layout)
            for number, text in enumerate(chain(sample, texts), 1)
            if (words := _words(layout, text)) and not words[0].lower().startswith("sep=")
        )


def first_line(path: Path, kind: str) -> Line:
    with open_words(path) as lines:
        for line in lines:
            return line
    raise InputError(f"{path}: the {kind} is empty")


def declared_lines(header: Line, lines: Iterator[Line], count: int, what: str) -> Iterator[Line]:
    """The next ``count`` lines, which ``header`` promised."""
    for found in range(count):
        line = next(lines, None)
        if line is None:
            raise header.error(f"declares {count:,} {what}, but the file ends after {found:,}")
        yield line


def surplus_note(header: Line, rest: Iterator[Line], count: int, what: str) -> list[str]:
    """A warning if more data follows than ``header`` declared. HPCC's own samples do that."""
    surplus = sum(line.is_numeric for line in rest)
    if not surplus:
        return []
    return [
        f"{header.where}: declares {count:,} {what} but lists {count + surplus:,}; "
        f"as in HPCC, only the first {count:,} are used"
    ]
