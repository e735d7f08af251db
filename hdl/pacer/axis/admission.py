"""Decides whether each stored frame joins its flow, waits or is dropped."""

from typing import Any, ClassVar

from amaranth import Module, Mux, Signal
from amaranth.lib import data, memory, stream, wiring

from ...lib.logic import delayed, named, registered
from ...lib.ports import Component, In, Out
from ...lib.ram import ForwardingRam, Sweep
from ...lib.streams import Fifo
from .layouts import Layouts, cells_of

_RING_DEPTH = 16
_RING_LIMIT = 10
"""Leaves room for the frames that are still on their way from the writer."""
_VERDICT_STAGE = 4


class Admission(Component):
    """One frame a cycle. What a flow holds is the difference of two running totals, so that each
    table has one writer.

    Frames stay in a ring until they are decided. When one must wait, the pipeline is emptied and
    starts again from that frame.

    Latency: ``LATENCY`` cycles from ``arrival`` to ``admitted``.
    """

    LATENCY: ClassVar[int] = _VERDICT_STAGE + 3

    def __init__(self, layouts: Layouts, descriptor: Any) -> None:
        self.layouts = layouts
        settings = layouts.settings
        outcomes = ("stalled", "dropped_cap", "dropped_full", "dropped_long")
        frame_bits = max(settings.cells, settings.flow_cap).bit_length() + 1
        self._totals = data.StructLayout(
            {"frames": frame_bits, "cells": settings.cells.bit_length() + 1}
        )
        self.arrival = In(layouts.arrival)
        self.departure = In(layouts.departure)
        """A frame that the pacer has let go."""
        self.drops = In(1)
        """A flow at ``frame_cap`` or ``cell_cap`` loses its frame, and does not stall the input."""
        self.frame_cap = In(settings.flow_cap.bit_length())
        self.cell_cap = In(layouts.cell)
        self.has_room = Out(1)
        """The writer may go on."""
        self.admitted = Out(stream.Signature(descriptor))
        self.discarded = Out(layouts.discarded)
        """A dropped frame's cells, and in ``notice`` its sidebands."""
        self.notice = Out(layouts.notice)
        self.events = Out(data.StructLayout(dict.fromkeys(outcomes, 1)))
        """Pulses for the counters."""
        self.is_busy = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.sweep = sweep = Sweep(self.layouts.settings.table_depth)
        m.submodules.queue = queue = Fifo(self.admitted.payload.shape(), 8)
        wiring.connect(m, queue.o, wiring.flipped(self.admitted))
        is_decided, is_retried = Signal(), Signal()
        is_issued, frame = self._ring(m, sweep, is_decided, is_retried)

        frames = [frame]
        valid = [is_issued, *(Signal(name=f"valid{n + 1}") for n in range(_VERDICT_STAGE))]
        for stage in range(1, _VERDICT_STAGE + 2):
            frames.append(registered(m, frames[-1], f"frame{stage}", reset=False))
        for stage in range(1, _VERDICT_STAGE + 1):
            m.d.sync += valid[stage].eq(valid[stage - 1] & ~is_retried)

        left = self._totals_left(m, sweep, frames[0].tid)
        limit = Signal(self._totals, reset_less=True)
        m.d.sync += limit.frames.eq(left.frames + registered(m, self.frame_cap - 1, "most_frames"))
        m.d.sync += limit.cells.eq(left.cells + self.cell_cap)
        m.submodules.joined = table = ForwardingRam(self._totals, sweep.depth, latency=3)
        m.d.comb += table.read_address.eq(frames[1].tid)
        joined = table.read_data

        # All but the cap is worked out a stage early.
        early = frames[_VERDICT_STAGE - 1]
        drops = registered(m, self.drops, "drops")
        is_refused = registered(m, early.is_long | early.is_crowded & self.drops, "is_refused")
        is_blocked = registered(m, queue.level >= 4, "is_blocked")
        is_judged = named(m, valid[-1] & ~is_retried & ~is_blocked, "is_judged")
        is_over = ((limit[n] - joined[n])[len(joined[n]) - 1] for n in ("frames", "cells"))
        at_cap = named(m, next(is_over) | next(is_over), "at_cap")
        joins = named(m, is_judged & ~is_refused & ~at_cap, "joins")
        stalls = named(m, is_judged & ~is_refused & at_cap & ~drops, "stalls")
        _add(m, table, sweep, valid[-2], early, joins)

        judged, has_stalled = frames[-1], Signal()
        was_refused = registered(m, is_refused, "was_refused")
        m.d.sync += [
            is_decided.eq(is_judged & ~stalls),
            is_retried.eq(valid[-1] & ~is_retried & is_blocked | stalls),
            queue.i.valid.eq(joins),
        ]
        is_dropped = named(m, is_decided & ~queue.i.valid, "is_dropped")
        is_stalling = registered(m, stalls, "is_stalling")
        descriptor: Any = queue.i.payload
        m.d.comb += [descriptor.flow.eq(judged.tid), descriptor.length.eq(judged.length)]
        m.d.comb += [descriptor.tag.eq(judged.chain), descriptor.time.eq(judged.time)]
        m.d.sync += [
            has_stalled.eq((has_stalled | is_stalling) & ~is_decided),
            self.events.stalled.eq(is_stalling & ~has_stalled),
            self.events.dropped_cap.eq(is_dropped & ~was_refused),
            self.events.dropped_full.eq(is_dropped & was_refused & ~judged.is_long),
            self.events.dropped_long.eq(is_dropped & judged.is_long),
            self.discarded.valid.eq(is_dropped),
            self.discarded.chain.eq(judged.chain),
            self.notice.valid.eq(is_dropped),
            self.notice.id.eq(judged.tid),
            self.notice.user.eq(judged.tuser),
        ]
        return m

    def _ring(self, m: Module, sweep: Sweep, is_decided: Any, is_retried: Any) -> tuple[Any, Any]:
        """Whether a frame starts down the pipeline, and that frame."""
        m.submodules.ring = ring = memory.Memory(
            shape=self.layouts.frame, depth=_RING_DEPTH, init=[]
        )
        write, read = ring.write_port(), ring.read_port(domain="comb")
        tail, issue, head = (Signal(range(_RING_DEPTH), name=n) for n in ("tail", "issue", "head"))
        level = Signal(range(_RING_DEPTH))
        is_issued = named(m, (issue != tail) & ~sweep.active, "is_issued")
        m.d.comb += [
            write.en.eq(self.arrival.valid),
            write.addr.eq(tail),
            write.data.eq(self.arrival.frame),
            read.addr.eq(issue),
            self.is_busy.eq(sweep.active | level.any()),
        ]
        m.d.sync += [
            tail.eq(tail + self.arrival.valid),
            head.eq(head + is_decided),
            issue.eq(Mux(is_retried, head, Mux(is_issued, issue + 1, issue))),
            level.eq(level + self.arrival.valid - is_decided),
            self.has_room.eq(level < _RING_LIMIT),
        ]
        return is_issued, read.data

    def _totals_left(self, m: Module, sweep: Sweep, flow: Any) -> Any:
        """What has left ``flow``, three cycles later."""
        m.submodules.left = table = ForwardingRam(self._totals, sweep.depth, latency=3)
        m.submodules.left_copy = copy = ForwardingRam(self._totals, sweep.depth, latency=3)
        departure = registered(m, self.departure, "departure")
        m.d.comb += table.read_address.eq(departure.tid)
        early = delayed(m, departure, 2, "departure_later")
        _add(m, table, sweep, early.valid, early, 1)
        for name in ("write_enable", "write_address", "write_data"):
            m.d.sync += getattr(copy, name).eq(getattr(table, name))
        m.d.comb += copy.read_address.eq(flow)
        return copy.read_data


def _add(
    m: Module, table: ForwardingRam, sweep: Sweep, valid: Any, frame: Any, counts: Any
) -> None:
    """Writes back the totals that ``table`` shows, with one more frame if it ``counts``.

    ``valid`` and ``frame`` come a cycle before the totals.
    """
    old, new = table.read_data, table.write_data
    m.d.sync += table.write_enable.eq(valid | sweep.active)
    m.d.sync += table.write_address.eq(Mux(sweep.active, sweep.address, frame.tid))
    cells = registered(m, cells_of(frame.chain), "cells", reset=False)
    with m.If(~registered(m, sweep.active, "clears")):
        m.d.comb += new.frames.eq(Mux(counts, old.frames + 1, old.frames))
        m.d.comb += new.cells.eq(Mux(counts, old.cells + cells, old.cells))
