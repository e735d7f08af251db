"""Reads each slot's descriptor and works out the gap that will follow it."""

from typing import Any, ClassVar

from amaranth import Cat, Const, Module, Mux, Signal

from ...defs.ethernet import OVERHEAD_BYTES
from ...defs.pacer.commands import PaceMode
from ...defs.pacer.cost import COST_BITS, FINE_FRACTION_BITS
from ...defs.pacer.settings import BURST_BITS, LENGTH_BITS, TIME_BITS
from ..lib.logic import named
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram
from ..lib.timeline import Timeline
from .cost import cycles_for
from .deficit import Deficit
from .layouts import (
    DRAIN_BITS,
    DRAIN_FRACTION_BITS,
    LONG_FRAME_BITS,
    NEAR_TIME_BITS,
    SHORT_FRAME_BITS,
    SHORT_TIME_BITS,
    TICKET_TIME_BITS,
    WAIT_BITS,
    Layouts,
    Tier,
)
from .links import Links
from .tables import read_lagging, read_unwritten

_SLOW_GAP_BITS = 9
"""A flow whose gaps are 512 cycles or more keeps its rate on one descriptor at a time."""
_BUNCH_BURST_BITS = 12
"""What waits for a stalled output leaves in a bunch. So a paced flow runs ahead of it only with a
burst of 4 KiB or more."""


