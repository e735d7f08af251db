"""A running simulation, as Python sees it: advance it to a time, look, change, and go on."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ...defs.config import Config
from ...defs.errors import InputError
from ...defs.swift.events import Event
from ...files.workloads.workload import Workload
from ..models.recovery.policy import NEVER
from .engine import loop
from .engine.control import CONNECTION, EVENT, PROFILE, RESPONSE
from .engine.state import CROWDED, FINISHED, NO_ROUTE, PAUSED, RULE_FAILED, Progress
from .fitting import FlowPath, fit_path
from .machine_code import compile_loop
from .messages import Listener, Messages
from .native import Words
from .network import Network
from .rules import NativeRule
from .world import new_world, with_room

__all__ = ["Simulation"]

EVENTS_PER_CALL = 1 << 20  # Python sees Ctrl-C only between calls


class Simulation(Messages):
    """``audit`` is given every window update, in batches of rows as ``control`` lays them out.

    ``listener`` hears of the messages that are posted. A flow that waits for a trigger starts its
    ``delays_ps`` after that fires.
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
        listener: Listener = lambda notices: None,
    ) -> None:
        world = new_world(config, network, workload, rule, audit is not None, delays_ps)
        super().__init__(config, network, world)
        self.workload, self._rule, self._audit = workload, rule, audit
        self.listener = listener
        self.paths: list[FlowPath] = []
        """Each kind of path that a connection has taken, by its profile."""
        self.loop = compile_loop(loop.advance, self.world, compiled, negative_indices=False)
        self.start_ps = self.now_ps
        if workload.driver:
            workload.driver(self)

    @cached_property
    def progress(self) -> Progress:
        """The table's row, through ctypes, whose fields are far quicker to reach than NumPy's."""
        table: Any = self.world.progress
        return cast(Any, np.ctypeslib.as_ctypes_type(table.dtype)).from_buffer(table)

    def advance(self, until_ps: int) -> bool:
        """Handle every event before a time. Returns whether any are left."""
        while True:
            status = self.loop.call(self.world, until_ps, EVENTS_PER_CALL)
            self._raise_if_stuck(status)
            if self._audit and self.progress.updates_kept:
                self._audit(self.world.updates[: self.progress.updates_kept])
                self.progress.updates_kept = 0
            if status == CROWDED:
                self.world = with_room(self.world)
                self._fit_new_path()
            elif status in (PAUSED, FINISHED):
                is_notified = self.progress.stop_at != NEVER
                reached_ps = until_ps if status == PAUSED and not is_notified else self.progress.now
                self.now_ps, self.progress.stop_at = max(self.now_ps, int(reached_ps)), NEVER
                if self.progress.notices and len(notices := self._take_notices()):
                    self.listener(notices)
                if not is_notified:
                    return status == PAUSED

    def _fit_new_path(self) -> None:
        """Give the rule its parameters for a kind of path that it has not met."""
        if self.progress.profiles > len(self.paths):
            profile = self.world.profiles[len(self.paths)]
            path = FlowPath.of(self.network, profile.ps_per_byte, profile.round_trip)
            self.paths.append(path)
            context = self._rule.context_for(fit_path(self.config, path), path)
            contexts = np.array([*self.world.rule_contexts, context], np.int64)
            self.world = self.world._replace(rule_contexts=contexts)
            self.progress.contexts = len(contexts)

    def _raise_if_stuck(self, status: int) -> None:
        if status == NO_ROUTE:
            row, flows = self.progress.culprit, self.workload.flows
            src, dst = (self.network.numbers[self.world.flows[end][row]] for end in ("src", "dst"))
            which = f"flow {flows['id'][row]}: " if row < len(flows) else ""
            raise InputError(f"{which}no path leads from host {src} to host {dst}")
        if status == RULE_FAILED:
            words = self.world.updates[self.progress.updates_kept - 1].tolist()
            row, event = words[CONNECTION], Event(*words[EVENT:RESPONSE])
            context = self.world.rule_contexts[words[PROFILE]]
            raise self._rule.explain(row, context, self.world.rule_states[row], event)
