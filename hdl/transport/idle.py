"""Tells a simulator when nothing will happen, so that it can jump ahead."""

from collections.abc import Iterable
from typing import Any

from amaranth import Cat, Const, Module, Signal, Value

from ..lib.logic import any_of, registered, time_quiet
from .clock import JUMP_BITS

_QUIET_CYCLES = 15
"""Longer than any stretch of pipeline that does not report itself busy."""
ROUND_BITS = 24
"""Sleeping tables are scanned once in this many bits of cycles, before their stamps can wrap."""


def round_is_due(m: Module, now: Any) -> Signal:
    phase = registered(m, now[ROUND_BITS], "round_phase", reset=False)
    return registered(m, phase != now[ROUND_BITS], "round_is_due")


def next_event(now: Any) -> Value:
    """As far as the clock can jump at once, and never past the start of a round."""
    return Cat(Const(-1, JUMP_BITS), now[JUMP_BITS:])


def is_idle(m: Module, offers: Iterable[Any], activity: Iterable[Any]) -> Value:
    """No input is among the ``offers``, nor has there been any, or any ``activity``, of late."""
    is_offered = any_of(offers)
    is_busy = any_of(registered(m, flag, "was_busy") for flag in (is_offered, *activity))
    is_quiet = Signal()
    time_quiet(m, is_busy, _QUIET_CYCLES, is_quiet)
    return is_quiet & ~is_busy & ~is_offered
