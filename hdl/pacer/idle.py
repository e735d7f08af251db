"""Tells a simulator when nothing will happen, so that it can jump ahead."""

from typing import Any

from amaranth import Cat, Module, Mux
from amaranth.lib import data

from ...defs.pacer.settings import TIME_BITS
from ..lib.logic import is_before, registered, time_quiet
from ..lib.ports import Component, In, Out
from .layouts import ALARM
from .times import nearest_time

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

        event = nearest_time(m, soonest.time, self.now, self.margin, "event")
        is_set = registered(m, soonest.valid, "is_set")
        m.d.sync += self.next_event.eq(Cat(event[:-2], event[-2:] + ~is_set))
        return m
