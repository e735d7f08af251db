"""A running simulation, as Python sees it: advance it to a time, look, change, and go on."""

import functools
from collections.abc import Callable
from typing import Any

from numba import njit, typeof, types
from numpy.typing import ArrayLike

from ...defs.config import Config
from ...defs.errors import InputError
from ...defs.swift.events import Event
from ...files.workloads.workload import Workload
from ..jit import prepare
from .controls import Controls
from .engine import loop
from .engine.control import CONNECTION, EVENT, RESPONSE
from .engine.state import CROWDED, FINISHED, NO_ROUTE, PAUSED, RULE_FAILED, Progress, World
from .native import Words
from .network import Network
from .rules import NativeRule
from .world import new_world, with_room

__all__ = ["Simulation"]

EVENTS_PER_CALL = 1 << 20  # Python sees Ctrl-C only between calls

Advance = Callable[[World, int, int], int]


@functools.cache
def _compiled_advance(world_type: Any) -> Advance:
    # Without reference counts, handing the world's many arrays around costs nothing.
    options: Any = {"_nrt": False, "error_model": "numpy"}
    prepare(loop.advance, forceinline=True, **options)
    dispatcher: Any = njit(cache=True, **options)(loop.advance)
    # The entry point skips the dispatcher, which would work out the world's type at every call.
    return dispatcher.compile((world_type, types.int64, types.int64))


class Simulation(Controls):
    """``audit`` is given every window update, in batches of rows as ``control`` lays them out.

    A flow that waits for a trigger starts its ``delays_ps`` after that fires.
    With ``compiled`` off the engine runs as plain Python: a thousand times slower, for debugging.
    """

    def __init__(
        self,
        config: Config,
        network: Network,
        workload: Workload,
        rule: NativeRule,
        *,
        audit: Callable[[Words], None] | None = None,
        compiled: bool = True,
        delays_ps: ArrayLike = 0,
    ) -> None:
        world = new_world(config, network, workload, rule, audit is not None, delays_ps)
        super().__init__(config, network, world)
        self.workload, self._rule, self._audit = workload, rule, audit
        self._advance = _compiled_advance(typeof(self.world)) if compiled else loop.advance
        self.start_ps = self.now_ps

    @property
    def progress(self) -> Progress:
        return self.world.progress[0]

    def advance(self, until_ps: int) -> bool:
        """Handle every event before a time. Returns whether any are left."""
        while True:
            status = self._advance(self.world, until_ps, EVENTS_PER_CALL)
            self._raise_if_stuck(status)
            if self._audit and self.progress.updates_kept:
                self._audit(self.world.updates[: self.progress.updates_kept])
                self.progress.updates_kept = 0
            if status == CROWDED:
                self.world = with_room(self.world)
            elif status in (PAUSED, FINISHED):
                self.now_ps = max(
                    self.now_ps, until_ps if status == PAUSED else int(self.progress.now)
                )
                return status == PAUSED

    def _raise_if_stuck(self, status: int) -> None:
        if status == NO_ROUTE:
            flow = self.workload.flows[self.progress.culprit]
            raise InputError(
                f"flow {flow['id']}: no path leads from host {flow['src']} to host {flow['dst']}"
            )
        if status == RULE_FAILED:
            words = self.world.updates[self.progress.updates_kept - 1].tolist()
            row, event = words[CONNECTION], Event(*words[EVENT:RESPONSE])
            raise self._rule.explain(row, self.world.rule_states[row], event)
