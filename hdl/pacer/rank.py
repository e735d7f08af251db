"""The order in which ready flows go: by priority, and within one by level."""

import enum
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value

from ...defs.pacer.cost import FINE_FRACTION_BITS
from ..lib.logic import named, struct
from ..lib.ports import Component, In, Out
from .layouts import BEST, RANK

_REMEMBERED_RANKS = 4
_POSITION_BITS = 6


class Level(enum.IntEnum):
    """Paced flows with quantum left go first, the fastest before the others: its burst covers the
    shortest wait. The rates are at 250 MHz."""

    NEXT_ROUND = 0
    THIS_ROUND = 1
    NEWLY_ACTIVE = 2
    """Or behind in its rounds."""
    UP_TO_250M = 3
    UP_TO_2G = 4
    UP_TO_8G = 5
    UP_TO_32G = 6
    FASTEST = 7


def level_of(cost: Any) -> Value:
    """Of a flow with quantum left."""
    level: Any = Mux(cost.any(), Level.FASTEST, Level.THIS_ROUND)
    for slower, cycles_log2 in (
        (Level.UP_TO_32G, -4),
        (Level.UP_TO_8G, -2),
        (Level.UP_TO_2G, 0),
        (Level.UP_TO_250M, 3),
    ):
        level = Mux(cost[FINE_FRACTION_BITS + cycles_log2 :].any(), slower, level)
    return level


def outranks(rank: Any, other: Any) -> Value:
    return rank.as_value() > other.as_value()


def entitlement(rank: Any) -> Value:
    """An ``ENTITLEMENT``, as a number."""
    return Cat(rank.level != Level.NEXT_ROUND, rank.priority)


class BestInFlight(Component):
    """The best rank in a queue of tickets, from a list of those that no later ticket equals.

    If the list is full, its last entry stands in for the worse ones too. A ticket may then be sent
    back needlessly, but none passes a better one.
    """

    def __init__(self) -> None:
        self.pushed = In(BEST)
        """A ticket joins the queue."""
        self.popped = In(1)
        """The oldest ticket leaves it."""
        self.best = Out(BEST)
        """From the next cycle."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        entry = struct(valid=1, rank=RANK, position=_POSITION_BITS)
        held = [Signal(entry, name=f"held{n}") for n in range(_REMEMBERED_RANKS)]
        tail, head = Signal(_POSITION_BITS), Signal(_POSITION_BITS)
        m.d.sync += [tail.eq(tail + self.pushed.valid), head.eq(head + self.popped)]
        m.d.comb += [self.best.valid.eq(held[0].valid), self.best.rank.eq(held[0].rank)]

        shifts = named(m, self.popped & (held[0].position == head), "shifts")
        stays = [
            named(m, ~self.pushed.valid | e.valid & outranks(e.rank, self.pushed.rank), f"stays{n}")
            for n, e in enumerate(held)
        ]
        stays.append(~self.pushed.valid)
        for place, register in enumerate(held):
            follows_kept = Mux(shifts, stays[place], stays[place - 1]) if place else 1
            with m.If(Mux(shifts, stays[place + 1], stays[place])):
                with m.If(shifts):
                    m.d.sync += register.eq(held[place + 1] if place + 1 < len(held) else 0)
            with m.Else():
                m.d.sync += register.eq(Cat(follows_kept, self.pushed.rank, tail))
        with m.If(self.pushed.valid & stays[len(held) - 1] & ~shifts):
            m.d.sync += held[-1].position.eq(tail)
        return m
