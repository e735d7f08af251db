"""One AXI-Lite port for several cores, each on a 4 KiB page of its own."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module, Mux, Signal

from ...defs.registers import ADDRESS_BITS
from ..lib.logic import any_of


def split_pages(m: Module, bus: Any, pages: Sequence[Any]) -> None:
    """Serve ``bus`` from ``pages``, one access at a time each way.

    Pages beyond the last read as 0 and ignore writes, as unmapped registers do.
    """
    _route(m, bus, pages, "aw", ("aw", "w"), "b")
    reading = _route(m, bus, pages, "ar", ("ar",), "r")
    m.d.comb += bus.rdata.eq(
        any_of(Mux(on, page.rdata, 0) for on, page in zip(reading, pages, strict=False))
    )
    for page in pages:
        for name in ("awaddr", "araddr", "wdata", "wstrb"):
            m.d.comb += getattr(page, name).eq(getattr(bus, name))


def _route(
    m: Module, bus: Any, pages: Sequence[Any], address: str, requests: Sequence[str], answer: str
) -> Signal:
    """Connects the handshakes of one direction. Returns a flag for each page, then one for none."""

    def pin(port: Any, channel: str, name: str) -> Any:
        return getattr(port, channel + name)

    chosen = Signal(len(pages) + 1, name=f"{answer}_page")
    is_asking = {channel: Signal(name=f"{channel}_is_open") for channel in requests}
    number = pin(bus, address, "addr")[ADDRESS_BITS:]
    with m.If(~chosen.any() & pin(bus, address, "valid")):
        m.d.sync += [flag.eq(number == page) for page, flag in enumerate(chosen[:-1])]
        m.d.sync += [chosen[-1].eq(number >= len(pages)), *(f.eq(1) for f in is_asking.values())]
    with m.If(pin(bus, answer, "valid") & pin(bus, answer, "ready")):
        m.d.sync += chosen.eq(0)

    pairs = list(zip(chosen[:-1], pages, strict=True))
    for channel, is_open in is_asking.items():
        is_taken = any_of([chosen[-1], *(on & pin(page, channel, "ready") for on, page in pairs)])
        m.d.comb += pin(bus, channel, "ready").eq(is_open & is_taken)
        offered = is_open & pin(bus, channel, "valid")
        m.d.comb += [pin(page, channel, "valid").eq(on & offered) for on, page in pairs]
        with m.If(offered & is_taken):
            m.d.sync += is_open.eq(0)
    unmapped = chosen[-1] & ~any_of(is_asking.values())
    answers = (on & pin(page, answer, "valid") for on, page in pairs)
    m.d.comb += pin(bus, answer, "valid").eq(any_of([unmapped, *answers]))
    m.d.comb += [
        pin(page, answer, "ready").eq(on & pin(bus, answer, "ready")) for on, page in pairs
    ]
    return chosen
