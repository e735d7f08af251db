"""Records what ``Commit`` did, and retires or returns the flow's ticket."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream

from ...defs.ethernet import MIN_FRAME_BYTES, OVERHEAD_BYTES
from ...defs.pacer.cost import COARSE_FRACTION_BITS, MANTISSA_BITS
from ...defs.pacer.settings import TIME_BITS
from ..lib.logic import any_of, named
from ..lib.ports import Component, In, Out
from ..lib.timeline import Timeline
from .layouts import (
    DRAIN_FRACTION_BITS,
    FORECAST,
    FORECAST_TIME_BITS,
    PACE,
    PLENTY,
    ROUND_BITS,
    ROUNDS,
    RUN_NUMBER_BITS,
    SHARE,
    SHORT_TIME_BITS,
    TURN,
    WAIT_BITS,
    Layouts,
    Tier,
)
from .rescale import QUEUE_DEPTH
from .tables import read_fresh

_NEAR_BITS = 6
"""A wait of under 64 cycles is too short for the way through the wheel, or through the rescaler."""
_RUNS_IN_FLIGHT_BITS = 5
_RESCALING_BITS = 5
"""The rescaler takes about 32 cycles for each request ahead."""
_CYCLE_A_BYTE = 1 << MANTISSA_BITS | 1 << COARSE_FRACTION_BITS


class Writeback(Component):
    """A pipeline that never stalls. Stage 0 is the cycle of ``outcome``."""

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        self.now = In(TIME_BITS)
        self.line_time = In(TIME_BITS)
        """``Commit``'s."""
        self.is_behind = In(1)
        """The line has enough to do while a ticket goes round."""
        self.rounds = In(ROUNDS)
        """Each priority's present round."""
        self.sweep = In(layouts.flow_event)
        """The flow whose entries are to be cleared."""
        self.next_flow = In(layouts.settings.flow_bits)
        """That of the next cycle's outcome."""
        self.outcome = In(layouts.outcome)
        self.arrivals_write = In(layouts.write(layouts.arrivals))
        self.undecided = In(data.ArrayLayout(layouts.flow_event, 3))
        """Flows of which ``Intake`` is about to write."""
        self.change = In(layouts.change)
        """A run of this flow that is under way may have missed a command, so it is not parked."""
        self.runs_begun = In(RUN_NUMBER_BITS)
        """``Issue``'s count."""
        self.rescaler_level = In(range(QUEUE_DEPTH + 1))
        """Requests that wait there."""
        self.rescaled = In(stream.Signature(layouts.rescaled))
        """Taken in a cycle without a departure."""
        self.freed = Out(layouts.freed)
        """Stage 0."""
        self.progress_write = Out(layouts.write(layouts.progress))
        """Stage 1, as are the next four."""
        self.start_write = Out(layouts.write(TIME_BITS))
        self.share_write = Out(layouts.write(SHARE))
        self.round_write = Out(layouts.write(TURN))
        self.tier_write = Out(layouts.write(Tier))
        self.departures_write = Out(layouts.write(layouts.departures))
        """Stage 2."""
        self.forecast_write = Out(layouts.write(FORECAST))
        """Stage 3, as are the rest."""
        self.retired = Out(1)
        """The flow's ticket ends, or is ``returned`` to be scheduled. ``run_end`` claims."""
        self.returned = Out(layouts.returned)
        self.run_end = Out(layouts.run_end)
        self.rescales = Out(1)
        """The flow's pace has changed in its present gap; its ticket goes with ``rescale``."""
        self.rescale = Out(layouts.rescale)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        outcome, payload, clears = self.outcome, self.outcome.payload, self.sweep.valid
        line = Timeline(m)
        line.put(0, reset=True, departed=outcome.departed, closed=outcome.closed, clears=clears)
        line.put(0, flow=Mux(clears, self.sweep.flow, payload.descriptor.flow))
        line.put(0, payload=payload)
        m.d.comb += self.freed.eq(Cat(outcome.departed, payload.node))
        self._store_progress(m, line)
        paces = self._store_start(m, line)
        self._retire(m, line)
        self._forecast(m, line)
        self._claim(m, line)
        self._return(m, line, paces)
        return m

    def _store_progress(self, m: Module, line: Timeline) -> None:
        outcome, payload, clears = self.outcome, self.outcome.payload, self.sweep.valid
        has_lost = Signal()
        was_capped = has_lost | outcome.departed & outcome.is_capped
        m.d.sync += has_lost.eq(was_capped & ~outcome.closed)
        entries = {
            "count": (payload.position + outcome.departed)[: len(payload.position)],
            "fraction": payload.fraction,
            "deficit": payload.deficit,
            "round": (payload.round + (outcome.departed & payload.deficit[-1]))[:ROUND_BITS],
            "was_capped": was_capped,
            "is_weighted": payload.is_weighted,
            "tier": payload.tier.as_value(),
        }
        line.put(0, reset=False, **{name: Mux(clears, 0, value) for name, value in entries.items()})
        line.put(0, head=Mux(clears, self.sweep.flow, payload.next))

        for write in (self.progress_write, self.share_write, self.round_write, self.tier_write):
            m.d.comb += write.valid.eq(line.at(1, "departed") | line.at(1, "clears"))
            m.d.comb += write.flow.eq(line.at(1, "flow"))
        for entry in (self.progress_write.entry, self.share_write.entry, self.round_write.entry):
            m.d.comb += [entry[name].eq(line.at(1, name)) for name, _ in entry.shape()]
        m.d.comb += self.tier_write.entry.as_value().eq(line.at(1, "tier"))

    def _store_start(self, m: Module, line: Timeline) -> Any:
        """With the pace from which it follows. Gives the write of that."""
        outcome, rescaled, clears = self.outcome, self.rescaled, self.sweep.valid
        is_taken = outcome.departed | outcome.closed
        m.d.comb += rescaled.ready.eq(~is_taken)
        # Half the range of time away is long ago, so a flow begins with its whole burst.
        other = Mux(clears, Cat(self.now[:-1], ~self.now[-1]), rescaled.payload.start)
        line.put(0, start=Mux(is_taken, (self.line_time + ~outcome.lateness)[:TIME_BITS], other))
        pace = Mux(is_taken, outcome.payload.pace, Mux(clears, 0, rescaled.payload.pace))
        line.put(0, pace=PACE(pace))
        line.put(0, reset=True, stores=outcome.departed | clears | rescaled.valid & ~is_taken)
        line.put(0, owner=Mux(is_taken | clears, line.at(0, "flow"), rescaled.payload.flow))
        paces = Signal(self.layouts.write(PACE))
        for write, name in ((self.start_write, "start"), (paces, "pace")):
            m.d.comb += write.eq(Cat(line.at(1, "stores"), line.at(1, "owner"), line.at(1, name)))
        return paces

    def _retire(self, m: Module, line: Timeline) -> None:
        arrivals = read_fresh(m, "arrivals", self.arrivals_write, self.next_flow, latency=3)
        # If the intake could miss a retirement, keep the ticket: a needless one only costs a slot.
        races = (other.valid & (other.flow == line.at(1, "flow")) for other in self.undecided)
        line.put(1, may_retire=line.at(1, "closed") & ~any_of(races))
        has_no_work = arrivals.paused | (arrivals.count == line.at(2, "count"))
        retires = named(m, line.at(2, "may_retire") & has_no_work, "retires")
        line.put(2, reset=True, returns=line.at(2, "closed") & ~retires)
        line.put(2, backlog=(arrivals.count - line.at(2, "count"))[: len(arrivals.count)])

        m.d.sync += self.retired.eq(retires)
        closed, clears, write = line.at(2, "closed"), line.at(2, "clears"), self.departures_write
        m.d.comb += [
            write.valid.eq(line.at(2, "departed") | closed | clears),
            write.flow.eq(line.at(2, "flow")),
            write.entry.count.eq(line.at(2, "count")),
            write.entry.retired.eq(~clears & (arrivals.rung == retires)),
        ]

    def _forecast(self, m: Module, line: Timeline) -> None:
        drain = line.at(1, "payload").drain
        second = line.at(1, "start")[:FORECAST_TIME_BITS] + drain[DRAIN_FRACTION_BITS:]
        line.put(1, drain=drain, second=second[:FORECAST_TIME_BITS])
        line.put(1, goes_alone=line.at(1, "payload").goes_alone)
        backlog, write = line.at(3, "backlog"), self.forecast_write
        has_more = line.at(3, "returns") & backlog.any() & ~line.at(3, "goes_alone")
        m.d.comb += [
            write.valid.eq(line.at(3, "closed") | line.at(3, "clears")),
            write.flow.eq(line.at(3, "flow")),
            write.entry.more.eq(Mux(has_more, Mux(backlog > PLENTY, PLENTY, backlog - 1), 0)),
            write.entry.second.eq(line.at(3, "second")),
            write.entry.drain.eq(line.at(3, "drain")),
        ]

    def _claim(self, m: Module, line: Timeline) -> None:
        """A claim must cost the line nothing, or else be for a flow that could fill it."""
        outcome, end = self.outcome, self.run_end
        line.put(0, priority=outcome.priority, is_losing=outcome.is_capped)
        line.put(0, is_late=outcome.is_late, is_fastest=outcome.is_fastest)
        # Its own departure may have begun a round, which shows by now.
        line.put(2, common_round=self.rounds[line.at(2, "priority")])
        has_quantum = (line.at(3, "round") - line.at(3, "common_round"))[:ROUND_BITS] != 1
        line.put(0, could_go_on=~outcome.lateness[-1] & ~outcome.is_barrier)
        # A ticket that was only sent back, and has lost nothing by it, can wait its turn.
        line.put(0, is_pressed=outcome.departed | outcome.is_capped | ~outcome.may_begin_round)
        line.put(
            1,
            is_behind=self.is_behind & line.at(1, "is_pressed"),
            keeps_up=~line.at(1, "payload").drain.any(),
        )
        could_fill = line.at(3, "keeps_up") & (line.at(3, "backlog") > PLENTY)
        is_worth_it = line.at(3, "is_behind") | could_fill & ~line.at(3, "goes_alone")
        m.d.comb += [
            end.valid.eq(line.at(3, "closed")),
            end.flow.eq(line.at(3, "flow")),
            end.is_due.eq(line.at(3, "returns") & line.at(3, "could_go_on")),
            end.is_late.eq(end.is_due & line.at(3, "is_late")),
            end.claims.eq(end.is_due & is_worth_it),
            end.is_losing.eq(line.at(3, "is_losing")),
            end.is_fastest.eq(line.at(3, "is_fastest")),
            end.entitlement.eq(Cat(has_quantum, line.at(3, "priority"))),
        ]

    def _missed_command(self, m: Module, line: Timeline) -> Any:
        """Stage 2. A change stores the number of the first run that is sure to see it."""
        write, clears = Signal(self.layouts.write(RUN_NUMBER_BITS)), self.sweep.valid
        flow = Mux(clears, self.sweep.flow, self.change.flow)
        m.d.comb += write.eq(Cat(self.change.valid | clears, flow, self.runs_begun))
        next_run = Signal(RUN_NUMBER_BITS, init=1)
        m.d.sync += next_run.eq(next_run + line.at(2, "closed"))
        first_to_see = read_fresh(m, "changes", write, self.next_flow, latency=3)
        return ~(first_to_see - next_run)[_RUNS_IN_FLIGHT_BITS:RUN_NUMBER_BITS].any()

    def _return(self, m: Module, line: Timeline, paces: Any) -> None:
        # A flow that finds the rescaler full comes back, seldom enough to leave room for all.
        retry_bits = self.layouts.bucket_index_bits + 2
        line.put(1, short_start=line.at(1, "start")[:SHORT_TIME_BITS])
        line.put(1, wait=(line.at(1, "short_start") - self.now)[:SHORT_TIME_BITS])
        line.put(1, is_held=line.at(1, "payload").is_held)
        wait, before = line.at(2, "wait"), read_fresh(m, "paces", paces, self.next_flow, latency=3)
        is_past, level = wait[-1], self.rescaler_level
        # One that will be due when the line is free is as good as due now.
        is_due = line.at(2, "could_go_on")
        line.put(2, reset=True, returns_due=line.at(2, "returns") & is_due)
        line.put(2, is_near=is_due | is_past | ~wait[_NEAR_BITS:].any())
        line.put(2, has_missed=self._missed_command(m, line))
        line.put(2, in_reach=~wait[self.layouts.reach_bits :].any())
        line.put(2, is_beyond_retry=wait[retry_bits:].any())
        line.put(2, retry=(self.now + (1 << retry_bits))[:SHORT_TIME_BITS])
        has_time = wait[_RESCALING_BITS:] > level
        line.put(2, may_rescale=has_time & (level < QUEUE_DEPTH - 2))
        is_changed = (before != line.at(2, "pace")) & before.value.any() & ~line.at(2, "is_held")
        line.put(2, is_changed=is_changed, before=before)

        returns, is_changed = line.at(3, "returns"), line.at(3, "is_changed")
        is_near = line.at(3, "is_near") | line.at(3, "has_missed")
        parks = named(m, returns & ~is_near & ~(is_changed & line.at(3, "may_rescale")), "parks")
        retries = named(m, is_changed & line.at(3, "is_beyond_retry") & ~is_near, "retries")
        in_reach, returned = line.at(3, "in_reach") | is_changed, self.returned
        m.d.comb += [
            returned.valid.eq(line.at(3, "closed")),
            returned.is_due.eq(line.at(3, "returns_due")),
            returned.is_near.eq(returns & is_near),
            returned.is_mid.eq(parks & in_reach),
            returned.is_far.eq(parks & ~in_reach),
            returned.is_held.eq(line.at(3, "is_held")),
            returned.ticket.flow.eq(line.at(3, "flow")),
            returned.ticket.start.eq(Mux(retries, line.at(3, "retry"), line.at(3, "short_start"))),
            self.rescales.eq(returns & ~is_near & ~parks),
        ]
        self._ask_rescaler(m, line)

    def _ask_rescaler(self, m: Module, line: Timeline) -> None:
        """Rates and gaps have no common unit, so a change of kind begins a whole new gap."""
        length = line.at(1, "payload").descriptor.length
        line.put(1, padded=Mux(length < MIN_FRAME_BYTES, MIN_FRAME_BYTES, length))
        line.put(2, wire_bytes=line.at(2, "padded") + OVERHEAD_BYTES)
        before, after, request = line.at(3, "before"), line.at(3, "pace"), self.rescale
        m.d.comb += [request.flow.eq(line.at(3, "flow")), request.after.eq(after)]
        with m.If(before.is_gap == after.is_gap):
            m.d.comb += [request.before.eq(before), request.wait.eq(line.at(3, "wait")[:WAIT_BITS])]
        with m.Else():
            size = Mux(after.is_gap, 1 << COARSE_FRACTION_BITS, line.at(3, "wire_bytes"))
            m.d.comb += [request.before.eq(Const(_CYCLE_A_BYTE)), request.wait.eq(size)]
