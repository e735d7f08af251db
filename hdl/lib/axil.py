"""AXI4-Lite, 32 bits wide."""

from amaranth import Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from ...defs.registers import ADDRESS_BITS, WORD_BITS, WORD_BYTES


def axil_signature(address_bits: int = ADDRESS_BITS) -> wiring.Signature:
    """As the manager sees it: a core has ``"s_axil": In(axil_signature())``."""
    return wiring.Signature(
        {
            "awaddr": Out(address_bits),
            "awvalid": Out(1),
            "awready": In(1),
            "wdata": Out(WORD_BITS),
            "wstrb": Out(WORD_BYTES),
            "wvalid": Out(1),
            "wready": In(1),
            "bresp": In(2),
            "bvalid": In(1),
            "bready": Out(1),
            "araddr": Out(address_bits),
            "arvalid": Out(1),
            "arready": In(1),
            "rdata": In(WORD_BITS),
            "rresp": In(2),
            "rvalid": In(1),
            "rready": Out(1),
        }
    )


class AxiLite(wiring.PureInterface):
    """The members of ``axil_signature``, for annotations."""

    awaddr: Signal
    awvalid: Signal
    awready: Signal
    wdata: Signal
    wstrb: Signal
    wvalid: Signal
    wready: Signal
    bresp: Signal
    bvalid: Signal
    bready: Signal
    araddr: Signal
    arvalid: Signal
    arready: Signal
    rdata: Signal
    rresp: Signal
    rvalid: Signal
    rready: Signal
