"""Decides, each cycle, which flow's next descriptor to fetch."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.logic import named, registered
from .layouts import EXTRA_BITS, Layouts

SLOTS_IN_FLIGHT = 14
"""Enough for one a cycle; with the two inside ``Commit`` they fill its queue."""


class Issue(wiring.Component):
    """Turns each ticket into a run of slots.

    A run has one slot and the ticket's ``extra`` ones. While no other ticket is due it goes on, on
    speculation, until ``Commit`` closes it: that is how one flow can send in every cycle.
    """

    tickets: stream.Interface
    slot_left: Signal
    run_entered: Signal
    run_is_open: Signal
    slot: Any
    is_contended: Signal

    def __init__(self, layouts: Layouts) -> None:
        super().__init__(
            {
                "tickets": In(stream.Signature(layouts.ticket)),
                "slot_left": In(1),
                "run_entered": In(1),
                "run_is_open": In(1),
                "slot": Out(layouts.slot),
                "is_contended": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        ticket, slot = self.tickets, self.slot
        running, issued, first = Signal(), Signal(), Signal()
        flow = Signal.like(slot.flow)
        owed, is_owed = Signal(EXTRA_BITS), Signal()
        has_room = Signal(init=1)

        # Commit closes a run with its last slot, so only a slot just issued can yield.
        yields = named(m, ticket.valid & running & issued & ~is_owed, "yields")
        m.d.comb += ticket.ready.eq(has_room & (~running | issued & ~is_owed))
        starts = named(m, ticket.valid & ticket.ready, "starts")
        repeats = named(m, has_room & running & ~yields, "repeats")
        m.d.comb += [slot.valid.eq(issued), slot.flow.eq(flow)]
        m.d.comb += [slot.first.eq(first), slot.last.eq(yields)]
        m.d.sync += [issued.eq(starts | repeats), first.eq(starts)]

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
            m.d.sync += [running.eq(1), flow.eq(ticket.payload.flow)]
            m.d.sync += [owed.eq(ticket.payload.extra), is_owed.eq(ticket.payload.extra != 0)]
        with m.Elif(yields | ~(self.run_is_open | first | queued[0])):
            m.d.sync += running.eq(0)
        with m.Elif(repeats & is_owed):
            m.d.sync += [owed.eq(owed - 1), is_owed.eq(owed != 1)]

        in_flight = Signal(range(SLOTS_IN_FLIGHT + 1))
        left = registered(m, self.slot_left, "left")
        with m.If((starts | repeats) & ~left):
            m.d.sync += [in_flight.eq(in_flight + 1), has_room.eq(in_flight != SLOTS_IN_FLIGHT - 1)]
        with m.Elif(left & ~(starts | repeats)):
            m.d.sync += [in_flight.eq(in_flight - 1), has_room.eq(1)]
        return m
