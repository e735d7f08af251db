"""Bytes on a bus whose first wire byte is in the lowest lane."""

from typing import Any

from amaranth import Cat, Const, Mux, Value


def big_endian(frame: Any, at: int, length: int = 1) -> Value:
    """The number in ``length`` bytes from byte ``at``."""
    return Cat(frame[8 * byte : 8 * byte + 8] for byte in reversed(range(at, at + length)))


def swap_bytes(value: Any) -> Value:
    """Between bus order and a big-endian number."""
    return big_endian(value, 0, len(value) // 8)


def merged(mask: Any, chosen: Any, otherwise: Any) -> Value:
    """Lane by lane, ``chosen`` where ``mask`` has a one."""
    size = len(otherwise) // len(mask)
    spans = (slice(low, low + size) for low in range(0, len(otherwise), size))
    return Cat(Mux(bit, chosen[s], otherwise[s]) for bit, s in zip(mask, spans, strict=True))


def lanes_from(first: Any, lanes: int) -> Value:
    """A mask that is set from lane ``first`` up. Comparisons would take a carry chain a lane."""
    return (Const((1 << lanes) - 1, lanes) << first)[:lanes]


def lowest_lanes(count: Any, lanes: int) -> Value:
    """The other lanes: the ``tkeep`` of a beat of ``count`` bytes."""
    return ~lanes_from(count, lanes)
