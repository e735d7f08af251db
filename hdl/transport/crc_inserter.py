"""Appends the end-to-end CRC to each frame."""

from typing import Any

from amaranth import Array, Cat, EnableInserter, Module, Mux, Signal
from amaranth.lib import stream

from ...defs.transport.wire import CRC_BYTES
from ..lib.lanes import merged
from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from ..lib.streams import SkidBuffer, fired, kept_bytes
from ..lib.timeline import Timeline
from .bits import assign
from .crc import CRC_BITS, FrameCrc, rewound
from .layouts import Layouts
from .ports import forward


class CrcInserter(Component):
    """A frame that is marked bad gets a wrong CRC, in case the MAC does not heed the mark.

    Ports:
        i, ipv6: frames without their CRC, and the version of the one on offer.
        o: the same with it.

    Latency: five cycles, and one for each bit of a lane's number. Throughput: a beat a cycle.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        self.i = In(stream.Signature(layouts.frames_out))
        self.ipv6 = In(1)
        self.o = Out(stream.Signature(layouts.frames_out))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, stages = Module(), Module()
        m.submodules.outlet = outlet = SkidBuffer(self.layouts.frames_out)
        forward(m, outlet.o, self.o)
        is_extra = self._insert(stages, outlet.i)
        m.submodules.stages = EnableInserter(outlet.i.ready)(stages)
        # A flip-flop of its own, as the outlet's has to reach every stage.
        will_move = outlet.o.ready | ~outlet.o.valid | outlet.i.ready & ~outlet.i.valid
        beat = self.i.payload
        will_spill = fired(self.i) & beat.tlast & beat.tkeep[-CRC_BYTES]
        m.d.sync += self.i.ready.eq(will_move & ~(will_spill | is_extra & ~outlet.i.ready))
        return m

    def _insert(self, m: Module, outlet: Any) -> Any:
        """Returns whether a beat is being added, which holds back ``i``."""
        beat, t, lane_bits = self.i.payload, Timeline(m), self.layouts.lane_bits
        # The lanes of one more beat, if the last had no room for all of the CRC.
        spilt = Signal(CRC_BYTES)
        is_extra = spilt[0]
        ends = named(m, fired(self.i) & beat.tlast, "ends")
        m.d.sync += spilt.eq(Mux(ends, beat.tkeep[-CRC_BYTES:], 0))
        is_bad, is_answer = (
            Mux(is_extra, registered(m, bit, "ended_with", reset=False), bit)
            for bit in (beat.tuser, beat.tdest)
        )
        t.put(0, reset=True, valid=self.i.valid | is_extra)
        t.put(0, data=beat.tdata, keep=Mux(is_extra, 0, beat.tkeep), is_extra=is_extra)
        t.put(0, first_lanes=Mux(is_extra, spilt, (1 << CRC_BYTES) - 1))
        t.put(0, last=is_extra | beat.tlast & ~beat.tkeep[-CRC_BYTES])
        t.put(0, is_bad=is_bad, is_answer=is_answer)

        m.submodules.crc = frame = FrameCrc(self.layouts.settings.width)
        m.d.comb += [frame.valid.eq(fired(self.i)), frame.last.eq(beat.tlast)]
        m.d.comb += [frame.data.eq(beat.tdata), frame.keep.eq(beat.tkeep), frame.ipv6.eq(self.ipv6)]
        t.put(1, kept=kept_bytes(m, t.at(1, "keep"))[:lane_bits])
        unused = Signal(lane_bits, reset_less=True)
        with m.If(~t.at(2, "is_extra")):
            m.d.sync += unused.eq(-t.at(2, "kept"))
        t.put(FrameCrc.LATENCY, unused=unused)

        # The CRC ran on over the unused lanes, so take those back, a power of two at a time.
        crc, stage = frame.crc, FrameCrc.LATENCY
        for bit in range(lane_bits):
            earlier = Mux(t.at(stage, "unused")[bit], rewound(crc, 1 << bit), crc)
            crc, stage = registered(m, earlier, f"crc_{bit}", reset=False), stage + 1
        crc = named(m, crc ^ t.at(stage, "is_bad").replicate(CRC_BITS), "crc")
        turns = Array(crc.rotate_right(8 * lanes) for lanes in range(CRC_BYTES))
        lined_up = registered(m, turns[t.at(stage, "unused")[:2]], "lined_up", reset=False)
        everywhere = named(m, lined_up.replicate(len(beat.tdata) // CRC_BITS), "everywhere")

        def at(name: str) -> Any:
            return t.at(stage + 1, name)

        m.d.comb += outlet.valid.eq(at("valid"))
        m.d.comb += assign(
            outlet.payload,
            tdata=merged(at("keep"), at("data"), everywhere),
            tkeep=Cat(at("first_lanes"), at("keep")),
            tlast=at("last"),
            tuser=at("is_bad") & at("last"),
            tdest=at("is_answer"),
        )
        return is_extra
