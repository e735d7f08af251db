"""Keeps each waiting flow's one ticket, and releases it on the cycle on which it is needed."""

from typing import Any, ClassVar

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring

from ..lib.logic import is_before, named, registered, struct
from ..lib.ports import Component, In, Out
from ..lib.streams import Fifo, fired
from ..lib.timeline import Timeline
from . import sorter as sorting
from .far import FarQueue
from .layouts import ALARM, BUCKET_BITS, SHORT_TIME_BITS, TICKET_TIME_BITS, Layouts
from .tables import read_lagging
from .wheel import Wheel

_FAR_STARVED_CYCLES = 16
_WAKES, _CHANGES_UNDER_WAY = 16, 10


class Scheduler(Component):
    """Far queue, then wheel, then sorter; a ticket enters at the tier that suits its wait.

    Every queue can hold all the tickets that there are, so nothing here stalls ``returned``.
    """

    LOOKAHEAD: ClassVar[int] = 23
    """Time for the wheel to find a list and hand its first tickets to the sorter."""

    def __init__(self, layouts: Layouts, lead: int) -> None:
        self.layouts = layouts
        self.lead = lead
        flows = stream.Signature(layouts.settings.flow_bits)
        self.now = In(SHORT_TIME_BITS)
        self.sweep = In(layouts.flow_event)
        """The flow whose entries are to be cleared."""
        self.returned = In(layouts.returned)
        """The end of a run: its ticket, unless that was retired or went to the rescaler."""
        self.takes_returned = In(1)
        """The arbiter has taken it already."""
        self.change = In(layouts.change)
        """If this flow's ticket is parked, it is released."""
        self.has_room = Out(1)
        """For more changes."""
        self.resumed = In(flows)
        """Flows whose tickets come back from the rescaler."""
        self.due = Out(flows)
        """A flow, ``lead`` cycles before its start."""
        self.wants_gap = Out(1)
        """Asks for a cycle in which no ticket is returned."""
        self.is_busy = Out(1)
        self.alarms = Out(data.ArrayLayout(ALARM, 2))
        """They ring ``lead`` and ``LOOKAHEAD`` cycles after the scheduler must run."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layouts, returned, line = self.layouts, self.returned, Timeline(m)
        m.submodules.near = near = Fifo(layouts.near_ticket, layouts.flows, block_ram=True)
        m.submodules.wheel = wheel = Wheel(layouts)
        m.submodules.far = far = FarQueue(layouts)
        wiring.connect(m, wiring.flipped(self.resumed), far.resumed)
        wiring.connect(m, self._wake(m, line), far.wakes)

        ahead = Signal(SHORT_TIME_BITS, reset_less=True)
        m.d.sync += ahead.eq(self.now + (1 + self.lead + self.LOOKAHEAD))
        m.d.comb += [
            near.i.valid.eq(returned.is_near & ~self.takes_returned),
            *(near.i.payload.eq(returned.ticket), near.i.payload.is_due.eq(returned.is_due)),
            *(far.now.eq(self.now), far.ahead.eq(ahead), far.sweep.eq(self.sweep)),
            *(far.valid.eq(returned.is_far), far.ticket.eq(returned.ticket)),
            far.o.ready.eq(~returned.is_mid & wheel.may_evict),
            *(wheel.now.eq(ahead), wheel.sweep.eq(self.sweep)),
            *(self.alarms[0].eq(wheel.alarm), self.alarms[1].eq(far.alarm)),
        ]
        m.d.sync += wheel.valid.eq(returned.is_mid | fired(far.o))
        request = Mux(returned.is_mid, Cat(Const(0, 1), returned.ticket), far.o.payload)
        m.d.comb += wheel.request.eq(registered(m, request, "wheel_request", reset=False))

        # Returned tickets never wait, so at full load the others must ask Commit for a free cycle.
        far_waited = Signal(range(_FAR_STARVED_CYCLES))
        m.d.sync += far_waited.eq(Mux(far.is_blocked & wheel.may_evict, far_waited + 1, 0))
        m.d.comb += self.wants_gap.eq(far_waited.all() | wheel.is_starved)

        is_sorting = self._sort(m, line, near.o, wheel.o)
        m.d.sync += self.is_busy.eq(is_sorting | wheel.is_busy | far.is_busy)
        return m

    def _wake(self, m: Module, line: Timeline) -> stream.Interface:
        """The tickets that a change finds parked, with the starts at which they are."""
        layouts, returned, clears = self.layouts, self.returned, self.sweep.valid
        place = struct(is_parked=1, is_held=1, bucket=SHORT_TIME_BITS - BUCKET_BITS)
        write = Signal(layouts.write(place))
        m.d.comb += [
            write.valid.eq(returned.valid | clears),
            write.flow.eq(Mux(clears, self.sweep.flow, returned.ticket.flow)),
            write.entry.is_parked.eq(returned.is_mid | returned.is_far),
            write.entry.is_held.eq(returned.is_held),
            write.entry.bucket.eq(returned.ticket.start[BUCKET_BITS:]),
        ]
        # A cycle late, so that a run which ended too soon to see the change is in the table.
        line.put(0, reset=True, changes=self.change.valid)
        line.put(0, changed=self.change.flow, is_hold=self.change.is_hold)
        found = read_lagging(m, "places", write, line.at(1, "changed"))
        matters = found.is_parked & (found.is_held | ~line.at(3, "is_hold"))
        is_ahead = is_before(self.now[BUCKET_BITS:], found.bucket)
        line.put(3, reset=True, wakes=line.at(3, "changes") & matters & is_ahead)
        line.put(3, bucket=found.bucket)

        m.submodules.wakes = wakes = Fifo(layouts.parked, _WAKES)
        m.d.comb += [
            wakes.i.valid.eq(line.at(4, "wakes")),
            wakes.i.payload.flow.eq(line.at(4, "changed")),
            wakes.i.payload.start[BUCKET_BITS:].eq(line.at(4, "bucket")),
        ]
        m.d.sync += self.has_room.eq(wakes.level < _WAKES - _CHANGES_UNDER_WAY)
        return wakes.o

    def _sort(
        self, m: Module, line: Timeline, near: stream.Interface, wheel: stream.Interface
    ) -> Any:
        """Feeds the sorter from the two sources in turn. Gives whether anything is under way."""
        m.submodules.sorter = sorter = sorting.Sorter(self.layouts)
        wiring.connect(m, sorter.o, wiring.flipped(self.due))
        has_room, occupied = Signal(init=1), Signal(range(sorting.DEPTH + 1))
        takes = named(m, has_room & (near.valid | wheel.valid), "takes")
        popped = registered(m, fired(sorter.o), "popped")
        with m.If(takes & ~popped):
            m.d.sync += [occupied.eq(occupied + 1), has_room.eq(occupied != sorting.DEPTH - 1)]
        with m.Elif(popped & ~takes):
            m.d.sync += [occupied.eq(occupied - 1), has_room.eq(1)]

        was_near = Signal()
        is_near = named(m, near.valid & ~(wheel.valid & was_near), "is_near")
        m.d.comb += [near.ready.eq(has_room & is_near), wheel.ready.eq(has_room & ~is_near)]
        with m.If(takes):
            m.d.sync += was_near.eq(is_near)
        chosen = self.layouts.near_ticket(Mux(is_near, near.payload, wheel.payload))
        line.put(0, reset=True, valid=takes)
        line.put(0, flow=chosen.flow, start=chosen.start, was_due=chosen.is_due)

        # The sorter sees a ticket two cycles after stage 1, and offers it a cycle after its time.
        clock, clock_then = Signal(sorting.TIME_BITS), Signal(TICKET_TIME_BITS, reset_less=True)
        m.d.sync += clock.eq(self.now + (1 + self.lead + 1))
        m.d.sync += clock_then.eq(self.now + (1 + self.lead + 1 + 2))
        # One that seems further off than the sorter can count left the wheel early.
        wait = (line.at(1, "start") - clock_then)[sorting.WAIT_BITS : TICKET_TIME_BITS]
        line.put(1, is_due=line.at(1, "was_due") | wait.any())
        m.d.comb += sorter.now.eq(clock)
        for field, name in (("valid",) * 2, ("is_due",) * 2, ("time", "start"), ("flow",) * 2):
            m.d.comb += sorter.i[field].eq(line.at(2, name))
        return line.at(1, "valid") | sorter.is_counting
