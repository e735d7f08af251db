"""Runs one frame at a time from the inputs' queues to the output."""

from typing import Any, ClassVar

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data

from ...defs.egress.wire import CLASSES
from ..lib.logic import named, registered
from ..lib.one_hot import lowest, pick
from ..lib.ports import Component, In, Out


class Sender(Component):
    """Starts the scheduler's choice or, if it has none, a frame that is just arriving.

    Such a frame bypasses the RAM for as long as the output has ``room``, and then goes on from it.

    Interface: one-hot ``source`` and ``sending`` hold for a frame; ``started`` pulses in their
    first cycle. ``ending`` reports its last cell. The rest steers the ``Queues`` of each input.
    Throughput: a cell a cycle, and ``GAP_CYCLES`` between frames that come from the RAM.
    """

    GAP_CYCLES: ClassVar[int] = 3

    def __init__(self, inputs: int) -> None:
        self.has_choice = In(1)
        """The scheduler offers ``next_class`` and ``next_input``, until ``take``."""
        self.next_class = In(CLASSES)
        self.next_input = In(inputs)
        self.take = Out(1)
        self.arriving = In(inputs)
        """By input: a cell of ``arriving_classes`` is at its queues."""
        self.arriving_classes = In(data.ArrayLayout(CLASSES, inputs))
        self.may_bypass = In(inputs)
        """By input: that cell begins a frame with none ahead of it."""
        self.room = In(1)
        self.ending = In(1)
        self.source = Out(inputs)
        self.sending = Out(CLASSES)
        self.started = Out(1)
        self.scheduled = Out(1)
        """The frame was the scheduler's choice, so its class is charged for it."""
        self.seek = Out(1)
        """With ``seek_class``, for every ``Queues``; ``read`` and ``bypass`` are by input."""
        self.seek_class = Out(CLASSES)
        self.read = Out(inputs)
        self.bypass = Out(inputs)
        self.idle = Out(1, init=1)
        """No frame is being sent."""
        super().__init__()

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
