"""A rate as the pacer takes it: the cost of one wire byte in clock cycles.

Bits 30:0 are a mantissa. With bit 31 clear it has 28 fractional bits and with bit 31 set 16, which
keeps a rate within 2 ppm and the gap after a 64 KiB frame within a cycle.
"""

import math
from fractions import Fraction

from ..errors import InputError
from ..units import format_rate

COST_BITS = 32
MANTISSA_BITS = 31
FINE_FRACTION_BITS = 28
COARSE_FRACTION_BITS = 16

MIN_RATE = 100e3
MIN_LINE_RATE = 10e6
MAX_RATE = 800e9


def lowest_rate(clock_hz: float) -> float:
    return max(MIN_RATE, math.ceil(rate_of((1 << COST_BITS) - 1, clock_hz)))


def cost_of(rate: float, clock_hz: float, *, lowest: float = MIN_RATE, what: str = "rate") -> int:
    """Rounded so that a flow is never faster than ``rate`` b/s. Rate 0 is no limit, and costs 0."""
    if rate == 0:
        return 0
    lowest = max(lowest, lowest_rate(clock_hz))
    if not lowest <= rate <= MAX_RATE:
        raise InputError(
            f"{what} {format_rate(rate)} is out of range: it must be from {format_rate(lowest)} "
            f"to {format_rate(MAX_RATE)}, or 0 for no limit"
        )
    cycles = 8 * Fraction(clock_hz) / Fraction(rate)
    fine = math.ceil(cycles * (1 << FINE_FRACTION_BITS))
    if fine < 1 << MANTISSA_BITS:
        return fine
    return 1 << MANTISSA_BITS | math.ceil(cycles * (1 << COARSE_FRACTION_BITS))


def line_cost_of(rate: float, clock_hz: float) -> int:
    return cost_of(rate, clock_hz, lowest=MIN_LINE_RATE, what="line rate")


def rate_of(cost: int, clock_hz: float) -> float:
    """The rate in b/s that ``cost`` really gives; 0 for no limit."""
    is_coarse, mantissa = divmod(cost, 1 << MANTISSA_BITS)
    fraction_bits = COARSE_FRACTION_BITS if is_coarse else FINE_FRACTION_BITS
    return 8 * clock_hz * (1 << fraction_bits) / mantissa if mantissa else 0.0
