"""Ones' complement arithmetic, in steps that each fit a clock cycle (RFC 1624, equation 3)."""

from collections.abc import Iterable
from typing import Any

from amaranth import Mux, Value

from .lanes import fit

NEGATIVE_ZERO = 0xFFFF
"""Changes no sum, but keeps it from being the plain zero, whose checksum would be 0xFFFF."""


def total(terms: Iterable[Any]) -> Value:
    values = [Value.cast(term) for term in terms]
    limit = sum((1 << len(value)) - 1 for value in values)
    return fit(sum(values[1:], values[0]), limit.bit_length())


def halves(value: Any) -> list[Value]:
    return [value[low : low + 16] for low in range(0, len(value), 16)]


def minus(value: Any) -> Value:
    return ~fit(value, 16)


def fold(value: Any) -> Value:
    """A sum of up to 31 bits in 17."""
    return fit(value[:16] + value[16:], 17)


def finish(folded: Any, avoid_zero: Any = 0) -> Value:
    """The checksum of a folded sum. UDP must ``avoid_zero``, which there means no checksum."""
    return Mux(avoid_zero & (folded == 0xFFFF), 0xFFFF, ~fit(folded[:16] + folded[16], 16))
