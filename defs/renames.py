"""Names and spellings that a release accepted. Stored files migrate as they are loaded."""

import re
import warnings
from collections.abc import Mapping
from typing import Any

from .units import parse_dbm, parse_frequency, parse_size, parse_time

CURRENT_NAMES = {
    "fabric.link": "fabric.rate",
    "fabric.ecn_threshold": "fabric.ecn_depth",
    "fabric.balance": "multipath.mode",
    "planner.link": "planner.rate",
}
# By parser: a letter whose case was once ignored, and what it was read as.
_CASE_SLIPS = {
    parse_size: (r"(?<![^\d\s.kKMGTi])b(?=\s*$)", "B"),
    parse_time: (r"[MP](?=s\s*$)", None),
    parse_dbm: (r"[MP](?=W\s*$)", None),
    parse_frequency: (r"m(?=Hz\s*$)", "M"),
}


def as_once_read(value: Any, parse: Any, where: str) -> Any:
    """A stored ``8Mb`` stays the ``8MB`` that it was read as, with a warning. So does ``5Ms``."""
    if not isinstance(value, str) or parse not in _CASE_SLIPS:
        return value
    slip, letter = _CASE_SLIPS[parse]
    meant = re.sub(slip, lambda found: letter or found[0].lower(), value)
    if meant != value:
        warnings.warn(f"{where} = {value} is read as {meant}: write that", stacklevel=1)
    return meant


def with_current_names(tables: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """A copy. A former name wins: a file that has both ran with that one."""
    current = {table: dict(values) for table, values in tables.items()}
    for former, name in CURRENT_NAMES.items():
        (former_table, former_key), (table, key) = former.split("."), name.split(".")
        if former_key in current.get(former_table, {}):
            current.setdefault(table, {})[key] = current[former_table].pop(former_key)
    return current
