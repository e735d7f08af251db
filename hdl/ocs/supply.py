"""The tick, and the order in which the DACs, the bias and the high voltage come up and go down."""

from typing import Any

from amaranth import Module, ResetSignal, Signal

from ...defs.ocs.formats import Power
from ...defs.ocs.settings import OcsSettings
from ..lib.ports import Component, In, Out

TICK_COUNT_BITS = 4


class Supply(Component):
    """``power`` changes only between ticks. Unless it is OFF, ``start`` then opens the tick.

    ``at_rest`` must say whether the tick that is ending brought every electrode to its aim.
    ``hv_enable`` alone is combinational: reset lowers it without waiting for a clock.
    """

    def __init__(self, settings: OcsSettings) -> None:
        self.settings = settings
        self.phase = Signal(range(settings.tick_cycles))
        self.high_voltage = Signal()
        self.enable = In(1)
        """Powers up while high, and shuts down in order when it falls."""
        self.at_rest = In(1)
        self.start = Out(1)
        self.power = Out(range(len(Power)))
        self.waking = Out(1)
        """High for the first tick in RUN."""
        self.count = Out(TICK_COUNT_BITS, init=(1 << TICK_COUNT_BITS) - 1)
        """Of ticks; it wraps."""
        self.hv_enable = Out(1)
        self.dac_reset_n = Out(1)
        """Low while ``power`` is OFF."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        settings, power = self.settings, self.power
        ticks_in_state = Signal(range(max(settings.reset_ticks, settings.settle_ticks) + 1))
        following = Signal.like(power)

        m.d.comb += following.eq(power)
        with m.If(power == Power.SHUTDOWN):
            with m.If(self.at_rest):
                m.d.comb += following.eq(Power.OFF)
        with m.Elif(~self.enable):
            m.d.comb += following.eq(Power.OFF)
            with m.If(self.high_voltage):
                m.d.comb += following.eq(Power.SHUTDOWN)
        with m.Else():
            finished = {
                Power.OFF: 1,
                Power.RESET: ticks_in_state >= settings.reset_ticks - 1,
                Power.CONFIGURE: 1,
                Power.RAMP: self.at_rest,
                Power.SETTLE: ticks_in_state >= settings.settle_ticks - 1,
            }
            for state, condition in finished.items():
                with m.If((power == state) & condition):
                    m.d.comb += following.eq(state + 1)

        m.d.sync += [self.phase.eq(self.phase + 1), self.start.eq(0)]
        with m.If(self.phase == settings.tick_cycles - 1):
            m.d.sync += self.phase.eq(0)
        with m.If(self.phase == 0):
            m.d.sync += [
                power.eq(following),
                self.waking.eq((following == Power.RUN) & (power != Power.RUN)),
                self.high_voltage.eq(following >= Power.SETTLE),
                self.dac_reset_n.eq(following != Power.OFF),
                ticks_in_state.eq(ticks_in_state + 1),
            ]
            with m.If(following != power):
                m.d.sync += ticks_in_state.eq(0)
            with m.If(following != Power.OFF):
                m.d.sync += [self.start.eq(1), self.count.eq(self.count + 1)]
        m.d.comb += self.hv_enable.eq(self.high_voltage & ~ResetSignal())
        return m
