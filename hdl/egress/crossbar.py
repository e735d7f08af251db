"""Picks the cell that goes to the output: from an input's RAM, or from the way around it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal, Value

from ..lib.logic import any_of, named, registered
from ..lib.one_hot import encode, indexed, pick
from .queues import Queues
from .sender import Sender

SHOW_CYCLES = Queues.READ_CYCLES + 1
"""From a read until its cell is shown. From a bypass it is one cycle."""


class Shown(NamedTuple):
    """While ``valid``: a cell, the number of its input, its class, and whether that ``marks``."""

    valid: Signal
    cell: Any
    source: Signal
    classes: Signal
    marks: Signal
    coming_bytes: Value
    """Of the next cycle's cell if that comes from a RAM, and otherwise 0."""


def show(m: Module, queues: Sequence[Queues], sender: Sender, marking: Any) -> Shown:
    """The selects reach every bit of a cell, so only ``valid`` waits for ``sender.bypass``."""
    fetching = Cat(each.is_fetching for each in queues)
    fetches = registered(m, fetching.any(), "fetches")
    fetched_input = registered(m, encode(fetching), "fetched_input", reset=False)
    fetched_class = registered(m, any_of(each.fetching for each in queues), "fetched_class")
    source = named(m, Mux(fetches, fetched_input, encode(sender.nearest)), "next_source")

    def shown(from_ram: Any, arriving: Any, name: str) -> Signal:
        value = Mux(fetches, from_ram, pick(sender.nearest, arriving))
        return registered(m, value, name, reset=False)

    cells = [way.as_value() for each in queues for way in (each.cell, each.fetched)]
    cell = Signal.like(queues[0].cell, name="shown_cell", reset_less=True)
    m.d.sync += cell.eq(indexed(Cat(fetches, source), cells))
    marks = [(marking & each.classes).any() for each in queues]
    return Shown(
        valid=registered(m, fetches | sender.bypass.any(), "shown"),
        cell=cell,
        source=registered(m, source, "source", reset=False),
        classes=shown(fetched_class, (each.classes for each in queues), "sending"),
        marks=shown((marking & fetched_class).any(), marks, "marks"),
        coming_bytes=Mux(fetches, indexed(fetched_input, [q.fetched.bytes for q in queues]), 0),
    )
