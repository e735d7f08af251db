"""What happened in a run, and when."""

import enum
from typing import NamedTuple


class Fact(enum.StrEnum):
    """Read from the plant or the fabric, whatever the controller believes."""

    FAULT = "fault"
    FAULT_ENDS = "fault ends"
    MODEL_CHANGES = "model changes"
    REROUTED = "path tables in force"
    LINK_DOWN = "link down"
    FIRST_LIGHT = "first light"
    RETRAINED = "retrained"


class Moment(NamedTuple):
    time_s: float
    event: str  # a `Fact`, or an `Action` of the controller
    detail: str
