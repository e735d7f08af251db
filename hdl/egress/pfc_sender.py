"""Turns the classes that should be paused into PFC frames (IEEE 802.1Qbb)."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream

from ...defs.egress import wire
from ...defs.ethernet import MIN_FRAME_BYTES
from ..lib.lanes import swap_bytes
from ..lib.logic import named
from ..lib.one_hot import pick
from ..lib.ports import Component, In, Out
from ..lib.streams import axis_layout, fired


class PfcSender(Component):
    """Sends a frame when ``wanted`` changes, and every ``refresh`` cycles while any bit is set.

    Interface: a frame on ``o`` pauses every wanted class for ``quanta``, and resumes those that
    the frame before it paused and that are wanted no longer. ``sent`` pulses at its end.
    Latency: one cycle. A frame follows another with no gap that a data frame could take.
    """

    def __init__(self, width: int) -> None:
        self.width = width
        self.beats = -(-MIN_FRAME_BYTES * 8 // width)
        self.told = Signal(wire.CLASSES)
        """The classes that the latest frame pauses."""
        self.named = Signal(wire.CLASSES)
        self.beat = Signal(self.beats, init=1)
        self.wanted = In(wire.CLASSES)
        self.quanta = In(16)
        self.refresh = In(24)
        self.mac = In(48)
        """The frames' source address."""
        self.o = Out(stream.Signature(axis_layout(width, user_bits=0)))
        self.sent = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # Copies, so that a register write cannot change a frame on offer.
        quanta, mac = Signal(16, reset_less=True), Signal(48, reset_less=True)
        until_refresh = Signal(len(self.refresh) + 1)
        is_due = named(m, until_refresh[-1] & self.told.any() & ~self.o.valid, "is_due")
        with m.If(~until_refresh[-1]):
            m.d.sync += until_refresh.eq(until_refresh - 1)
        with m.If(self.o.valid):
            m.d.sync += until_refresh.eq(self.refresh)
        with m.If(~self.o.valid | self.sent):
            m.d.sync += [quanta.eq(self.quanta), mac.eq(self.mac)]
            m.d.sync += [self.told.eq(self.wanted), self.named.eq(self.wanted | self.told)]
            m.d.sync += self.o.valid.eq((self.wanted != self.told) | is_due)
        with m.If(fired(self.o)):
            m.d.sync += self.beat.eq(self.beat.rotate_left(1))

        frame = Cat(
            Const(int.from_bytes(wire.PFC_DESTINATION, "little"), 48),
            swap_bytes(mac),
            swap_bytes(Const(wire.CONTROL_TYPE, 16)),
            swap_bytes(Const(wire.PFC_OPCODE, 16)),
            swap_bytes(Cat(self.named, Const(0, 8))),
            *(swap_bytes(Mux(paused, quanta, 0)) for paused in self.told),
        )
        frame, keep = named(m, frame, "frame"), Const(-1, MIN_FRAME_BYTES)
        for port, whole in ((self.o.payload.tdata, frame), (self.o.payload.tkeep, keep)):
            parts = (whole[n * len(port) : (n + 1) * len(port)] for n in range(self.beats))
            m.d.comb += port.eq(pick(self.beat, parts))
        m.d.comb += self.o.payload.tlast.eq(self.beat[-1])
        m.d.comb += self.sent.eq(fired(self.o) & self.beat[-1])
        return m
