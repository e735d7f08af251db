"""Arithmetic on bitmaps, wrapping numbers and headers."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Value

from ...defs.transport.wire import Layout
from ..lib.logic import named, registered

_GROUP_BITS = 16


def saturated(value: Any, bits: int) -> Value:
    return Mux(value[bits:].any(), (1 << bits) - 1, value[:bits])


def lanes_from(first: Any, count: int) -> Value:
    """A mask of ``count`` bits, set from bit ``first`` up."""
    return (Const(-1, count).as_unsigned() << first)[:count]


def merged(mask: Any, chosen: Any, others: Any) -> Value:
    """The bytes of ``chosen`` where ``mask`` has a bit set, and of ``others`` elsewhere."""
    return Cat(
        Mux(bit, chosen[8 * n : 8 * n + 8], others[8 * n : 8 * n + 8]) for n, bit in enumerate(mask)
    )


def _groups(bits: Any) -> list[Any]:
    return [bits[low : low + _GROUP_BITS] for low in range(0, len(bits), _GROUP_BITS)]


def _sum(values: Sequence[Any]) -> Any:
    half = len(values) // 2
    return _sum(values[:half]) + _sum(values[half:]) if half else values[0]


def count_ones(m: Module, bits: Any, name: str) -> Any:
    """How many bits were set, two cycles later."""
    parts = [registered(m, _sum(list(g)), f"{name}_part", reset=False) for g in _groups(bits)]
    return registered(m, _sum(parts)[: len(bits).bit_length()], name, reset=False)


def _first(m: Module, candidates: Sequence[tuple[Any, Any]]) -> tuple[Any, Any]:
    """Of pairs of a flag and an index: whether any is flagged, and the first one's full index."""
    half = len(candidates) // 2
    if not half:
        return candidates[0]
    (in_low, low), (in_high, high) = _first(m, candidates[:half]), _first(m, candidates[half:])
    index = Cat(Mux(in_low, low, high), ~in_low) if len(low) else ~in_low
    return named(m, in_low | in_high, "found"), named(m, index, "index")


def lowest_set(m: Module, bits: Any, name: str) -> Any:
    """The index of the lowest bit set, or ``len(bits)`` if none is, two cycles later."""
    parts = []
    for group in _groups(bits):
        found, index = _first(m, [(bit, Cat()) for bit in group])
        part = registered(m, Cat(found, index), f"{name}_part", reset=False)
        parts.append((part[0], part[1:]))
    found, index = _first(m, parts)
    return registered(m, Mux(found, index, len(bits)), name, reset=False)


def folded(total: Any) -> Value:
    """The end-around carry of a ones' complement sum. That of two words then fits 16 bits."""
    return total[:16] + total[16:]


def _swapped(value: Any) -> Any:
    return Cat(value[low : low + 8] for low in reversed(range(0, len(value), 8)))


def unpack(m: Module, layout: Layout, wire_bytes: Any) -> dict[str, Any]:
    """The fields of a header that starts at the lowest byte of ``wire_bytes``."""
    top = sum(layout.values())
    number, fields = named(m, _swapped(wire_bytes[:top]), "header_number"), {}
    for name, bits in layout.items():
        fields[name] = number[top - bits : top]
        top -= bits
    return fields


def pack(m: Module, layout: Layout, **fields: Any) -> Any:
    """A header with its first byte lowest. Fields not given are zero."""
    if unknown := fields.keys() - layout.keys():
        raise ValueError(f"the header has no {sorted(unknown)}")
    parts = [
        Cat(Value.cast(fields.get(name, 0)), Const(0, bits))[:bits] for name, bits in layout.items()
    ]
    return named(m, _swapped(named(m, Cat(*reversed(parts)), "header_number")), "header_bytes")


def assign(target: Any, **fields: Any) -> list[Any]:
    """Statements that set the named fields of a view."""
    return [target[name].eq(value) for name, value in fields.items()]


def copied(source: Any, *names: str) -> dict[str, Any]:
    return {name: source[name] for name in names}
