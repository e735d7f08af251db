"""Follows a chain of cells, a beat at a time."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import stream

from ...lib.logic import registered
from ...lib.ports import Component, In, Out
from ...lib.ram import Ram
from .layouts import OFFSET_BITS, Layouts


class Walker(Component):
    """While ``is_active`` it points at a beat, and ``go`` moves it on, from one chain to the next
    without a pause. ``leaves_cell`` marks the last beat that is needed of each cell.

    It keeps its own copy of the links.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        self.link_write = In(layouts.link_write)
        """Joins a cell to the next of its frame."""
        self.chains = In(stream.Signature(layouts.chain))
        """The frames to go through."""
        self.go = In(1)
        self.is_active = Out(1)
        self.cell = Out(layouts.cell)
        """With ``offset``, the beat's place; ``is_last`` of its chain."""
        self.offset = Out(OFFSET_BITS)
        self.is_last = Out(1)
        self.leaves_cell = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.links = links = Ram(self.layouts.cell, len(self.layouts.cell))
        m.d.comb += [
            links.write_enable.eq(self.link_write.valid),
            links.write_address.eq(self.link_write.cell),
            links.write_data.eq(self.link_write.next),
            links.read_address.eq(self.cell),
        ]
        next_cell = registered(m, links.read_data, "next_cell", reset=False)

        chain: Any = self.chains.payload
        remaining = Signal.like(chain.last_beat, reset_less=True)
        m.d.comb += self.chains.ready.eq(~self.is_active | self.go & self.is_last)
        m.d.comb += self.leaves_cell.eq(self.is_active & (self.is_last | self.offset.all()))
        with m.If(self.chains.ready):
            m.d.sync += [self.is_active.eq(self.chains.valid), self.cell.eq(chain.head)]
            m.d.sync += [remaining.eq(chain.last_beat), self.is_last.eq(chain.last_beat == 0)]
            m.d.sync += self.offset.eq(0)
        with m.Elif(self.go):
            m.d.sync += [remaining.eq(remaining - 1), self.is_last.eq(remaining == 1)]
            m.d.sync += self.offset.eq(self.offset + 1)
            with m.If(self.offset.all()):
                m.d.sync += self.cell.eq(next_cell)
        return m
