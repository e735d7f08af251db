"""Hands each frame to the transport with the telemetry that its ACK is to echo."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import stream, wiring

from ...defs.hpcc.telemetry import TELEMETRY_BITS
from ..lib.logic import delayed, is_before, named, struct
from ..lib.ports import Component, In, Out
from ..lib.streams import Fifo, axis_layout, fired
from .digest import DIGEST, NUMBER_BITS, Digest

_WAITING_BEATS = 32
_DIGESTS = 64
"""One for each frame that can wait here and in the sink's output queue."""
_PATIENCE_CYCLES = 40
"""About twice as long as a digest can come after its frame's last beat."""


class Echo(Component):
    """Joins the INT sink's ``frames`` and ``records``.

    Interface: ``was_stripped`` says that the frame on offer had INT. Its last beat then waits for
    its stack's digest, which ``o`` carries in ``tuser`` above the bad-frame bit; other frames carry
    0. ``read`` pulses for such a frame, or ``missed`` if the sink gave no records for it.
    Latency: one cycle, but up to 20 for the last beat of a short frame with INT.
    Throughput: a beat a cycle.
    """

    def __init__(self, frames: Any, records: Any) -> None:
        self._digest = Digest(records)
        echoed = axis_layout(frames["tdata"].width, user_bits=1 + TELEMETRY_BITS)
        self.frames = In(stream.Signature(frames))
        self.was_stripped = In(1)
        self.records = In(stream.Signature(records))
        self.o = Out(stream.Signature(echoed))
        self.read = Out(1)
        self.missed = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, frames = Module(), self.frames
        m.submodules.digest = digest = self._digest
        m.submodules.digests = digests = Fifo(DIGEST, _DIGESTS)
        entry = struct(beat=frames.payload.shape(), was_stripped=1)
        m.submodules.waiting = waiting = Fifo(entry, _WAITING_BEATS)
        wiring.connect(m, wiring.flipped(self.records), digest.i)
        m.d.comb += [digests.i.valid.eq(digest.o.valid), digests.i.payload.eq(digest.o.payload)]
        m.d.comb += [waiting.i.valid.eq(frames.valid), frames.ready.eq(waiting.i.ready)]
        m.d.comb += waiting.i.payload.eq(Cat(frames.payload, self.was_stripped))

        beat, oldest = waiting.o.payload.beat, digests.o.payload
        ends = named(m, fired(self.o) & beat.tlast, "ends")
        number, overdue = Signal(NUMBER_BITS), Signal(signed(NUMBER_BITS), init=-1)
        expires = delayed(m, fired(frames) & frames.payload.tlast, _PATIENCE_CYCLES, "expires")
        m.d.sync += [number.eq(number + ends), overdue.eq(overdue + expires - ends)]

        is_here = named(m, digests.o.valid & (oldest.number == number), "is_here")
        waits = beat.tlast & waiting.o.payload.was_stripped & ~is_here & overdue[-1]
        m.d.comb += [
            self.o.valid.eq(waiting.o.valid & ~waits),
            waiting.o.ready.eq(self.o.ready & ~waits),
            digests.o.ready.eq(ends & is_here | is_before(oldest.number, number)),
            *(self.o.payload[name].eq(beat[name]) for name in ("tdata", "tkeep", "tlast")),
            self.o.payload.tuser.eq(Cat(beat.tuser, Mux(is_here, oldest.telemetry, 0))),
            self.read.eq(ends & is_here),
            self.missed.eq(ends & ~is_here & waiting.o.payload.was_stripped),
        ]
        return m
