"""Records what ``Commit`` did, and retires or returns the flow's ticket."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ...defs.pacer.settings import TIME_BITS
from ..lib.logic import any_of, named
from ..lib.timeline import Timeline
from .layouts import EXTRA_BITS, Layouts
from .tables import read_fresh

_NEAR_BITS = 6
"""A wait of under 64 cycles is too short for the way through the wheel."""


class Settle(wiring.Component):
    """A pipeline that never stalls. A ticket is far if its wait has more than ``reach_bits``."""

    now: Signal
    sweep: Any
    outcome: Any
    arrivals_write: Any
    undecided: Any
    progress_write: Any
    departures_write: Any
    freed: Any
    returned: Any

    def __init__(self, layouts: Layouts, reach_bits: int) -> None:
        self.layouts = layouts
        self.reach_bits = reach_bits
        super().__init__(
            {
                "now": In(TIME_BITS),
                "sweep": In(layouts.flow_event),
                "outcome": In(layouts.outcome),
                "arrivals_write": In(layouts.write(layouts.arrivals)),
                "undecided": In(data.ArrayLayout(layouts.flow_event, 2)),
                "progress_write": Out(layouts.write(layouts.progress)),
                "departures_write": Out(layouts.write(layouts.departures)),
                "freed": Out(layouts.freed),
                "returned": Out(layouts.returned),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        outcome, cargo, clears = self.outcome, self.outcome.cargo, self.sweep.valid
        line = Timeline(m)
        line.put(0, reset=True, departed=outcome.departed, closed=outcome.closed, clears=clears)
        line.put(0, flow=Mux(clears, self.sweep.flow, cargo.descriptor.flow))
        line.put(0, head=Mux(clears, self.sweep.flow, cargo.next))
        line.put(0, count=Mux(clears, 0, cargo.position + outcome.departed)[: len(cargo.position)])
        line.put(0, fraction=Mux(clears, 0, cargo.fraction), is_brief=cargo.is_brief)
        # Half the range of time away is long ago, so a flow begins with its whole burst.
        long_ago = Cat(self.now[:-1], ~self.now[-1])
        line.put(0, start=Mux(clears, long_ago, (self.now + ~outcome.lateness)[:TIME_BITS]))
        m.d.comb += [self.freed.valid.eq(outcome.departed), self.freed.node.eq(cargo.node)]

        progress = self.progress_write
        m.d.comb += progress.valid.eq(line.at(1, "departed") | line.at(1, "clears"))
        m.d.comb += progress.flow.eq(line.at(1, "flow"))
        for name, _ in self.layouts.progress:
            m.d.comb += progress.entry[name].eq(line.at(1, name))

        is_due = ~outcome.lateness[-1]
        line.put(0, is_due=is_due, is_near=is_due | outcome.lateness[_NEAR_BITS:].all())
        line.put(0, in_reach=is_due | outcome.lateness[self.reach_bits :].all())
        self._size_next_run(m, line)
        self._retire_or_return(m, line)
        return m

    def _size_next_run(self, m: Module, line: Timeline) -> None:
        """A fast flow gets as many slots as it just used, and twice that if it is still behind."""
        most = (1 << EXTRA_BITS) - 1
        used, has_sent = Signal(EXTRA_BITS), Signal()  # `used` leaves out the first departure
        was_brief = Signal()
        with m.If(self.outcome.departed):
            m.d.sync += was_brief.eq(self.outcome.cargo.is_brief)
            m.d.sync += [used.eq(Mux(has_sent, used + (used != most), 0)), has_sent.eq(1)]
        with m.Elif(~has_sent):
            m.d.sync += was_brief.eq(0)
        with m.If(self.outcome.closed):
            m.d.sync += has_sent.eq(0)
        doubled = Mux(used[-1], most, Cat(Const(1), used[:-1]))
        line.put(1, extra=Mux(was_brief, Mux(line.at(1, "is_due"), doubled, used), 0))

    def _retire_or_return(self, m: Module, line: Timeline) -> None:
        arrivals = read_fresh(m, "arrivals", self.arrivals_write, line.at(0, "flow"))
        # If the intake could miss a retirement, keep the ticket: a needless one only costs a slot.
        races = (other.valid & (other.flow == line.at(1, "flow")) for other in self.undecided)
        line.put(1, may_retire=line.at(1, "closed") & ~any_of(races))
        has_no_work = arrivals.paused | (arrivals.count == line.at(2, "count"))
        retires = named(m, line.at(2, "may_retire") & has_no_work, "retires")

        closed, clears, write = line.at(2, "closed"), line.at(2, "clears"), self.departures_write
        m.d.comb += [
            write.valid.eq(line.at(2, "departed") | closed | clears),
            write.flow.eq(line.at(2, "flow")),
            write.entry.count.eq(line.at(2, "count")),
            write.entry.retired.eq(~clears & (arrivals.rung == retires)),
        ]
        returns, is_near, in_reach = (
            closed & ~retires,
            line.at(2, "is_near"),
            line.at(2, "in_reach"),
        )
        m.d.sync += [
            self.returned.is_near.eq(returns & is_near),
            self.returned.is_mid.eq(returns & ~is_near & in_reach),
            self.returned.is_far.eq(returns & ~in_reach),
        ]
        for name, _ in self.layouts.timed_ticket:
            m.d.comb += self.returned.ticket[name].eq(line.at(3, name))
