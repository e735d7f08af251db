"""The receiving half of a 1G MAC, with the buffer that crosses to the cores' clock."""

from typing import Any

from amaranth import Cat, Const, DomainRenamer, Module, Mux, ResetInserter, ResetSignal, Signal
from amaranth.lib import data, memory, stream
from amaranth.lib.cdc import FFSynchronizer  # pyright: ignore[reportMissingImports]

from ...defs.ethernet import MIN_FRAME_BYTES
from ..lib.lanes import lowest_lanes
from ..lib.logic import named, registered, struct
from ..lib.ports import Component, In, Out
from ..lib.streams import axis_layout
from .crc import CRC_BITS, CRC_RESIDUE, CRC_START, crc_step
from .flow_hash import FlowHash
from .gmii import BUS_BYTES, FCS_BYTES, GMII, LANE_BITS, PREAMBLE, START_OF_FRAME

_LENGTH_BITS = 12
"""A frame is stored until the top bit of its length is set, and is then too long."""
_WORDS = (2 << _LENGTH_BITS) // BUS_BYTES
"""A frame is taken only while a quarter of the buffer is free, so none is ever taken back."""
_POINTER_BITS = _WORDS.bit_length()
MAX_FLOW_BITS = 11
_HEADER = struct(length=_LENGTH_BITS, is_bad=1, flow=MAX_FLOW_BITS)
_EVENTS = struct(received=1, damaged=1, oversize=1, overflows=1)


def _gray(value: Any) -> Any:
    return value ^ value[1:]


def _binary(gray: Any) -> Any:
    return Cat(gray[bit:].xor() for bit in range(len(gray)))


