"""A link between two leaves, whichever fibres it has at the moment."""

import enum
import math
from dataclasses import dataclass, field

from .devices import Fibre, Pair, Side


class State(enum.Enum):
    WITHDRAWN = enum.auto()  # until its traffic has drained and the tap has caught up
    WAITING = enum.auto()  # for fibres
    STEERING = enum.auto()  # until the mirrors lock and the transceivers have trained
    UP = enum.auto()
    LEAVING = enum.auto()


@dataclass(eq=False)
class Circuit:
    leaves: Pair
    due_s: float  # when the wait of its state ends
    is_relief: bool = False  # stands in for a congested spine
    state: State = State.WAITING
    fibres: dict[Side, Fibre] = field(default_factory=dict)
    newest: Side = Side.INPUT  # the end that was replaced last
    is_routed: bool = False  # has been up, and so has paths
    loss_db: float = math.inf  # at the tap, when it came up

    @property
    def input(self) -> int:
        return self.fibres[Side.INPUT].port

    @property
    def output(self) -> int:
        return self.fibres[Side.OUTPUT].port

    def leaf_at(self, side: Side) -> int:
        return self.leaves[side is Side.OUTPUT]

    def fibre_at(self, leaf: int) -> Fibre:
        return self.fibres[Side.INPUT if leaf == self.leaves[0] else Side.OUTPUT]

    def __str__(self) -> str:
        return f"input {self.input} to output {self.output}"
