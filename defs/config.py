"""Every settings table of one run."""

import functools
import importlib
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from .errors import InputError, unknown_name
from .renames import CURRENT_NAMES
from .settings import Settings

__all__ = ["Config"]

_S = TypeVar("_S", bound=Settings)


@functools.cache
def known_tables() -> dict[str, type[Settings]]:
    """The tables that ``defs/<area>/settings.py`` modules declare, by name."""
    tables: dict[str, type[Settings]] = {}
    for path in sorted(Path(__file__).parent.glob("*/settings.py")):
        module = importlib.import_module(f".{path.parent.name}.settings", __package__)
        for _, kind in inspect.getmembers(module, inspect.isclass):
            if issubclass(kind, Settings) and "TABLE" in vars(kind):
                tables[kind.TABLE] = kind
    return tables


def checked_tables(tables: Any) -> dict[str, dict[str, Any]]:
    """A copy of values by table and key."""
    if not isinstance(tables, Mapping):
        raise InputError("a Config takes values by table and key: pass a file's path as `config`")
    for name, values in tables.items():
        if not isinstance(values, Mapping):
            raise InputError(f"{name[:60]!r} must be inside a table, such as [pacer]")
    return {name: dict(values) for name, values in tables.items()}


class Config:
    """Values by table and key, checked at once. ``config[PacerSettings]`` gives one table."""

    def __init__(self, tables: Mapping[str, Mapping[str, Any]] | None = None) -> None:
        self._fill(tables or {}, {})

    def _fill(self, tables: Any, made: dict[type[Settings], Any]) -> None:
        self.given, self._made = checked_tables(tables), made
        for former, present in CURRENT_NAMES.items():
            table, key = former.split(".")
            if key in self.given.get(table, {}):  # the nearest name would be a wrong one
                raise InputError(f"the setting {former} is now {present}")
        for name in self.given:
            if name not in known_tables():
                raise unknown_name("settings table", name, known_tables())
            self[known_tables()[name]]  # with the table that it extends, if any

    def __repr__(self) -> str:
        return f"Config({self.given!r})"

    def __getitem__(self, kind: type[_S]) -> _S:
        """A table whose class extends another's also takes that table's values, under its own."""
        if kind not in self._made:
            given = (item for name in _tables_of(kind) for item in self.given.get(name, {}).items())
            self._made[kind] = kind.from_mapping(dict(given))
        return self._made[kind]

    def updated(self, tables: Mapping[str, Mapping[str, Any]]) -> "Config":
        """A copy in which ``tables`` win. Only what they touch is checked again."""
        names, copy = {**self.given, **tables}, Config()
        copy._fill(
            {name: {**self.given.get(name, {}), **tables.get(name, {})} for name in names},
            {k: made for k, made in self._made.items() if tables.keys().isdisjoint(_tables_of(k))},
        )
        return copy


def _tables_of(kind: type[Settings]) -> list[str]:
    return [vars(base)["TABLE"] for base in reversed(kind.__mro__) if "TABLE" in vars(base)]
