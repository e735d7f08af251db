"""Each priority's round, and whether its flows want more than the line has for them."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal

from ...defs.pacer.commands import PRIORITIES
from ..lib.logic import delayed, named, registered
from ..lib.one_hot import above, decode
from ..lib.ports import Component, In, Out
from .layouts import ROUND_BITS, ROUNDS, Layouts

_UNSEEN_CYCLES = 10
"""For so long after its return a due ticket is on its way to the arbiter."""
_RETURN_CYCLES = 4
_BUSY_DEPARTURES = 1 << 13
"""Flows that fill the line exactly lose nothing themselves, but must still make room."""


class Rounds(Component):
    """A round begins when a flow that has used up the last one departs.

    A priority is congested from when one of its flows loses some of its rate until the line has
    time for something less urgent. Otherwise every flow is getting all that it asks for, and none
    is charged: so a fast flow need not queue behind a crowd of slow ones that have time to spare.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.outcome = In(layouts.outcome)
        """From ``Commit``, as is ``is_line_idle``."""
        self.is_line_idle = In(1)
        self.has_tickets = In(1)
        """Some that are due have yet to reach ``Commit``."""
        self.returns_due = In(1)
        """A run has ended with its flow due again."""
        self.rounds = Out(ROUNDS)
        """Each priority's present round, and in ``congested`` a bit for each."""
        self.round_begun = Out(1)
        """In the cycle in which one of those has changed."""
        self.congested = Out(PRIORITIES)
        self.is_vacant = Out(1)
        """The line is idle for want of a packet that is due."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        outcome, number = self.outcome, self.outcome.priority
        priority = registered(m, decode(number, PRIORITIES), "priority", reset=False)
        departed = registered(m, outcome.departed, "departed")
        own = registered(m, outcome.payload.round, "own_round", reset=False)
        common = registered(m, self.rounds[number], "common_round", reset=False)
        may_begin = registered(m, outcome.departed & outcome.may_begin_round, "may_begin")
        begins = named(m, may_begin & ((own - common)[:ROUND_BITS] == 1), "begins")
        m.d.sync += self.round_begun.eq(begins)
        with m.If(begins):
            for each, is_own in zip(self.rounds, priority, strict=True):
                with m.If(is_own):
                    m.d.sync += each.eq(own)

        unseen = Signal(_UNSEEN_CYCLES)
        m.d.sync += unseen.eq(Cat(self.returns_due, unseen))
        was_idle = delayed(m, self.is_line_idle & ~self.has_tickets, _RETURN_CYCLES, "was_idle")
        m.d.sync += self.is_vacant.eq(was_idle & ~self.has_tickets & ~unseen.any())

        departures = Signal(range(_BUSY_DEPARTURES + 1))
        m.d.sync += departures.eq(Mux(self.is_vacant, 0, departures[:-1] + departed))
        is_capped = registered(m, outcome.is_capped, "is_capped")
        had_no_better = registered(m, outcome.departed & outcome.has_waited, "had_no_better")
        clear = self.is_vacant.replicate(PRIORITIES) | Mux(had_no_better, above(priority), 0)
        congest = departures[-1].replicate(PRIORITIES) | Mux(is_capped, priority, 0)
        m.d.sync += self.congested.eq(self.congested & ~clear | congest)
        return m
