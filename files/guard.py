"""Which files an output may replace. Every reader reports here, and every writer asks."""

import filecmp
import inspect
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..defs.errors import InputError

MANIFEST = "manifest.json"
_MANIFEST_KEYS = {"generate": {"core", "top", "settings"}, "run": {"lightpace", "settings"}}


def _files_of_call() -> dict[Path, bool]:
    """The files that the present call into Lightpace has met, and whether each is protected.

    A command is one call, and so is a function called from a user's program. The record is kept
    in the call's outermost frame, so that no command has to open a scope, and so that a notebook
    may replace what an earlier call has read.
    """
    frame, outermost = inspect.currentframe(), None
    while frame:
        if frame.f_globals.get("__name__", "").partition(".")[0] == "lightpace":
            outermost = frame
        frame = frame.f_back
    assert outermost
    return outermost.f_locals.setdefault("<files>", {})


def protect(path: str | Path) -> None:
    """``path`` is an input of this call, unless the call has released it."""
    _files_of_call().setdefault(Path(path).absolute(), True)


@contextmanager
def rewritable(path: str | Path) -> Iterator[None]:
    """Inside the block, an output may replace the input ``path``."""
    files, key = _files_of_call(), Path(path).absolute()
    before, files[key] = files.get(key, True), False
    try:
        yield
    finally:
        files[key] = before


def release(path: str | Path) -> None:
    """This call may replace ``path``: it made the file, or brings it up to date."""
    _files_of_call()[Path(path).absolute()] = False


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
        maker = _maker(path)
        if maker and maker == _maker(new):
            return  # also if it was read: that is how a folder is made again
        origin = f"is of `lightpace {maker}`" if maker else "was not written by Lightpace"
        raise InputError(f"{path} {origin}: move it, or name another folder")
    for source, is_protected in _files_of_call().items():
        is_input = is_protected and source.exists() and source.samefile(path)
        if is_input and not (new and filecmp.cmp(new, path, shallow=False)):
            raise InputError(f"the output {path} would overwrite an input: name another output")


def _maker(manifest: Path) -> str | None:
    """The command that wrote a manifest."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        keys = set(json.loads(manifest.read_bytes()))
        return next((name for name, sure in _MANIFEST_KEYS.items() if sure <= keys), None)
