"""Offers each committed descriptor in the cycle in which the line is free for it."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring

from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from ..lib.streams import Fifo, SkidBuffer, fired
from .layouts import SHORT_FRAME_BITS, Layouts

_DEPTH = 32
_AHEAD_BITS = 6
"""Nothing is committed 64 cycles ahead of the line."""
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
        self.now = In(_AHEAD_BITS)
        self.valid = In(1)
        """Only in the cycle after ``has_space``."""
        self.descriptor = In(layouts.descriptor)
        self.is_line_free = In(1)
        """``descriptor`` may go at once."""
        self.busy_cycles = In(_AHEAD_BITS)
        """If it is not, for how long after this cycle. No two descriptors get the same turn."""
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
        m.submodules.queue = queue = Fifo(self.layouts.descriptor, _DEPTH)
        m.submodules.output = output = SkidBuffer(self.layouts.descriptor)
        wiring.connect(m, output.o, wiring.flipped(self.o))
        passes = named(m, self.is_line_free & ~queue.o.valid & output.i.ready, "passes")
        is_due = self._time_turns(m, queue)
        m.d.comb += [
            queue.i.valid.eq(self.valid & ~passes),
            queue.i.payload.eq(self.descriptor),
            queue.o.ready.eq(is_due & output.i.ready),
            output.i.valid.eq(is_due | self.valid & self.is_line_free & ~queue.o.valid),
            output.i.payload.eq(Mux(queue.o.valid, queue.o.payload, self.descriptor)),
            self.is_ready.eq(output.i.ready),
            self.has_space.eq(queue.level < _DEPTH - 1),
            self.is_busy.eq(queue.o.valid | output.o.valid),
        ]

        is_held_up = self.is_backed_up | ~output.i.ready
        m.d.sync += self.is_backed_up.eq(is_due & is_held_up)
        # Whether a descriptor moves is known late in the cycle, so that is registered alone.
        joins, leaves = (
            Mux(
                registered(m, moves, name),
                registered(m, _units(descriptor), f"{name}_units", reset=False),
                0,
            )
            for name, moves, descriptor in (
                ("joins", queue.i.valid, self.descriptor),
                ("leaves", fired(queue.o), queue.o.payload),
            )
        )
        m.d.sync += self.backlog.eq(self.backlog + joins - leaves)
        return m

    def _time_turns(self, m: Module, queue: Fifo) -> Signal:
        """Whether the line is free for the oldest descriptor in ``queue``.

        The times wait apart, and leave on their cycles even while the output stalls.
        """
        m.submodules.turns = turns = Fifo(_AHEAD_BITS, _DEPTH)
        must_wait = named(m, ~self.is_line_free & self.busy_cycles.any(), "must_wait")
        m.d.comb += [
            turns.i.valid.eq(self.valid & must_wait),
            turns.i.payload.eq(self.now + self.busy_cycles),
            turns.o.ready.eq(turns.o.payload == self.now),
        ]
        ripens = named(m, fired(turns.o) | queue.i.valid & ~must_wait, "ripens")
        # Ripening is known late in the cycle, so it is counted in the next.
        ripened = registered(m, ripens, "ripened")
        is_due, earlier = Signal(), Signal(range(_DEPTH + 1))
        leaves = is_due & queue.o.ready
        m.d.sync += earlier.eq(earlier + ripened - leaves)
        has_another = earlier[1:].any() | earlier[0] & ripened
        m.d.sync += is_due.eq(ripens | has_another | is_due & ~leaves)
        return is_due
