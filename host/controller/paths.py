"""What a path's number means at a leaf, and the share of a sender's packets that it gets.

The first paths are the spines. The others take turns among the circuits to the packet's leaf, in
the same order at both ends, so that an ACK comes back over the circuit that its data took.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from .circuits import Circuit, State
from .devices import Uplink

_HEAVIEST = 1000


@dataclass(frozen=True)
class PathPlan:
    paths: int
    spines: int
    usable_spines: Sequence[int]
    circuits: Sequence[Circuit]

    def route(self, leaf: int, to_leaf: int) -> list[Uplink]:
        """By path. One that has nothing better leads to a usable spine, never into the dark."""
        usable = self.usable_spines
        uplinks: list[Uplink] = [usable[path % len(usable)] for path in range(self.paths)]
        for spine in usable:
            uplinks[spine] = spine
        for circuit, paths in self._shares(leaf, to_leaf):
            for path in paths if circuit.state is State.UP else ():
                uplinks[path] = circuit.fibre_at(leaf)
        return uplinks

    def weights(self, leaf: int, partners: Collection[int]) -> list[int]:
        """By path, for the hosts of a leaf that sends alike to each of its ``partners``.

        A NIC has one table for all destinations, so a path that is dark toward one leaf is
        withdrawn toward all.
        """
        weights = [0.0] * self.paths
        direct = [shares for partner in partners if (shares := self._shares(leaf, partner))]
        for _, paths in max(direct, key=len, default=()):
            for path in paths:
                weights[path] = min(map(len, direct)) / max(map(len, direct)) / len(paths)
        for to_leaf in {end for circuit in self.circuits for end in circuit.leaves} - {leaf}:
            for circuit, paths in self._shares(leaf, to_leaf):
                for path in paths if circuit.state is not State.UP else ():
                    weights[path] = 0
        # A partner without a circuit needs all that the spines can carry.
        if len(direct) == len(partners) or not any(weights):
            for spine in self.usable_spines:
                weights[spine] = 1 / max(len(partners), 1)
        return [round(_HEAVIEST * weight / max(weights)) for weight in weights]

    def _shares(self, leaf: int, to_leaf: int) -> list[tuple[Circuit, range]]:
        between = [c for c in self.circuits if c.is_routed and {*c.leaves} == {leaf, to_leaf}]
        return [
            (circuit, range(self.spines + turn, self.paths, len(between)))
            for turn, circuit in enumerate(between)
        ]
