"""Holds a pipeline's value for the stages that need it later."""

from collections.abc import Iterator
from typing import Any

from amaranth import Module, Signal, Value
from amaranth.utils import ceil_log2

from ..lib.logic import registered
from ..lib.ram import Ram

_RING_CYCLES = range(6, 33)
"""Shorter delays are smaller as flip-flops, and longer rings would take a slow block RAM."""
_LEAST_RING_BITS = 8


class DelayLine:
    """A value that is known in ``cycle``. Each tap continues from the latest one before it.

    Long stretches are rings in distributed RAM. On a part without shift-register LUTs, flip-flops
    would be most of a rule, and would keep its logic far from its DSP blocks. ``numbers``
    tell apart the rings of one module.
    """

    def __init__(
        self, m: Module, numbers: Iterator[int], cycle: int, name: str, value: Value
    ) -> None:
        self._m, self._numbers, self._name, self._taps = m, numbers, name, {cycle: value}

    def at(self, cycle: int) -> Value:
        while (start := max(tap for tap in self._taps if tap <= cycle)) < cycle:
            value, cycles = self._taps[start], min(cycle - start, _RING_CYCLES[-1])
            if cycles in _RING_CYCLES and len(value) >= _LEAST_RING_BITS:
                name = f"{self._name}_ring{next(self._numbers)}"
                self._taps[start + cycles] = _ring(self._m, value, cycles, name)
            else:
                name = f"{self._name}_at{start + 1}"
                self._taps[start + 1] = registered(self._m, value, name, reset=False)
        return self._taps[cycle]


def _ring(m: Module, value: Value, cycles: int, name: str) -> Any:
    """The pointers need no reset, as only their distance matters."""
    m.submodules[name] = ram = Ram(value.shape(), 1 << ceil_log2(cycles))
    head, tail = (
        Signal.like(ram.write_address, name=f"{name}_{end}", reset_less=True)
        for end in ("head", "tail")
    )
    m.d.sync += [head.eq(head + 1), tail.eq(head + 2 - cycles)]
    m.d.comb += [ram.write_enable.eq(1), ram.write_address.eq(head), ram.write_data.eq(value)]
    m.d.comb += ram.read_address.eq(tail)
    return ram.read_data
