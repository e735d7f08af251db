"""Hands out the nodes of the descriptor pool and takes them back."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.utils import ceil_log2

from ..lib.logic import delayed, registered, struct
from ..lib.ports import Component, In, Out
from ..lib.streams import Fifo, SkidBuffer, fired
from .layouts import Layouts, Tier


class FreeNodes(Component):
    """The nodes that hold no descriptor, and how many of the shared ones each flow may take."""

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        nodes = stream.Signature(range(layouts.nodes))
        ration = struct(is_open=1, count=layouts.count_bits - 1)
        self.freed = In(layouts.freed)
        """A node whose descriptor has left."""
        self.o = Out(nodes)
        """Offers a free node."""
        self.rung = In(1)
        """A flow has got a ticket. One of its nodes counts against the reserve until retired."""
        self.retired = In(1)
        """Three cycles after its last node is freed."""
        self.has_surplus = Out(1)
        """Low once only the reserve is left."""
        self.rations = Out(data.ArrayLayout(ration, len(Tier)))
        """By ``Tier``, a cycle late: whether a queue may grow, and the longest that may, less 1."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        settings, node = self.layouts.settings, range(self.layouts.nodes)
        depth = 1 << max(ceil_log2(settings.pool_size), 1)
        m.submodules.used = used = Fifo(node, depth, block_ram=True, no_uram=True)
        m.submodules.front = front = SkidBuffer(node)
        m.d.comb += [used.i.valid.eq(self.freed.valid), used.i.payload.eq(self.freed.node)]
        wiring.connect(m, front.o, wiring.flipped(self.o))

        # Nodes that were never used come from a counter, so the pool needs no clearing.
        unused, has_unused = Signal(node, init=self.layouts.flows), Signal(init=1)
        # Block RAM is slow to answer, so no logic stands between it and this register.
        recycled, has_recycled = Signal(node, reset_less=True), Signal()
        m.d.comb += [
            front.i.valid.eq(has_unused | has_recycled),
            front.i.payload.eq(Mux(has_unused, unused, recycled)),
            used.o.ready.eq(~has_recycled | front.i.ready & ~has_unused),
        ]
        with m.If(used.o.ready):
            m.d.sync += [recycled.eq(used.o.payload), has_recycled.eq(used.o.valid)]
        with m.If(has_unused & front.i.ready):
            m.d.sync += [unused.eq(unused + 1), has_unused.eq(unused != node[-1])]

        self._ration(m, self._count_surplus(m))
        return m

    def _count_surplus(self, m: Module) -> Signal:
        """One less than the shared nodes that are free."""
        settings = self.layouts.settings
        reserve, tickets = settings.pool_reserve, Signal(range(self.layouts.flows + 2))
        m.d.sync += tickets.eq(tickets + self.rung - self.retired)
        is_covered = self.rung & ~self.retired & (tickets < reserve)
        is_uncovered = self.retired & ~self.rung & (tickets <= reserve)
        freed = delayed(m, self.freed.valid, 3, "freed")
        gain = registered(m, freed + is_covered - is_uncovered, "gain")
        surplus = Signal(range(-reserve - 2, settings.pool_size + 2), init=settings.pool_shared - 1)
        m.d.sync += surplus.eq(Mux(fired(self.o), surplus + gain - 1, surplus + gain))
        m.d.comb += self.has_surplus.eq(~surplus[-1])
        return surplus

    def _ration(self, m: Module, surplus: Signal) -> None:
        """Flows that gain least from a long queue stop first, however many of them there are."""
        settings = self.layouts.settings
        most = settings.pool_shared - settings.pool_sure
        tiers = {Tier.FAVOURED: 0, Tier.ORDINARY: most // 2, Tier.SLOW: most}
        for tier, kept_back in tiers.items():
            ration = self.rations[tier.value]
            if not settings.pool_is_rationed:
                m.d.comb += ration.eq(-1)
                continue
            left = surplus - kept_back
            left = registered(m, left, f"left_for_{tier.name.lower()}", reset=False)
            is_ample = left[len(ration.count) :].any()
            m.d.comb += [ration.is_open.eq(~left[-1]), ration.count.eq(Mux(is_ample, -1, left))]
