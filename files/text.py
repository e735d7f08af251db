"""Text files in whatever encoding and line ends an editor or a spreadsheet gave them."""

import codecs
import io
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..defs.errors import InputError
from .guard import protect

MAX_LINE_CHARS = 1 << 20
MAX_WHOLE_FILE_BYTES = 16 << 20

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive: save it as CSV or plain text",
    b"\xd0\xcf\x11\xe0": "an Office document: save it as CSV or plain text",
    b"\x1f\x8b": "compressed with gzip: unpack it first",
}
_FENCE = re.compile(r"\s*```\w*\s*")


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Falling back byte by byte needs no second pass, so pipes and huge files work too.
codecs.register_error("lightpace.cp1252", _as_windows_1252)


def open_binary(path: str | Path) -> io.BufferedReader:
    """Open a file to read; one that is missing or unreadable raises `InputError`."""
    protect(path)
    try:
        return Path(path).open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


@contextmanager
def open_lines(path: str | Path, *, max_bytes: int | None = None) -> Iterator[Iterator[str]]:
    """Stream the lines of a text file, each ending in a plain newline.

    Reads UTF-8, UTF-16, UTF-32 and Windows-1252, with LF, CRLF or CR. A file above `max_bytes`
    is refused before it is read, and a pipe as soon as it gets there. Markdown fences around the
    whole text come as blank lines.
    """
    with open_binary(path) as file:
        if max_bytes is not None and os.fstat(file.fileno()).st_size > max_bytes:
            raise _too_large(path, max_bytes)
        head = file.peek(256)[:256]
        for magic, what in _NOT_TEXT.items():
            if head.startswith(magic):
                raise InputError(f"{path}: this is {what}")
        encoding = _encoding(head)
        errors = "lightpace.cp1252" if encoding == "utf-8" else "strict"
        with io.TextIOWrapper(file, encoding, errors) as text:
            yield _unfenced(_lines(text, path, max_bytes))


def read_text(path: str | Path, *, max_bytes: int = MAX_WHOLE_FILE_BYTES) -> str:
    """A whole text file, decoded as by `open_lines`."""
    with open_lines(path, max_bytes=max_bytes) as lines:
        return "".join(lines)


def has_more_lines(path: str | Path, count: int, max_bytes: int | None = None) -> bool:
    """A quick look, without decoding. It leaves a pipe unread, and a file above `max_bytes`."""
    if not Path(path).is_file() or Path(path).stat().st_size > (max_bytes or math.inf):
        return False
    with open_binary(path) as file:
        while count >= 0 and (chunk := file.read(1 << 20)):
            count -= max(chunk.count(b"\n"), chunk.count(b"\r"))
    return count < 0


def _encoding(head: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero beside most characters.
    even_zeros, odd_zeros = head[0::2].count(0), head[1::2].count(0)
    if odd_zeros > len(head) // 4 and not even_zeros:
        return "utf-16-le"
    if even_zeros > len(head) // 4 and not odd_zeros:
        return "utf-16-be"
    return "utf-8"


def _lines(text: io.TextIOWrapper, path: str | Path, max_bytes: int | None) -> Iterator[str]:
    number = chars = 0
    try:
        while line := text.readline(MAX_LINE_CHARS + 1):
            number += 1
            chars += len(line)
            if "\0" in line:
                raise InputError(f"{path}, line {number}: this is binary data, not text")
            if len(line) > MAX_LINE_CHARS:
                raise InputError(
                    f"{path}, line {number}: longer than the limit of {MAX_LINE_CHARS:,} characters"
                )
            if max_bytes is not None and chars > max_bytes:
                raise _too_large(path, max_bytes)
            if line[-1] != "\n":
                line = line.rstrip("\x1a") + "\n"  # DOS tools end a file with Ctrl-Z
            yield line.lstrip("\ufeff")  # files joined by `cat` have marks further down
    except UnicodeError:
        raise InputError(
            f"{path}: damaged or cut-off {text.encoding.upper()} text: save it again as UTF-8"
        ) from None


def _unfenced(lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        if _FENCE.fullmatch(line):
            yield "\n"
            yield from ("\n" if _FENCE.fullmatch(inner) else inner for inner in lines)
        else:
            yield line
        if line.strip():
            yield from lines


def _too_large(path: str | Path, max_bytes: int) -> InputError:
    return InputError(f"{path}: larger than the limit of {max_bytes:,} bytes")
