"""The links of the flows' lists, followed at one node a cycle."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal

from ..lib.logic import delayed, named, registered
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram
from .layouts import Layouts
from .tables import read_lagging


class Links(Component):
    """A block RAM is too slow to address itself. So each node also links to the one after its
    next, and a step that follows another at once takes that link from the node before."""

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        node = range(layouts.nodes)
        self.node_write = In(layouts.node_write)
        """A walk sees it from three cycles later."""
        self.steps = In(1)
        """Takes a step: from ``head`` if it is the ``first``, else from where the last one led."""
        self.first = In(1)
        self.head = In(node)
        self.node = Out(node)
        """A cycle later: where the step began."""
        self.next = Out(node)
        """Two cycles later: where it led."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        write, layouts, node = self.node_write, self.layouts, range(self.layouts.nodes)
        m.submodules.nexts = nexts = Ram(node, layouts.nodes, no_uram=True)
        m.submodules.skips = skips = Ram(node, layouts.nodes, no_uram=True)
        filled = Signal(layouts.write(node))
        m.d.sync += filled.eq(Cat(write.is_admitted, write.flow, write.address))
        # In an empty list, the node that was filled before is no longer the flow's.
        has_previous = filled.valid & ~registered(m, write.is_alone, "is_alone")
        m.d.comb += [
            nexts.write_enable.eq(write.valid),
            nexts.write_address.eq(write.address),
            nexts.write_data.eq(write.next),
            skips.write_enable.eq(registered(m, has_previous, "has_previous")),
            skips.write_address.eq(read_lagging(m, "last_filled", filled, write.flow)),
            skips.write_data.eq(delayed(m, write.next, 2, "appended", reset=False)),
        ]

        stepped = registered(m, self.steps, "stepped")
        follows = registered(m, stepped & ~self.first, "follows")
        origin = named(m, Mux(self.first, self.head, self.next), "origin")
        began = registered(m, origin, "began", reset=False)
        m.d.comb += self.node.eq(Mux(follows, self.next, began))
        m.d.comb += [nexts.read_address.eq(origin), skips.read_address.eq(self.node)]
        reached = Signal(node, reset_less=True)
        with m.If(stepped):
            m.d.sync += reached.eq(Mux(follows, skips.read_data, nexts.read_data))
        m.d.comb += self.next.eq(reached)
        return m