class MacReceiver(Component):
    """Stores each frame whole, and passes on the good ones without preamble and check sequence.

    ``gmii`` is in the clock domain ``domain``, and all else in ``sync``. With ``flow_bits``,
    ``tid`` is the hash of the frame's headers. There is no gap inside a frame on ``o``. Each field
    of ``events`` pulses for the counter of its name.
    """

    def __init__(self, domain: str, flow_bits: int = 0) -> None:
        self.domain, self.flow_bits = domain, flow_bits
        self.gmii = In(GMII)
        self.o = Out(stream.Signature(axis_layout(8 * BUS_BYTES, user_bits=0, id_bits=flow_bits)))
        self.events = Out(_EVENTS)
        self.link = Out(4)
        """What the PHY says between frames."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.words = words = memory.Memory(
            shape=8 * BUS_BYTES, depth=_WORDS, init=[], attrs={"no_rw_check": "1"}
        )
        write, read = words.write_port(domain=self.domain, granularity=8), words.read_port()
        writer, reader = _Writer(self.flow_bits), _Reader(self.o.payload.shape())
        m.submodules.writer = DomainRenamer(self.domain)(writer)

        def cross(name: str, given: Any, domain: str = "sync", init: int = 0) -> Signal:
            taken = Signal(len(given), name=f"{name}_crossed", init=init)
            m.submodules[name] = FFSynchronizer(given, taken, o_domain=domain, init=init)
            return taken

        # Without a link the PHY may give no clock, and the writer then keeps its old pointers.
        is_stale = cross("writer_reset", ResetSignal(self.domain), init=1)
        m.submodules.reader = ResetInserter(is_stale)(reader)
        overflowed = cross("overflowed", writer.overflowed)
        # The writer's reset clears its toggle, and both may cross in one cycle.
        seen = registered(m, overflowed & ~is_stale, "seen")
        m.d.comb += [
            writer.gmii.eq(self.gmii),
            writer.read_gray.eq(cross("read_gray", reader.read_gray, self.domain)),
            write.addr.eq(writer.word),
            write.en.eq(writer.lanes),
            write.data.eq(writer.byte.replicate(BUS_BYTES)),
            reader.frames_gray.eq(cross("frames_gray", writer.frames_gray)),
            read.addr.eq(reader.word),
            read.en.eq(reader.reads),
            reader.stored.eq(read.data),
            self.o.valid.eq(reader.o.valid),
            self.o.payload.eq(reader.o.payload),
            reader.o.ready.eq(self.o.ready),
            self.events.eq(reader.events),
            self.events.overflows.eq(~is_stale & (overflowed ^ seen)),
            self.link.eq(Mux(is_stale, 0, cross("link", writer.link))),
        ]
        return m


class _Writer(Component):
    """Stores ``byte`` in the ``lanes`` of ``word``. A frame is a header word, its bytes with their
    check sequence, and at least one byte to spare.

    ``gmii`` and ``link`` are the MAC's. ``frames_gray`` counts the frames stored, ``read_gray`` is
    the reader's place, and ``overflowed`` toggles for each frame that found no room.
    """

    def __init__(self, flow_bits: int) -> None:
        self.flow_bits = flow_bits
        self.gmii = In(GMII)
        self.read_gray = In(_POINTER_BITS)
        self.word = Out(range(_WORDS))
        self.lanes = Out(BUS_BYTES)
        self.byte = Out(8)
        self.frames_gray = Out(range(_WORDS))
        self.overflowed = Out(1)
        self.link = Out(4)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()

        def later(value: Any, name: str) -> Any:
            return registered(m, value, name, reset=False)

        pins = later(self.gmii, "pins")
        with m.If(~pins.valid & ~pins.error):
            m.d.sync += self.link.eq(pins.data)
        early = later(pins, "early")
        begins = later(pins.valid & (pins.data != PREAMBLE), "begins")
        is_misaligned = later(pins.data != START_OF_FRAME, "is_misaligned")

        start, frames = Signal(_POINTER_BITS), Signal.like(self.frames_gray)
        used = later((start - later(_binary(self.read_gray), "read"))[:_POINTER_BITS], "used")
        has_room = later(used[-3:].matches(0, 1, 2), "has_room")

        # The cycles after a frame, in which the last of it leaves the pipeline and is judged.
        # With more than seven, a frame that begins after the shortest gap could be missed.
        ending = Signal(7)
        is_hunting, is_taking, is_skipping = Signal(init=1), Signal(), Signal()
        m.d.sync += ending.eq(Cat(~early.valid & (is_taking | is_skipping), ending))
        is_kept, is_bad = Signal(), Signal(reset_less=True)
        with m.If(is_hunting & begins):
            m.d.sync += [is_hunting.eq(0), is_taking.eq(has_room), is_skipping.eq(~has_room)]
            m.d.sync += [is_kept.eq(has_room), is_bad.eq(is_misaligned)]
        with m.If(~early.valid):
            m.d.sync += [is_taking.eq(0), is_skipping.eq(0)]
        with m.If(ending[-1]):
            m.d.sync += is_hunting.eq(1)

        valid, byte = later(is_taking & early.valid, "valid"), later(early.data, "byte")
        crc = Signal(CRC_BITS, reset_less=True)
        length = Signal(_LENGTH_BITS, reset_less=True)
        word, lane = Signal(_POINTER_BITS, reset_less=True), Signal(BUS_BYTES, reset_less=True)
        stores = named(m, valid & ~length[-1], "stores")
        m.d.sync += crc.eq(crc_step(crc, byte))
        with m.If(stores):
            m.d.sync += [length.eq(length + 1), lane.eq(lane.rotate_left(1))]
            with m.If(lane[-1]):
                m.d.sync += word.eq(word + 1)
        clears = later(is_hunting, "clears")
        with m.If(clears):
            m.d.sync += [crc.eq(CRC_START), length.eq(0), lane.eq(1), word.eq(start + 1)]
        parts = (crc ^ CRC_RESIDUE).word_select
        differs = later(Cat(parts(n, 8).any() for n in range(FCS_BYTES)), "differs")
        with m.If(is_taking & early.valid & early.error | ending[1] & differs.any()):
            m.d.sync += is_bad.eq(1)

        header = Signal(_HEADER)
        m.d.comb += [header.length.eq(length), header.is_bad.eq(is_bad)]
        if self.flow_bits:
            m.submodules.hash = hasher = FlowHash(self.flow_bits)
            m.d.comb += [hasher.clear.eq(clears), hasher.valid.eq(valid), hasher.byte.eq(byte)]
            m.d.comb += header.flow.eq(hasher.flow)
        m.d.sync += [self.word.eq(word), self.lanes.eq(Mux(stores, lane, 0)), self.byte.eq(byte)]
        for index in range(_HEADER.size // 8):
            with m.If(ending[FlowHash.LATENCY - 2 + index]):
                m.d.sync += [self.word.eq(start), self.lanes.eq(is_kept << index)]
                m.d.sync += self.byte.eq(header.as_value().word_select(index, 8))
        with m.If(ending[4] & is_kept):
            m.d.sync += [start.eq(word + 1), frames.eq(frames + 1)]
        with m.If(ending[4] & ~is_kept):
            m.d.sync += self.overflowed.eq(~self.overflowed)
        m.d.sync += self.frames_gray.eq(_gray(frames))
        return m


class _Reader(Component):
    """While it ``reads``, ``stored`` is to show ``word`` a cycle later. ``frames_gray``,
    ``read_gray`` and ``events`` are as for the writer and the MAC."""

    def __init__(self, beat: data.StructLayout) -> None:
        self.frames_gray = In(range(_WORDS))
        self.read_gray = Out(_POINTER_BITS)
        self.word = Out(range(_WORDS))
        self.reads = Out(1)
        self.stored = In(8 * BUS_BYTES)
        self.o = Out(stream.Signature(beat))
        self.events = Out(_EVENTS)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        beat: Any = self.o.payload
        pointer, frames = Signal(_POINTER_BITS), Signal.like(self.frames_gray)
        left, is_good = Signal(_LENGTH_BITS), Signal()
        header: Any = _HEADER(self.stored[: _HEADER.size])
        is_free = named(m, self.o.ready | ~self.o.valid, "is_free")
        m.d.comb += [self.word.eq(pointer), beat.tdata.eq(self.stored)]
        m.d.sync += self.read_gray.eq(_gray(pointer))
        with m.If(self.reads):
            m.d.sync += pointer.eq(pointer + 1)
        with m.If(is_free):
            m.d.sync += self.o.valid.eq(0)

        with m.FSM():
            with m.State("idle"), m.If(is_free & (_gray(frames) != self.frames_gray)):
                m.d.comb += self.reads.eq(1)
                m.d.sync += frames.eq(frames + 1)
                m.next = "header"
            with m.State("header"):
                is_long = header.length[-1]
                is_damaged = header.is_bad | (header.length < MIN_FRAME_BYTES + FCS_BYTES)
                m.d.comb += [
                    self.events.received.eq(~is_long & ~is_damaged),
                    self.events.damaged.eq(~is_long & is_damaged),
                    self.events.oversize.eq(is_long),
                ]
                m.d.sync += [left.eq(header.length), is_good.eq(self.events.received)]
                m.d.sync += beat.tid.eq(header.flow)
                m.next = "frame"
            with m.State("frame"), m.If(is_free):
                is_last = named(m, left <= BUS_BYTES + FCS_BYTES, "is_last")
                count = (left - FCS_BYTES)[: LANE_BITS + 1]
                m.d.comb += self.reads.eq(1)
                m.d.sync += [
                    self.o.valid.eq(is_good & (left > FCS_BYTES)),
                    beat.tlast.eq(is_last),
                    beat.tkeep.eq(
                        Mux(is_last, lowest_lanes(count, BUS_BYTES), Const(-1, BUS_BYTES))
                    ),
                    left.eq(left - BUS_BYTES),
                ]
                with m.If(left < BUS_BYTES):
                    m.next = "idle"
        return m
