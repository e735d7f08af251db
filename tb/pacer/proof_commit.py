"""The one stage that lets a descriptor go is never early, for all time and for any slots.

The stage keeps only how late it is. The harness keeps when the flow is due, by the pacing rule.
"""

from amaranth import Fragment, Module, Mux, Signal
from amaranth.hdl import Assert, Assume, Cover
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from lightpace.defs.pacer.settings import PacerSettings
from lightpace.hdl.lib.logic import is_before
from lightpace.hdl.pacer.commit import Commit
from lightpace.hdl.pacer.layouts import SHORT_TIME_BITS, Layouts

INDUCTION_DEPTH, COVER_DEPTH = 2, 8
_NAMED = ("advances", "following")


class CommitsOnTime(wiring.Component):
    """``slack`` is how many cycles longer than asked the gaps are claimed to be."""

    def __init__(self, slack=0):
        self.layouts, self.slack = Layouts(PacerSettings(flows=16, tag_bits=1)), slack
        inputs = {"valid": 1, "timing": self.layouts.timing, "is_contended": 1, "skip_cycle": 1}
        self._passed = list(inputs)
        super().__init__({name: In(shape) for name, shape in (inputs | {"ready": 1}).items()})

    def elaborate(self, platform):
        m, stage = Module(), Commit(self.layouts)
        m.submodules.stage = inside = Fragment.get(stage, platform)
        signal = {s.name: s for each in inside.statements.values() for s in each._lhs_signals()}
        # `has_following` has no name, but is the third signal that `run_entered` reads.
        entering = next(
            s for s in inside.statements["comb"] if getattr(s, "lhs", None) is stage.run_entered
        )
        (has_following,) = (s for s in entering.rhs._rhs_signals() if s.name not in _NAMED)
        slot, following = (self.layouts.timing(signal[name]) for name in ("slot", "following"))
        now, due, is_set = Signal(SHORT_TIME_BITS), Signal(SHORT_TIME_BITS), Signal()
        m.d.sync += now.eq(now + 1)
        m.d.comb += [getattr(stage, name).eq(getattr(self, name)) for name in self._passed]
        m.d.comb += [stage.now.eq(now), stage.elapsed.eq(1), stage.departures.ready.eq(self.ready)]

        departs, gap = signal["departs"], 1 - slot.shift + self.slack
        lateness = (now - due)[:SHORT_TIME_BITS].as_signed()
        with m.If(departs):
            m.d.comb += Assume(slot.capped == slot.credit + slot.shift)  # as `Fetch` makes them
            m.d.sync += due.eq(Mux(lateness > slot.credit, now - slot.credit, due) + gap)
        with m.If(signal["advances"] & has_following & following.has_start):
            m.d.sync += [due.eq(following.start + 1), is_set.eq(1)]
        with m.If(is_set):
            m.d.comb += [
                Assert(~(departs & is_before(now, due))),
                Assert(signal["lateness"] == lateness),  # carries the induction
                Cover(departs & (now == due)),
            ]
        return m
