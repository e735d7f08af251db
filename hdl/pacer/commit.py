"""The one place that lets a descriptor go, and so the one place that can be early."""

from typing import Any, ClassVar

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...defs.pacer.cost import FINE_FRACTION_BITS
from ..lib.logic import named, registered
from ..lib.streams import Fifo, SkidBuffer
from .layouts import ALARM, LATENESS, SHORT_TIME_BITS, WAIT_BITS, Layouts

_QUEUE_DEPTH = 16
_WORTH_WAITING_BITS = 5
"""A ticket's round trip is under 32 cycles, so a longer wait is spent in the scheduler."""
PATIENCE_CYCLES = 1 << 20
"""After so long a stall of the output, slots are fetched afresh, before their times can wrap."""


class Commit(wiring.Component):
    """Takes slots in order. Each departs, waits, or closes its run and takes the rest with it.

    A departure needs the flow to be due, the line to be free and the output to have room.
    """

    LATENCY: ClassVar[int] = 3
    """From a slot's arrival to the first cycle in which it can be committed."""

    now: Signal
    elapsed: Signal
    valid: Signal
    timing: Any
    cargo: Any
    is_contended: Signal
    skip_cycle: Signal
    departures: stream.Interface
    outcome: Any
    slot_left: Signal
    run_entered: Signal
    run_is_open: Signal
    is_busy: Signal
    alarm: Any

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        super().__init__(
            {
                "now": In(SHORT_TIME_BITS),
                "elapsed": In(WAIT_BITS),
                "valid": In(1),
                "timing": In(layouts.timing),
                "cargo": In(layouts.cargo),
                "is_contended": In(1),
                "skip_cycle": In(1),
                "departures": Out(stream.Signature(layouts.descriptor)),
                "outcome": Out(layouts.outcome),
                "slot_left": Out(1),
                "run_entered": Out(1),
                "run_is_open": Out(1),
                "is_busy": Out(1),
                "alarm": Out(ALARM),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layouts = self.layouts
        # The cargo waits apart, so that the decision enables fewer flip-flops.
        m.submodules.timings = timings = Fifo(layouts.timing, _QUEUE_DEPTH)
        m.submodules.cargoes = cargoes = Fifo(layouts.cargo, _QUEUE_DEPTH)
        m.submodules.output = output = SkidBuffer(layouts.descriptor)
        wiring.connect(m, output.o, wiring.flipped(self.departures))
        m.d.comb += [timings.i.valid.eq(self.valid), timings.i.payload.eq(self.timing)]
        m.d.comb += [cargoes.i.valid.eq(self.valid), cargoes.i.payload.eq(self.cargo)]

        following = Signal(layouts.timing, reset_less=True)
        slot = Signal(layouts.timing, reset_less=True)
        has_following, has_slot = Signal(), Signal()
        lateness = Signal(LATENESS, reset_less=True)  # now, less the time at which the flow is due
        line_debt = Signal(signed(len(slot.line_debt) + 1), init=-1 << FINE_FRACTION_BITS)
        stalled = Signal(range(PATIENCE_CYCLES + 1))

        is_live = has_slot & self.run_is_open
        is_early, is_line_free = lateness[-1], line_debt[-1]
        is_far = named(m, ~lateness[_WORTH_WAITING_BITS:].all(), "is_far")
        can_send = ~is_early & is_line_free & output.i.ready & ~self.skip_cycle
        gives_way = slot.is_barrier | is_early & (is_far | self.is_contended) | stalled[-1]
        departs = named(m, is_live & ~slot.is_barrier & can_send, "departs")
        closes = named(m, is_live & Mux(departs, slot.last, gives_way), "closes")
        advances = named(m, ~is_live | can_send | gives_way, "advances")

        m.d.comb += [
            output.i.valid.eq(departs),
            output.i.payload.eq(cargoes.o.payload.descriptor),
            cargoes.o.ready.eq(has_slot & advances),
            timings.o.ready.eq(advances | ~has_following),
            self.slot_left.eq(timings.o.valid & timings.o.ready),
            self.run_entered.eq(advances & has_following & following.first),
        ]
        with m.If(timings.o.ready):
            m.d.sync += [following.eq(timings.o.payload), has_following.eq(timings.o.valid)]
        with m.If(advances):
            m.d.sync += [slot.eq(following), has_slot.eq(has_following)]
        m.d.sync += self.run_is_open.eq(self.run_entered | self.run_is_open & ~closes)

        # The next time follows from the scheduled one; only lateness beyond the credit is lost.
        after_sending = Mux(lateness > slot.credit, slot.capped, lateness + slot.shift)
        next_lateness = Signal(LATENESS)
        m.d.comb += next_lateness.eq(Mux(departs, after_sending, lateness + self.elapsed))
        restarts = advances & has_following & following.has_start
        m.d.sync += lateness.eq(Mux(restarts, self.now - following.start, next_lateness))

        whole_debt = line_debt[FINE_FRACTION_BITS:]
        with m.If(departs):
            m.d.sync += line_debt.eq(line_debt + slot.line_debt)
        with m.Elif(is_line_free):
            m.d.sync += line_debt.eq(line_debt.init)
        with m.Else():
            m.d.sync += whole_debt.eq(whole_debt - self.elapsed)

        with m.If(output.i.ready):
            m.d.sync += stalled.eq(0)
        with m.Elif(~stalled[-1]):
            m.d.sync += stalled.eq(stalled + 1)

        m.d.comb += [
            self.outcome.departed.eq(registered(m, departs, "departed")),
            self.outcome.closed.eq(registered(m, closes, "closed")),
            self.outcome.lateness.eq(registered(m, next_lateness, "lateness_after", reset=False)),
            self.outcome.cargo.eq(registered(m, cargoes.o.payload, "cargo_after", reset=False)),
        ]
        waits_for_line = is_live & ~is_early & ~is_line_free
        m.d.sync += [
            self.is_busy.eq(has_slot & ~waits_for_line | output.o.valid),
            self.alarm.valid.eq(~is_line_free),
        ]
        with m.If(self.outcome.departed):  # once, as the debt follows a jump a cycle late
            m.d.sync += self.alarm.time.eq(self.now + whole_debt)
        return m
