"""Tells a simulator when nothing will happen, so that it can jump ahead."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data

from ...defs.pacer.settings import TIME_BITS
from ..lib.logic import is_before, named, registered, time_quiet
from ..lib.ports import Component, In, Out
from .layouts import ALARM, SHORT_TIME_BITS

_QUIET_CYCLES = 12
"""Longer than any stretch of pipeline that does not report itself busy."""


class Idle(Component):
    """``next_event`` is ``margin`` cycles before the soonest alarm, or else years away."""

    def __init__(self, alarms: int, margin: int) -> None:
        self.margin = margin
        self.now = In(TIME_BITS)
        self.is_busy = In(1)
        """Some stage has work in hand."""
        self.alarms = In(data.ArrayLayout(ALARM, alarms))
        """When each stage that waits will next need a cycle."""
        self.is_quiet = Out(1)
        """None has had any for a while."""
        self.next_event = Out(TIME_BITS)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        time_quiet(m, self.is_busy, _QUIET_CYCLES, self.is_quiet)

        soonest, *others = self.alarms
        for index, other in enumerate(others):
            is_sooner = ~soonest.valid | other.valid & is_before(other.time, soonest.time)
            soonest = ALARM(registered(m, Mux(is_sooner, other, soonest), f"soonest{index}"))

        # Both parts come from one cycle's ``now``, so the sum is right even just after a jump.
        wait = Signal(signed(SHORT_TIME_BITS), reset_less=True)
        base = Signal(TIME_BITS, reset_less=True)
        m.d.sync += [
            wait.eq(soonest.time - self.now[:SHORT_TIME_BITS]),
            base.eq(self.now - self.margin),
        ]
        is_set = registered(m, soonest.valid, "is_set")
        upper = Mux(
            is_set,
            wait[-1].replicate(TIME_BITS - SHORT_TIME_BITS),
            1 << TIME_BITS - SHORT_TIME_BITS - 2,
        )
        m.d.sync += self.next_event.eq(base + named(m, Cat(wait, upper), "distance"))
        return m
