"""Stores frames as chains of cells."""

from typing import Any, ClassVar

from amaranth import Cat, Module, Signal
from amaranth.lib import stream

from ....defs.pacer_axis.settings import CELL_BEATS
from ...lib.logic import delayed, named, registered
from ...lib.ports import Component, In, Out
from ...lib.streams import fired, kept_bytes
from .layouts import OFFSET_BITS, Layouts


class Writer(Component):
    """Stores every frame, to be judged once its length is known. Of one that is too long it
    stores the start.

    Latency: ``LATENCY`` cycles from a frame's last beat to its ``arrival``.
    """

    LATENCY: ClassVar[int] = 3

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        self.i = In(stream.Signature(layouts.beat))
        self.time = In(layouts.time_bits)
        """The earliest at which the frame may leave, beside its first beat."""
        self.free = In(stream.Signature(layouts.cell))
        """Cells to fill."""
        self.has_room = In(1)
        """Admission can take more frames."""
        self.is_crowded = In(1)
        """Only the reserve of cells is left; noted in each ``arrival``."""
        self.beat_write = Out(layouts.beat_write)
        """Stores a beat, while ``link_write`` joins a cell to the next of its frame."""
        self.link_write = Out(layouts.link_write)
        self.arrival = Out(layouts.arrival)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layouts, settings = self.layouts, self.layouts.settings
        beat: Any = self.i.payload
        is_first, needs_cell, is_past_limit = Signal(init=1), Signal(init=1), Signal()
        number = Signal(settings.beat_bits)
        m.d.comb += self.i.ready.eq(self.has_room & (self.free.valid | ~needs_cell))
        m.d.comb += self.free.ready.eq(self.has_room & self.i.valid & needs_cell)
        taken = named(m, fired(self.i), "taken")

        is_at_limit = is_past_limit | (number == settings.frame_cells * CELL_BEATS - 1)
        with m.If(taken & beat.tlast):
            m.d.sync += [number.eq(0), is_first.eq(1), needs_cell.eq(1), is_past_limit.eq(0)]
        with m.Elif(taken):
            m.d.sync += [number.eq(number + 1), is_first.eq(0), is_past_limit.eq(is_at_limit)]
            m.d.sync += needs_cell.eq(number[:OFFSET_BITS].all() & ~is_at_limit)

        # These follow the input until it is taken, which keeps the handshake off their enables.
        frame = Signal(layouts.frame, reset_less=True)
        cell = Signal(layouts.cell, reset_less=True)
        with m.If(is_first):
            m.d.sync += frame.chain.head.eq(self.free.payload)
            m.d.sync += [frame.tid.eq(beat.tid), frame.tuser.eq(beat.tuser)]
            m.d.sync += frame.time.eq(self.time)
        with m.If(~is_past_limit):
            m.d.sync += frame.chain.last_beat.eq(number)
        m.d.sync += frame.is_long.eq(is_past_limit)
        with m.If(fired(self.free)):
            m.d.sync += cell.eq(self.free.payload)

        stored = Cat(beat[name] for name, _ in layouts.stored)
        m.d.comb += [
            self.beat_write.valid.eq(registered(m, taken & ~is_past_limit, "writes")),
            self.beat_write.offset.eq(frame.chain.last_beat),
            self.beat_write.cell.eq(cell),
            self.beat_write.beat.eq(registered(m, stored, "beat", reset=False)),
            self.link_write.valid.eq(registered(m, fired(self.free) & ~is_first, "links")),
            self.link_write.cell.eq(registered(m, cell, "previous_cell", reset=False)),
            self.link_write.next.eq(cell),
        ]

        measured = delayed(m, frame, 2, "measured", reset=False)
        whole_beats = registered(m, frame.chain.last_beat, "whole_beats", reset=False)
        lanes = registered(m, beat.tkeep, "lanes", reset=False)
        last_bytes = registered(m, kept_bytes(m, lanes), "last_bytes", reset=False)
        length = (whole_beats << layouts.lane_bits) + last_bytes
        length = registered(m, length[: len(frame.length)], "length", reset=False)
        arrived = self.arrival.frame
        m.d.comb += [
            self.arrival.valid.eq(delayed(m, taken & beat.tlast, self.LATENCY, "ends")),
            arrived.eq(measured),
            arrived.length.eq(length),
            arrived.is_long.eq(measured.is_long | (length > settings.max_frame)),
            arrived.is_crowded.eq(self.is_crowded),
        ]
        return m
