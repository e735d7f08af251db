"""How a chip model objects to what it sees on its pins."""

import enum
from typing import Any

import numba

from ...defs.errors import DeviceError

LONG_AGO_NS = -1e12
MOST_LANES = 34
"""Banks of every size share one record layout, since Numba's cache can mistake one for another."""


class Violation(enum.IntEnum):
    CLOCK_WIDTH = 1
    CLOCK_PERIOD = 2
    SELECT_SETUP = 3
    SELECT_HOLD = 4
    DATA_SETUP = 5
    DATA_HOLD = 6
    FRAME_GAP = 7
    FRAME_LENGTH = 8
    RESET_WAIT = 9
    LOAD_PULSE = 10
    BAD_WORD = 11
    QUIET_TIME = 12
    TRACKING_TIME = 13
    WORD_RATE = 14


class PinError(DeviceError):
    """The gateware broke a rule of a converter's data sheet."""


@numba.njit(cache=True)
def require(chip: Any, now_ns: float, since_ns: float, least_ns: float, violation: int) -> None:
    """Note the first time that two events are closer than ``least_ns``."""
    if now_ns - since_ns < least_ns - 1e-3 and not chip["violation"]:
        chip["violation"], chip["violation_at"] = violation, now_ns


def raise_violation(bank: Any, name: str) -> None:
    if violation := bank["violation"][0]:
        rule = Violation(violation).name.lower().replace("_", " ")
        raise PinError(
            f"the {name} saw a violation of its {rule} rule at {bank['violation_at'][0]:.0f} ns: "
            "check the timing in the [ocs] settings"
        )
