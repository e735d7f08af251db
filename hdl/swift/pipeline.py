"""Feed-forward pipelines that line up their own operands.

A ``Timed`` value knows the cycle in which it is valid. Combining two delays the earlier one, so
a rule is written as arithmetic, and its author only says where the registers go.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

from amaranth import Cat, Module, Mux, Shape, Signal, Value

from .delay_line import DelayLine

__all__ = ["Pipeline", "Timed", "combine", "join", "select"]


class Pipeline:
    """Holds the module that a rule's registers go into. It takes one event every cycle."""

    def __init__(self) -> None:
        self.module = Module()
        self.ring_numbers = itertools.count()

    def input(self, value: Any, name: str) -> "Timed":
        """A value that arrives with the event, in cycle 0."""
        return Timed(self, Value.cast(value), 0, name)

    def steady(self, value: Any, name: str = "constant") -> "Timed":
        """A constant or a register's value, valid in any cycle."""
        return Timed(self, Value.cast(value), None, name)

    def lift(self, value: "Timed | int") -> "Timed":
        return value if isinstance(value, Timed) else self.steady(value)


def _binary(function: Callable[[Any, Any], Any]) -> Callable[["Timed", "Timed | int"], "Timed"]:
    return lambda self, other: combine(function, self, other)


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[["Timed", int], "Timed"]:
    return lambda self, other: combine(function, other, self)


class Timed:
    """An Amaranth value and its cycle. Operators are combinational, with Amaranth's widths."""

    def __init__(self, pipeline: Pipeline, value: Value, cycle: int | None, name: str) -> None:
        self.pipeline = pipeline
        self._value = value
        self.is_read = False
        self.cycle = cycle
        self.name = name
        self._delayed = DelayLine(pipeline.module, pipeline.ring_numbers, cycle or 0, name, value)

    @property
    def value(self) -> Value:
        self.is_read = True
        return self._value

    def shape(self) -> Shape:
        return self._value.shape()

    def registered(self, name: str) -> "Timed":
        """This value in a flip-flop, one cycle later."""
        register = Signal(self.value.shape(), name=name, reset_less=True)
        self.pipeline.module.d.sync += register.eq(self.value)
        return Timed(self.pipeline, register, None if self.cycle is None else self.cycle + 1, name)

    def at(self, cycle: int) -> "Timed":
        """This value held until ``cycle``. All who ask share one delay line."""
        if self.cycle is None or cycle <= self.cycle:
            return self
        self.is_read = True
        held = Timed(self.pipeline, self._delayed.at(cycle), cycle, f"{self.name}_at{cycle}")
        held._delayed = self._delayed
        return held

    def any(self) -> "Timed":
        return combine(lambda value: value.any(), self)

    def __len__(self) -> int:
        return len(self._value)

    def __getitem__(self, bits: int | slice) -> "Timed":
        return Timed(self.pipeline, self.value[bits], self.cycle, self.name)

    def __invert__(self) -> "Timed":
        return combine(operator.invert, self)

    def __lshift__(self, bits: int) -> "Timed":
        return combine(lambda value: value.shift_left(bits), self)

    def __rshift__(self, bits: int) -> "Timed":
        return combine(lambda value: value.shift_right(bits), self)

    def __bool__(self) -> bool:
        raise TypeError("a pipeline value has no truth value: use select(), & or |")

    def __eq__(self, other: "Timed | int") -> "Timed":  # type: ignore[override]
        return combine(operator.eq, self, other)

    def __ne__(self, other: "Timed | int") -> "Timed":  # type: ignore[override]
        return combine(operator.ne, self, other)

    __add__, __radd__ = _binary(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _binary(operator.sub), _reflected(operator.sub)
    __and__, __or__ = _binary(operator.and_), _binary(operator.or_)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)


def last_cycle(*values: "Timed | int") -> int | None:
    """The first cycle in which all of ``values`` are ready; None if all are steady."""
    cycles = (value.cycle for value in values if isinstance(value, Timed))
    return max((cycle for cycle in cycles if cycle is not None), default=None)


def combine(function: Callable[..., Any], *operands: "Timed | int") -> Timed:
    """Any Amaranth expression of the operands, in the cycle of the latest."""
    first = next(operand for operand in operands if isinstance(operand, Timed))
    pipeline, cycle = first.pipeline, last_cycle(*operands)
    result = Value.cast(function(*(pipeline.lift(each).at(cycle or 0).value for each in operands)))
    wire = Signal(result.shape(), name=first.name)
    pipeline.module.d.comb += wire.eq(result)
    return Timed(pipeline, wire, cycle, first.name)


def select(condition: Timed, if_true: "Timed | int", if_false: "Timed | int") -> Timed:
    return combine(Mux, condition, if_true, if_false)


def join(*parts: Timed) -> Timed:
    """The parts side by side, the first in the lowest bits."""
    return combine(Cat, *parts)
