"""The clock. In each cycle the surroundings drive pins, the cores step, and outputs are served."""

import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numba
import numpy as np

from ...defs.errors import DeviceError
from ..jit import prepare
from .simulation import Simulation

__all__ = ["Bench", "Part"]

_STRIDE_CYCLES = 64


class Part(Protocol):
    """Something on the pins of a core."""

    def drive(self, now: int) -> None:
        """Set inputs for cycle ``now``."""

    def serve(self, now: int) -> None:
        """See what crossed in that cycle."""


class _Clock:
    """Between runs, streams stand still: a register access steps its core, with nobody serving."""

    def __init__(self, sims: Sequence[Simulation]) -> None:
        self.sims = sims
        self._held = [(sim.pins, words := _handshakes(sim), sim.pins[words]) for sim in sims]

    @contextmanager
    def _streaming(self) -> Iterator[None]:
        for pins, words, levels in self._held:
            pins[words] |= levels
        try:
            yield
        finally:
            for pins, words, levels in self._held:
                levels[:], pins[words] = pins[words], 0


def _handshakes(sim: Simulation) -> list[int]:
    inputs = (port.name for port in sim.design.ports if port.is_input and port.group != "s_axil")
    return [sim.word(name) for name in inputs if name.endswith(("valid", "ready"))]


class Bench(_Clock):
    """Cores on one clock, with ``parts`` in Python. ``now`` counts the cycles that it has run."""

    def __init__(self, sims: Sequence[Simulation], parts: Sequence[Part]) -> None:
        super().__init__(sims)
        self.parts, self.now = list(parts), 0

    def run(self, cycles: int) -> None:
        with self._streaming():
            for now in range(self.now, self.now + cycles):
                for part in self.parts:
                    part.drive(now)
                for sim in self.sims:
                    sim.step(sim.handle)
                for part in self.parts:
                    part.serve(now)
        self.now += cycles

    def run_until(self, is_done: Callable[[], object], limit_cycles: int = 1 << 20) -> None:
        """It asks every 64 cycles."""
        for _ in range(0, limit_cycles, _STRIDE_CYCLES):
            self.run(_STRIDE_CYCLES)
            if is_done():
                return
        raise DeviceError(f"the bench had not finished after {limit_cycles} cycles")


class CompiledBench(_Clock):
    """The same at compiled speed, for cores of one design and surroundings that Numba takes.

    ``drive`` and ``serve`` are plain functions of ``(world, number, pins)``, with the number of the
    core and its ``named_pins``. They may not allocate. ``serve`` returns whether to stop.
    """

    def __init__(
        self, sims: Sequence[Simulation], drive: Callable[..., None], serve: Callable[..., bool]
    ) -> None:
        super().__init__(sims)
        self._pins = tuple(sim.named_pins for sim in sims)
        self._handles = np.array([sim.handle for sim in sims], np.uint64)
        self._loop = _loop_of(drive, serve, self._pins[0].dtype)

    def run(self, world: Any, cycles: int) -> bool:
        """Returns whether it was stopped."""
        with self._streaming():
            return self._loop(self.sims[0].step, self._handles, self._pins, world, cycles)


@functools.cache
def _loop_of(drive: Callable[..., None], serve: Callable[..., bool], layout: np.dtype[Any]) -> Any:
    def loop(step: Any, handles: Any, every_pins: Any, world: Any, cycles: int) -> bool:
        for _ in range(cycles):
            stops = False
            for number in range(len(every_pins)):
                pins = every_pins[number][0]
                drive(world, number, pins)
                step(handles[number])
                stops |= serve(world, number, pins)
            if stops:
                return True
        return False

    return compiled(loop, layout)


def compiled(entry: Any, layout: np.dtype[Any]) -> Any:
    """A function made afresh for each ``layout`` of pins, compiled with all that it calls.

    Numba may confuse cached builds of one function for different records, so helpers are inlined
    and the entry is named after the layout. Without reference counts, passing arrays is free.
    """
    options: Any = {"_nrt": False}
    prepare(entry, forceinline=True, **options)
    entry.__qualname__ += hashlib.sha256(str(layout).encode()).hexdigest()[:8]
    return numba.njit(cache=True, **options)(entry)


@numba.njit(cache=True)
def seed_chances(seed: int) -> None:
    """Compiled code has a generator of its own."""
    np.random.seed(seed)


def happens(chance: float) -> bool:
    return chance > 0 and np.random.random() < chance
