"""Keeps the line for a flow whose ticket is on its way round."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ..lib.logic import registered
from .layouts import ENTITLEMENT, Layouts

_PATIENCE_CYCLES = 48
"""Longer than any round trip. A ticket that is not back by then has been ranked lower."""


class Claim(wiring.Component):
    """A run that ends while its flow could go on claims the line, until that flow's next run ends.

    Tickets that are entitled to less stay in the ready lists meanwhile. Otherwise they would slip
    in each time, and weights and priorities would count for little.
    """

    run_end: Any
    awaits_flow: Signal
    """``Commit`` is waiting for a flow to be due, so the line has time to spare."""
    is_line_idle: Signal
    round_begun: Signal
    """The lists of two rounds change places, so the claimant may be in the later one."""
    floor: Any
    """Zero if there is no claim."""
    claimant: Signal
    """The flow that claimed last."""
    is_busy: Signal

    def __init__(self, layouts: Layouts) -> None:
        super().__init__(
            {
                "run_end": In(layouts.run_end),
                "awaits_flow": In(1),
                "is_line_idle": In(1),
                "round_begun": In(1),
                "floor": Out(ENTITLEMENT),
                "claimant": Out(layouts.settings.flow_bits),
                "is_busy": Out(1),
            }
        )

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
        m.d.sync += idled.eq(Mux(self.is_busy, idled + 1, 0))
        return m
