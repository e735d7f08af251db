"""Values that travel along a pipeline that never stalls."""

from enum import IntEnum
from typing import Any

from amaranth import Module
from amaranth.tracer import get_var_name  # pyright: ignore[reportMissingImports]

from .logic import named, registered


class Delayed:
    """A value that is known during ``stage``, and its copies in later ones.

    Only the flip-flops that some ``at`` needs are made. With ``stage_names``, ``value.loaded`` is
    its copy during ``LOADED``, and so on.
    """

    def __init__(
        self, m: Module, stage: int, name: str, value: Any, reset: bool, stage_names: Any = None
    ) -> None:
        self._m, self._first, self._name, self._reset = m, stage, name, reset
        self._copies, self._stage_names = [value], stage_names

    def at(self, stage: int) -> Any:
        first, copies = self._first, self._copies
        if stage < first:
            raise ValueError(f"{self._name} is not known before stage {first}")
        while first + len(copies) <= stage:
            label = f"{self._name}_at{first + len(copies)}"
            copies.append(registered(self._m, copies[-1], label, reset=self._reset))
        return copies[stage - first]

    def __getattr__(self, stage_name: str) -> Any:
        return self.at(getattr(self._stage_names, stage_name.upper()))


class Timeline:
    """Each value is put in at the stage that has it, and delayed to whichever stage asks for it.

    Stages count cycles. ``timeline[n]`` is one of them, to hand to a function. Several timelines
    in one module each need a ``name``.
    """

    def __init__(self, m: Module, name: str = "", stage_names: type[IntEnum] | None = None) -> None:
        self.m, self.name, self._stage_names = m, name, stage_names
        if name:
            self.m.submodules[f"{name}_stages"] = m = Module()
        # A module of their own keeps the delays out of any `If` in which `at` is called.
        m.submodules.timeline = self._delays = Module()
        self._values: dict[str, Delayed] = {}

    def put(self, stage: int, *, reset: bool = False, **values: Any) -> None:
        """``values`` are known during ``stage``. Valid bits need ``reset``."""
        for name, value in values.items():
            if name in self._values:
                raise ValueError(f"{name} is put on the timeline twice")
            self._values[name] = Delayed(self._delays, stage, name, value, reset, self._stage_names)

    def at(self, stage: int, name: str) -> Any:
        return self._values[name].at(stage)

    def carry(self, stage: int, value: Any, *, reset: bool = False) -> Delayed:
        """``put``, under the name of the variable that the result is given to."""
        name = get_var_name(default="staged")
        while name in self._values:
            name += "_"
        self.put(stage, reset=reset, **{name: value})
        return self._values[name]

    def __getitem__(self, age: int) -> "Stage":
        return Stage(self, age)


class Stage:
    """The logic that works on an item ``age`` cycles after it entered.

    ``timeline[1].keep(total=a + b)`` makes a register, which ``timeline[2].total`` reads, and
    ``timeline[4].total`` reads it two cycles later. Only values named ``valid`` are reset.
    """

    def __init__(self, timeline: Timeline, age: int) -> None:
        self._timeline, self.age, self.m = timeline, age, timeline.m

    def __getitem__(self, key: str) -> Any:
        return self._timeline.at(self.age, key)

    def __getattr__(self, key: str) -> Any:
        return self[key]

    def __add__(self, cycles: int) -> "Stage":
        return self._timeline[self.age + cycles]

    def __sub__(self, cycles: int) -> "Stage":
        return self + -cycles

    def has(self, **values: Any) -> None:
        """Name values of this cycle."""
        for key, value in values.items():
            wire = named(self.m, value, f"{self._timeline.name}_{key}_{self.age}")
            self._timeline.put(self.age, reset=key == "valid", **{key: wire})

    def keep(self, **values: Any) -> None:
        """Register values for the following stages."""
        for key, value in values.items():
            self._timeline.put(self.age + 1, reset=key == "valid", **{key: self.delay(value, key)})

    def delay(self, value: Any, name: str) -> Any:
        """``value`` in the next stage, without a key."""
        label = f"{self._timeline.name}_{name}_{self.age + 1}"
        return registered(self.m, value, label, reset=name == "valid")
