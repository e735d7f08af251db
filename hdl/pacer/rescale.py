"""Carries the gap that a flow is in over to its new pace."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream

from ...defs.pacer.cost import COARSE_FRACTION_BITS, FINE_FRACTION_BITS, MANTISSA_BITS
from ...defs.pacer.settings import TIME_BITS
from ..lib.logic import named, registered, struct
from ..lib.ports import Component, In, Out
from ..lib.streams import Fifo
from .layouts import WAIT_BITS, Layouts

QUEUE_DEPTH = 16
_BYTES_FRACTION_BITS = 11
_STEPS = 17 + _BYTES_FRACTION_BITS
_STARVED_CYCLES = 8
_AGE_BITS = 12
_AGE_LAG = 3
"""The four cycles of pipeline around the queue, less one that rounds the new wait up."""
_FINER_BITS = FINE_FRACTION_BITS - COARSE_FRACTION_BITS


def _mantissa(pace: Any) -> Any:
    """A gap is the coarse cost of a byte, for a packet of 2**16 bytes."""
    return Cat(pace.value[:MANTISSA_BITS], pace.value[MANTISSA_BITS] & pace.is_gap)


def _is_coarse(pace: Any) -> Any:
    return pace.is_gap | pace.value[MANTISSA_BITS]


class Rescaler(Component):
    """Divides a wait by the old cost, which gives the bytes still owed, and multiplies by the new.

    It takes a bit a cycle. It holds the flow's ticket meanwhile, so nothing else changes the flow.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        self.now = In(TIME_BITS)
        self.valid = In(1)
        """Queues ``request``."""
        self.request = In(layouts.rescale)
        """Its wait was measured two cycles ago."""
        self.level = Out(range(QUEUE_DEPTH + 1))
        """Requests that are queued."""
        self.rescaled = Out(stream.Signature(layouts.rescaled))
        """The flow's new start, to be stored."""
        self.resumed = Out(stream.Signature(layouts.settings.flow_bits))
        """Then its ticket."""
        self.wants_gap = Out(1)
        """Asks for a cycle in which no run ends and nothing departs."""
        self.is_busy = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        entry = struct(request=self.layouts.rescale, since=_AGE_BITS)
        m.submodules.queue = queue = Fifo(entry, QUEUE_DEPTH, block_ram=True)
        m.d.comb += [queue.i.valid.eq(self.valid), queue.i.payload.eq(Cat(self.request, self.now))]
        m.d.comb += self.level.eq(queue.level)
        job = registered(m, queue.o.payload, "job", reset=False)
        request = job.request
        divisor = _mantissa(request.before)
        remainder = Signal(len(divisor) + 1, reset_less=True)
        product = Signal(len(divisor) + _STEPS, reset_less=True)
        steps, adds = Signal(range(_STEPS + 1)), Signal()

        whole = product[_BYTES_FRACTION_BITS + COARSE_FRACTION_BITS :]
        wait = named(m, Mux(_is_coarse(request.after), whole, whole[_FINER_BITS:]), "wait")
        age = registered(m, (self.now - job.since + _AGE_LAG)[:_AGE_BITS], "age", reset=False)
        # The longest wait that there can be is also the result of an overflow.
        bounded = Cat(wait[: WAIT_BITS - 2], wait[WAIT_BITS - 2 : WAIT_BITS] | -wait[WAIT_BITS:])
        left = registered(m, bounded[:WAIT_BITS] - age, "left", reset=False)
        m.d.comb += [
            self.rescaled.payload.flow.eq(request.flow),
            self.rescaled.payload.start.eq(registered(m, self.now + left, "start", reset=False)),
            self.rescaled.payload.pace.eq(request.after),
            self.resumed.payload.eq(request.flow),
        ]

        with m.FSM() as fsm:
            with m.State("await"), m.If(queue.o.valid):
                m.next = "load"
            with m.State("load"):
                is_coarse = _is_coarse(request.before)
                m.d.sync += remainder.eq(Mux(is_coarse, request.wait, request.wait << _FINER_BITS))
                m.d.sync += [product.eq(0), steps.eq(0), adds.eq(0)]
                m.next = "step"
            with m.State("step"):
                less = named(m, remainder - divisor, "less")
                m.d.sync += remainder.eq(Cat(Const(0, 1), Mux(less[-1], remainder, less)))
                # The last bit is always set, so that frequent changes do not drift either way.
                m.d.sync += [adds.eq(~less[-1] | (steps == _STEPS - 1)), steps.eq(steps + 1)]
                m.d.sync += product.eq((product << 1) + Mux(adds, _mantissa(request.after), 0))
                with m.If(steps == _STEPS):
                    m.next = "subtract_age"
            with m.State("subtract_age"):
                m.next = "add_now"
            with m.State("add_now"):
                m.next = "store"
            with m.State("store"):
                m.d.comb += self.rescaled.valid.eq(1)
                with m.If(self.rescaled.ready):
                    m.next = "resume"
            with m.State("resume"):
                m.d.comb += self.resumed.valid.eq(1)
                with m.If(self.resumed.ready):
                    m.next = "discard"
            with m.State("discard"):
                m.d.comb += queue.o.ready.eq(1)
                m.next = "await"
        waited = Signal(range(_STARVED_CYCLES))
        m.d.sync += waited.eq(Mux(self.rescaled.valid, waited + 1, 0))
        m.d.comb += self.wants_gap.eq(waited.all())
        m.d.sync += self.is_busy.eq(~fsm.ongoing("await"))
        return m
