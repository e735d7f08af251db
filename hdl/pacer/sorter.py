"""Holds the tickets that are nearly due in order of time, and releases each on its cycle."""

from typing import Any

from amaranth import Const, Module, Mux, Signal
from amaranth.lib import data, stream

from ..lib.logic import any_of, is_before, named
from ..lib.ports import Component, In, Out
from .layouts import Layouts

DEPTH = 12
WAIT_BITS = 6
"""Tickets come under 64 cycles early."""
TIME_BITS = WAIT_BITS + 2
"""One that is about to be due must still compare as before the latest that can come."""


class Sorter(Component):
    """A shift register into which ``i`` is put at its place; the caller counts the room.

    A ticket is offered from the cycle after that in which ``now`` equals its time. Tickets that
    are due keep their order, so under overload this is a plain queue.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.entry = data.StructLayout(
            {"valid": 1, "is_due": 1, "time": TIME_BITS, "flow": layouts.settings.flow_bits}
        )
        self.now = In(TIME_BITS)
        self.i = In(self.entry)
        self.o = Out(stream.Signature(layouts.settings.flow_bits))
        """The flows that are due."""
        self.is_counting = Out(1)
        """Some ticket is not due yet."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        new = self.i
        # A place is empty, counting down, or due.
        counting = [Signal(name=f"counting{place}") for place in range(DEPTH)]
        due = [Signal(name=f"due{place}") for place in range(DEPTH)]
        times = [Signal(TIME_BITS, name=f"time{n}", reset_less=True) for n in range(DEPTH)]
        tickets = [Signal.like(new.flow, name=f"flow{n}", reset_less=True) for n in range(DEPTH)]
        m.d.comb += [self.o.valid.eq(due[0]), self.o.payload.eq(tickets[0])]
        m.d.sync += self.is_counting.eq(any_of(counting))
        pops = named(m, self.o.valid & self.o.ready, "pops")

        def aged(place: int) -> tuple[Any, ...]:
            ripens = named(m, counting[place] & (times[place] == self.now), f"ripens{place}")
            return counting[place] & ~ripens, due[place] | ripens, times[place], tickets[place]

        def stays_ahead(place: int) -> Any:
            is_sooner = new.is_due | is_before(new.time, times[place])
            return named(m, ~new.valid | due[place] | counting[place] & ~is_sooner, f"ahead{place}")

        incoming = (~new.is_due, new.is_due, new.time, new.flow)
        nothing = (Const(0), Const(0), times[-1], tickets[-1])
        held = [*(aged(place) for place in range(DEPTH)), nothing]
        ahead = [*(stays_ahead(place) for place in range(DEPTH)), ~new.valid]
        for place, registers in enumerate(zip(counting, due, times, tickets, strict=True)):
            takes_new = Mux(pops, ahead[place], ahead[place - 1] if place else 1)
            with m.If(pops & ahead[place + 1]):
                m.d.sync += [r.eq(v) for r, v in zip(registers, held[place + 1], strict=True)]
            with m.Elif(~pops & ahead[place]):
                m.d.sync += [r.eq(v) for r, v in zip(registers[:2], held[place], strict=False)]
            with m.Elif(takes_new):
                m.d.sync += [r.eq(v) for r, v in zip(registers, incoming, strict=True)]
            with m.Elif(pops):
                m.d.sync += [r.eq(v) for r, v in zip(registers[:2], held[place], strict=False)]
            if place:
                with m.Else():
                    m.d.sync += [r.eq(v) for r, v in zip(registers, held[place - 1], strict=True)]
        return m
