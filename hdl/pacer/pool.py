"""Hands out the nodes of the descriptor pool and takes them back."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from ..lib.streams import Fifo, SkidBuffer, fired
from .layouts import Layouts


class FreeNodes(wiring.Component):
    """``o`` offers a free node. ``has_surplus`` is low once only the reserve is left.

    ``ration`` is, a cycle late, one less than the longest queue that may still grow.
    """

    freed: Any
    o: stream.Interface
    has_surplus: Signal
    ration: Signal

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        nodes = stream.Signature(range(layouts.nodes))
        super().__init__(
            {
                "freed": In(layouts.freed),
                "o": Out(nodes),
                "has_surplus": Out(1),
                "ration": Out(layouts.count_bits - 1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        settings, node = self.layouts.settings, range(self.layouts.nodes)
        depth = 1 << max(ceil_log2(settings.pool_size), 1)
        m.submodules.used = used = Fifo(node, depth, block_ram=True, no_uram=True)
        m.submodules.recycled = recycled = SkidBuffer(node)  # block RAM is slow to answer
        m.submodules.front = front = SkidBuffer(node)
        m.d.comb += [used.i.valid.eq(self.freed.valid), used.i.payload.eq(self.freed.node)]
        wiring.connect(m, used.o, recycled.i)
        wiring.connect(m, front.o, wiring.flipped(self.o))

        # Nodes that were never used come from a counter, so the pool needs no clearing.
        unused, has_unused = Signal(node, init=self.layouts.flows), Signal(init=1)
        m.d.comb += [
            front.i.valid.eq(has_unused | recycled.o.valid),
            front.i.payload.eq(Mux(has_unused, unused, recycled.o.payload)),
            recycled.o.ready.eq(front.i.ready & ~has_unused),
        ]
        with m.If(has_unused & front.i.ready):
            m.d.sync += [unused.eq(unused + 1), has_unused.eq(unused != node[-1])]

        reserve = settings.pool_reserve
        most = settings.pool_size - reserve - 1
        surplus = Signal(range(-reserve - 1, most + 1), init=most)
        m.d.comb += self.has_surplus.eq(~surplus[-1])
        is_ample = surplus[len(self.ration) :].any() | (not settings.pool_is_rationed)
        m.d.sync += self.ration.eq(Mux(is_ample, -1, surplus))
        with m.If(fired(self.o) != self.freed.valid):
            m.d.sync += surplus.eq(surplus + Mux(self.freed.valid, 1, -1))
        return m
