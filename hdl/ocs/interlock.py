"""Lets mirrors move only so that no input can light an output that it was not given."""

from typing import Any

from amaranth import Module, Mux, Signal

from ...defs.ocs.formats import SEARCH_GROUPS, TIMER_BITS, TURN_STEPS, Stage
from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from .records import CLEARANCE, REQUEST


class Interlock(Component):
    """Starts one set of moves at a time, input mirrors first, and lets searches run in between.

    ``due`` comes a cycle before the supply opens a tick, and ``checked`` from the router, just
    before the sequencer starts. ``powered`` is what the supply is told of ``enable``: it stays
    high while the core is ``leaving``, until every mirror is back at rest. ``tuning`` is the
    register file.
    """

    def __init__(self, tuning: Any) -> None:
        self.tuning = tuning
        self.due = In(1)
        self.checked = In(1)
        self.running = In(1)
        """The supply is in RUN."""
        self.enable = In(1)
        self.powered = Out(1)
        self.leaving = Out(1)
        self.request = In(REQUEST)
        """From the router, while ``clearance`` goes to the sequencer."""
        self.clearance = Out(CLEARANCE)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        tuning, request, out = self.tuning, self.request, self.clearance
        stage, flight = out.stage, Signal(TIMER_BITS + 1, name="flight_ticks")
        m.d.comb += self.powered.eq(Mux(self.running, stage != Stage.DOWN, self.enable))
        with m.If(self.due):
            m.d.sync += [
                self.leaving.eq(self.running & (self.leaving | ~self.enable)),
                flight.eq(flight - flight.any()),
                out.lag_ticks.eq(out.lag_ticks - out.lag_ticks.any()),
            ]

        # What the sequencer found in the tick before.
        searching, roaming = Signal(SEARCH_GROUPS), Signal()
        failed, several_failed = Signal(), Signal()
        m.d.sync += [
            searching.eq(searching | out.searching),
            roaming.eq(roaming | out.roaming),
            failed.eq(failed | out.unparked),
            several_failed.eq(several_failed | failed & out.unparked),
        ]
        with m.If(self.checked):
            m.d.sync += [found.eq(0) for found in (searching, roaming, failed, several_failed)]

        ready = named(m, (stage == Stage.READY) & ~self.leaving, "ready")
        clear = named(m, (flight == 0) & ~roaming, "clear")
        m.d.comb += request.granted.eq(ready & clear)
        excess = tuning["move_ticks"] - tuning["overlap_ticks"]
        lag = registered(m, Mux(excess > 0, excess, 0)[:TIMER_BITS], "lag", reset=False)

        def launch(staggered: Any) -> list[Any]:
            wait = Mux(staggered, lag, 0)
            return [out.lag_ticks.eq(wait), flight.eq(wait + tuning["move_ticks"])]

        turn = self._share_searches(m, searching, roaming)
        with m.If(self.checked):
            quiet = ready & (flight == 0) & ~request.wanted & ~failed
            m.d.sync += [
                out.all_move.eq(0),
                out.park_failed.eq(0),
                out.turn.eq(Mux(quiet, turn, 0)),
            ]
            with m.If(~self.running):
                m.d.sync += [stage.eq(Stage.RESTED), flight.eq(0), out.lag_ticks.eq(0)]
            with m.Elif(clear & (stage == Stage.SINKING)):
                m.d.sync += stage.eq(Stage.DOWN)
            with m.Elif(clear & ~ready):
                m.d.sync += [stage.eq(stage + 1), out.all_move.eq(1), *launch(stage == Stage.READY)]
            with m.Elif(clear & request.wanted):
                m.d.sync += launch(~request.pivots)
            with m.Elif(clear & failed):
                m.d.sync += [out.park_failed.eq(1), *launch(several_failed)]
        return m

    def _share_searches(self, m: Module, searching: Signal, roaming: Signal) -> Any:
        """The bit of the group whose turn it is; none while it hands over to the next."""
        turn, ticks = Signal(SEARCH_GROUPS, init=1), Signal(range(TURN_STEPS << TIMER_BITS))
        spent = named(m, ticks >= TURN_STEPS * self.tuning["step_ticks"], "spent")
        done = spent | ~(searching & turn).any()
        yielding = named(m, (searching & ~turn).any() & done, "yielding")
        with m.If(self.checked):
            with m.If(~self.running):
                m.d.sync += [turn.eq(1), ticks.eq(0)]
            with m.Elif(~yielding):
                m.d.sync += ticks.eq(ticks + (roaming & ~spent))
            with m.Elif(~roaming):
                m.d.sync += [turn.eq(turn.rotate_left(1)), ticks.eq(0)]
        return Mux(yielding, 0, turn)
