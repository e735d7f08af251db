"""The only places where the integer and the floating-point servo differ."""

from typing import Any


def floored(value: Any, fraction_bits: int) -> Any:
    """``value / 2**fraction_bits``; an integer is rounded down, a float is exact."""
    if isinstance(value, float):
        return value / (1 << fraction_bits)
    return value >> fraction_bits


def rounded(value: Any, fraction_bits: int) -> Any:
    """``value / 2**fraction_bits``; an integer is rounded to nearest, a float is exact."""
    if isinstance(value, float):
        return value / (1 << fraction_bits)
    return (value + (1 << fraction_bits - 1)) >> fraction_bits


def quantised(drive: Any, spare_bits: int, tick: int) -> Any:
    """A DAC code whose mean over ``2**spare_bits`` ticks is ``drive / 2**spare_bits``.

    Counting with the bits reversed puts the ripple far above the mirror's resonance.
    """
    if isinstance(drive, float):
        return drive / (1 << spare_bits)
    threshold = 0
    for bit in range(spare_bits):
        threshold = 2 * threshold + (tick >> bit & 1)
    return (drive + threshold) >> spare_bits


def bounded(value: Any, limit: int) -> Any:
    return min(max(value, -limit), limit)
