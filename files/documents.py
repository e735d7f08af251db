"""The one reader of TOML and JSON files: settings, budgets and manifests."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from ..defs.errors import InputError
from .text import read_text

__all__ = ["read_document"]

MAX_BYTES = 1 << 20

# What a web page or a word processor makes of spaces and quotes.
_PLAIN = str.maketrans("\u00a0\u202f\u201c\u201d\u201e", '  """')
_STRING_OR_STRAY = re.compile(
    r'''("""(?s:.*?)"""|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#.*|\\.)'''
    r"""|[\u201c-\u201e][^"\u201c-\u201e\n]*["\u201c\u201d]|[^\x00-\x7f]"""
)
_STARTS_AS_JSON = re.compile(r"\s*(\{|//)")


def read_document(
    path: str | Path,
    version: int | None = None,
    *,
    max_bytes: int = MAX_BYTES,
    example: str = "10G",
) -> dict[str, Any]:
    """A TOML file, or a JSON object: the content decides.

    Given ``version``, a ``format_version`` in the file must be that one, and is taken out.
    ``example`` is a value with a unit, for the message to those who forget its quotes.
    """
    return parse_document(read_text(path, max_bytes=max_bytes), path, version, example=example)


def is_json(text: str) -> bool:
    return bool(_STARTS_AS_JSON.match(text))


def parse_document(
    text: str, path: str | Path, version: int | None = None, *, example: str = "10G"
) -> dict[str, Any]:
    """``read_document``, for text that has been read from ``path``."""
    try:
        document = (json.loads if is_json(text) else tomllib.loads)(_plain(text))
    except (ValueError, RecursionError) as error:
        hint = f'; a value with a unit needs quotes, like "{example}"'
        if is_json(text):
            hint = "; JSON allows no comments, and no comma after the last item"
        raise InputError(f"{path}: {error}{hint}") from None
    if version is not None:
        found = document.pop("format_version", version)
        if found not in (version, str(version)):
            raise InputError(f"{path}: format_version is {found!r}; this release reads {version}")
    return document


def _plain(text: str) -> str:
    """Inside proper strings, names and paths keep their characters."""
    if text.isascii():
        return text
    return _STRING_OR_STRAY.sub(lambda found: found[1] or found[0].translate(_PLAIN), text)
