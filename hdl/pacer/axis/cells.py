"""Hands out the buffer's cells and takes them back."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import stream, wiring

from ...lib.logic import registered
from ...lib.ports import Component, In, Out
from ...lib.streams import Fifo, SkidBuffer, fired
from .layouts import Layouts, cells_of
from .walker import Walker


class FreeCells(Component):
    """``o`` offers a free cell. ``spare`` counts those beyond the reserve, and may be negative.

    A dropped frame's chain counts as free at once, and is taken apart as its cells are needed, so
    dropping takes no time from the output.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        cells = layouts.settings.cells
        self.link_write = In(layouts.link_write)
        """From the writer, for the copy of the links that takes dropped chains apart."""
        self.freed = In(layouts.freed)
        """A cell that has been sent, while ``discarded`` is the chain of a dropped frame."""
        self.discarded = In(layouts.discarded)
        self.o = Out(stream.Signature(layouts.cell))
        self.used = Out(range(cells + 1))
        """Cells that hold frames."""
        self.spare = Out(range(-cells, cells), init=cells - layouts.settings.reserved_cells)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        cell = self.layouts.cell
        sent = self._queue(m, "sent", cell, self.freed.valid, self.freed.cell)
        salvaged = self._salvage(m)
        m.submodules.front = front = SkidBuffer(cell)
        wiring.connect(m, front.o, wiring.flipped(self.o))

        # Cells that were never used come from a counter, so nothing needs clearing after reset.
        unused = Signal(len(front.i.payload) + 1)
        has_unused = ~unused[-1]
        returned = Mux(salvaged.valid, salvaged.payload, sent.payload)
        m.d.comb += [
            front.i.valid.eq(has_unused | salvaged.valid | sent.valid),
            front.i.payload.eq(Mux(has_unused, unused, returned)),
            salvaged.ready.eq(front.i.ready & ~has_unused),
            sent.ready.eq(salvaged.ready & ~salvaged.valid),
        ]
        with m.If(has_unused & front.i.ready):
            m.d.sync += unused.eq(unused + 1)

        dropped = Mux(self.discarded.valid, cells_of(self.discarded.chain), 0)
        regained = registered(m, dropped + self.freed.valid, "regained")
        change = Signal(signed(len(regained) + 1))
        m.d.sync += change.eq(regained - registered(m, fired(self.o), "taken"))
        m.d.sync += [self.used.eq(self.used - change), self.spare.eq(self.spare + change)]
        return m

    def _queue(self, m: Module, name: str, shape: Any, valid: Any, entry: Any) -> stream.Interface:
        """Room for every cell, so it is never full."""
        m.submodules[name] = queue = Fifo(shape, len(self.layouts.cell), block_ram=True)
        m.submodules[f"{name}_front"] = front = SkidBuffer(shape)
        m.d.comb += [queue.i.valid.eq(valid), queue.i.payload.eq(entry)]
        # Block RAM is slow to answer, so it feeds a plain register with no multiplexer before it.
        read = Signal(shape, name=f"{name}_read", reset_less=True)
        m.d.comb += [queue.o.ready.eq(front.i.ready), front.i.payload.eq(read)]
        with m.If(front.i.ready):
            m.d.sync += [front.i.valid.eq(queue.o.valid), read.eq(queue.o.payload)]
        return front.o

    def _salvage(self, m: Module) -> stream.Interface:
        layouts, discarded = self.layouts, self.discarded
        chains = self._queue(m, "dropped", layouts.chain, discarded.valid, discarded.chain)
        m.submodules.walker = walker = Walker(layouts)
        m.submodules.salvaged = salvaged = SkidBuffer(layouts.cell)
        wiring.connect(m, chains, walker.chains)
        m.d.comb += [
            walker.link_write.eq(self.link_write),
            walker.go.eq(salvaged.i.ready),
            salvaged.i.valid.eq(walker.leaves_cell),
            salvaged.i.payload.eq(walker.cell),
        ]
        return salvaged.o
