"""One interface of Corundum's application block."""

from typing import Any

from amaranth import Cat, Module
from amaranth.lib import data, stream, wiring

from ...lib.logic import registered
from ...lib.merge import Merge
from ...lib.ports import In, Out
from ...lib.streams import Fifo
from .port import Port, Sideband, forward

TAG_BITS = 16
TIMESTAMP_BITS = 96
_COMPLETION = data.StructLayout({"ts": TIMESTAMP_BITS, "tag": TAG_BITS})
_TIME_OF_DAY = data.StructLayout({"fraction": 16, "nanoseconds": 32, "seconds": 48})
_MOST_IN_FLIGHT = 64
"""Twice Corundum's usual table. Its engine is always ready, so few completions ever wait."""


class CorundumPort(Port):
    """Corundum frees a transmit only on its completion, so each dropped frame is given one."""

    # The widest that a build may have. Bit 0 of `tuser` marks a bad frame.
    TRANSMIT = Sideband(user_bits=1 + TAG_BITS, id_bits=16, dest_bits=8)
    RECEIVE = Sideband(user_bits=1 + TIMESTAMP_BITS, id_bits=4, dest_bits=16)

    def add_ports(self) -> None:
        self.s_completion = In(stream.Signature(_COMPLETION))
        """The MAC's. ``m_completion`` has them, and those of dropped frames."""
        self.m_completion = Out(stream.Signature(_COMPLETION))
        self.time_of_day = In(TIMESTAMP_BITS)
        """PTP time, for INT's timestamps."""

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        time = _TIME_OF_DAY(registered(m, self.time_of_day, "time_here", reset=False))
        cores = self.wire_cores(m, self.s_axis_tx, Cat(time.nanoseconds, time.seconds))
        forward(m, cores.source.m_axis, self.m_axis_tx)
        forward(m, cores.sink.m_axis, cores.merge.first)
        forward(m, cores.sink.m_axis_reports, cores.merge.second)

        m.submodules.owed = owed = Fifo(TAG_BITS, _MOST_IN_FLIGHT)
        m.submodules.completions = completions = Merge(_COMPLETION)
        made: Any = completions.first.payload
        m.d.comb += [
            owed.i.valid.eq(cores.pacer.dropped.valid),
            owed.i.payload.eq(cores.pacer.dropped.user[1:]),
            completions.first.valid.eq(owed.o.valid),
            made.tag.eq(owed.o.payload),
            owed.o.ready.eq(completions.first.ready),
        ]
        wiring.connect(m, wiring.flipped(self.s_completion), completions.second)
        wiring.connect(m, completions.o, wiring.flipped(self.m_completion))
        return m
