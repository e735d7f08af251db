"""Offers each committed descriptor in the cycle in which the line is free for it."""

from typing import Any

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import stream, wiring

from ..lib.logic import named, registered, struct
from ..lib.ports import Component, In, Out
from ..lib.streams import Fifo, SkidBuffer, fired
from .layouts import SHORT_FRAME_BITS, Layouts

_DEPTH = 32
STAMP_BITS = 12
_AHEAD_BITS = 6
"""A stamp is under 64 cycles ahead. One that seems further off is past."""
_UNIT_BITS = 6
"""At 100G, 64 bytes take about a cycle."""
_BACKLOG = range((_DEPTH << SHORT_FRAME_BITS + 1 - _UNIT_BITS) + 1)


def _units(descriptor: Any) -> Value:
    """Rounded up. Every long frame counts as at least the longest short one."""
    length = descriptor.length
    return Cat(length[_UNIT_BITS:SHORT_FRAME_BITS], length[SHORT_FRAME_BITS:].any()) + 1


class Playout(Component):
    """A descriptor that may go at once passes the queue, and is offered in the next cycle.

    Short frames also wait here behind a stalled output, as the two at the port would be gone
    before a ticket has been round.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        self.now = In(STAMP_BITS)
        self.valid = In(1)
        """Only in the cycle after ``has_space``."""
        self.descriptor = In(layouts.descriptor)
        self.is_line_free = In(1)
        """``descriptor`` may go at once."""
        self.last_busy_cycle = In(STAMP_BITS)
        """If it is not."""
        self.is_ready = Out(1)
        """The output is not stalled."""
        self.has_space = Out(1)
        self.is_backed_up = Out(1)
        """Descriptors that are due wait in the queue for the output."""
        self.backlog = Out(_BACKLOG)
        """Roughly the cycles that the queue's frames take at 100G, two cycles late."""
        self.o = Out(stream.Signature(layouts.descriptor))
        self.is_busy = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        entry = struct(descriptor=self.layouts.descriptor, stamp=STAMP_BITS)
        m.submodules.queue = queue = Fifo(entry, _DEPTH)
        m.submodules.output = output = SkidBuffer(self.layouts.descriptor)
        wiring.connect(m, output.o, wiring.flipped(self.o))
        passes = named(m, self.is_line_free & ~queue.o.valid & output.i.ready, "passes")
        is_due = named(
            m, (queue.o.payload.stamp - self.now)[_AHEAD_BITS:STAMP_BITS].any(), "is_due"
        )
        m.d.comb += [
            queue.i.valid.eq(self.valid & ~passes),
            queue.i.payload.eq(Cat(self.descriptor, self.last_busy_cycle)),
            queue.o.ready.eq(is_due & output.i.ready),
            output.i.valid.eq(Mux(queue.o.valid, is_due, self.valid & self.is_line_free)),
            output.i.payload.eq(Mux(queue.o.valid, queue.o.payload.descriptor, self.descriptor)),
            self.is_ready.eq(output.i.ready),
            self.has_space.eq(queue.level < _DEPTH - 1),
            self.is_busy.eq(queue.o.valid | output.o.valid),
        ]

        is_held_up = self.is_backed_up | ~output.i.ready
        m.d.sync += self.is_backed_up.eq(queue.o.valid & is_due & is_held_up)
        # Whether a descriptor moves is known late in the cycle, so that is registered alone.
        joins, leaves = (
            Mux(
                registered(m, moves, name),
                registered(m, _units(descriptor), f"{name}_units", reset=False),
                0,
            )
            for name, moves, descriptor in (
                ("joins", queue.i.valid, self.descriptor),
                ("leaves", fired(queue.o), queue.o.payload.descriptor),
            )
        )
        m.d.sync += self.backlog.eq(self.backlog + joins - leaves)
        return m
