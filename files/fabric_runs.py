"""The files that say what a run of the fabric simulator was, and what came of it."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from ..defs.errors import InputError
from .config import FORMAT_VERSION, Tables
from .tables import Column, open_table
from .text import read_text

MANIFEST = "manifest.json"
SUMMARY = "summary.json"
SERIES = "series.csv"
SWEEP_TABLE = "sweep.csv"
REPORT = "report.html"


def manifest_of(tables: Tables, inputs: Mapping[str, bytes]) -> dict[str, Any]:
    """``inputs`` are the files that ``tables`` name, by the names that they have there."""
    return {
        "format_version": FORMAT_VERSION,
        "lightpace": metadata.version("lightpace"),
        "settings": tables,
        "inputs": {name: hashlib.sha256(data).hexdigest() for name, data in inputs.items()},
    }


def write_manifest(folder: Path, tables: Tables, inputs: Iterable[str]) -> None:
    """Describe a folder that already holds the copies of its inputs."""
    contents = {name: (folder / name).read_bytes() for name in inputs}
    _write(folder / MANIFEST, manifest_of(tables, contents))


def write_summary(folder: Path, summary: Mapping[str, Any]) -> None:
    _write(folder / SUMMARY, summary)


def read_manifest(folder: Path) -> dict[str, Any]:
    manifest = _read(folder / MANIFEST, "settings")
    if manifest.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{folder / MANIFEST}: format_version is {manifest.get('format_version')!r}; "
            f"this release reads {FORMAT_VERSION}"
        )
    return manifest


def read_summary(folder: Path) -> dict[str, Any]:
    return _read(folder / SUMMARY, "flows_total")


def read_series(folder: Path) -> dict[str, list[float]]:
    """Each column by its heading, with NaN for a blank."""
    with open_table(folder / SERIES, [Column("elapsed_ns")]) as table:
        rows = list(table)
    return {
        heading: [row.number(place) if row.text(place) else math.nan for row in rows]
        for place, heading in enumerate(table.header)
    }


def _write(path: Path, document: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(document, indent=2, allow_nan=False) + "\n")


def _read(path: Path, sure_key: str) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path.parent} holds no {path.name}: name a folder that `run` wrote")
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(document, dict) or sure_key not in document:
        raise InputError(f"{path}: not written by `lightpace run`")
    return document
