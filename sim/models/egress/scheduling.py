"""Strict priority above surplus round robin. Pure functions that Numba compiles.

A port keeps ``turn`` (at first ``FIRST_TURN``), a credit for each class (0) and, for each class,
the input that it served last (-1). Sets of classes and inputs are bit masks.
"""

from typing import Any

from ....defs.egress.wire import CLASSES
from ....defs.ethernet import OVERHEAD_BYTES

FIRST_TURN = CLASSES - 1


def next_in_turn(asking: int, last: int, count: int) -> int:
    """The first after ``last`` that is asking, going round; -1 if none is."""
    for step in range(1, count + 1):
        if asking >> (last + step) % count & 1:
            return (last + step) % count
    return -1


def next_class(ready: int, weights: Any, turn: int, credits: Any) -> int:
    """Among the classes that have a frame and are not paused; -1 if there are none."""
    for number in range(CLASSES - 1, -1, -1):
        if ready >> number & 1 and weights[number] == 0:
            return number
    if ready >> turn & 1 and credits[turn] >= 0:
        return turn
    return next_in_turn(ready, turn, CLASSES)


def charge(
    chosen: int, length: int, weights: Any, turn: int, credits: Any, turn_bytes: int
) -> tuple[int, int]:
    """The turn, and the credit of class ``chosen``, after it has sent a frame.

    A class sends until it is in debt. Its next turn repays that; credit left unused is lost.
    ``turn_bytes`` is ``2 ** EgressSettings.turn_bits``.
    """
    credit = credits[chosen]
    if weights[chosen] == 0:
        return turn, credit
    if chosen != turn or credit < 0:
        credit = min(credit, 0) + weights[chosen] * turn_bytes
    return chosen, credit - length - OVERHEAD_BYTES
