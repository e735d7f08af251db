"""Keeps the pacer's line under the port.

Otherwise frames would queue between the two, in order of arrival and whatever their priority.
"""

from typing import Any

from amaranth import Module, Mux, Signal

from ...defs.ethernet import OVERHEAD_BYTES
from ...defs.pacer.cost import MANTISSA_BITS
from ...defs.pacer.settings import LENGTH_BITS, PacerSettings
from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from ..lib.streams import kept_bytes
from ..pacer.core import Pacer

_MOST_OWED_BITS = 12
"""The rest of a longer debt is from a time when no data waited."""
_DRAIN_SHIFT = 3


class DrainingPacer(Pacer):
    """A byte of its line takes an eighth longer while frames queue behind it."""

    def __init__(self, settings: PacerSettings, *, line_rate: float) -> None:
        self.is_backed_up = In(1)
        """The transport's."""
        super().__init__(settings, line_rate=line_rate)

    def line_and_burst(self, m: Module, line_cost: Any, burst: Any) -> tuple[Any, Any]:
        drains = self.is_backed_up & ~line_cost[MANTISSA_BITS - 1 :].any()
        cost = (line_cost + Mux(drains, line_cost[_DRAIN_SHIFT:], 0))[: len(line_cost)]
        return registered(m, cost, "line_cost"), burst


class Overhead(Component):
    """Adds ACKs and telemetry to the next descriptor's length."""

    def __init__(self, bus_bytes: int) -> None:
        self.answer_keep = In(bus_bytes)
        """Of a beat of an ACK or NACK that leaves, and otherwise 0."""
        self.answer_ends = In(1)
        """That beat is its last."""
        self.telemetry_bytes = In(_MOST_OWED_BITS)
        """What the INT source has added to a frame that ends in this cycle."""
        self.length = In(LENGTH_BITS)
        """Of the descriptor on offer."""
        self.is_taken = In(1)
        """The pacer takes it."""
        self.charged_length = Out(LENGTH_BITS)
        """In its place."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        keep = registered(m, self.answer_keep, "keep")
        answer_bytes = registered(m, kept_bytes(m, keep), "answer_bytes")
        framing = Mux(self.answer_ends, OVERHEAD_BYTES, 0) + self.telemetry_bytes
        added = answer_bytes + registered(m, framing, "framing")
        owed = Signal(_MOST_OWED_BITS)
        total = named(m, Mux(self.is_taken, 0, owed) + registered(m, added, "added"), "total")
        m.d.sync += owed.eq(Mux(total[_MOST_OWED_BITS:].any(), -1, total))
        m.d.comb += self.charged_length.eq(self.length + owed)
        return m
