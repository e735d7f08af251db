"""Runs one frame at a time from the inputs' queues to the output."""

from typing import Any, ClassVar

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ...defs.link.wire import CLASSES
from ..lib.logic import named, registered
from ..lib.one_hot import lowest, pick


class Sender(wiring.Component):
    """Starts the scheduler's choice or, if it has none, a frame that is just arriving.

    Such a frame bypasses the RAM for as long as the output has ``room``, and then goes on from it.

    Interface: one-hot ``source`` and ``sending`` hold for a frame; ``started`` pulses in their
    first cycle. ``ending`` reports its last cell. The rest steers the ``Queues`` of each input.
    Throughput: a cell a cycle, and ``GAP_CYCLES`` between frames that come from the RAM.
    """

    GAP_CYCLES: ClassVar[int] = 3

    has_choice: Signal
    next_class: Signal
    next_input: Signal
    take: Signal
    arriving: Signal
    arriving_classes: Any
    may_bypass: Signal
    room: Signal
    ending: Signal
    source: Signal
    sending: Signal
    started: Signal
    scheduled: Signal
    seek: Signal
    seek_class: Signal
    read: Signal
    bypass: Signal
    idle: Signal

    def __init__(self, inputs: int) -> None:
        super().__init__(
            {
                "has_choice": In(1),
                "next_class": In(CLASSES),
                "next_input": In(inputs),
                "take": Out(1),
                "arriving": In(inputs),
                "arriving_classes": In(data.ArrayLayout(CLASSES, inputs)),
                "may_bypass": In(inputs),
                "room": In(1),
                "ending": In(1),
                "source": Out(inputs),
                "sending": Out(CLASSES),
                "started": Out(1),
                "scheduled": Out(1),
                "seek": Out(1),
                "seek_class": Out(CLASSES),
                "read": Out(inputs),
                "bypass": Out(inputs),
                "idle": Out(1, init=1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        bypassing, resuming, reading = Signal(), Signal(), Signal()
        is_free = self.idle & self.room
        newcomer = named(m, lowest(self.may_bypass), "newcomer")
        cuts_in = named(m, is_free & ~self.has_choice & self.may_bypass.any(), "cuts_in")
        overflows = bypassing & ~self.room & (self.arriving & self.source).any()
        m.d.comb += [
            self.take.eq(is_free & self.has_choice),
            self.seek.eq(~reading),
            self.seek_class.eq(Mux(self.idle, self.next_class, self.sending)),
            self.read.eq(Mux(reading & self.room, self.source, 0)),
        ]
        with m.If(self.idle):
            m.d.comb += self.bypass.eq(Mux(self.room & ~self.has_choice, newcomer, 0))
            newcomer_class = pick(newcomer, self.arriving_classes)
            m.d.sync += [
                self.source.eq(Mux(self.has_choice, self.next_input, newcomer)),
                self.sending.eq(Mux(self.has_choice, self.next_class, newcomer_class)),
                self.scheduled.eq(self.has_choice),
                Cat(reading, bypassing, self.idle).eq(
                    Cat(self.take, cuts_in, ~self.take & ~cuts_in)
                ),
            ]
        with m.Elif(self.ending):
            m.d.sync += [self.idle.eq(1), Cat(reading, bypassing, resuming).eq(0)]
        with m.Else():
            m.d.comb += self.bypass.eq(Mux(bypassing & self.room, self.arriving & self.source, 0))
            m.d.sync += [bypassing.eq(bypassing & ~overflows), resuming.eq(overflows)]
            m.d.sync += reading.eq(reading | resuming)
        m.d.comb += self.started.eq(registered(m, self.take | cuts_in, "has_started"))
        return m
