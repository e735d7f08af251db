"""What congestion control allows each connection."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream

from ...defs.swift.events import WINDOW_FRACTION
from ...defs.transport.settings import WAIT_BITS
from ..lib.ports import Component, In, Out
from ..lib.ram import ForwardingRam, Sweep
from ..lib.streams import fired
from ..lib.timeline import Timeline
from .bits import assign, saturated
from .layouts import EVENT_COUNT_BITS, Layouts

GRANT_REGISTERS = ("reorder_window", "ack_delay", "probe")


class Grants(Component):
    """Turns congestion control's responses into whole packets and waits in wire ticks.

    Ports:
        responses: the core's ``s_response``.
        is_unasked: that response answers no event of ours, but the rule's own timer.
        changes: three cycles later, the connection that has a new grant. It does not wait.
        connection, grant: the latest grant of a connection, two cycles after its number.
        config: the registers of its fields' names.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        self.responses = In(stream.Signature(layouts.response))
        self.is_unasked = In(1)
        self.changes = Out(stream.Signature(layouts.connection))
        self.connection = In(layouts.connection)
        self.grant = Out(layouts.grant)
        self.config = In(layouts.registers(*GRANT_REGISTERS))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, settings, config = Module(), self.layouts.settings, self.config
        m.submodules.table = table = ForwardingRam(self.layouts.grant, settings.connections)
        m.submodules.sweep = sweep = Sweep(settings.connections)
        m.d.comb += self.responses.ready.eq(~sweep.active)

        t, given = Timeline(m), self.responses.payload
        t.put(0, reset=True, valid=fired(self.responses), wipes=sweep.active)
        t.put(0, reset=True, writes=self.responses.valid | sweep.active)
        t.put(0, flow=Mux(sweep.active, sweep.address, given.flow), cwnd=given.cwnd)
        t.put(0, is_asked=~self.is_unasked)
        t.put(0, srtt=given.srtt[settings.cc_shift :], rto=given.rto[settings.cc_shift :])
        m.submodules.tally = tally = ForwardingRam(EVENT_COUNT_BITS, settings.connections)
        m.d.comb += [
            tally.read_address.eq(t.at(0, "flow")),
            tally.write_enable.eq(t.at(2, "writes")),
            tally.write_address.eq(t.at(2, "flow")),
            tally.write_data.eq(Mux(t.at(2, "wipes"), 0, tally.read_data + t.at(2, "is_asked"))),
        ]
        cwnd, srtt = t.at(1, "cwnd"), t.at(1, "srtt")
        # Falcon sends while PSN < base + cwnd, so any fraction is worth one more packet.
        t.put(1, packets=cwnd[WINDOW_FRACTION:] + (cwnd[:WINDOW_FRACTION].any() | (cwnd == 0)))
        t.put(1, slack=(srtt * config.reorder_window)[8:])
        t.put(1, wait=saturated(t.at(1, "rto"), WAIT_BITS), quiet=2 * srtt + config.ack_delay)
        packets, quiet, floor = t.at(2, "packets"), t.at(2, "quiet"), config.probe
        grant: Any = Signal(self.layouts.grant, reset_less=True)
        m.d.sync += assign(
            grant,
            window=Mux(packets[self.layouts.window_bits :].any(), settings.window, packets),
            responses=tally.write_data,
            rto=t.at(2, "wait") | (t.at(2, "wait") == 0),
            slack=saturated(t.at(2, "slack"), WAIT_BITS),
            probe_wait=Mux(quiet > floor, saturated(quiet, WAIT_BITS), floor),
        )
        with m.If(t.at(2, "wipes")):
            m.d.sync += grant.window.eq(0)
        m.d.comb += [
            table.write_enable.eq(t.at(3, "writes")),
            table.write_address.eq(t.at(3, "flow")),
            table.write_data.eq(grant),
            table.read_address.eq(self.connection),
            self.grant.eq(table.read_data),
            self.changes.valid.eq(t.at(3, "valid")),
            self.changes.payload.eq(t.at(3, "flow")),
        ]
        return m
