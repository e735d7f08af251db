"""The one rule for numbers as people write them: decimal commas, grouped digits, any minus."""

import re
from collections.abc import Iterable

_SPACERS = " '\u2019\u00a0\u2009\u202f"
_NUMERAL = re.compile(rf"([-+]?)([.,]?\d(?:[\d.,]|[{_SPACERS}](?=\d{{3}}(?!\d)))*)(.*)", re.S)
_WITHOUT_SPACERS = str.maketrans("", "", _SPACERS)
# Minus sign and en dash, then the full-width signs and digits of East Asian keyboards.
_TO_ASCII = {0x2212: "-", 0x2013: "-"} | {0xFEE0 + ord(c): c for c in "+,-.0123456789"}
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WITH_DECIMAL_MARK = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?"),
}
_OTHER_MARK = {".": ",", ",": "."}
_AFTER_DIGITS = re.compile(r"([eE][-+]?\d+)?( ?([^\W\d]|%)[\w/]*)?")


def _split(text: str) -> tuple[str, str, str] | None:
    """The sign, the digits with their marks, and what follows: an exponent, a unit."""
    match = _NUMERAL.fullmatch(text.translate(_TO_ASCII))
    return (match[1], match[2].translate(_WITHOUT_SPACERS), match[3]) if match else None


def _possible_marks(digits: str) -> list[str]:
    return [mark for mark, form in _WITH_DECIMAL_MARK.items() if form.fullmatch(digits)]


def is_quantity(text: str) -> bool:
    """Whether `text` is a number, with or without a unit."""
    parts = _split(text)
    if not parts or parts[1][-1] == ",":
        return False
    return bool(_possible_marks(parts[1]) and _AFTER_DIGITS.fullmatch(parts[2]))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that these cells prove, or None if they prove neither or both."""
    proven = set()
    for cell in cells:
        if (parts := _split(cell)) and len(marks := _possible_marks(parts[1])) == 1:
            proven.add(marks[0])
    return proven.pop() if len(proven) == 1 else None


def plain_numeral(text: str, mark: str | None, presumed: str = "") -> str:
    """Rewrite the number that starts `text` as Python writes it: `1.234,5 dB` is `1234.5 dB`.

    `1,234` and `1.234` can be read in two ways. `mark`, the file's decimal mark, settles them.
    Where that is unknown the marks in `presumed` count as decimal, and others raise `ValueError`.
    """
    parts = _split(text)
    if parts is None:
        return text
    sign, digits, rest = parts
    if _EITHER_WAY.fullmatch(digits):
        if rest[:1] in ("e", "E") or (mark is None and digits[-4] in presumed):
            mark = digits[-4]
        if mark is None:
            whole, fraction = digits[:-4], digits[-3:]
            raise ValueError(
                f"{text!r} is ambiguous: write {whole}{fraction} or {whole}.{fraction}0"
            )
    elif marks := _possible_marks(digits):
        mark = marks[0]
    else:
        return text
    return sign + digits.replace(_OTHER_MARK[mark], "").replace(mark, ".") + rest
