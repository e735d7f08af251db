"""Output that appears whole or not at all. A failed run leaves earlier output as it was."""

import io
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from ..defs.errors import InputError


def _scratch_in(folder: Path) -> Path:
    return folder / f".lightpace-{uuid.uuid4().hex}.part"


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"cannot write {path}: {error.strerror or error}")


def refuse_overwrite(option: str, output: Path | None, *others: Path | None) -> None:
    """``output``, given as ``option``, must be none of the command's ``others`` files."""
    for other in filter(None, others):
        if output and output.resolve() == other.resolve():
            raise InputError(f"{option} {output} would overwrite {other}: name another file")


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """A binary file that replaces ``path`` if the block ends without an error."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder; name a file")
    if path.exists() and not path.is_file():  # a device or a pipe must not be replaced
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()  # write through a symbolic link
    scratch = _scratch_in(target.parent)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        file = scratch.open("xb")
    except OSError as error:
        raise _unwritable(path, error) from None
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_text_file(path: Path) -> Iterator[TextIO]:
    """The same for UTF-8 text, whose line ends stay as they are written."""
    with atomic_file(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        yield text
        text.detach()


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as file:
        file.write(text.encode())


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """A scratch folder whose files move into ``path`` if the block ends without an error.

    Other files already in ``path`` are kept.
    """
    if path.exists() and not path.is_dir():
        raise InputError(f"cannot write into {path}: it is a file; name a folder")
    scratch = _scratch_in(path if path.exists() else path.absolute().parent)
    try:
        scratch.mkdir(parents=True)
    except OSError as error:
        raise _unwritable(path, error) from None
    try:
        yield scratch
        made = [file.relative_to(scratch) for file in scratch.rglob("*") if file.is_file()]
        for name in made:
            if (path / name).is_dir():
                raise InputError(f"cannot write {path / name}: it is a folder")
        path.mkdir(exist_ok=True)
        for name in made:
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).replace(path / name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_folder(path: Path, texts: Mapping[str, str]) -> None:
    """Write several text files, by name, into the folder ``path``."""
    with atomic_folder(path) as scratch:
        for name, text in texts.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_bytes(text.encode())
