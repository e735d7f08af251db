"""The one place that lets a descriptor go, and so the one place that can be early."""

from typing import Any, ClassVar

from amaranth import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.utils import exact_log2

from ...defs.pacer.commands import PRIORITIES
from ...defs.pacer.cost import FINE_FRACTION_BITS
from ...defs.pacer.settings import RUN_AHEAD_CYCLES, TIME_BITS
from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from ..lib.streams import Fifo
from .layouts import (
    ALARM,
    BEST,
    LATENESS,
    LONG_FRAME_BITS,
    NEAR_TIME_BITS,
    SHORT_FRAME_BITS,
    WAIT_BITS,
    Layouts,
)
from .playout import Playout
from .rank import Level
from .stall import Stall

_QUEUE_DEPTH = 16
_ROUND_TRIP_CYCLES = 32
"""A ticket's round trip takes less, so a longer wait is spent in the scheduler."""
_BEGINS_AHEAD_CYCLES = 16
"""A run begins only when the line is nearly free, so that it is chosen late."""
_SLOW_BITS = 3
"""At under 8 cycles a packet, the fetched slots are soon gone."""
_BACKLOG_EXCESS = 8
"""The playout's backlog rounds each frame up."""


class Commit(Component):
    """Takes slots in order. Each departs, waits, or closes its run and takes the rest with it.

    It works in the line's time: that at which the line will next be free. So it runs a little
    ahead of short frames, and what it has committed keeps the line busy while tickets go round. A
    slot that must wait for the line closes its run if a better one is behind it.
    """

    LATENCY: ClassVar[int] = 3
    """From a slot's arrival to the first cycle in which it can be committed."""

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        self.now = In(TIME_BITS)
        self.elapsed = In(WAIT_BITS)
        """By how much ``now`` has just risen."""
        self.valid = In(1)
        """With ``timing`` and ``payload``, a slot. There is always room."""
        self.timing = In(layouts.timing)
        self.payload = In(layouts.payload)
        self.best = In(BEST)
        """Of the tickets behind the slot in hand."""
        self.is_contended = In(1)
        """There is a run behind it, so it does not wait for its flow to be due."""
        self.commanded = In(layouts.flow_event)
        """Slots of this flow that are fetched already have missed a command."""
        self.shut_out = In(PRIORITIES)
        """Slots of these priorities are sent back."""
        self.has_stalled = In(1)
        """The output sets the pace, so more is committed ahead of the line."""
        self.skip_cycle = In(1)
        """Nothing departs in the next cycle, which another stage needs."""
        self.departures = Out(stream.Signature(layouts.descriptor))
        """The core's ``m_departure``."""
        self.next_flow = Out(layouts.settings.flow_bits)
        """That of the slot in hand."""
        self.outcome = Out(layouts.outcome)
        """In the cycle after the decision. Its lateness is against ``line_time``."""
        self.line_time = Out(TIME_BITS)
        """A carry from its fraction shows a cycle late."""
        self.slot_left = Out(1)
        """A place in the queue is free again."""
        self.run_entered = Out(1)
        """A run's first slot is next in hand. ``run_is_open`` from then until it closes."""
        self.run_is_open = Out(1)
        self.has_overdrawn = Out(1)
        """That run has used up its quantum, and others wait."""
        self.is_behind = Out(1)
        """A new run would wait."""
        self.is_stalled = Out(1)
        """The output has not been ready for a while."""
        self.is_line_idle = Out(1)
        """The line is free, and nothing takes it."""
        self.awaits_flow = Out(1)
        """The slot in hand is the claimant's, and is not due yet."""
        self.is_busy = Out(1)
        self.alarm = Out(ALARM)
        """When the line will be free."""
        super().__init__()
        # The proof reads these.
        self.following = Signal(layouts.timing, reset_less=True, name="following")
        self.slot = Signal(layouts.timing, reset_less=True, name="slot")
        self.lateness = Signal(LATENESS, reset_less=True, name="lateness")
        """The line's time, less that at which the flow is due."""
        debt = signed(len(self.slot.line_debt) + 1)
        self.line_debt = Signal(debt, init=-1 << FINE_FRACTION_BITS, name="line_debt")
        """For how long after this cycle the line is taken."""
        self.carry = Signal(name="carry")
        self.is_soon_free = Signal(name="is_soon_free")
        self.overdraws = Signal(name="overdraws")
        self.has_line = Signal(name="has_line")
        """It is near enough to being free for the slot in hand."""
        self.runs_ahead = Signal(name="runs_ahead")
        """The slot in hand need not wait for a stalled output."""
        self.departs, self.restarts = Signal(name="departs"), Signal(name="restarts")

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layouts, slot, following, departs = self.layouts, self.slot, self.following, self.departs
        # The payload waits apart, so that the decision enables fewer flip-flops.
        m.submodules.timings = timings = Fifo(layouts.timing, _QUEUE_DEPTH)
        m.submodules.payloads = payloads = Fifo(layouts.payload, _QUEUE_DEPTH)
        m.submodules.playout = playout = Playout(layouts)
        m.submodules.stall = stall = Stall()
        m.d.comb += [
            stall.port_valid.eq(self.departures.valid),
            stall.port_ready.eq(self.departures.ready),
            stall.is_long.eq(self.departures.payload.length[SHORT_FRAME_BITS:].any()),
            stall.has_room.eq(playout.is_ready),
            stall.is_flowing.eq(self.outcome.departed | ~self.best.valid),
            self.is_stalled.eq(stall.is_stalled),
        ]
        wiring.connect(m, playout.o, wiring.flipped(self.departures))
        m.d.comb += [timings.i.valid.eq(self.valid), timings.i.payload.eq(self.timing)]
        m.d.comb += [payloads.i.valid.eq(self.valid), payloads.i.payload.eq(self.payload)]

        has_following, has_slot, advances = Signal(), Signal(), Signal()
        is_line_free, has_line = self.line_debt[-1], self.has_line
        may_begin, may_go_on = self._keep_line(m, advances, playout)
        is_live, is_early = has_slot & self.run_is_open, self.lateness[-1]
        is_far = is_early & ~self.lateness[exact_log2(_ROUND_TRIP_CYCLES) :].all()
        is_hopeless = is_far | stall.has_lost_patience | self._is_outdated(m, has_slot)
        is_barred, is_untimely = self._judge(
            m, advances, (may_begin, may_go_on), is_hopeless, stall
        )

        is_port_free = playout.is_ready & ~playout.is_backed_up
        can_send = has_line & (playout.is_ready | self.runs_ahead)
        is_not_due = is_early | is_untimely
        gives_way = is_barred | is_not_due & self.is_contended
        closes = named(m, is_live & Mux(departs, slot.last, gives_way), "closes")
        m.d.comb += [
            departs.eq(is_live & ~is_barred & ~is_not_due & can_send),
            advances.eq(~is_live | gives_way | ~is_not_due & can_send),
            self.restarts.eq(advances & has_following & following.has_start),
            self.next_flow.eq(payloads.o.payload.descriptor.flow),
            playout.now.eq(self.now),
            playout.valid.eq(departs),
            playout.descriptor.eq(payloads.o.payload.descriptor),
            playout.is_line_free.eq(is_line_free),
            playout.busy_cycles.eq(self.line_debt[FINE_FRACTION_BITS:]),
            payloads.o.ready.eq(has_slot & advances),
            timings.o.ready.eq(advances | ~has_following),
            self.slot_left.eq(timings.o.valid & timings.o.ready),
            self.run_entered.eq(advances & has_following & following.first),
        ]
        with m.If(timings.o.ready):
            m.d.sync += [following.eq(timings.o.payload), has_following.eq(timings.o.valid)]
        with m.If(advances):
            m.d.sync += [slot.eq(following), has_slot.eq(has_following)]
        m.d.sync += self.run_is_open.eq(self.run_entered | self.run_is_open & ~closes)
        has_overdrawn = self.has_overdrawn | departs & self.overdraws
        m.d.sync += self.has_overdrawn.eq(has_overdrawn & ~self.run_entered)
        is_capped = self._keep_time(m, is_line_free)

        is_held_up = is_live & self.is_behind
        flags = {
            "departed": departs,
            "closed": closes,
            "is_capped": is_live & ~slot.is_barrier & is_capped,
            "is_late": self.lateness >= Mux(self.has_stalled, slot.credit[2:], slot.credit[1:]),
            "is_fastest": slot.rank.level == Level.FASTEST,
            "has_waited": registered(m, is_held_up & ~advances, "waits"),
            "is_barrier": slot.is_barrier,
            "may_begin_round": slot.first | slot.is_spent & ~self.overdraws,
        }
        for name, flag in flags.items():
            m.d.comb += self.outcome[name].eq(registered(m, flag, name))
        for name, value in (("priority", slot.rank.priority), ("payload", payloads.o.payload)):
            m.d.comb += self.outcome[name].eq(registered(m, value, f"{name}_after", reset=False))

        waits_for_line = is_live & slot.first & ~may_begin
        m.d.sync += [
            self.awaits_flow.eq(is_live & ~advances & is_not_due & slot.is_claimant),
            self.is_behind.eq(~may_begin | self.is_stalled),
            self.is_line_idle.eq(is_line_free & ~departs & is_port_free),
            self.is_busy.eq(has_slot & ~waits_for_line | playout.is_busy | self.outcome.closed),
            self.alarm.valid.eq(~is_line_free),
            self.alarm.time.eq(self.line_time),
        ]
        return m

    def _keep_line(self, m: Module, advances: Any, playout: Playout) -> tuple[Signal, Signal]:
        """Whether the line is near enough to being free for a run to begin, and to go on.

        What waits for a stalled output counts as time on the line.
        """
        debt, slot = self.line_debt, self.slot
        whole, is_free = debt[FINE_FRACTION_BITS:], debt[-1]
        total = named(m, debt + slot.line_debt, "total_debt")
        carries = (total ^ debt ^ slot.line_debt)[FINE_FRACTION_BITS]
        m.d.sync += self.carry.eq(self.departs & carries)
        with m.If(self.departs):
            m.d.sync += debt.eq(total)
        with m.Elif(is_free):
            m.d.sync += debt.eq(debt.init)
        with m.Else():
            m.d.sync += whole.eq(whole - self.elapsed)

        # Only short frames are committed back to back, so a few bits tell where the next one is.
        low = slice(LONG_FRAME_BITS + 1)
        ahead = named(m, (whole[low] + slot.line_cycles[low])[low], "ahead")
        is_near = named(m, is_free | ~whole[low.stop :].any(), "is_near")

        def has_less_queued(cycles: int) -> Any:
            return ~playout.is_backed_up | (playout.backlog < cycles + _BACKLOG_EXCESS)

        flags = []
        for name, cycles in (("may_begin", _BEGINS_AHEAD_CYCLES), ("may_go_on", RUN_AHEAD_CYCLES)):
            after_sending = ~slot.is_long & (ahead < cycles)
            after_waiting = is_free | is_near & (whole[low] < cycles)
            flag = Mux(self.departs, after_sending, after_waiting) & has_less_queued(cycles)
            flags.append(named(m, flag, f"{name}_next"))
        is_first = Mux(advances, self.following.first, slot.first)
        m.d.sync += self.has_line.eq(Mux(is_first, *flags) & playout.has_space & ~self.skip_cycle)
        is_soon_free = is_free | is_near & (whole[low] < _ROUND_TRIP_CYCLES)
        m.d.sync += self.is_soon_free.eq(is_soon_free & has_less_queued(_ROUND_TRIP_CYCLES))
        return registered(m, flags[0], "may_begin"), registered(m, flags[1], "may_go_on")

    def _keep_time(self, m: Module, is_line_free: Any) -> Any:
        """The next time follows from the scheduled one; only lateness beyond the credit is lost.

        Gives whether some would be.
        """
        slot, lateness, time, carry = self.slot, self.lateness, self.line_time, self.carry
        is_capped = named(m, lateness >= slot.credit, "is_capped")
        step = named(m, is_line_free | carry, "step")
        after_sending = Mux(is_capped, slot.capped, lateness + slot.shift + carry)
        next_lateness = Signal(LATENESS)
        m.d.comb += next_lateness.eq(Mux(self.departs, after_sending, lateness + step))
        m.d.comb += self.outcome.lateness.eq(
            registered(m, next_lateness, "lateness_after", reset=False)
        )

        before_due, short_time = ~self.following.start, time[: len(lateness)]
        behind_departure = short_time + slot.line_cycles + before_due + carry
        afresh = Mux(self.departs, behind_departure, short_time + before_due + step)
        m.d.sync += lateness.eq(Mux(self.restarts, afresh, next_lateness))
        with m.If(self.departs):
            m.d.sync += time.eq(time + slot.line_cycles + carry)
        with m.Else():
            m.d.sync += time.eq(Mux(is_line_free, self.now, time) + step)
        return is_capped

    def _judge(
        self, m: Module, advances: Any, may_send: Any, is_hopeless: Any, stall: Stall
    ) -> tuple[Signal, Signal]:
        """For the slot that is in hand next cycle: whether it must close its run, and whether its
        descriptor's own time has yet to come."""
        best, is_barred, is_untimely = self.best, Signal(), Signal()
        has_overdrawn = self.has_overdrawn | self.overdraws
        # For two cycles after a run has entered, ``best`` may still be its own ticket.
        entered = Signal(2)
        m.d.sync += entered.eq(Cat(self.run_entered, entered))
        is_another = named(m, best.valid & (self.is_contended | ~entered.any()), "is_another")
        for is_next, slot in ((advances, self.following), (~advances, self.slot)):
            has_peer = is_another & (best.rank.priority >= slot.rank.priority)
            overdraws = slot.is_spent & has_peer
            # Closing a run wastes the slots behind it. Unless the line hides that, it is left to
            # Issue to end the run, which may meanwhile overdraw by less than a quantum.
            is_in_debt = overdraws | has_overdrawn & ~slot.first
            must_wait = ~Mux(slot.first, *may_send)
            must_wait &= ~(slot.is_claimant & self.is_soon_free)
            # Paced flows of one rank take short turns, or each would overflow the others' buckets.
            takes_turns = ~slot.first & (slot.rank.level > Level.NEWLY_ACTIVE)
            is_outranked = best.valid & (Cat(takes_turns, best.rank) > Cat(Const(0), slot.rank))
            runs_ahead = slot.runs_ahead & stall.is_moving
            is_soon_taken = runs_ahead | stall.is_moving & ~stall.is_long
            is_sent_back = is_outranked & (must_wait | stall.is_stalled & ~is_soon_taken)
            is_sent_back |= self.shut_out.bit_select(slot.rank.priority, 1)
            with m.If(is_next):
                m.d.sync += self.runs_ahead.eq(runs_ahead)
                is_over = slot.is_barrier | is_in_debt & (self.is_behind | slot.ends_quantum)
                m.d.sync += is_barred.eq(is_over | is_sent_back | is_hopeless & ~advances)
                m.d.sync += self.overdraws.eq(overdraws)
                if self.layouts.settings.timed:
                    release, has_release = slot.release[:-1], slot.release[-1]
                    wait = (release + ~self.now[: len(release)])[: len(release)]
                    m.d.sync += is_untimely.eq(has_release & ~wait[NEAR_TIME_BITS:].any())
        return is_barred, is_untimely

    def _is_outdated(self, m: Module, has_slot: Any) -> Any:
        """Whether the run has missed a command, and is slow enough to be worth fetching afresh."""
        flow, recent, has_missed = Signal.like(self.next_flow), Signal(_QUEUE_DEPTH), Signal()
        m.d.sync += recent.eq(Cat(self.commanded.valid, recent))
        with m.If(self.commanded.valid):
            m.d.sync += flow.eq(self.commanded.flow)
        is_named = registered(m, recent.any(), "is_recent") & has_slot & (flow == self.next_flow)
        m.d.sync += has_missed.eq(is_named | has_missed & ~self.slot.first)
        is_slow = self.lateness[-1] & ~self.lateness[_SLOW_BITS:].all() | self.is_behind
        return has_missed & ~self.slot.first & is_slow
