"""Shuts lower priorities out while a flow makes up for being late."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import memory

from ...defs.pacer.commands import PRIORITIES
from ..lib.logic import named, registered
from ..lib.one_hot import decode, highest
from ..lib.ports import Component, In, Out
from .claim import PATIENCE_CYCLES
from .layouts import Layouts


class Precedence(Component):
    """A lower priority can take the line whenever a better ticket is on its way round. That keeps
    the line busy, and costs the better flow nothing while its burst covers the waits.

    So each priority remembers one flow whose run ended late, until one ends with it no longer due.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.run_end = In(layouts.run_end)
        """From ``Writeback``."""
        self.is_line_idle = In(1)
        """The line is free, and nothing takes it."""
        self.shut_out = Out(PRIORITIES)
        """A bit for each priority that must wait."""
        self.is_busy = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, end = Module(), self.run_end
        m.submodules.flows = flows = memory.Memory(shape=len(end.flow), depth=PRIORITIES, init=[])
        write, read = flows.write_port(), flows.read_port(domain="comb")
        m.d.comb += [write.en.eq(end.is_late), write.data.eq(end.flow)]
        m.d.comb += [port.addr.eq(end.entitlement.priority) for port in (write, read)]
        priority = registered(m, decode(end.entitlement.priority, PRIORITIES), "priority")
        is_own = registered(m, end.valid & (read.data == end.flow), "is_own", reset=False)
        is_late, is_due = registered(m, end.is_late, "is_late"), registered(m, end.is_due, "is_due")

        late, idled = Signal(PRIORITIES), Signal(range(PATIENCE_CYCLES + 1))
        top = named(m, highest(late), "top")
        # A flow whose priority has changed never comes back to its old one.
        lapses = named(m, idled == PATIENCE_CYCLES, "lapses")
        ended = Mux(is_own & ~is_due, priority, 0) | Mux(lapses, top, 0)
        m.d.sync += late.eq(late & ~ended | Mux(is_late, priority, 0))
        is_renewed = (top & priority).any() & (is_own | is_late)
        is_waiting = self.shut_out[0] & ~is_renewed & ~lapses
        m.d.sync += idled.eq(Mux(is_waiting, idled + self.is_busy, 0))
        m.d.sync += self.is_busy.eq(self.is_line_idle & self.shut_out[0])
        m.d.sync += [shut.eq(late[n + 1 :].any()) for n, shut in enumerate(self.shut_out)]
        return m
