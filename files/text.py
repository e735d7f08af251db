"""Text files in whatever encoding and line ends an editor or a spreadsheet gave them."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charset_normalizer import from_bytes

from ..defs.errors import InputError
from .guard import protect

__all__ = ["open_lines", "read_text"]

MAX_LINE_CHARS = 1 << 20
MAX_WHOLE_FILE_BYTES = 16 << 20

_BLOCK_BYTES = 1 << 20
_MAX_BLOCK_BYTES = 256 << 20
_NARROW = ["ascii", "utf_8", "cp1252"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_ARCHIVES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")
_FENCE = re.compile(r"\s*```\w*\s*")


def open_binary(path: str | Path) -> io.BufferedReader:
    """Open an input, which no output may then replace. Raises `InputError` if it is unreadable."""
    protect(path)
    try:
        return Path(path).open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


@contextmanager
def open_lines(path: str | Path, *, max_bytes: int | None = None) -> Iterator[Iterator[str]]:
    """Stream the lines of a text file, each ending in a plain newline.

    A file above `max_bytes` is refused before it is read, and a pipe as soon as it gets there.
    Markdown fences around the whole text come as blank lines.
    """
    with open_binary(path) as file:
        _check_size(path, os.fstat(file.fileno()).st_size, max_bytes)
        if file.peek(4).startswith(_ARCHIVES):
            raise InputError(f"{path}: this is a workbook or an archive: save it as CSV or text")
        yield _lines(_blocks(file, path, max_bytes), path)


def read_text(path: str | Path, *, max_bytes: int = MAX_WHOLE_FILE_BYTES) -> str:
    """A whole text file, decoded as by `open_lines`."""
    with open_lines(path, max_bytes=max_bytes) as lines:
        return "".join(lines)


def _blocks(file: io.BufferedReader, path: str | Path, max_bytes: int | None) -> Iterator[str]:
    """The decoded text, in whole lines."""
    size, limit = 0, max_bytes or _MAX_BLOCK_BYTES
    while block := file.read(_BLOCK_BYTES):
        # Only UTF-16 and UTF-32 hold zeros. They cannot be cut at a newline's byte.
        is_wide = b"\0" in block
        block += file.read(limit) if is_wide else file.readline(limit)
        _check_size(path, len(block), limit)
        _check_size(path, size := size + len(block), max_bytes)
        # Tables look like noise, so noise must reject nothing, nor rank Windows-1252 above UTF-8.
        fits = from_bytes(block, cp_isolation=_WIDE if is_wide else _NARROW, threshold=100)
        text = min(fits, key=lambda fit: fit.encoding == "cp1252", default=None)
        if text is None:
            raise InputError(
                f"{path}: binary data, cut-off UTF-16 or an unknown encoding: save it as UTF-8 text"
            )
        yield str(text)


def _lines(blocks: Iterator[str], path: str | Path) -> Iterator[str]:
    is_fenced = None
    lines = (line for block in blocks for line in io.StringIO(block, newline=None))
    for number, line in enumerate(lines, 1):
        if "\0" in line:
            raise InputError(f"{path}, line {number}: this is binary data, not text")
        if len(line) > MAX_LINE_CHARS:
            raise InputError(
                f"{path}, line {number}: longer than the limit of {MAX_LINE_CHARS:,} characters"
            )
        if line[-1] != "\n":
            line = line.rstrip("\x1a") + "\n"  # DOS tools end a file with Ctrl-Z
        line = line.lstrip("\ufeff")  # files joined by `cat` have marks further down
        if is_fenced is None and line.strip():
            is_fenced = bool(_FENCE.fullmatch(line))
        yield "\n" if is_fenced and _FENCE.fullmatch(line) else line


def _check_size(path: str | Path, size: int, max_bytes: int | None) -> None:
    if max_bytes is not None and size > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes:,} bytes")
