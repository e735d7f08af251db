"""The stages of an operation on a connection, and values that travel along them."""

from enum import IntEnum
from typing import Any

from amaranth import Module
from amaranth.tracer import get_var_name  # pyright: ignore[reportMissingImports]

from ..lib.timeline import Timeline


class Stage(IntEnum):
    """Cycles since the operation addressed the table of connections."""

    ADDRESSED = 0
    READ = 1
    LOADED = 2
    """The row is in flip-flops, and addresses the tables of packets, messages or buffers."""
    COMPUTED = 3
    FETCHED = 4
    """What those tables gave is in flip-flops."""
    JUDGED = 5
    """The rules decide."""
    FINISHED = 6
    """Their decision takes effect."""
    STORED = 7


ADDRESSED, READ, LOADED, COMPUTED, FETCHED, JUDGED, FINISHED, STORED = Stage


def _during(stage: Stage) -> Any:
    return property(lambda self: self.at(stage))


class Staged:
    """A value of one operation. ``value.judged`` is its copy during ``JUDGED``, and so on."""

    read, loaded, computed, fetched, judged, finished, stored = map(_during, list(Stage)[1:])

    def __init__(self, timeline: Timeline, name: str) -> None:
        self._timeline, self._name = timeline, name

    def at(self, stage: int) -> Any:
        return self._timeline.at(stage, self._name)


class Pipeline:
    """Makes ``Staged`` values. Their flip-flops are named after the variables that hold them."""

    def __init__(self, m: Module) -> None:
        self._timeline = Timeline(m)
        self._names: set[str] = set()

    def put(self, stage: Stage, value: Any, *, reset: bool = False) -> Staged:
        """``value`` is known during ``stage``. Valid bits need ``reset``."""
        name = get_var_name(default="staged")
        while name in self._names:
            name += "_"
        self._names.add(name)
        self._timeline.put(stage, reset=reset, **{name: value})
        return Staged(self._timeline, name)
