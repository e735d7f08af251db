"""Commands that change how a flow is paced, by register or on the pacer's rate port."""

import enum

VALUE_BITS = 32
MAX_GAP_CYCLES = 1 << 30


class PaceOp(enum.IntEnum):
    RATE = 0
    """Pace by bytes. The value is the cost of a wire byte; 0 is unpaced."""
    GAP = 1
    """Pace by packets. The value is whole cycles from one departure to the next; 0 is unpaced."""
    NOT_BEFORE = 2
    """Hold the flow's next packet until a time. The value is the low 32 bits of ``now``."""
    PAUSE = 3
    RESUME = 4
    DEFAULT = 5
    """Follow the ``default_cost`` register again, as every flow does after reset."""
