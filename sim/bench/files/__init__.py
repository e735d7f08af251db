"""How each reader's CPU time and memory grow with its file, and how soon it refuses a huge one."""

import tempfile
import time
import tracemalloc
from pathlib import Path
from typing import Any

from ....defs.config import Config
from ....defs.errors import InputError
from .samples import FORMATS, Format

GROWTH = 10
_REPEATS = 3


def _cost(kind: Format, path: Path, records: int) -> tuple[float, int]:
    """The least CPU seconds of a few reads, and the most bytes in use during one."""
    path.write_text(kind.text(records))
    seconds = []
    for _ in range(_REPEATS):
        start = time.process_time()
        kind.read(path, records)
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    kind.read(path, records)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds), peak_bytes


def _refusal_seconds(kind: Format, path: Path) -> float | None:
    if kind.beyond is None:
        return None
    path.write_text(kind.beyond())
    start = time.process_time()
    try:
        kind.read(path, GROWTH * kind.usual)
    except InputError:
        return round(time.process_time() - start, 2)
    raise AssertionError(f"{path.name} is past its limit and was read")


def measure(config: Config) -> dict[str, Any]:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, kind in FORMATS.items():
            path = Path(folder, name + kind.suffix)
            usual, large = (_cost(kind, path, kind.usual * times) for times in (1, GROWTH))
            rows.append(
                {
                    "format": name,
                    "records": kind.usual,
                    "seconds": round(usual[0], 4),
                    "time_growth": round(large[0] / usual[0], 1),
                    "memory_growth": round(large[1] / usual[1], 1),
                    "refusal_seconds": _refusal_seconds(kind, path),
                }
            )
    return {"input_growth": GROWTH, "readers": rows}
