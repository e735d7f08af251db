"""One AXI-Lite port for several register files."""

from collections.abc import Callable, Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value

from ...defs.registers import ADDRESS_BITS
from .logic import any_of

Decode = Callable[[Value], Sequence[Value]]
"""From an address to a flag for each target, of which at most one is high."""


def split_bus(m: Module, bus: Any, targets: Sequence[Any], decode: Decode) -> None:
    """Serve ``bus`` from ``targets``, one access at a time each way.

    An address that none claims reads as 0 and ignores writes, as unmapped registers do.
    """
    _route(m, bus, targets, decode, "aw", ("aw", "w"), "b")
    reading = _route(m, bus, targets, decode, "ar", ("ar",), "r")
    m.d.comb += bus.rdata.eq(
        any_of(Mux(on, target.rdata, 0) for on, target in zip(reading, targets, strict=False))
    )
    for target in targets:
        for name in ("awaddr", "araddr", "wdata", "wstrb"):
            m.d.comb += getattr(target, name).eq(getattr(bus, name))


def _route(
    m: Module,
    bus: Any,
    targets: Sequence[Any],
    decode: Decode,
    address: str,
    requests: Sequence[str],
    answer: str,
) -> Signal:
    """Connects one direction's handshakes. Returns a flag for each target, then one for none."""

    def pin(port: Any, channel: str, name: str) -> Any:
        return getattr(port, channel + name)

    chosen = Signal(len(targets) + 1, name=f"{answer}_target")
    is_asking = {channel: Signal(name=f"{channel}_is_open") for channel in requests}
    with m.If(~chosen.any() & pin(bus, address, "valid")):
        claims = Cat(decode(pin(bus, address, "addr")))
        m.d.sync += chosen.eq(Cat(claims, ~claims.any()))
        m.d.sync += [flag.eq(1) for flag in is_asking.values()]
    with m.If(pin(bus, answer, "valid") & pin(bus, answer, "ready")):
        m.d.sync += chosen.eq(0)

    pairs = list(zip(chosen[:-1], targets, strict=True))
    for channel, is_open in is_asking.items():
        is_taken = any_of(
            [chosen[-1], *(on & pin(target, channel, "ready") for on, target in pairs)]
        )
        m.d.comb += pin(bus, channel, "ready").eq(is_open & is_taken)
        offered = is_open & pin(bus, channel, "valid")
        m.d.comb += [pin(target, channel, "valid").eq(on & offered) for on, target in pairs]
        with m.If(offered & is_taken):
            m.d.sync += is_open.eq(0)
    unmapped = chosen[-1] & ~any_of(is_asking.values())
    answers = (on & pin(target, answer, "valid") for on, target in pairs)
    m.d.comb += pin(bus, answer, "valid").eq(any_of([unmapped, *answers]))
    m.d.comb += [
        pin(target, answer, "ready").eq(on & pin(bus, answer, "ready")) for on, target in pairs
    ]
    return chosen


def split_pages(m: Module, bus: Any, pages: Sequence[Any], numbers: Sequence[int] = ()) -> None:
    """A 4 KiB page each, in order or by ``numbers``. Other pages read as 0 and ignore writes."""
    numbers = numbers or range(len(pages))
    split_bus(m, bus, pages, lambda address: [address[ADDRESS_BITS:] == n for n in numbers])
