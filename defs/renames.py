"""Settings that had other names. Stored files that use those migrate as they are loaded."""

from collections.abc import Mapping
from typing import Any

CURRENT_NAMES = {
    "fabric.link": "fabric.rate",
    "fabric.ecn_threshold": "fabric.ecn_depth",
    "fabric.balance": "multipath.mode",
    "planner.link": "planner.rate",
}


def with_current_names(tables: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """A copy. A former name wins: a file that has both ran with that one."""
    current = {table: dict(values) for table, values in tables.items()}
    for former, name in CURRENT_NAMES.items():
        (former_table, former_key), (table, key) = former.split("."), name.split(".")
        if former_key in current.get(former_table, {}):
            current.setdefault(table, {})[key] = current[former_table].pop(former_key)
    return current
