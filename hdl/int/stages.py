"""A ``Timeline`` seen one stage at a time, so that a stage can be handed to a function."""

from typing import Any

from amaranth import Module

from ..lib.logic import named, registered
from ..lib.timeline import Timeline


class Stages:
    """``stages[n]`` is the logic that works on an item ``n`` cycles after it entered.

    ``stages[1].keep(total=a + b)`` makes a register, which ``stages[2].total`` reads, and
    ``stages[4].total`` reads it two cycles later. Only values named ``valid`` are reset.
    """

    def __init__(self, m: Module, name: str) -> None:
        self.m = m
        self.name = name
        m.submodules[f"{name}_stages"] = scope = Module()
        self.timeline = Timeline(scope)
        self._keys: set[str] = set()

    def __getitem__(self, age: int) -> "Stage":
        return Stage(self, age)

    def define(self, key: str, age: int, value: Any) -> None:
        if key in self._keys:
            raise ValueError(f"{self.name}.{key} is defined twice")
        self._keys.add(key)
        self.timeline.put(age, reset=key == "valid", **{key: value})


class Stage:
    def __init__(self, stages: Stages, age: int) -> None:
        self._stages = stages
        self.age = age
        self.m = stages.m

    def __getitem__(self, key: str) -> Any:
        return self._stages.timeline.at(self.age, key)

    def __getattr__(self, key: str) -> Any:
        return self[key]

    def __add__(self, cycles: int) -> "Stage":
        return Stage(self._stages, self.age + cycles)

    def __sub__(self, cycles: int) -> "Stage":
        return self + -cycles

    def has(self, **values: Any) -> None:
        """Name values of this cycle."""
        for key, value in values.items():
            wire = named(self.m, value, f"{self._stages.name}_{key}_{self.age}")
            self._stages.define(key, self.age, wire)

    def keep(self, **values: Any) -> None:
        """Register values for the following stages."""
        for key, value in values.items():
            self._stages.define(key, self.age + 1, self.delay(value, key))

    def delay(self, value: Any, name: str) -> Any:
        """``value`` in the next stage, without a key."""
        label = f"{self._stages.name}_{name}_{self.age + 1}"
        return registered(self.m, value, label, reset=name == "valid")
