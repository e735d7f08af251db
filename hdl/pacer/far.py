"""Keeps the tickets that are beyond the wheel's reach until they come within it."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ..lib.logic import is_before, registered
from ..lib.streams import Fifo
from .layouts import ALARM, SHORT_TIME_BITS, Layouts


class FarQueue(wiring.Component):
    """Takes a ticket in every cycle, and offers it in the epoch before its own.

    An epoch is half a turn of the wheel. The queue is unsorted: it is gone through once in each
    epoch that has something to offer, four cycles a ticket, and sleeps through the others.
    """

    now: Signal
    valid: Signal
    ticket: Any
    o: stream.Interface
    is_busy: Signal
    alarm: Any

    def __init__(self, layouts: Layouts, epoch_bits: int) -> None:
        self.layouts = layouts
        self.epoch_bits = epoch_bits
        super().__init__(
            {
                "now": In(SHORT_TIME_BITS),
                "valid": In(1),
                "ticket": In(layouts.parked),
                "o": Out(stream.Signature(layouts.parked)),
                "is_busy": Out(1),
                "alarm": Out(ALARM),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        shift = self.epoch_bits
        m.submodules.queue = queue = Fifo(self.layouts.parked, self.layouts.flows, block_ram=True)
        examined = Signal(self.layouts.parked, reset_less=True)
        keeps = Signal()
        m.d.comb += [
            queue.i.valid.eq(self.valid | keeps),
            queue.i.payload.eq(Mux(self.valid, self.ticket, examined)),
            self.o.payload.eq(examined),
        ]

        next_epoch = registered(m, (self.now[shift:] + 1)[:-1], "next_epoch", reset=False)
        earliest, has_earliest = Signal.like(next_epoch), Signal()
        is_due = registered(m, has_earliest & ~is_before(next_epoch, earliest), "is_due")
        is_kept = registered(m, is_before(next_epoch, examined.start[shift:]), "is_kept")
        left = Signal(range(self.layouts.flows + 1))
        with m.FSM() as fsm:
            with m.State("sleep"), m.If(is_due):
                m.d.sync += [left.eq(queue.level + queue.o.valid), has_earliest.eq(0)]
                m.next = "take"
            with m.State("take"):
                m.d.sync += examined.eq(queue.o.payload)
                with m.If(left == 0):
                    m.next = "sleep"
                with m.Elif(queue.o.valid):
                    m.next = "compare"
            with m.State("compare"):
                m.d.comb += queue.o.ready.eq(1)
                m.d.sync += left.eq(left - 1)
                m.next = "choose"
            with m.State("choose"):
                m.d.sync += [keeps.eq(is_kept), self.o.valid.eq(~is_kept)]
                m.next = "hand_on"
            with m.State("hand_on"), m.If(Mux(keeps, ~self.valid, self.o.ready)):
                m.d.sync += [keeps.eq(0), self.o.valid.eq(0)]
                m.next = "take"

        stored = registered(m, queue.i.valid, "stored")
        epoch = registered(m, queue.i.payload.start[shift:], "epoch", reset=False)
        with m.If(stored):
            m.d.sync += has_earliest.eq(1)
            with m.If(~has_earliest | is_due & fsm.ongoing("sleep") | is_before(epoch, earliest)):
                m.d.sync += earliest.eq(epoch)

        m.d.sync += [
            self.is_busy.eq(~fsm.ongoing("sleep") | stored),
            self.alarm.valid.eq(has_earliest),
            self.alarm.time.eq(Cat(Const(0, shift), earliest - 1)),
        ]
        return m
