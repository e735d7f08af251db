"""Values that travel along a pipeline that never stalls."""

from typing import Any

from amaranth import Module

from .logic import registered


class Timeline:
    """Each value is put in at the stage that has it, and delayed to whichever stage asks for it.

    Stages count cycles. Only the flip-flops that some ``at`` needs are made.
    """

    def __init__(self, m: Module) -> None:
        # A module of their own keeps the delays out of any `If` in which `at` is called.
        m.submodules.timeline = self._m = Module()
        self._chains: dict[str, tuple[int, bool, list[Any]]] = {}

    def put(self, stage: int, *, reset: bool = False, **values: Any) -> None:
        """``values`` are known during ``stage``. Valid bits need ``reset``."""
        for name, value in values.items():
            self._chains[name] = (stage, reset, [value])

    def at(self, stage: int, name: str) -> Any:
        first, reset, chain = self._chains[name]
        if stage < first:
            raise ValueError(f"{name} is not known before stage {first}")
        while first + len(chain) <= stage:
            label = f"{name}_at{first + len(chain)}"
            chain.append(registered(self._m, chain[-1], label, reset=reset))
        return chain[stage - first]
