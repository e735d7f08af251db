"""Commands that change how a flow is paced, by register or on the pacer's rate port."""

import enum

VALUE_BITS = 32
MAX_GAP_CYCLES = 1 << 30
PRIORITIES = 8
MAX_WEIGHT = 255


class PaceOp(enum.IntEnum):
    RATE = 0
    GAP = 1
    NOT_BEFORE = 2
    PAUSE = 3
    RESUME = 4
    DEFAULT = 5
    PRIORITY = 6
    WEIGHT = 7


MEANINGS = {
    PaceOp.RATE: "The cost of a wire byte; 0 is unpaced",
    PaceOp.GAP: "Whole cycles from one departure to the next, with no burst; 0 is unpaced",
    PaceOp.NOT_BEFORE: "The low 32 bits of a time within 2^31 cycles of now; it replaces the last",
    PaceOp.PAUSE: "Any. The flow still takes descriptors, up to its cap",
    PaceOp.RESUME: "Any",
    PaceOp.DEFAULT: "Any. The flow follows default_cost again, as it does after reset",
    PaceOp.PRIORITY: f"0, as after reset, to {PRIORITIES - 1}, which goes first",
    PaceOp.WEIGHT: f"1, as after reset, to {MAX_WEIGHT}: its share of a busy line in its priority",
}
"""Of each command's value."""


class PaceMode(enum.IntEnum):
    """Which of the commands that set a pace a flow had last."""

    DEFAULT = 0
    RATE = 1
    GAP = 2
