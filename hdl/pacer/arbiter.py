"""Ranks the tickets that are due, and hands on the best first."""

from typing import Any, ClassVar

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring

from ...defs.pacer.commands import PRIORITIES
from ...defs.pacer.cost import COST_BITS
from ..lib.logic import any_of, delayed, named, registered
from ..lib.ports import Component, In, Out
from ..lib.streams import Fifo, fired
from ..lib.timeline import Timeline
from .commands import FOLLOWS_DEFAULT
from .layouts import BEST, ENTITLEMENT, FORECAST, RANK, ROUND_BITS, ROUNDS, TURN, Layouts
from .rank import BestInFlight, Level, level_of, outranks
from .ready_lists import LISTS, ReadyLists
from .tables import read_lagging, read_unwritten

_QUEUE_DEPTH = 16
_QUEUE_LIMIT = 11
"""Enough for a pick in every cycle. It leaves room for those that are not counted yet."""
_DEPARTURES_BETWEEN_RECALLS = 64


class Arbiter(Component):
    """While few tickets wait they pass in order of arrival, and ``Commit`` sends back those that
    stand in a better one's way. The others wait in the ready lists.

    A new priority *recalls* every ticket that waits here, as a starved flow would never be ranked
    again.
    """

    LATENCY: ClassVar[int] = 6
    """From ``doorbell`` or ``due`` to ``tickets``, when nothing waits."""

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        self.sweep = In(layouts.flow_event)
        """The flow whose entries are to be cleared."""
        self.doorbell = In(layouts.flow_event)
        self.due = In(stream.Signature(layouts.settings.flow_bits))
        self.returned = In(layouts.returned)
        """If it is due and nothing else comes, it need not go through the scheduler."""
        self.takes_returned = Out(1)
        """``returned`` is taken here, in this cycle."""
        self.priority_write = In(layouts.write(range(PRIORITIES)))
        """With the next three, the writes to the tables that it reads."""
        self.level_write = In(layouts.write(3))
        self.round_write = In(layouts.write(TURN))
        self.forecast_write = In(layouts.write(FORECAST))
        self.default_cost = In(COST_BITS)
        """The register."""
        self.rounds = In(ROUNDS)
        """Each priority's present round."""
        self.floor = In(ENTITLEMENT)
        """Tickets that are entitled to less are kept back."""
        self.shut_out = In(PRIORITIES)
        """So are those of these priorities."""
        self.is_metered = In(1)
        """The line or the output is what holds packets up, and not the pacer."""
        self.run_entered = In(1)
        """From ``Commit``, as is ``departed``."""
        self.departed = In(1)
        self.tickets = Out(stream.Signature(layouts.ticket))
        self.best = Out(BEST)
        """Of the ranked tickets that have not reached ``Commit``."""
        self.has_tickets = Out(1)
        """Some are due, and have yet to reach ``Commit``."""
        self.is_busy = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        line = Timeline(m)
        m.submodules.lists = lists = ReadyLists(self.layouts)
        m.submodules.queue = queue = Fifo(self.layouts.ticket, _QUEUE_DEPTH)
        wiring.connect(m, queue.o, wiring.flipped(self.tickets))
        opens, has_room, are_lists_empty = Signal(), Signal(), Signal(init=1)
        self._merge(m, line, opens)
        self._rank(m, line)

        keeps_back = self.floor.as_value().any() | self.shut_out[0]
        is_claimed = registered(m, keeps_back & lists.i.ready, "is_claimed")
        valid, passes = line.at(1, "valid"), are_lists_empty & has_room & ~is_claimed
        line.put(1, reset=True, passes=valid & passes, joins=valid & ~passes)
        booked = Signal(range(_QUEUE_DEPTH + 1))
        is_recalling = self._recall(m, line, is_empty=are_lists_empty & ~booked.any())
        # A pick meets the tickets that pass at their stage 2.
        at_pick = 2 - lists.LATENCY
        line.put(at_pick, reset=True, picked=lists.picked)
        line.put(at_pick, picked_rank=lists.waiting.rank, is_recalled=is_recalling)
        line.put(2, chosen=Mux(line.at(2, "picked"), lists.flow, line.at(2, "flow")))
        ticket, was_picked = queue.i.payload, line.at(4, "picked")
        m.d.comb += [
            lists.sweep.eq(self.sweep),
            lists.parities.eq(Cat(each[0] for each in self.rounds)),
            lists.i.valid.eq(line.at(4, "joins")),
            lists.i.payload.eq(Cat(line.at(4, "list"), line.at(4, "flow"))),
            lists.may_pick.eq(has_room),
            lists.floor.eq(Mux(is_recalling, 0, self.floor)),
            lists.shut_out.eq(Mux(is_recalling, 0, self.shut_out)),
            queue.i.valid.eq(line.at(4, "passes") | was_picked),
            ticket.flow.eq(line.at(4, "chosen")),
            ticket.rank.eq(Mux(was_picked, line.at(4, "picked_rank"), line.at(4, "rank"))),
            ticket.is_recalled.eq(was_picked & line.at(4, "is_recalled")),
            ticket.forecast.eq(
                read_unwritten(m, "forecasts", self.forecast_write, line.at(2, "chosen"))
            ),
        ]

        listed = Signal(range(self.layouts.flows + 1))
        m.d.sync += listed.eq(listed + line.at(2, "joins") - line.at(2, "picked"))
        is_joining = line.at(1, "joins") | line.at(2, "joins")
        m.d.sync += are_lists_empty.eq(~is_joining & ~listed.any())
        books = line.at(2, "passes") | lists.picked
        m.d.sync += booked.eq(booked + books - registered(m, fired(queue.o), "popped"))
        m.d.sync += has_room.eq(booked < _QUEUE_LIMIT)
        # With few flows the lists take longer to clear than the tables.
        can_pass = booked < _QUEUE_LIMIT // 2 if self.layouts.flows < LISTS else 0
        m.d.comb += opens.eq(~is_recalling & (lists.i.ready | can_pass))

        self._find_best(m, line, lists, is_recalling)
        m.d.sync += self.is_busy.eq(line.at(0, "valid") | lists.picked)
        m.d.sync += self.has_tickets.eq(self.best.valid | ~are_lists_empty | line.at(2, "valid"))
        return m

    def _merge(self, m: Module, line: Timeline, opens: Any) -> None:
        """A doorbell cannot wait, so it is queued unless it can go on at once."""
        flow_bits, due, doorbell = len(self.doorbell.flow), self.due, self.doorbell
        m.submodules.rung = rung = Fifo(flow_bits, self.layouts.flows, block_ram=True, no_uram=True)
        is_open = registered(m, opens, "is_open")
        is_due = named(m, fired(due), "is_due")
        is_waiting = is_due | rung.o.valid
        m.d.comb += [
            rung.o.ready.eq(is_open & ~is_due),
            rung.i.valid.eq(doorbell.valid & (is_waiting | ~is_open)),
            rung.i.payload.eq(doorbell.flow),
        ]
        m.d.sync += due.ready.eq(opens & ~(is_due & rung.o.valid))
        is_wanted = is_waiting | doorbell.valid
        m.d.comb += self.takes_returned.eq(is_open & ~is_wanted & self.returned.is_due)
        others = Mux(doorbell.valid, doorbell.flow, self.returned.ticket.flow)
        line.put(-1, reset=True, valid=is_open & (is_wanted | self.returned.is_due))
        # Block RAM is slow to answer, so the choice comes after the registers.
        line.put(-1, was_queued=rung.o.valid & ~is_due, queued=rung.o.payload)
        line.put(-1, not_queued=Mux(is_due, due.payload, others))
        flow = Mux(line.at(0, "was_queued"), line.at(0, "queued"), line.at(0, "not_queued"))
        line.put(0, flow=named(m, flow, "flow"))
        line.put(-1, is_new=is_wanted & ~is_due)

    def _rank(self, m: Module, line: Timeline) -> None:
        """Stages 0 to 3."""
        flow = line.at(0, "flow")
        priority = read_lagging(m, "priorities", self.priority_write, flow)
        own = read_lagging(m, "levels", self.level_write, flow)
        default = registered(m, level_of(self.default_cost), "default_level")
        line.put(2, priority=priority, common_round=self.rounds[priority])
        line.put(2, turn=read_unwritten(m, "rounds", self.round_write, flow))
        line.put(2, paced=Mux(own == FOLLOWS_DEFAULT, default, own))

        level, common = line.at(3, "paced"), line.at(3, "common_round")
        turn = line.at(3, "turn")
        is_in_round = named(m, turn.round == common, "is_in_round")
        is_owed = line.at(3, "is_new") | ~is_in_round
        unpaced = Mux(is_owed, Level.NEWLY_ACTIVE, Level.THIS_ROUND)
        # Waits for the pacer itself are short, and least for all if slow flows just take turns.
        paced = Mux(~self.is_metered & (level < Level.UP_TO_8G), Level.UP_TO_8G, level)
        # A large quantum takes long, so a flow that uses all of each must not go before the rest.
        is_greedy = self.is_metered & turn.is_weighted & is_in_round
        level = named(m, Mux((level == Level.THIS_ROUND) | is_greedy, unpaced, paced), "level")
        is_spent = named(m, (turn.round - common)[:ROUND_BITS] == 1, "is_spent")
        place = Mux(is_spent, ~common[0], Mux(level == Level.THIS_ROUND, common[0], level))
        line.put(3, rank=RANK(Cat(Mux(is_spent, Level.NEXT_ROUND, level), line.at(3, "priority"))))
        line.put(3, list=Cat(place, line.at(3, "priority")))

    def _recall(self, m: Module, line: Timeline, is_empty: Any) -> Signal:
        is_recalling, is_owed = Signal(), Signal()
        rest = Signal(range(_DEPARTURES_BETWEEN_RECALLS + 1), init=_DEPARTURES_BETWEEN_RECALLS)
        write = self.priority_write
        old = read_lagging(m, "old_priorities", registered(m, write, "old_write"), write.flow)
        new = delayed(m, write, 2, "new_priority")
        # By then a ticket that was ranked too soon to see it is counted.
        was_swept = delayed(m, self.sweep.valid, 3, "was_swept")
        is_changed = registered(m, new.valid & ~was_swept & (new.entry != old), "priority_changed")
        m.d.sync += is_owed.eq((is_changed | is_owed & ~is_recalling) & ~is_empty)
        is_drained = is_empty & ~any_of(line.at(stage, "valid") for stage in range(3))
        m.d.sync += is_recalling.eq(Mux(is_recalling, ~is_drained, is_owed & rest[-1]))
        with m.If(is_recalling):
            m.d.sync += rest.eq(0)
        with m.Elif(self.departed & ~rest[-1]):
            m.d.sync += rest.eq(rest + 1)
        return is_recalling

    def _find_best(self, m: Module, line: Timeline, lists: ReadyLists, is_recalling: Any) -> None:
        m.submodules.in_flight = in_flight = BestInFlight()
        passes, waiting = line.at(4, "passes"), lists.waiting
        pushed = Cat(passes | lists.picked, Mux(passes, line.at(4, "rank"), waiting.rank))
        m.d.sync += [in_flight.pushed.eq(pushed), in_flight.popped.eq(self.run_entered)]
        listed = registered(m, waiting, "best_listed")
        issued = in_flight.best
        is_listed = ~issued.valid | listed.valid & outranks(listed.rank, issued.rank)
        m.d.sync += self.best.eq(Mux(is_recalling, -1, Mux(is_listed, listed, issued)))
