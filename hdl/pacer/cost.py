"""Bytes times the cost of a byte."""

from typing import Any

from amaranth import Module, Mux

from ...defs.pacer.cost import COARSE_FRACTION_BITS, FINE_FRACTION_BITS, MANTISSA_BITS
from ..lib.logic import delayed, named, registered
from .layouts import WAIT_BITS

MULTIPLY_CYCLES = 2
_LIMB_BITS = 16  # with 17 bits of bytes, each product fits the smallest DSP block


def cycles_for(m: Module, size_bytes: Any, cost: Any, name: str) -> Any:
    """Cycles with ``FINE_FRACTION_BITS`` fractional bits, ``MULTIPLY_CYCLES`` later."""
    low = registered(m, size_bytes * cost[:_LIMB_BITS], f"{name}_low", reset=False)
    high = registered(m, size_bytes * cost[_LIMB_BITS:MANTISSA_BITS], f"{name}_high", reset=False)
    product = registered(m, high.shift_left(_LIMB_BITS) + low, f"{name}_product", reset=False)
    is_coarse = delayed(m, cost[MANTISSA_BITS], MULTIPLY_CYCLES, f"{name}_is_coarse", reset=False)
    scaled = Mux(is_coarse, product.shift_left(FINE_FRACTION_BITS - COARSE_FRACTION_BITS), product)
    return named(m, scaled[: WAIT_BITS + FINE_FRACTION_BITS], name)
