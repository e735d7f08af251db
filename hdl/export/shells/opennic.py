"""One interface of OpenNIC's 250 MHz box."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal

from ...lib.streams import axis_layout, fired
from .classifier import Classifier
from .port import Port, Sideband, forward

_SIZE_BITS = 16
_FIRST_MAC_BIT = 6
"""In ``tuser_src`` and ``tuser_dst``; the bits below it are PCIe functions."""
_ETHERNET_BYTES = 14


class OpenNicPort(Port):
    """``tuser`` is ``tuser_size``, which is right on every beat, and above it ``tuser_src``."""

    TRANSMIT = RECEIVE = Sideband(user_bits=2 * _SIZE_BITS)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        numbered = axis_layout(
            self.settings.width, user_bits=self.TRANSMIT.user_bits, id_bits=self.settings.flow_bits
        )
        m.submodules.classifier = classifier = Classifier(numbered)
        forward(m, self.s_axis_tx, classifier.i)
        cores = self.wire_cores(m, classifier.o)
        forward(m, cores.source.m_axis, self.m_axis_tx, tuser=_resized(cores.source))
        forward(m, cores.sink.m_axis, cores.merge.first, tuser=_resized(cores.sink))
        reports = cores.sink.m_axis_reports
        from_mac = Const(1 << _FIRST_MAC_BIT) << self.number[:4]
        forward(m, reports, cores.merge.second, tuser=Cat(_report_size(m, reports), from_mac))
        return m


def _resized(role: Any) -> Any:
    user = role.m_axis.payload.tuser
    return Cat((user[:_SIZE_BITS] + role.length_change)[:_SIZE_BITS], user[_SIZE_BITS:])


def _report_size(m: Module, reports: Any) -> Signal:
    """From the IPv4 length in the first beat."""
    ip = reports.payload.tdata[8 * _ETHERNET_BYTES :]
    size, held, is_inside = Signal(_SIZE_BITS), Signal(_SIZE_BITS), Signal()
    m.d.comb += size.eq(Mux(is_inside, held, Cat(ip[24:32], ip[16:24]) + _ETHERNET_BYTES))
    with m.If(fired(reports)):
        m.d.sync += [held.eq(size), is_inside.eq(~reports.payload.tlast)]
    return size
