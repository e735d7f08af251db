"""The one stage that lets a descriptor go is never early, for all time and for any slots.

The stage keeps only how late it is. The harness keeps when the flow is due, by the pacing rule.
Times are narrowed to 10 bits, as Z3 cannot regroup sums of four 34-bit numbers in any useful time.
"""

from contextlib import ExitStack
from unittest.mock import patch

from amaranth import Fragment, Module, Mux, Signal, signed
from amaranth.hdl import Assert, Assume, Cover
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from lightpace.defs.pacer.settings import PacerSettings
from lightpace.hdl.lib.logic import is_before
from lightpace.hdl.pacer import commit, layouts

INDUCTION_DEPTH, COVER_DEPTH = 2, 8
WAIT_BITS, SHORT_TIME_BITS, FINE_FRACTION_BITS = 8, 10, 2


def narrowed():
    widths = {"WAIT_BITS": WAIT_BITS, "FINE_FRACTION_BITS": FINE_FRACTION_BITS}
    widths |= {"TIME_BITS": SHORT_TIME_BITS, "LATENESS": signed(SHORT_TIME_BITS)}
    stack = ExitStack()
    stack.enter_context(patch.multiple(commit, **widths))
    stack.enter_context(patch.multiple(layouts, **widths, SHORT_TIME_BITS=SHORT_TIME_BITS))
    return stack


class CommitsOnTime(wiring.Component):
    """``slack`` is how many cycles longer than asked the gaps are claimed to be."""

    def __init__(self, slack=0):
        with narrowed():
            self.layouts, self.slack = layouts.Layouts(PacerSettings(flows=16, tag_bits=1)), slack
        inputs = {"valid": 1, "timing": self.layouts.timing, "best": layouts.BEST}
        inputs |= {"is_contended": 1, "skip_cycle": 1, "commanded": self.layouts.flow_event}
        self._passed = list(inputs)
        super().__init__({name: In(shape) for name, shape in (inputs | {"ready": 1}).items()})

    def elaborate(self, platform):
        m = Module()
        with narrowed():
            stage = commit.Commit(self.layouts)
            m.submodules.stage = Fragment.get(stage, platform)
        slot, departs = stage.slot, stage.departs
        now, due, is_set = Signal(SHORT_TIME_BITS), Signal(SHORT_TIME_BITS), Signal()
        m.d.sync += now.eq(now + 1)
        m.d.comb += [getattr(stage, name).eq(getattr(self, name)) for name in self._passed]
        m.d.comb += [stage.now.eq(now), stage.elapsed.eq(1), stage.departures.ready.eq(self.ready)]

        # The cycle for which a departure is stamped: that in which the line is free.
        sent = (stage.line_time + stage.carry)[:SHORT_TIME_BITS]
        gap = slot.line_cycles - slot.shift + self.slack
        lateness = (sent - due)[:SHORT_TIME_BITS].as_signed()
        with m.If(departs):
            m.d.comb += [
                Assume(slot.capped == slot.credit + slot.shift),  # as `Fetch` makes them
                Assume(slot.line_debt[FINE_FRACTION_BITS:] + 1 == slot.line_cycles),
                Assume(~stage.lateness[:-1].all()),  # not about to wrap
            ]
            m.d.sync += due.eq(Mux(lateness > slot.credit, sent - slot.credit, due) + gap)
        with m.If(stage.restarts):
            m.d.sync += [due.eq(stage.following.start + 1), is_set.eq(1)]
        backlog = stage.line_debt[FINE_FRACTION_BITS:].as_signed() + 1
        with m.If(departs):
            m.d.comb += Assume(backlog + slot.line_cycles < 1 << WAIT_BITS)
        m.d.comb += [
            Assert((backlog >= 0) & (sent == (now + backlog)[:SHORT_TIME_BITS])),
            Assert(~(stage.carry & (backlog == 0))),
        ]
        with m.If(is_set):
            m.d.comb += [
                Assert(~(departs & is_before(sent, due))),
                # It carries the induction.
                Assert((stage.lateness + stage.carry)[:SHORT_TIME_BITS].as_signed() == lateness),
                Cover(departs & (sent == due)),
            ]
        return m
