"""What each class holds of one input's buffer: admission, and when to ask for a pause."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module, Mux, Signal

from ...defs.egress.wire import CLASSES, DEPTH_BITS
from ..lib.ports import Component, In, Out

_UNCOUNTED_CELLS = 2
"""Admitted, but not yet seen by the comparison that grants room."""


class Accounts(Component):
    """Counts cells. A frame is admitted at its first cell, if the largest frame would fit.

    Interface: ``valid``, ``first`` and ``classes`` describe an arriving cell; in the same cycle,
    ``stored`` or, for a first cell, ``dropped`` has its class. ``freed`` has the class of a cell
    that has left. ``pause`` is set from ``xoff`` cells until the level is back at ``xon``.
    Latency: ``pause`` follows the cell that reaches ``xoff`` by three cycles.
    """

    def __init__(self, sizes: Sequence[int], frame_cells: int, lossless_mask: int) -> None:
        self.limits = [size - frame_cells - _UNCOUNTED_CELLS for size in sizes]
        self.lossless_mask = lossless_mask
        self.levels = [Signal(range(size + 1), name=f"level{n}") for n, size in enumerate(sizes)]
        self.keeping = Signal(CLASSES)
        self.just_stored = Signal(CLASSES)
        self.valid = In(1)
        self.first = In(1)
        self.classes = In(CLASSES)
        self.freed = In(CLASSES)
        self.xoff = In(DEPTH_BITS)
        self.xon = In(DEPTH_BITS)
        self.room = Out(CLASSES, init=-1)
        """The classes that would admit a frame now."""
        self.stored = Out(CLASSES)
        self.dropped = Out(CLASSES)
        self.pause = Out(CLASSES)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        with m.If(self.valid):
            m.d.comb += self.stored.eq(Mux(self.first, self.classes & self.room, self.keeping))
            m.d.comb += self.dropped.eq(Mux(self.first, self.classes & ~self.room, 0))
            m.d.sync += self.keeping.eq(self.stored)
        m.d.sync += self.just_stored.eq(self.stored)
        for number, (level, limit) in enumerate(zip(self.levels, self.limits, strict=True)):
            with m.If(self.just_stored[number] != self.freed[number]):
                m.d.sync += level.eq(level + Mux(self.freed[number], -1, 1))
            m.d.sync += self.room[number].eq(level <= limit)
            if self.lossless_mask >> number & 1:
                still = self.pause[number] & (level > self.xon)
                m.d.sync += self.pause[number].eq((level >= self.xoff) | still)
        return m
