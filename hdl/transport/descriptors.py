"""When a connection asks the pacer for a turn, and what it pays."""

from typing import Any

from amaranth import Module, Mux, Signal

from ...defs.transport.wire import frame_overhead
from ..lib.logic import named, registered
from ..lib.timeline import Delayed, Timeline
from .bits import assign
from .layouts import MOST_DESCRIPTORS, Layouts
from .message_times import MessageTimes
from .sender_checks import Operation
from .sender_rules import SenderRules
from .stages import COMPUTED, FETCHED, JUDGED, LOADED

_POOL_MARGIN = 16
"""Covers a flow's queue, which the pacer keeps below what is free, and the asks under way."""


class Descriptors:
    """A descriptor is only a turn: the packet is picked when it departs.

    So each one pays for the frame before it. Any beyond a connection's first pays a ``deposit``,
    the length of a recent frame, which is returned when there is one fewer again. Those of all
    connections stay within ``pool``, so that the pacer need refuse none.
    """

    def __init__(
        self,
        m: Module,
        pipeline: Timeline,
        op: Operation,
        rules: SenderRules,
        layouts: Layouts,
        pool: int,
        times: MessageTimes | None,
    ) -> None:
        self.m, self.carry, self.op, self.layouts = m, pipeline.carry, op, layouts
        self.new, self.does, kind = rules.new, rules.does, op.kind.finished
        self.is_granted = kind.departure & ~op.departure.finished.refused
        self.has_others = named(m, self.new.in_pacer.any(), "has_others")
        self.is_paced = self.carry(FETCHED, op.grant.fetched.window <= 1)
        self.room = Signal()
        """The port can take a descriptor."""
        extras = Signal(range(pool + 1))
        self.has_spare = self._has_spare(registered(m, extras < pool - _POOL_MARGIN, "has_pool"))
        may_ask, self.must_look_again, self.time = self.room, 0, None
        if times:
            applies, is_near, self.must_look_again, self.time = times.gate(m, self.new)
            self.has_spare &= ~applies | times.has_spare_packet.finished
            may_ask &= is_near
        # One that is refused, or finds no room, is offered again by a later operation.
        is_free = kind.as_value().any() & ~kind.departure | self.is_granted
        may_ask = named(m, is_free & may_ask, "may_ask")
        # Apart from ``asks``, which is known later in the cycle.
        wants_more = self.has_others & self.has_spare & self.new.deposit.any()
        self.asks_more = named(m, may_ask & wants_more, "asks_more")
        asks_first = may_ask & ~self.has_others & self._wants_first()
        self.asks = named(m, self.asks_more | asks_first, "asks")
        """During ``FINISHED``, as is ``could_ask_again``."""
        is_short = op.state.finished.in_pacer < MOST_DESCRIPTORS
        self.could_ask_again = self.has_spare & is_short & self.does.sends
        added = registered(m, self.asks_more, "extra_added")
        gone = registered(m, self.has_others & kind.departure, "extra_gone")
        m.d.sync += extras.eq(extras + added - gone)

    def _wants_first(self) -> Any:
        new, op = self.new, self.op
        fits = Mux(new.throttled, new.outstanding == 0, new.outstanding < op.grant.finished.window)
        has_work = new.retry | (new.sending != new.tail) & fits
        # Below one packet the response decides when the next may leave, so wait for it. But not
        # for those to duplicate ACKs, which can come faster than they are answered.
        events = op.state.computed.events
        unanswered = self.carry(COMPUTED, (events - op.grant.computed.responses)[: len(events)])
        is_answered = self.carry(FETCHED, unanswered.fetched <= op.state.fetched.duplicates)
        has_work &= ~self.is_paced.finished | is_answered.finished & ~self.does.reports
        return new.open & ~new.holding & has_work | new.abort_is_due

    def _has_spare(self, has_pool: Any) -> Any:
        """Whether a packet that the window allows has no descriptor yet.

        Sending one takes a packet and a descriptor, so the row as it was will do.
        """
        carry, op, new = self.carry, self.op, self.new
        state = op.state.loaded
        unsent = carry(LOADED, (state.last_posted + 1 - state.next)[: self.layouts.far_psn])
        claimed = carry(LOADED, state.outstanding + state.in_pacer)
        state = op.state.computed
        has_packet = unsent.computed + op.kind.computed.post > state.in_pacer
        has_room = claimed.computed < op.grant.computed.window
        is_spare = carry(COMPUTED, has_packet & has_room & has_pool)
        may_send = new.open & ~new.holding & ~new.throttled & ~self.is_paced.finished
        return is_spare.finished & may_send & (new.in_pacer < MOST_DESCRIPTORS)

    def pay(self, length: Delayed, row: Any, port: Any) -> Any:
        """Books a payload of ``length`` in ``row``, and offers the descriptor on ``port``.

        Gives the row's ``unpaid`` after that, during ``STORED``.
        """
        m, op, new, asks, sends = self.m, self.op, self.new, self.asks, self.does.sends
        by_version = Mux(op.state.fetched.ipv6, *map(frame_overhead, (True, False)))
        overhead = self.carry(FETCHED, by_version)
        with_overhead = self.carry(JUDGED, op.state.judged.unpaid + overhead.judged)
        m.d.sync += [row.in_pacer.eq(new.in_pacer + asks), port.valid.eq(asks)]
        if self.time is not None:
            m.d.comb += port.payload.time.eq(registered(m, self.time, "turn_time", reset=False))
        with m.If(sends):
            m.d.sync += row.unpaid.eq(with_overhead.finished + length.finished)
        with m.If(~self.has_others):
            m.d.sync += row.deposit.eq(Mux(sends, length.finished + overhead.finished, 0))
        change = Mux(self.is_granted, -new.deposit, new.deposit)
        change = Mux(self.has_others & (self.asks_more != self.is_granted), change, 0)
        owed = named(m, row.unpaid + registered(m, change, "deposit_change", reset=False), "owed")
        is_credit = owed[-1]
        m.d.comb += assign(port.payload, flow=op.connection.stored, length=Mux(is_credit, 0, owed))
        return Mux(port.valid, Mux(is_credit, owed, 0), owed)
