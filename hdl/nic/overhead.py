"""Tells the pacer of the bytes that share the port with the transport's frames of data."""

from typing import Any

from amaranth import Module, Mux, Signal

from ...defs.ethernet import OVERHEAD_BYTES
from ...defs.pacer.settings import LENGTH_BITS
from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from ..lib.streams import kept_bytes

_MOST_OWED_BITS = 12
"""The rest of a longer debt is from a time when no data waited."""
_MARGIN_SHIFT = 9
"""A 512th keeps the line under a port whose clock is slow, and drains what a pause has queued."""


class Overhead(Component):
    """Adds ACKs and telemetry to the next descriptor's length.

    Otherwise the pacer would outrun the port, and frames would queue between the two, in order of
    arrival and whatever their priority.
    """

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
        margin = Mux(self.is_taken, self.length[_MARGIN_SHIFT:], 0)
        added = answer_bytes + registered(m, framing, "framing") + registered(m, margin, "margin")
        owed = Signal(_MOST_OWED_BITS)
        total = named(m, Mux(self.is_taken, 0, owed) + registered(m, added, "added"), "total")
        m.d.sync += owed.eq(Mux(total[_MOST_OWED_BITS:].any(), -1, total))
        m.d.comb += self.charged_length.eq(self.length + owed)
        return m