class Fetch(Component):
    """A pipeline that never stalls and changes no table, so any slot may be thrown away.

    ``hold_lead`` is the fewest cycles from a slot's issue to its commitment. A flow whose hold
    ends within that time is not held. A hold's start is ``hold_offset`` cycles before its time.
    """

    LATENCY: ClassVar[int] = 9

    def __init__(self, layouts: Layouts, hold_lead: int, hold_offset: int) -> None:
        self.layouts = layouts
        self.hold_lead, self.hold_offset = hold_lead, hold_offset
        self.deficit = Deficit(layouts)
        self.now = In(TIME_BITS)
        self.default_cost = In(COST_BITS)
        """The register, as are ``line_cost`` and ``burst``."""
        self.line_cost = In(COST_BITS)
        self.burst = In(BURST_BITS)
        self.slot = In(layouts.slot)
        """Stage 0, from ``Issue``."""
        self.peek = In(layouts.flow_event)
        """A flow to be shown on ``view``, in a cycle without a slot."""
        self.node_write = In(layouts.node_write)
        """With the next five, the writes to the tables that it reads."""
        self.arrivals_write = In(layouts.write(layouts.arrivals))
        self.progress_write = In(layouts.write(layouts.progress))
        self.start_write = In(layouts.write(TIME_BITS))
        self.pace_write = In(layouts.write(layouts.pace))
        self.hold_write = In(layouts.write(layouts.hold))
        self.valid = Out(1)
        """With ``timing`` and ``payload``, ``LATENCY`` cycles after the slot."""
        self.timing = Out(layouts.timing)
        self.payload = Out(layouts.payload)
        self.view = Out(layouts.view)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        line, slot, end = Timeline(m), self.slot, self.LATENCY
        flow = named(m, Mux(self.peek.valid, self.peek.flow, slot.flow), "flow")
        line.put(0, reset=True, valid=slot.valid, peeks=self.peek.valid)
        line.put(0, flow=flow, rank=slot.rank, first=slot.first, is_probe=slot.is_probe)
        line.put(0, yields=slot.last, is_claimant=slot.is_claimant)
        # Only a run's first slot uses its progress, which was stored before its ticket was made.
        progress = read_unwritten(m, "progress", self.progress_write, flow)
        line.put(2, fraction_before=progress.fraction)
        self._walk(m, line, progress, read_lagging(m, "arrivals", self.arrivals_write, flow))
        self._gap(m, line, read_lagging(m, "paces", self.pace_write, flow))
        start = read_unwritten(m, "starts", self.start_write, flow)
        self._start(m, line, start, read_lagging(m, "holds", self.hold_write, flow))
        self._own_time(m, line)
        self._charge(m, line, flow)
        self._line_time(m, line)
        self._forecast(line)

        m.d.comb += self.valid.eq(line.at(end, "valid"))
        for target in (self.timing, self.payload, self.payload.descriptor, self.view):
            for name, _ in target.shape():
                if name != "descriptor":
                    m.d.comb += target[name].eq(line.at(end, name))
        return m

    def _walk(self, m: Module, line: Timeline, progress: Any, arrivals: Any) -> None:
        """Stages 2 to 5: follow the flow's list, one node a cycle."""
        valid, first, write = line.at(2, "valid"), line.at(2, "first"), self.node_write
        m.submodules.links = links = Links(self.layouts)
        m.submodules.frames = frames = Ram(self.layouts.frame, self.layouts.nodes)
        m.d.comb += [
            *(links.node_write.eq(write), links.head.eq(progress.head)),
            *(links.steps.eq(valid), links.first.eq(first)),
            *(frames.write_enable.eq(write.valid), frames.write_address.eq(write.address)),
            *(frames.write_data.eq(write.frame), frames.read_address.eq(links.node)),
        ]
        line.put(3, node=links.node)
        line.put(4, next=links.next)
        line.put(4, frame=frames.read_data)
        frame = line.at(5, "frame")
        line.put(5, wire_bytes=frame.wire_bytes, tag=frame.tag, time=frame.time)
        length = Mux(frame.is_padded, frame.short_length, frame.wire_bytes - OVERHEAD_BYTES)
        line.put(5, length=length[:LENGTH_BITS])

        following = Signal(self.layouts.count_bits, reset_less=True)
        position = named(m, Mux(first, progress.count, following), "position")
        with m.If(valid):
            m.d.sync += following.eq(position + 1)
        line.put(2, position=position, paused=arrivals.paused, arrived=arrivals.count)
        line.put(2, backlog=(arrivals.count - progress.count)[: len(following)])
        line.put(3, is_empty=line.at(3, "position") == line.at(3, "arrived"))

    def _start(self, m: Module, line: Timeline, start: Any, hold: Any) -> None:
        """Stages 2 to 4: when the run may begin, as a short time."""
        # A hold is stored like a start: as the cycle before that in which it lets a slot commit.
        soonest = Signal(TIME_BITS, reset_less=True)
        m.d.sync += soonest.eq(self.now + (self.hold_lead - 2))
        line.put(2, stored_start=start[:SHORT_TIME_BITS])
        line.put(2, has_hold=hold.is_set, hold=hold.start[:SHORT_TIME_BITS])
        line.put(2, start_age=(self.now - start)[WAIT_BITS:TIME_BITS])
        line.put(2, hold_age=(soonest - hold.start)[WAIT_BITS:TIME_BITS])

        # No wait is as long as 2**32 cycles, so a time further off than that is in the past.
        start_age = line.at(3, "start_age")
        line.put(3, is_recent=start_age.all() | ~start_age.any())
        line.put(3, awaits_hold=line.at(3, "has_hold") & line.at(3, "hold_age").all())
        long_ago = Cat(self.now[:WAIT_BITS], (self.now[WAIT_BITS:] - 1))[:SHORT_TIME_BITS]
        has_gap = line.at(4, "is_recent") & line.at(4, "is_paced")
        own_start = Mux(has_gap, line.at(4, "stored_start"), long_ago)
        line.put(4, flow_start=Mux(line.at(4, "awaits_hold"), line.at(4, "hold"), own_start))

    def _own_time(self, m: Module, line: Timeline) -> None:
        """Stages 5 to 7: a descriptor's time is a hold that it brings with it."""
        start, is_held = line.at(7, "flow_start"), line.at(7, "awaits_hold")
        has_frame = ~line.at(7, "is_empty")
        if self.layouts.settings.timed:
            line.put(5, ahead=(line.at(5, "time") - self.now)[:TIME_BITS])
            line.put(5, own_start=(line.at(5, "time") - self.hold_offset)[:SHORT_TIME_BITS])
            ahead = line.at(6, "ahead")
            line.put(5, has_time=line.at(5, "time").any())
            line.put(
                6,
                is_future=line.at(6, "has_time") & ~ahead[-1],
                is_near=~ahead[NEAR_TIME_BITS:].any(),
            )
            line.put(6, is_just_past=ahead[NEAR_TIME_BITS:].all())
            # A ticket cannot wait for longer than this, so it comes back to look again.
            line.put(6, is_beyond=ahead[WAIT_BITS - 1 :].any())
            line.put(6, horizon=(self.now + (1 << WAIT_BITS - 2))[:SHORT_TIME_BITS])
            is_future, is_near = has_frame & line.at(7, "is_future"), line.at(7, "is_near")
            own_start = line.at(7, "own_start")
            waits = named(m, is_future & ~is_near & ~is_held, "waits")
            start = Mux(
                waits, Mux(line.at(7, "is_beyond"), line.at(7, "horizon"), own_start), start
            )
            is_held |= waits
            line.put(7, release=Cat(own_start[: TICKET_TIME_BITS - 1], has_frame & is_near))
            line.put(7, is_punctual=is_future | line.at(7, "is_just_past"))
        else:
            line.put(7, release=Const(0, 0), is_punctual=Const(0))
        line.put(7, start=start, is_held=is_held, has_start=is_held | line.at(7, "first"))
        is_stopped = line.at(7, "paused") | line.at(7, "is_probe")
        line.put(7, is_barrier=is_held | ~has_frame | is_stopped)

    def _gap(self, m: Module, line: Timeline, pace: Any) -> None:
        """Stages 2 to 8: whole cycles to the next packet, with the fraction carried along."""
        line.put(2, value=Mux(pace.mode == PaceMode.DEFAULT, self.default_cost, pace.value))
        line.put(2, mode=pace.mode, is_gap=pace.mode == PaceMode.GAP)
        line.put(3, is_paced=line.at(3, "value").any())
        line.put(4, cost=Mux(line.at(4, "is_gap"), 0, line.at(4, "value")))
        gap = cycles_for(m, line.at(5, "wire_bytes"), line.at(5, "cost"), "gap")
        credit = cycles_for(m, self.burst, line.at(5, "cost"), "credit")
        line.put(7, credit=credit[FINE_FRACTION_BITS:])
        line.put(7, pace=Cat(line.at(7, "value"), line.at(7, "is_gap")))
        line.put(7, gap=Mux(line.at(7, "is_gap"), line.at(7, "value"), gap[FINE_FRACTION_BITS:]))
        line.put(7, gap_fraction=gap[FINE_FRACTION_BITS - DRAIN_FRACTION_BITS : FINE_FRACTION_BITS])

        total = Signal(FINE_FRACTION_BITS + 1, reset_less=True)
        with m.If(line.at(7, "valid")):
            before = Mux(line.at(7, "first"), line.at(7, "fraction_before"), total[:-1])
            m.d.sync += total.eq(before + gap[:FINE_FRACTION_BITS])
        line.put(8, fraction=total[:-1], carry=total[-1])

    def _charge(self, m: Module, line: Timeline, flow: Any) -> None:
        """Slots past the end of a list hold junk, which must not enlarge the quantum."""
        is_past_end = Signal()
        is_real = ~line.at(4, "is_empty") & (line.at(4, "first") | ~is_past_end)
        with m.If(line.at(4, "valid")):
            m.d.sync += is_past_end.eq(~is_real)
        line.put(4, is_real=is_real)
        m.submodules.deficit = deficit = self.deficit
        m.d.comb += [
            *(deficit.slot.eq(self.slot), deficit.slot.flow.eq(flow)),
            deficit.line_cost.eq(self.line_cost),
            deficit.wire_bytes.eq(line.at(5, "wire_bytes")),
            deficit.has_frame.eq(line.at(5, "valid") & line.at(5, "is_real")),
        ]
        line.put(2, weight=deficit.weight)
        line.put(9, is_spent=deficit.is_spent, round=deficit.round, deficit=deficit.deficit)
        line.put(9, ends_quantum=deficit.deficit[-1])

    def _line_time(self, m: Module, line: Timeline) -> None:
        """Stages 5 to 8: how long the packet keeps the line, which is a cycle at least."""
        time = cycles_for(m, line.at(5, "wire_bytes"), self.line_cost, "line_time")
        whole = time[FINE_FRACTION_BITS:]
        line.put(7, line_time=time, is_brief=~whole.any(), is_long=whole[LONG_FRAME_BITS:].any())
        line.put(7, rough_shift=whole - line.at(7, "gap"))

        time, is_brief = line.at(8, "line_time"), line.at(8, "is_brief")
        fraction, whole = time[:FINE_FRACTION_BITS], time[FINE_FRACTION_BITS:]
        line.put(8, line_cycles=whole | is_brief)
        line.put(8, line_debt=Mux(is_brief, 0, Cat(fraction, (whole - 1)[:WAIT_BITS])))
        correction = named(m, is_brief - line.at(8, "carry"), "correction")
        line.put(8, shift=line.at(8, "rough_shift") + correction)
        line.put(8, capped=line.at(8, "rough_shift") + line.at(8, "credit") + correction)
        # With time for a round trip, fetch afresh, so that a pause is not many frames late.
        line.put(8, last=line.at(8, "yields") | line.at(8, "is_long"))

    def _forecast(self, line: Timeline) -> None:
        """Stages 8 and 9: what the flow will need next, of the pool and of ``Issue``."""
        gap, time = line.at(8, "gap"), line.at(8, "line_time")
        on_line = time[FINE_FRACTION_BITS - DRAIN_FRACTION_BITS : FINE_FRACTION_BITS + DRAIN_BITS]
        on_line = Mux(line.at(8, "is_brief"), 1 << DRAIN_FRACTION_BITS, on_line)
        line.put(8, spare=Cat(line.at(8, "gap_fraction"), gap[:DRAIN_BITS]) + 1 - on_line)
        line.put(8, is_sparse=gap[DRAIN_BITS:].any() | line.at(8, "is_punctual"))
        line.put(8, has_credit=line.at(8, "credit").any())
        has_burst = self.burst[_BUNCH_BURST_BITS:].any() & ~line.at(8, "is_gap")
        is_short = ~line.at(8, "length")[SHORT_FRAME_BITS:].any()
        line.put(8, runs_ahead=is_short & (has_burst | ~line.at(8, "is_paced")))
        spare = line.at(9, "spare")
        line.put(9, drain=Mux(spare < 0, 0, spare))
        must_wait = ~line.at(9, "has_credit") & (spare >= 0)
        line.put(9, goes_alone=line.at(9, "is_sparse") | line.at(9, "is_long") | must_wait)

        line.put(7, is_weighted=line.at(7, "weight")[1:].any())
        line.put(7, is_chosen=line.at(7, "rank").priority.any() | line.at(7, "is_weighted"))
        tier = Mux(line.at(8, "is_paced") | line.at(8, "is_chosen"), Tier.FAVOURED, Tier.ORDINARY)
        line.put(8, tier=Mux(gap[_SLOW_GAP_BITS:].any(), Tier.SLOW, tier))
