"""Which files an output may replace. Every reader reports here, and every writer asks."""

import filecmp
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from ..defs.errors import InputError

MANIFEST = "manifest.json"
_MANIFEST_KEYS = {"generate": {"core", "top", "settings"}, "run": {"lightpace", "settings"}}

_files: ContextVar[dict[Path, bool]] = ContextVar("files")
"""The files that the present command has met, and whether each is protected."""


@contextmanager
def guarded() -> Iterator[None]:
    """Around one command, or one call of the API: nothing in it may replace what it reads."""
    token = _files.set({})
    try:
        yield
    finally:
        _files.reset(token)


def protect(path: str | Path) -> None:
    """``path`` is an input, unless it has been released."""
    _files.get({}).setdefault(Path(path).absolute(), True)


def release(path: str | Path) -> None:
    """This command may replace ``path``: it made the file, or brings it up to date."""
    _files.get({})[Path(path).absolute()] = False


def check_manifest(path: Path, maker: str | None) -> None:
    """Only the command that wrote a manifest may replace it."""
    if path.is_file() and (not (found := _maker(path)) or found != maker):
        origin = f"is of `lightpace {found}`" if found else "was not written by Lightpace"
        raise InputError(f"{path} {origin}: move it, or name another folder")


def check_replaceable(path: Path, new: Path | None = None) -> None:
    """Refuse to replace ``path``, if it must stay. ``new`` is the replacement, once it exists."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder; name a file")
    if not path.is_file():
        return
    # The mode counts too, as the superuser has access to everything.
    if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise InputError(f"cannot write {path}: it is read-only; name another, or remove it")
    if new and new.name == MANIFEST:
        return check_manifest(path, _maker(new))  # read or not: a folder is made again from it
    for source, is_protected in _files.get({}).items():
        is_input = is_protected and source.exists() and source.samefile(path)
        if is_input and not (new and filecmp.cmp(new, path, shallow=False)):
            raise InputError(f"the output {path} would overwrite an input: name another output")


def _maker(manifest: Path) -> str | None:
    """The command that wrote a manifest."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        keys = set(json.loads(manifest.read_bytes()))
        return next((name for name, sure in _MANIFEST_KEYS.items() if sure <= keys), None)
