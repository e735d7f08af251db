"""Decides, each cycle, which flow's next descriptor to fetch."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import stream
from amaranth.utils import exact_log2

from ...defs.pacer.commands import PRIORITIES
from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from .layouts import (
    BEST,
    DRAIN_FRACTION_BITS,
    ENTITLEMENT,
    FORECAST_TIME_BITS,
    PLENTY,
    RUN_NUMBER_BITS,
    Layouts,
)
from .rank import Level, entitlement, outranks

SLOTS_IN_FLIGHT = 14
"""Enough for one a cycle; with the two inside ``Commit`` they fill its queue."""
_TURN_SLOTS = 64
"""After so many, a run gives way to a ticket that is as good."""
_CATCH_UP_SLOTS = 256
"""A run that is making up lateness may take so many, even if it overdraws its quantum."""


class Issue(Component):
    """Turns each ticket into a run of slots, as many as its forecast says are due.

    While no other ticket is at hand a run goes on, on speculation, until ``Commit`` closes it:
    that is how one flow can send in every cycle. A ticket that is recalled, or below the
    ``floor``, gets only a *probe*, which returns it.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.tickets = In(stream.Signature(layouts.ticket))
        """From the arbiter, the best first."""
        self.best = In(BEST)
        """Of the tickets that have not reached ``Commit``."""
        self.floor = In(ENTITLEMENT)
        self.shut_out = In(PRIORITIES)
        """Priorities that count as below the floor."""
        self.claimant = In(layouts.settings.flow_bits)
        """The flow that has claimed the line."""
        self.clock = In(FORECAST_TIME_BITS)
        """The line's time when a run that starts now reaches ``Commit``, less a cycle."""
        self.is_behind = In(1)
        """``Commit`` would make a new run wait."""
        self.pauses = In(1)
        """No slot is issued two cycles later."""
        self.slot_left = In(1)
        """From ``Commit``, as are ``run_entered``, ``run_is_open`` and ``has_overdrawn``."""
        self.run_entered = In(1)
        self.run_is_open = In(1)
        self.has_overdrawn = In(1)
        self.slot = Out(layouts.slot)
        """At most one a cycle, to ``Fetch``."""
        self.is_contended = Out(1)
        """Another run waits behind that in ``Commit``."""
        self.runs_begun = Out(RUN_NUMBER_BITS)
        """A count, which wraps."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        ticket, slot = self.tickets, self.slot
        running, issued, first = Signal(), Signal(), Signal()
        has_room, may_end = Signal(init=1), Signal()

        # Commit closes a run with its last slot, so only a slot just issued can yield.
        yields = named(m, ticket.valid & running & issued & may_end, "yields")
        m.d.comb += ticket.ready.eq(has_room & (~running | issued & may_end))
        starts = named(m, ticket.valid & ticket.ready, "starts")
        repeats = named(m, has_room & running & ~yields, "repeats")
        m.d.comb += [slot.valid.eq(issued), slot.first.eq(first), slot.last.eq(yields)]
        m.d.sync += [issued.eq(starts | repeats), first.eq(starts)]
        m.d.sync += self.runs_begun.eq(self.runs_begun + first)

        # Runs issued that have not reached Commit, as a thermometer code.
        queued = Signal(SLOTS_IN_FLIGHT + 1)
        entered = registered(m, self.run_entered, "entered")
        with m.If(first & ~entered):
            m.d.sync += queued.eq(queued << 1 | 1)
        with m.Elif(entered & ~first):
            m.d.sync += queued.eq(queued >> 1)
        unseen = entered + self.run_entered
        m.d.sync += self.is_contended.eq(ticket.valid | first | queued.bit_select(unseen, 1))

        with m.If(starts):
            m.d.sync += running.eq(1)
        with m.Elif(yields | ~(self.run_is_open | first | queued[0])):
            m.d.sync += running.eq(0)
        flow, rank = Signal.like(slot.flow), Signal.like(slot.rank)
        m.d.comb += [
            slot.flow.eq(flow),
            slot.rank.eq(rank),
            slot.is_claimant.eq(flow == self.claimant),
        ]
        with m.If(starts):
            m.d.sync += [flow.eq(ticket.payload.flow), rank.eq(ticket.payload.rank)]
        with m.Elif(rank.level == Level.NEXT_ROUND):  # its first packet begins that round
            m.d.sync += rank.level.eq(Level.THIS_ROUND)

        slots = Signal(range(_CATCH_UP_SLOTS + 1))
        with m.If(first):
            m.d.sync += slots.eq(0)
        with m.Elif(issued & ~slots[-1]):
            m.d.sync += slots.eq(slots + 1)
        is_owed, is_catching_up = self._forecast(m, starts, repeats)
        is_queued = first | queued[0]
        is_spent = self.has_overdrawn & ~is_queued & (slots[-1] | ~is_catching_up)
        has_had_turn = slots[exact_log2(_TURN_SLOTS) :].any() & ~first
        gives_way = self._give_way(m, starts, has_had_turn, is_queued, is_spent)
        is_probe = Signal()
        with m.If(starts):
            is_below = self._is_below(ticket.payload.rank)
            m.d.sync += is_probe.eq(ticket.payload.is_recalled | is_below)
        m.d.comb += [may_end.eq(~is_owed | gives_way | is_probe), slot.is_probe.eq(is_probe)]

        in_flight, is_full = Signal(range(SLOTS_IN_FLIGHT + 1)), Signal()
        left = registered(m, self.slot_left, "left")
        adds = named(m, starts | repeats, "adds")
        fills = named(m, ~left & (is_full | adds & (in_flight == SLOTS_IN_FLIGHT - 1)), "fills")
        with m.If(adds != left):
            m.d.sync += in_flight.eq(in_flight + Mux(left, -1, 1))
        m.d.sync += [is_full.eq(fills), has_room.eq(~fills & ~self.pauses)]
        return m

    def _is_below(self, rank: Any) -> Any:
        is_shut_out = self.shut_out.bit_select(rank.priority, 1)
        return is_shut_out | (entitlement(rank) < self.floor.as_value())

    def _forecast(self, m: Module, starts: Any, repeats: Any) -> tuple[Any, Any]:
        """Whether another slot is likely to depart, and whether the run will end by itself."""
        forecast = self.tickets.payload.forecast
        slack = Signal(signed(FORECAST_TIME_BITS + DRAIN_FRACTION_BITS), reset_less=True)
        drain = Signal.like(forecast.drain, reset_less=True)
        more, has_more = Signal.like(forecast.more), Signal()
        is_owed = has_more & ~slack[-1]
        with m.If(starts):
            second = Cat(forecast.drain[:DRAIN_FRACTION_BITS], forecast.second)
            m.d.sync += slack.eq(Cat(Const(0, DRAIN_FRACTION_BITS), self.clock) - second)
            m.d.sync += [drain.eq(forecast.drain), more.eq(forecast.more)]
            m.d.sync += has_more.eq(forecast.more.any())
        with m.Elif(repeats):
            m.d.sync += [slack.eq(slack - drain), has_more.eq(is_owed & (more != 1))]
            m.d.sync += more.eq(Mux(more == PLENTY, more, more - 1))
        return is_owed, registered(m, drain.any(), "is_catching_up", reset=False)

    def _give_way(
        self, m: Module, starts: Any, has_had_turn: Any, is_queued: Any, is_spent: Any
    ) -> Signal:
        """A run that ``Commit`` will send back is cut short, so that the better one gets there."""
        best, rank, gives_way = self.best, self.slot.rank, Signal()
        with m.If(starts):
            is_outranked = outranks(best.rank, self.tickets.payload.rank)
            m.d.sync += gives_way.eq(best.valid & self.is_behind & is_outranked)
        with m.Else():
            is_doomed = self.is_behind & is_queued & outranks(best.rank, rank)
            has_peer = has_had_turn & ~outranks(rank, best.rank)
            is_below = self._is_below(rank)
            m.d.sync += gives_way.eq(best.valid & (is_doomed | has_peer) | is_below | is_spent)
        return gives_way
