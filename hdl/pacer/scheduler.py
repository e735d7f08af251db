"""Keeps each waiting flow's one ticket, and releases it on the cycle on which it is needed."""

from typing import Any, ClassVar

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.logic import any_of, named, registered
from ..lib.streams import Fifo, fired
from ..lib.timeline import Timeline
from . import sorter as sorting
from .far import FarQueue
from .layouts import ALARM, SHORT_TIME_BITS, TICKET_TIME_BITS, Layouts
from .wheel import BUCKET_BITS, Wheel, index_bits

_FAR_STARVED_CYCLES = 8


def reach_bits(layouts: Layouts) -> int:
    """The wheel takes waits of up to this many bits."""
    return BUCKET_BITS + index_bits(layouts)


class Scheduler(wiring.Component):
    """Far queue, then wheel, then sorter; a ticket enters at the tier that suits its wait.

    Every queue can hold all the tickets that there are, so nothing here stalls its sources. A
    ticket is offered ``lead`` cycles before its start. ``alarms`` ring ``LOOKAHEAD`` cycles
    earlier still.
    """

    LOOKAHEAD: ClassVar[int] = 23
    """Time for the wheel to find a list and hand its first tickets to the sorter."""

    now: Signal
    sweep: Any
    doorbell: Any
    returned: Any
    tickets: stream.Interface
    wants_gap: Signal
    is_busy: Signal
    alarms: Any

    def __init__(self, layouts: Layouts, lead: int) -> None:
        self.layouts = layouts
        self.lead = lead
        super().__init__(
            {
                "now": In(SHORT_TIME_BITS),
                "sweep": In(layouts.flow_event),
                "doorbell": In(layouts.flow_event),
                "returned": In(layouts.returned),
                "tickets": Out(stream.Signature(layouts.ticket)),
                "wants_gap": Out(1),
                "is_busy": Out(1),
                "alarms": Out(data.ArrayLayout(ALARM, 2)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layouts, returned, flow_bits = self.layouts, self.returned, len(self.doorbell.flow)
        m.submodules.rung = rung = Fifo(flow_bits, layouts.flows, block_ram=True, no_uram=True)
        m.submodules.near = near = Fifo(layouts.near_ticket, layouts.flows, block_ram=True)
        m.submodules.wheel = wheel = Wheel(layouts)
        m.submodules.far = far = FarQueue(layouts, epoch_bits=reach_bits(layouts) - 1)

        ahead = Signal(SHORT_TIME_BITS, reset_less=True)
        m.d.sync += ahead.eq(self.now + (1 + self.lead + self.LOOKAHEAD))
        m.d.comb += [
            *(rung.i.valid.eq(self.doorbell.valid), rung.i.payload.eq(self.doorbell.flow)),
            near.i.valid.eq(returned.is_near),
            *(near.i.payload[name].eq(returned.ticket[name]) for name, _ in layouts.near_ticket),
            *(far.now.eq(ahead), far.valid.eq(returned.is_far), far.o.ready.eq(~returned.is_mid)),
            *(wheel.now.eq(ahead), wheel.sweep.eq(self.sweep)),
            *(self.alarms[0].eq(wheel.alarm), self.alarms[1].eq(far.alarm)),
        ]
        m.d.sync += wheel.valid.eq(returned.is_mid | far.o.valid)
        for name, _ in layouts.parked:
            m.d.comb += far.ticket[name].eq(returned.ticket[name])
            chosen = Mux(returned.is_mid, returned.ticket[name], far.o.payload[name])
            m.d.comb += wheel.ticket[name].eq(registered(m, chosen, f"wheel_{name}", reset=False))

        # Returned tickets never wait, so at full load the others must ask Commit for a free cycle.
        far_waited = Signal(range(_FAR_STARVED_CYCLES))
        m.d.sync += far_waited.eq(Mux(far.o.valid & ~far.o.ready, far_waited + 1, 0))
        m.d.sync += self.wants_gap.eq(far_waited.all() | wheel.is_starved)

        is_sorting = self._sort(m, rung.o, near.o, wheel.o)
        m.d.sync += self.is_busy.eq(is_sorting | wheel.is_busy | far.is_busy)
        return m

    def _sort(
        self, m: Module, rung: stream.Interface, near: stream.Interface, wheel: stream.Interface
    ) -> Any:
        """Feeds the sorter from the three sources in turn. Gives whether anything is under way."""
        m.submodules.sorter = sorter = sorting.Sorter(self.layouts)
        wiring.connect(m, sorter.o, wiring.flipped(self.tickets))
        sources = (rung, near, wheel)
        has_room, occupied = Signal(init=1), Signal(range(sorting.DEPTH + 1))
        takes = named(m, has_room & any_of(source.valid for source in sources), "takes")
        popped = registered(m, fired(sorter.o), "popped")
        with m.If(takes & ~popped):
            m.d.sync += [occupied.eq(occupied + 1), has_room.eq(occupied != sorting.DEPTH - 1)]
        with m.Elif(popped & ~takes):
            m.d.sync += [occupied.eq(occupied - 1), has_room.eq(1)]

        favoured = Signal(len(sources), init=1)
        grants = Signal(len(sources))
        for index, source in enumerate(sources):
            before, after = sources[index - 1], sources[index - 2]
            has_turn = favoured[index] | ~before.valid & (favoured[index - 1] | ~after.valid)
            m.d.comb += [
                grants[index].eq(has_turn & source.valid),
                source.ready.eq(has_turn & has_room),
            ]
        with m.If(takes):
            m.d.sync += favoured.eq(Cat(grants[-1], grants[:-1]))

        line = Timeline(m)
        line.put(0, reset=True, valid=takes)
        line.put(
            0,
            flow=Mux(
                grants[0], rung.payload, Mux(grants[1], near.payload.flow, wheel.payload.flow)
            ),
        )
        line.put(0, extra=Mux(grants[1], near.payload.extra, 0), is_rung=grants[0])
        line.put(0, start=Mux(grants[1], near.payload.start, wheel.payload.start))

        # The sorter sees a ticket three cycles after stage 1, and offers it a cycle after its time.
        clock, clock_then = Signal(sorting.TIME_BITS), Signal(TICKET_TIME_BITS, reset_less=True)
        m.d.sync += clock.eq(self.now + (1 + self.lead + 1))
        m.d.sync += clock_then.eq(self.now + (1 + self.lead + 1 + 3))
        line.put(
            1, wait=(line.at(1, "start") - clock_then)[sorting.TIME_BITS - 1 : TICKET_TIME_BITS]
        )
        # One that seems further off than the sorter can count left the wheel a turn early.
        line.put(2, is_due=line.at(2, "is_rung") | line.at(2, "wait").any())
        m.d.comb += [
            sorter.now.eq(clock),
            sorter.i.valid.eq(line.at(3, "valid")),
            sorter.i.is_due.eq(line.at(3, "is_due")),
            sorter.i.time.eq(line.at(3, "start")),
            sorter.i.ticket.flow.eq(line.at(3, "flow")),
            sorter.i.ticket.extra.eq(line.at(3, "extra")),
        ]
        return line.at(1, "valid") | sorter.is_counting
