"""Writes a path plan into the NICs and the leaves. Each is told only what has changed."""

import itertools
from collections.abc import Collection, Sequence

from ...defs.multipath.settings import MultipathSettings
from ..multipath import MultipathDriver, path_table
from .devices import PacketSwitches, Pair, Uplink
from .paths import PathPlan


class Forwarding:
    def __init__(self, switches: PacketSwitches, nics: Sequence[Sequence[MultipathDriver]]) -> None:
        self._switches, self._nics = switches, nics
        self.paths, self._slots = nics[0][0].paths, nics[0][0].slots
        self._weights: dict[int, list[int]] = {}
        self._routes: dict[Pair, list[Uplink]] = {}

    def send_tables(self, plan: PathPlan, partners: Sequence[Collection[int]]) -> list[int]:
        """Returns the leaves whose hosts got a new one."""
        changed = []
        for leaf, nics in enumerate(self._nics):
            weights = plan.weights(leaf, partners[leaf])
            if weights != self._weights.get(leaf):
                text = ",".join(map(str, weights))
                table = path_table(
                    MultipathSettings(paths=self.paths, slots=self._slots, weights=text)
                )
                for nic in nics:
                    nic.load_table(table)
                self._weights[leaf] = weights
                changed.append(leaf)
        return changed

    def send_routes(self, plan: PathPlan) -> None:
        for leaf, to_leaf in itertools.permutations(range(len(self._nics)), 2):
            uplinks = plan.route(leaf, to_leaf)
            if uplinks != self._routes.get((leaf, to_leaf)):
                self._switches.set_route(leaf, to_leaf, uplinks)
                self._routes[leaf, to_leaf] = uplinks
