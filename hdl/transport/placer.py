"""Holds each frame until its fate is known, then writes its payload straight to its buffer."""

from typing import Any

from amaranth import Cat, Elaboratable, Module, Mux, Signal
from amaranth.utils import ceil_log2

from ...defs.transport.wire import payload_offset
from ...defs.transport.work import Status
from ..lib.logic import delayed, named, registered, struct
from ..lib.registers import RegisterFile
from ..lib.streams import Fifo, SkidBuffer, fired
from .bits import assign
from .dispatch import has_room
from .layouts import Layouts
from .memory import Bursts
from .realigner import PLAN_CYCLES, Realigner, plan_move

_DEPTH = 64
_SPARE = PLAN_CYCLES + 2
"""Entries that are being planned, or have left the ledger for its front."""


def most_beats(layouts: Layouts) -> int:
    """That a payload can touch."""
    return layouts.settings.mtu // layouts.settings.bus_bytes + 1


class Placer(Elaboratable):
    """Every frame has some ``beats`` and an entry in ``frames``, set if a ``transfer`` follows.

    A transfer ``is_kept`` only if it has bytes.
    A completion leaves on ``completions`` once memory has answered every earlier write.
    """

    def __init__(self, layouts: Layouts, registers: RegisterFile, axi: Any) -> None:
        self.layouts, self.registers, self.axi = layouts, registers, axi
        beat = struct(data=layouts.settings.width, last=1)
        self.beats = Fifo(beat, 1 << ceil_log2(2 * most_beats(layouts) + 32), block_ram=True)
        self.frames = Fifo(1, _DEPTH)
        self.transfer: Any = Signal(layouts.transfer)
        self.completes = Signal()
        self.completion: Any = Signal(layouts.received)
        self.room, self.is_busy = Signal(), Signal()
        self._outlet = SkidBuffer(layouts.received)
        self.completions = self._outlet.o

    def elaborate(self, platform: Any) -> Module:
        m, layouts, axi, given = Module(), self.layouts, self.axi, self.transfer
        m.submodules.beats, m.submodules.frames = self.beats, self.frames
        m.submodules.realigner = realigner = Realigner(layouts, _DEPTH)
        m.submodules.bursts = bursts = Bursts(layouts, axi, "aw", _DEPTH)
        m.submodules.wanted = wanted = Fifo(layouts.beats, _DEPTH)

        offset = named(m, Mux(given.ipv6, payload_offset(True), payload_offset(False)), "offset")
        move = plan_move(m, layouts, offset, given.address, given.length)
        writes = named(m, given.valid & given.is_kept, "writes")
        moves = delayed(m, writes, PLAN_CYCLES, "moves")
        first = delayed(m, given.address[layouts.lane_bits :], PLAN_CYCLES, "first", reset=False)
        beat = realigner.o.payload
        m.d.comb += [
            wanted.i.valid.eq(delayed(m, given.valid, PLAN_CYCLES, "planned")),
            wanted.i.payload.eq(Mux(moves, move.beats_in, 0)),
            realigner.moves.i.valid.eq(moves),
            realigner.moves.i.payload.eq(move),
            bursts.runs.i.valid.eq(moves),
            *assign(bursts.runs.i.payload, first=first, beats=move.beats_out),
            axi.wvalid.eq(realigner.o.valid),
            realigner.o.ready.eq(axi.wready),
            axi.wdata.eq(beat.data),
            axi.wstrb.eq(beat.keep),
            axi.wlast.eq(beat.ends_burst),
        ]
        self._sift(m, wanted.o, realigner.i)
        ledger = self._complete(m, writes, bursts)
        m.d.sync += self.room.eq(has_room(ledger, _SPARE) & has_room(wanted, _SPARE))
        return m

    def _sift(self, m: Module, wanted: Any, payloads: Any) -> None:
        """Pass on as many of a frame's beats as are wanted, and discard the rest."""
        m.submodules.sifted = sifted = SkidBuffer(self.layouts.settings.width)
        frames, beats = self.frames.o, self.beats.o
        is_busy, passes, left = Signal(), Signal(), Signal(self.layouts.beats)
        m.d.comb += [
            frames.ready.eq(~is_busy & (~frames.payload | wanted.valid)),
            wanted.ready.eq(~is_busy & frames.valid & frames.payload),
            beats.ready.eq(is_busy & sifted.i.ready),
            sifted.i.valid.eq(is_busy & passes & beats.valid),
            # Block RAM shows unknown data until its first read.
            sifted.i.payload.eq(Mux(beats.valid, beats.payload.data, 0)),
            payloads.valid.eq(sifted.o.valid),
            payloads.payload.data.eq(sifted.o.payload),
            sifted.o.ready.eq(payloads.ready),
        ]
        with m.If(~is_busy):
            m.d.sync += [is_busy.eq(fired(frames)), left.eq(wanted.payload)]
            m.d.sync += passes.eq(frames.payload & wanted.payload.any())
        with m.Elif(fired(beats)):
            m.d.sync += [is_busy.eq(~beats.payload.last), left.eq(left - 1)]
            m.d.sync += passes.eq(passes & (left != 1))

    def _complete(self, m: Module, writes: Any, bursts: Bursts) -> Fifo:
        """Keeps writes and completions in one order. Returns the queue that does so."""
        axi, registers = self.axi, self.registers
        entry = struct(writes=1, completes=1, completion=self.layouts.received)
        m.submodules.ledger = ledger = Fifo(entry, _DEPTH)
        m.submodules.front = front = SkidBuffer(entry)
        m.submodules.finals = finals = Fifo(1, _DEPTH)
        m.submodules.outlet = outlet = self._outlet
        m.d.comb += [
            ledger.i.valid.eq(writes | self.completes),
            ledger.i.payload.eq(Cat(writes, self.completes, self.completion)),
            front.i.valid.eq(ledger.o.valid),
            front.i.payload.eq(ledger.o.payload),
            ledger.o.ready.eq(front.i.ready),
            bursts.room.eq(finals.i.ready),
            finals.i.valid.eq(bursts.issued),
            finals.i.payload.eq(bursts.is_final),
            axi.bready.eq(1),
            finals.o.ready.eq(registered(m, axi.bvalid, "answered")),
        ]
        failed = registered(m, axi.bvalid & axi.bresp[1], "write_failed")
        m.d.comb += [registers.flag("faults", failed), registers.count("write_errors", failed)]

        written, oldest = Signal(range(2 * _DEPTH)), front.o.payload
        is_settled = named(m, ~oldest.writes | written.any(), "is_settled")
        has_landed = registered(m, fired(finals.o) & finals.o.payload, "has_landed")
        m.d.sync += written.eq(written + has_landed - (fired(front.o) & oldest.writes))
        m.d.comb += [
            front.o.ready.eq(is_settled & outlet.i.ready),
            outlet.i.valid.eq(front.o.valid & is_settled & oldest.completes),
            outlet.i.payload.eq(oldest.completion),
        ]
        m.d.comb += self.is_busy.eq(front.o.valid | self.beats.o.valid)
        with m.If(registers["faults"] & (oldest.completion.status == Status.OK)):
            m.d.comb += outlet.i.payload.status.eq(Status.MEMORY_ERROR)
        return ledger
