"""Header fields and one-hot choices."""

from collections.abc import Iterable
from typing import Any

from amaranth import Cat, Module, Mux, Value

from ..lib.logic import any_of, named


def field(frame: Any, at: int, length: int = 1) -> Value:
    """The big-endian number in ``length`` bytes from byte ``at``."""
    return Cat(frame[8 * byte : 8 * byte + 8] for byte in reversed(range(at, at + length)))


def in_wire_order(number: Any) -> Value:
    return field(number, 0, len(number) // 8)


def pick(one_hot: Any, values: Iterable[Any]) -> Value:
    return any_of(Mux(bit, value, 0) for bit, value in zip(one_hot, values, strict=True))


def decode(number: Any, count: int) -> Value:
    return Cat(number == each for each in range(count))


def encode(one_hot: Any) -> Value:
    width = max((len(one_hot) - 1).bit_length(), 1)
    return Cat(any_of(bit for n, bit in enumerate(one_hot) if n >> k & 1) for k in range(width))


def lowest(bits: Any) -> Value:
    return Cat(bits[n] & ~bits[:n].any() for n in range(len(bits)))


def highest(bits: Any) -> Value:
    return Cat(bits[n] & ~bits[n + 1 :].any() for n in range(len(bits)))


def above(one_hot: Any) -> Value:
    return Cat(one_hot[:n].any() for n in range(len(one_hot)))


def next_in_turn(m: Module, asking: Any, later: Any, name: str) -> Value:
    """Round robin: the first that is ``asking`` among the ``later`` ones, or else among all."""
    ahead = named(m, asking & later, f"{name}_ahead")
    return Mux(ahead.any(), lowest(ahead), lowest(asking))


def lowest_lanes(count: Any, lanes: int) -> Value:
    """The ``tkeep`` of a beat of ``count`` bytes."""
    return Cat(_exceeds(count, lane) for lane in range(lanes))


def _exceeds(value: Any, constant: int) -> Any:
    """``value > constant`` as plain logic; a comparison would take a carry chain for each lane."""
    result: Any = 0
    for place, bit in enumerate(value):
        result = bit & result if constant >> place & 1 else bit | result
    return result
