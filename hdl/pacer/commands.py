"""Turns commands into writes to the flow tables."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...defs.pacer.commands import VALUE_BITS, PaceOp
from ...defs.pacer.settings import TIME_BITS
from ..lib.logic import registered
from ..lib.pacing import command_layout
from ..lib.streams import fired
from .layouts import Layouts, Mode


class Commands(wiring.Component):
    """Takes one command a cycle, the host's first; a pause or resume takes two.

    A hold is stored ``hold_offset`` cycles before the time that was asked for.
    """

    now: Signal
    sweep: Any
    port: stream.Interface
    host: stream.Interface
    pace_write: Any
    hold_write: Any
    pause: Any
    is_unknown: Signal

    def __init__(self, layouts: Layouts, hold_offset: int) -> None:
        self.hold_offset = hold_offset
        commands = stream.Signature(command_layout(layouts.flows))
        super().__init__(
            {
                "now": In(TIME_BITS),
                "sweep": In(layouts.flow_event),
                "port": In(commands),
                "host": In(commands),
                "pace_write": Out(layouts.write(layouts.pace)),
                "hold_write": Out(layouts.write(layouts.hold)),
                "pause": Out(layouts.pause),
                "is_unknown": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        command = Signal.like(self.port.payload, reset_less=True)
        valid = registered(m, fired(self.host) | fired(self.port), "valid")
        is_pause = valid & command.op.matches(PaceOp.PAUSE, PaceOp.RESUME)
        # A pause takes a descriptor's turn at the intake, so leave every other turn free.
        m.d.comb += self.host.ready.eq(~self.sweep.valid & ~is_pause)
        m.d.comb += self.port.ready.eq(self.host.ready & ~self.host.valid)
        m.d.sync += command.eq(Mux(self.host.valid, self.host.payload, self.port.payload))

        m.d.sync += [
            self.is_unknown.eq(valid & (command.op > max(PaceOp))),
            self.pause.valid.eq(is_pause),
            self.pause.flow.eq(command.flow),
            self.pause.paused.eq(command.op == PaceOp.PAUSE),
        ]

        pace = self.pace_write
        sets_pace = valid & command.op.matches(PaceOp.RATE, PaceOp.GAP, PaceOp.DEFAULT)
        m.d.sync += [
            pace.valid.eq(sets_pace | self.sweep.valid),
            pace.flow.eq(Mux(valid, command.flow, self.sweep.flow)),
            pace.entry.value.eq(command.value),
            pace.entry.mode.eq(Mode.DEFAULT),
        ]
        for op, mode in ((PaceOp.RATE, Mode.RATE), (PaceOp.GAP, Mode.GAP)):
            with m.If(valid & (command.op == op)):
                m.d.sync += pace.entry.mode.eq(mode)

        # Widened to a full time, which never goes stale.
        holds = registered(m, valid & (command.op == PaceOp.NOT_BEFORE), "holds")
        wait = Signal(signed(VALUE_BITS))
        base = Signal(TIME_BITS, reset_less=True)
        m.d.sync += [
            base.eq(self.now - self.hold_offset),
            wait.eq(command.value - self.now[:VALUE_BITS]),
            self.hold_write.valid.eq(holds | registered(m, self.sweep.valid, "sweeping")),
            self.hold_write.flow.eq(pace.flow),
            self.hold_write.entry.is_set.eq(holds),
            self.hold_write.entry.start.eq(base + wait),
        ]
        return m
