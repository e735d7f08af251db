"""Falcon's ticks, from clock cycles, and when the timers stand still."""

from typing import Any

from amaranth import Module, Signal, Value

from ...defs.transport.settings import GRACE_SHIFT, LEAST_PAUSE_TICKS, LONGEST_PAUSE_TICKS
from ...defs.transport.wire import TICK_SECONDS
from ..lib.logic import registered
from ..lib.registers import RegisterFile

JUMP_BITS = 12
"""``now`` may advance by less than ``2**JUMP_BITS`` in one cycle."""
_FRACTION_BITS = 30


def tick_counter(m: Module, now: Any, clock_hz: float, registers: RegisterFile) -> Signal:
    """32 bits of ticks, true to within 0.1 ppm of the clock."""
    per_cycle = round(2**_FRACTION_BITS / (clock_hz * TICK_SECONDS))
    here = registered(m, now[:JUMP_BITS], "now_here", reset=False)
    elapsed = registered(m, (now - here)[:JUMP_BITS], "elapsed")
    high, low = (registered(m, elapsed * half, "tick_part") for half in divmod(per_cycle, 1 << 16))
    step = registered(m, (high << 16) + low, "tick_step")
    fraction, carried = Signal(_FRACTION_BITS), Signal(JUMP_BITS)
    ticks = Signal(32)
    total = fraction + step
    m.d.sync += [fraction.eq(total), carried.eq(total[_FRACTION_BITS:]), ticks.eq(ticks + carried)]
    setting = registers.command("set_time")
    m.d.comb += [setting.ready.eq(1), registers["time"].eq(ticks)]
    with m.If(setting.valid):
        m.d.sync += ticks.eq(setting.payload)
    return ticks


def is_frozen(m: Module, is_paused: Any, ticks: Any) -> Value:
    """High during a pause that is not brief, and for a share of its length while queues drain."""
    paused = registered(m, is_paused, "was_paused")
    has_ticked = registered(m, ticks[0] != registered(m, ticks[0], "tick_phase"), "has_ticked")
    length = Signal(range(LONGEST_PAUSE_TICKS + 1))
    grace = Signal(len(length) - GRACE_SHIFT)
    with m.If(~paused):
        m.d.sync += length.eq(0)
    with m.Elif(has_ticked & ~length[-1]):
        m.d.sync += length.eq(length + 1)
    # A short pause does not cut the grace of a long one before it.
    with m.If((length >= LEAST_PAUSE_TICKS) & (length[GRACE_SHIFT:] >= grace)):
        m.d.sync += grace.eq(length[GRACE_SHIFT:])
    with m.Elif(has_ticked & grace.any()):
        m.d.sync += grace.eq(grace - 1)
    return registered(m, grace.any(), "is_frozen")
