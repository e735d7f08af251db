"""Turns commands into writes to the flow tables."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream
from amaranth.utils import exact_log2

from ...defs.pacer.commands import MAX_WEIGHT, PRIORITIES, PaceMode, PaceOp
from ...defs.pacer.cost import COST_BITS
from ...defs.pacer.settings import TIME_BITS
from ..lib.logic import delayed, named, registered
from ..lib.pacing import command_layout
from ..lib.ports import Component, In, Out
from ..lib.streams import fired
from .layouts import Layouts
from .rank import Level, level_of
from .times import nearest_time

FOLLOWS_DEFAULT = 0
"""In the table of levels, where ``Level.NEXT_ROUND`` cannot occur."""


class Commands(Component):
    """Takes one command a cycle, the host's first; a pause or resume takes two.

    A hold is stored ``hold_offset`` cycles before the time that was asked for.
    """

    def __init__(self, layouts: Layouts, hold_offset: int) -> None:
        self.hold_offset = hold_offset
        commands = stream.Signature(command_layout(layouts.flows))
        self.now = In(TIME_BITS)
        self.sweep = In(layouts.flow_event)
        """The flow whose entries are to be cleared."""
        self.default_cost = In(COST_BITS)
        self.has_room = In(1)
        """For the changes of the commands that are under way."""
        self.port = In(commands)
        """The core's ``s_command``, while ``host`` has those written to a register."""
        self.host = In(commands)
        self.pace_write = Out(layouts.write(layouts.pace))
        """Two cycles after the command, as are ``pause`` and the writes of priority and weight."""
        self.priority_write = Out(layouts.write(range(PRIORITIES)))
        self.weight_write = Out(layouts.write(layouts.weight))
        self.pause = Out(layouts.pause)
        self.hold_write = Out(layouts.write(layouts.hold))
        """Three cycles after the command, as is ``level_write``."""
        self.level_write = Out(layouts.write(3))
        self.change = Out(layouts.change)
        """A flow that may now be due at another time, in the cycle after its last table is written.
        After a change of ``default_cost`` every flow is named."""
        self.is_bad = Out(1)
        """A command was ignored."""
        self.is_busy = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        command = Signal.like(self.port.payload, reset_less=True)
        valid = registered(m, fired(self.host) | fired(self.port), "valid")
        is_pause = valid & command.op.matches(PaceOp.PAUSE, PaceOp.RESUME)
        # A pause takes a descriptor's turn at the intake, so leave every other turn free.
        m.d.comb += self.host.ready.eq(~self.sweep.valid & ~is_pause & self.has_room)
        m.d.comb += self.port.ready.eq(self.host.ready & ~self.host.valid)
        m.d.sync += command.eq(Mux(self.host.valid, self.host.payload, self.port.payload))

        flow = registered(m, Mux(valid, command.flow, self.sweep.flow), "flow", reset=False)
        for write in (self.pace_write, self.priority_write, self.weight_write, self.pause):
            m.d.comb += write.flow.eq(flow)
        m.d.sync += [
            self.pause.valid.eq(is_pause),
            self.pause.paused.eq(command.op == PaceOp.PAUSE),
        ]

        self._set_share(m, valid, command)
        sets_pace = valid & command.op.matches(PaceOp.RATE, PaceOp.GAP, PaceOp.DEFAULT)
        holds = registered(m, valid & (command.op == PaceOp.NOT_BEFORE), "holds")
        self._set_pace(m, sets_pace, command)
        self._set_hold(m, holds, command)
        self._announce(m, registered(m, sets_pace, "sets_pace"), holds)
        return m

    def _set_share(self, m: Module, valid: Any, command: Any) -> None:
        clears, value = self.sweep.valid, command.value
        is_priority, is_weight = (
            valid & (command.op == op) for op in (PaceOp.PRIORITY, PaceOp.WEIGHT)
        )
        fits_priority = named(m, ~value[exact_log2(PRIORITIES) :].any(), "fits_priority")
        weight_bits = MAX_WEIGHT.bit_length()
        fits_weight = named(
            m, value[:weight_bits].any() & ~value[weight_bits:].any(), "fits_weight"
        )
        m.d.sync += [
            self.priority_write.valid.eq(is_priority & fits_priority | clears),
            self.priority_write.entry.eq(Mux(clears, 0, value)),
            self.weight_write.valid.eq(is_weight & fits_weight | clears),
            self.weight_write.entry.eq(Mux(clears, 1, value)),
            self.is_bad.eq(is_priority & ~fits_priority | is_weight & ~fits_weight),
        ]

    def _set_pace(self, m: Module, sets_pace: Any, command: Any) -> None:
        pace = self.pace_write
        m.d.sync += [
            pace.valid.eq(sets_pace | self.sweep.valid),
            pace.entry.value.eq(command.value),
            pace.entry.mode.eq(PaceMode.DEFAULT),
        ]
        for op, mode in ((PaceOp.RATE, PaceMode.RATE), (PaceOp.GAP, PaceMode.GAP)):
            with m.If(sets_pace & (command.op == op)):
                m.d.sync += pace.entry.mode.eq(mode)

        level = self.level_write
        m.d.sync += [level.valid.eq(pace.valid), level.flow.eq(pace.flow)]
        with m.If(pace.entry.mode == PaceMode.DEFAULT):
            m.d.sync += level.entry.eq(FOLLOWS_DEFAULT)
        with m.Elif((pace.entry.mode == PaceMode.GAP) & pace.entry.value.any()):
            m.d.sync += level.entry.eq(Level.FASTEST)  # it has no burst, so any wait is lost
        with m.Else():
            m.d.sync += level.entry.eq(level_of(pace.entry.value))

    def _set_hold(self, m: Module, holds: Any, command: Any) -> None:
        """Widened to a full time, which never goes stale."""
        start = nearest_time(m, command.value, self.now, self.hold_offset, "hold")
        m.d.sync += [
            self.hold_write.valid.eq(holds | registered(m, self.sweep.valid, "sweeping")),
            self.hold_write.flow.eq(self.pace_write.flow),
            self.hold_write.entry.is_set.eq(holds),
            self.hold_write.entry.start.eq(start),
        ]

    def _announce(self, m: Module, sets_pace: Any, holds: Any) -> None:
        before = registered(m, self.default_cost, "default_before")
        # Under a default of no limit, no flow that follows it is waiting.
        is_new = registered(m, (self.default_cost != before) & before.any(), "default_is_new")
        is_commanded = registered(m, sets_pace | holds, "is_commanded")
        flow = Signal.like(self.sweep.flow, name="flow_to_refresh")
        refreshes = named(m, self.is_busy & self.has_room & ~is_commanded, "refreshes")
        with m.If(is_new):
            m.d.sync += [self.is_busy.eq(1), flow.eq(0)]
        with m.Elif(refreshes):
            m.d.sync += [self.is_busy.eq(~flow.all()), flow.eq(flow + 1)]
        m.d.comb += self.change.is_hold.eq(delayed(m, holds, 2, "changes_hold"))
        m.d.sync += [
            self.change.valid.eq(is_commanded | refreshes),
            self.change.flow.eq(Mux(is_commanded, self.hold_write.flow, flow)),
        ]
