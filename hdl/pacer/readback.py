"""Shows one flow's entries in the registers."""

from typing import Any

from amaranth import Module, Mux, Signal

from ...defs.pacer.commands import PRIORITIES
from ...defs.pacer.settings import TIME_BITS
from ..lib.logic import registered, struct
from ..lib.ports import Component, In, Out
from .layouts import SHORT_TIME_BITS, WAIT_BITS, Layouts
from .tables import read_lagging


class Readback(Component):
    """Borrows a cycle of ``Fetch`` in which the flow's entries are not being written."""

    def __init__(self, layouts: Layouts) -> None:
        shown = struct(view=layouts.view, priority=range(PRIORITIES), wait=WAIT_BITS)
        self.now = In(SHORT_TIME_BITS)
        self.request = In(layouts.flow_event)
        """Held until ``is_done``."""
        self.start_write = In(layouts.write(TIME_BITS))
        self.priority_write = In(layouts.write(range(PRIORITIES)))
        self.pauses = Out(1)
        """Asks ``Issue`` for a cycle without a slot."""
        self.peek = Out(layouts.flow_event)
        """Has ``Fetch`` read the flow in that cycle."""
        self.view = In(layouts.view)
        """``Fetch``'s answer to it."""
        self.is_done = Out(1)
        self.shown = Out(shown)
        """From then until the next request."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        flow, shown, write = self.request.flow, self.shown, self.start_write
        priority = read_lagging(m, "priorities", self.priority_write, flow)
        wait = (self.view.flow_start - self.now)[:SHORT_TIME_BITS]
        wait, has_collided = registered(m, wait, "wait", reset=False), Signal()
        m.d.comb += self.peek.flow.eq(flow)
        m.d.sync += self.peek.valid.eq(0)
        with m.FSM():
            with m.State("await"), m.If(self.request.valid):
                m.next = "pause"
            with m.State("pause"):
                m.d.comb += self.pauses.eq(1)
                m.next = "paused"
            with m.State("paused"):
                m.d.comb += self.pauses.eq(1)
                m.d.sync += self.peek.valid.eq(1)
                m.next = "peek"
            with m.State("peek"):
                m.d.comb += self.pauses.eq(has_collided)
                m.d.sync += has_collided.eq(write.valid & (write.flow == flow))
                m.next = "fetch"
            with m.State("fetch"):
                # A flow that sends in every cycle is stopped until its writes have ceased.
                m.d.comb += self.pauses.eq(has_collided)
                with m.If(self.view.peeks & has_collided):
                    m.next = "pause"
                with m.Elif(self.view.peeks):
                    m.d.sync += [shown.view.eq(self.view), shown.priority.eq(priority)]
                    m.next = "subtract"
            with m.State("subtract"):
                m.d.sync += shown.wait.eq(Mux(wait[-1], 0, wait))
                m.d.comb += self.is_done.eq(1)
                m.next = "await"
        return m
