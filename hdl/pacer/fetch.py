"""Reads each slot's descriptor and works out the gap that will follow it."""

from typing import Any, ClassVar

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...defs.ethernet import OVERHEAD_BYTES, wire_bytes
from ...defs.pacer.cost import COST_BITS, FINE_FRACTION_BITS
from ...defs.pacer.settings import BURST_BITS, LENGTH_BITS, TIME_BITS
from ..lib.logic import named
from ..lib.ram import Ram
from ..lib.timeline import Timeline
from .cost import cycles_for
from .layouts import SHORT_TIME_BITS, WAIT_BITS, Layouts, Mode
from .tables import read_lagging, read_unwritten

_BRIEF_GAP_BITS = 5
_BRIEF_LINE_TIME_BITS = 4


class Fetch(wiring.Component):
    """A pipeline that never stalls and changes no table, so any slot may be thrown away.

    ``hold_lead`` is the fewest cycles from a slot's issue to its commitment. A flow whose hold
    ends within that time is not held.
    """

    LATENCY: ClassVar[int] = 9

    now: Signal
    default_cost: Signal
    line_cost: Signal
    burst: Signal
    slot: Any
    node_write: Any
    arrivals_write: Any
    progress_write: Any
    pace_write: Any
    hold_write: Any
    valid: Signal
    timing: Any
    cargo: Any

    def __init__(self, layouts: Layouts, hold_lead: int) -> None:
        self.layouts = layouts
        self.hold_lead = hold_lead
        super().__init__(
            {
                "now": In(TIME_BITS),
                "default_cost": In(COST_BITS),
                "line_cost": In(COST_BITS),
                "burst": In(BURST_BITS),
                "slot": In(layouts.slot),
                "node_write": In(layouts.node_write),
                "arrivals_write": In(layouts.write(layouts.arrivals)),
                "progress_write": In(layouts.write(layouts.progress)),
                "pace_write": In(layouts.write(layouts.pace)),
                "hold_write": In(layouts.write(layouts.hold)),
                "valid": Out(1),
                "timing": Out(layouts.timing),
                "cargo": Out(layouts.cargo),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        line, flow, end = Timeline(m), self.slot.flow, self.LATENCY
        line.put(0, reset=True, valid=self.slot.valid)
        line.put(0, flow=flow, first=self.slot.first, last=self.slot.last)
        # Only a run's first slot uses its progress, which was stored before its ticket was made.
        progress = read_unwritten(m, "progress", self.progress_write, flow)
        line.put(2, fraction_before=progress.fraction)
        self._walk(m, line, progress, read_lagging(m, "arrivals", self.arrivals_write, flow))
        self._start(m, line, progress, read_lagging(m, "holds", self.hold_write, flow))
        self._gap(m, line, read_lagging(m, "paces", self.pace_write, flow))
        self._line_time(m, line)

        m.d.comb += self.valid.eq(line.at(end, "valid"))
        for target in (self.timing, self.cargo, self.cargo.descriptor):
            for name, _ in target.shape():
                if name != "descriptor":
                    m.d.comb += target[name].eq(line.at(end, name))
        return m

    def _walk(self, m: Module, line: Timeline, progress: Any, arrivals: Any) -> None:
        """Stages 2 to 5: follow the flow's list, one node a cycle."""
        valid, first, write = line.at(2, "valid"), line.at(2, "first"), self.node_write
        m.submodules.links = links = Ram(write.next.shape(), self.layouts.nodes, no_uram=True)
        m.submodules.frames = frames = Ram(self.layouts.frame, self.layouts.nodes)
        for ram, entry in ((links, write.next), (frames, write.frame)):
            m.d.comb += [ram.write_enable.eq(write.valid), ram.write_address.eq(write.address)]
            m.d.comb += ram.write_data.eq(entry)
        node = named(m, Mux(first, progress.head, links.read_data), "node")
        m.d.comb += [links.read_enable.eq(valid), links.read_address.eq(node)]
        line.put(2, node=node)
        line.put(3, next=links.read_data)
        m.d.comb += frames.read_address.eq(line.at(3, "node"))  # late, to spare the loop its load
        frame, least = frames.read_data, Const(wire_bytes(0))
        low, high = frame.unpadded_bytes[: len(least)], frame.unpadded_bytes[len(least) :]
        line.put(4, wire_bytes=Cat(Mux(frame.is_padded, least, low), high))
        line.put(4, unpadded_bytes=frame.unpadded_bytes, tag=frame.tag)
        line.put(5, length=(line.at(5, "unpadded_bytes") - OVERHEAD_BYTES)[:LENGTH_BITS])

        following = Signal(self.layouts.count_bits, reset_less=True)
        position = named(m, Mux(first, progress.count, following), "position")
        with m.If(valid):
            m.d.sync += following.eq(position + 1)
        line.put(2, position=position, paused=arrivals.paused)
        line.put(2, arrived=arrivals.count)
        line.put(3, is_empty=line.at(3, "position") == line.at(3, "arrived"))

    def _start(self, m: Module, line: Timeline, progress: Any, hold: Any) -> None:
        """Stages 2 to 4: when the run may begin, as a short time."""
        # A hold is stored like a start: as the cycle before that in which it lets a slot commit.
        soonest = Signal(TIME_BITS, reset_less=True)
        m.d.sync += soonest.eq(self.now + (self.hold_lead - 2))
        line.put(
            2,
            stored_start=progress.start[:SHORT_TIME_BITS],
            has_hold=hold.is_set,
            hold=hold.start[:SHORT_TIME_BITS],
        )
        line.put(2, start_age=(self.now - progress.start)[WAIT_BITS:TIME_BITS])
        line.put(2, hold_age=(soonest - hold.start)[WAIT_BITS:TIME_BITS])

        # No wait is as long as 2**32 cycles, so a time further off than that is in the past.
        start_age = line.at(3, "start_age")
        line.put(3, is_recent=start_age.all() | ~start_age.any())
        line.put(3, is_held=line.at(3, "has_hold") & line.at(3, "hold_age").all())
        long_ago = Cat(self.now[:WAIT_BITS], (self.now[WAIT_BITS:] - 1))[:SHORT_TIME_BITS]
        is_held = line.at(4, "is_held")
        own_start = Mux(line.at(4, "is_recent"), line.at(4, "stored_start"), long_ago)
        line.put(4, start=Mux(is_held, line.at(4, "hold"), own_start))
        line.put(4, has_start=is_held | line.at(4, "first"))
        line.put(4, is_barrier=is_held | line.at(4, "is_empty") | line.at(4, "paused"))

    def _gap(self, m: Module, line: Timeline, pace: Any) -> None:
        """Stages 2 to 8: whole cycles to the next packet, with the fraction carried along."""
        line.put(2, value=Mux(pace.mode == Mode.DEFAULT, self.default_cost, pace.value))
        line.put(2, is_gap=pace.mode == Mode.GAP)
        line.put(4, cost=Mux(line.at(4, "is_gap"), 0, line.at(4, "value")))
        gap = cycles_for(m, line.at(5, "wire_bytes"), line.at(5, "cost"), "gap")
        credit = cycles_for(m, self.burst, line.at(5, "cost"), "credit")
        line.put(7, credit=credit[FINE_FRACTION_BITS:])
        whole = Mux(line.at(7, "is_gap"), line.at(7, "value"), gap[FINE_FRACTION_BITS:])

        total = Signal(FINE_FRACTION_BITS + 1, reset_less=True)
        fraction, carry = total[:-1], total[-1]
        with m.If(line.at(7, "valid")):
            before = Mux(line.at(7, "first"), line.at(7, "fraction_before"), fraction)
            m.d.sync += total.eq(before + gap[:FINE_FRACTION_BITS])
        line.put(8, fraction=fraction)
        line.put(7, minus_whole=-whole)

        minus_whole = line.at(8, "minus_whole")
        line.put(8, shift=minus_whole + ~carry)
        line.put(8, capped=minus_whole + line.at(8, "credit") + ~carry)
        line.put(8, has_brief_gap=minus_whole[_BRIEF_GAP_BITS:].all() | ~minus_whole[-1])

    def _line_time(self, m: Module, line: Timeline) -> None:
        """Stages 5 to 9: how much longer than one cycle the packet keeps the line."""
        line.put(7, line_time=cycles_for(m, line.at(5, "wire_bytes"), self.line_cost, "line_time"))
        fraction = line.at(8, "line_time")[:FINE_FRACTION_BITS]
        whole = line.at(8, "line_time")[FINE_FRACTION_BITS:]
        line.put(8, line_debt=Mux(whole == 0, Const(0), Cat(fraction, whole - 1)))
        # With time for a round trip, fetch afresh, so that a pause is not many frames late.
        line.put(8, last=line.at(8, "last") | whole[_BRIEF_GAP_BITS:].any())
        line.put(8, is_brief=line.at(8, "has_brief_gap") & ~whole[_BRIEF_LINE_TIME_BITS:].any())
