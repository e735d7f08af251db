"""Turns the low bits of a time back into the whole of it."""

from typing import Any

from amaranth import Cat, Module, Value

from ..lib.logic import is_before, registered


def nearest_time(m: Module, short: Any, now: Any, less: int, name: str) -> Value:
    """A cycle later: the time nearest to ``now`` that ends in ``short``, less ``less`` cycles."""
    bits = len(short)
    low = registered(m, (short - less)[:bits], f"{name}_low", reset=False)
    base = registered(m, (now - less)[: len(now)], f"{name}_base", reset=False)
    is_past = registered(m, is_before(short, now[:bits]), f"{name}_is_past", reset=False)
    wraps_on = ~is_past & base[bits - 1] & ~low[-1]
    wraps_back = is_past & ~base[bits - 1] & low[-1]
    step = Cat(wraps_on | wraps_back, wraps_back).as_signed()
    return Cat(low, (base[bits:] + step)[: len(now) - bits])
