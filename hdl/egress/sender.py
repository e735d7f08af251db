"""Runs one frame at a time from the inputs' queues to the output."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data

from ...defs.egress.wire import CLASSES
from ..lib.logic import any_of, named, registered, stretched
from ..lib.one_hot import lowest
from ..lib.ports import Component, In, Out
from .queues import Queues


class Sender(Component):
    """Starts the scheduler's choice or, if it has none, a frame that is just arriving.

    Such a frame bypasses the RAM for as long as the output has ``room``, and then goes on from it.

    Interface: arrays have a mask of classes for each input, and steer that input's ``Queues``.
    Throughput: a cell a cycle, with no gap between frames.
    """

    def __init__(self, inputs: int) -> None:
        by_input = data.ArrayLayout(CLASSES, inputs)
        self.choice = In(by_input)
        """The queue that the scheduler offers, if any. It is ``started`` when ``is_free``."""
        self.started = Out(by_input)
        self.is_free = Out(1)
        self.has_waiting = In(1)
        """There may be a choice in the next cycle."""
        self.has_cell = In(by_input)
        """With ``ends``, as the queues give them."""
        self.ends = In(by_input)
        self.read = Out(by_input)
        """By input and class: takes the oldest cell now."""
        self.arriving = In(inputs)
        """By input: a cell of ``arriving_classes`` is at its queues, ``arriving_last`` or not."""
        self.arriving_classes = In(by_input)
        self.arriving_last = In(inputs)
        self.beginning = In(inputs)
        """By input: the next cycle's arrival is a frame's first cell."""
        self.may_bypass = In(inputs)
        """By input: a frame of that class would have none ahead of it."""
        self.nearest = Out(inputs)
        """The only input that can ``bypass`` now. It is known sooner than whether it does."""
        self.bypass = Out(inputs)
        """By input: takes that cell now, without a visit to the RAM."""
        self.room = In(1)
        """In the next cycle the output can take a cell, besides those that are on their way."""
        self.busy = Out(1)
        """A frame has begun, and has more cells."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        choice, ends = self.choice.as_value(), self.ends.as_value()
        reading, bypassing = Signal.like(choice), Signal.like(self.bypass)
        # A cell that bypasses must not meet or pass one that is coming out of the RAM, which spends
        # one more cycle in the crossbar.
        uses_ram = self.has_waiting | self.busy & ~bypassing.any()
        is_clear = ~stretched(m, uses_ram, Queues.READ_CYCLES + 1, "ram_was_used")
        room = registered(m, self.room, "has_room")
        beginner = registered(m, lowest(self.beginning), "beginner")
        newcomer = named(m, Mux(is_clear, beginner & self.may_bypass, 0), "newcomer")
        next_cell = named(m, reading & self.has_cell.as_value(), "next_cell")
        next_arrival = named(m, bypassing & self.arriving, "next_arrival")
        m.d.comb += [
            self.nearest.eq(Mux(self.busy, bypassing, beginner)),
            self.started.eq(Mux(self.is_free, choice, 0)),
            self.read.eq(self.started.as_value() | Mux(room, next_cell, 0)),
            self.bypass.eq(Mux(self.is_free, newcomer, 0) | Mux(room, next_arrival, 0)),
        ]
        is_busy = Signal()
        m.d.sync += [self.busy.eq(is_busy), self.is_free.eq(self.room & ~is_busy)]
        with m.If(self.is_free):
            opened, cut_in = choice & ~ends, newcomer & ~self.arriving_last
            m.d.sync += [reading.eq(opened), bypassing.eq(cut_in)]
            m.d.comb += is_busy.eq(any_of([*opened, *cut_in]))
        with m.Elif(room):
            closed, cut_out = next_cell & ends, next_arrival & self.arriving_last
            m.d.sync += [reading.eq(reading & ~closed), bypassing.eq(bypassing & ~cut_out)]
            m.d.comb += is_busy.eq(~any_of([*closed, *cut_out]))
        with m.Else():
            pairs = zip(next_arrival, self.arriving_classes, strict=True)
            overflows = Cat(Mux(arrives, classes, 0) for arrives, classes in pairs)
            m.d.sync += [reading.eq(reading | overflows), bypassing.eq(bypassing & ~next_arrival)]
            m.d.comb += is_busy.eq(self.busy)
        return m
