"""Build products kept by the hash of what they were made from."""

import fcntl
import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from pathlib import Path

from ..defs.errors import ToolError

_CHECKSUMS = "checksums.json"


def cache_root() -> Path:
    if chosen := os.environ.get("LIGHTPACE_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lightpace"


@contextmanager
def locked(path: Path) -> Generator[None]:
    """Wait until no other process holds ``path``, a file in the cache, and hold it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.open("w")
    except OSError as error:
        raise ToolError(
            f"cannot write to the cache {path.parent}: {error.strerror}; "
            "set LIGHTPACE_CACHE to a folder that you can write"
        ) from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, ingredients: Iterable[str], make: Callable[[Path], None]) -> Path:
    """The folder that ``make`` fills, made once however many processes ask for it together.

    One whose files are no longer as they were made is made again.
    """
    digest = hashlib.sha256("\0".join([_CHECKSUMS, *ingredients]).encode()).hexdigest()[:20]
    folder = cache_root() / f"{name}-{digest}"
    if _is_whole(folder):
        return folder
    with locked(folder.with_suffix(".lock")):
        if not _is_whole(folder):
            scratch = folder.with_suffix(".part")
            shutil.rmtree(scratch, ignore_errors=True)  # left by a build that was killed
            scratch.mkdir()
            make(scratch)
            made = [str(path.relative_to(scratch)) for path in scratch.rglob("*") if path.is_file()]
            (scratch / _CHECKSUMS).write_text(json.dumps(_checksums(scratch, made)))
            shutil.rmtree(folder, ignore_errors=True)
            scratch.rename(folder)
    return folder


def _checksums(folder: Path, names: Iterable[str]) -> dict[str, int]:
    return {name: zlib.crc32((folder / name).read_bytes()) for name in names}


def _is_whole(folder: Path) -> bool:
    try:
        recorded = json.loads((folder / _CHECKSUMS).read_bytes())
        return recorded == _checksums(folder, recorded)
    except (OSError, ValueError, TypeError):
        return False
