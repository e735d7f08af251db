"""Keeps the line for a flow whose ticket is on its way round."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal

from ..lib.logic import named, registered, struct
from ..lib.ports import Component, In, Out
from .layouts import ENTITLEMENT, Layouts

PATIENCE_CYCLES = 48
"""Of idle line. That is longer than any round trip, so the ticket has been ranked lower."""


class Claim(Component):
    """A run that ends while its flow could go on claims the line, until that flow's next run ends.

    Tickets that are entitled to less stay in the ready lists meanwhile. Otherwise they would slip
    in each time, and weights and priorities would count for little.

    There are two claims, so that paced flows of a higher priority cannot keep displacing that of
    the flows which share the rest of the line. One goes first to a flow that is losing rate. The
    other is for the fastest flows, whose bursts cover the shortest waits.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.run_end = In(layouts.run_end)
        """From ``Writeback``."""
        self.awaits_flow = In(1)
        """``Commit`` is waiting for the claimant to be due, so the line has time to spare."""
        self.is_line_idle = In(1)
        """The line is free, and nothing takes it."""
        self.round_begun = In(1)
        """The lists of two rounds change places, so the claimant may be in the later one."""
        self.floor = Out(ENTITLEMENT)
        """Zero if there is no claim."""
        self.claimant = Out(layouts.settings.flow_bits)
        """The flow of the stronger claim."""
        self.is_busy = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        end = registered(m, self.run_end, "end")
        idled = Signal(range(PATIENCE_CYCLES + 1))
        begins_to_wait = self.awaits_flow & ~registered(m, self.awaits_flow, "awaited")
        lapses, is_fast = named(m, begins_to_wait | (idled == PATIENCE_CYCLES), "lapses"), Signal()
        shared = self._hold(m, end, end.claims, end.is_losing, lapses & ~is_fast, "shared")
        fast = self._hold(m, end, end.claims & end.is_fastest, Const(0), lapses, "fast")
        m.d.comb += is_fast.eq(fast.entitlement.as_value() > shared.entitlement.as_value())
        m.d.comb += self.floor.eq(Mux(is_fast, fast.entitlement, shared.entitlement))
        m.d.comb += self.claimant.eq(Mux(is_fast, fast.flow, shared.flow))

        is_claimed = self.floor.as_value().any()
        m.d.sync += self.is_busy.eq(self.is_line_idle & is_claimed)
        is_renewed = end.valid & (end.flow == self.claimant)
        m.d.sync += idled.eq(Mux(is_renewed | lapses | ~is_claimed, 0, idled + self.is_busy))
        return m

    def _hold(
        self, m: Module, end: Any, claims: Any, is_losing: Any, lapses: Any, name: str
    ) -> Any:
        held = Signal(struct(entitlement=ENTITLEMENT, is_losing=1, flow=len(end.flow)), name=name)
        is_own = end.valid & (end.flow == held.flow)
        strength, held_strength = (
            Cat(end.entitlement, is_losing),
            Cat(held.entitlement, held.is_losing),
        )
        with m.If(claims & (is_own | (strength >= held_strength))):
            m.d.sync += held.eq(Cat(strength, end.flow))
        with m.Elif(is_own | lapses):
            m.d.sync += held_strength.eq(0)
        with m.Elif(self.round_begun):
            m.d.sync += held.entitlement.has_quantum.eq(0)
        return held
