"""Keeps the line for a flow whose ticket is on its way round."""

from typing import Any

from amaranth import Module, Mux, Signal

from ..lib.logic import registered
from ..lib.ports import Component, In, Out
from .layouts import ENTITLEMENT, Layouts

_PATIENCE_CYCLES = 48
"""Of idle line. That is longer than any round trip, so the ticket has been ranked lower."""


class Claim(Component):
    """A run that ends while its flow could go on claims the line, until that flow's next run ends.

    Tickets that are entitled to less stay in the ready lists meanwhile. Otherwise they would slip
    in each time, and weights and priorities would count for little.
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
        """The flow that claimed last."""
        self.is_busy = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        end, floor = registered(m, self.run_end, "end"), self.floor.as_value()
        claimant, idled = self.claimant, Signal(range(_PATIENCE_CYCLES + 1))
        is_own = end.valid & (end.flow == claimant)
        with m.If(end.claims & (is_own | (end.entitlement.as_value() >= floor))):
            m.d.sync += [floor.eq(end.entitlement), claimant.eq(end.flow)]
        with m.Elif(is_own | self.awaits_flow | (idled == _PATIENCE_CYCLES)):
            m.d.sync += floor.eq(0)
        with m.Elif(self.round_begun):
            m.d.sync += self.floor.has_quantum.eq(0)
        m.d.sync += self.is_busy.eq(self.is_line_idle & floor.any())
        m.d.sync += idled.eq(Mux(is_own | ~floor.any(), 0, idled + self.is_busy))
        return m
