"""The congestion control core: state table, rule, response queue and registers."""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.utils import ceil_log2

from ...defs.pacer.commands import VALUE_BITS, PaceOp
from ...defs.swift.events import EventKind, Response
from ...defs.swift.registers import register_map
from ...defs.swift.rule import Rule
from ...defs.swift.settings import SwiftSettings
from ..lib.axil import AxiLite, axil_signature
from ..lib.logic import delayed, named
from ..lib.pacing import command_layout
from ..lib.ports import Component, In, Out
from ..lib.registers import RegisterFile
from ..lib.streams import Fifo, fired
from .engine import RuleEngine
from .layouts import event_layout, response_layout
from .rule import SWIFT_GATEWARE
from .table import StateTable


class Swift(Component):
    """Answers each event with its flow's new window, gap and timeout, by Swift or another rule.

    Interface: every transfer on ``s_event`` gives one on ``m_response`` and one on ``m_rate``, in
    order. ``m_rate`` is the gap as a command for the pacer, and ``now`` the low bits of the pacer's
    time. Tie an unused ``ready`` high.
    Latency: ``latency`` cycles from ``s_event`` to both outputs.
    Throughput: one event a cycle; for one flow, one in ``same_flow_interval`` cycles.
    """

    def __init__(self, settings: SwiftSettings, rule: Rule = SWIFT_GATEWARE) -> None:
        self.settings = settings
        self.rule = rule
        events = event_layout(settings.flows, rule.telemetry_bits)
        responses = response_layout(settings.flows)
        self._engine = engine = RuleEngine(rule, settings.flows)
        timed = data.StructLayout({**events.members, "taken_at": VALUE_BITS})
        paced = data.StructLayout({**responses.members, "pace": VALUE_BITS})
        self._table = StateTable(timed, engine.state.shape(), settings.flows, engine.state_latency)
        # The rule cannot stall, so the queue has a place for all that can be in it.
        in_flight = engine.response_latency + StateTable.ROOM_SLACK + 8
        self._queue = Fifo(paced, 1 << ceil_log2(in_flight), block_ram=True)
        self.latency = StateTable.LATENCY + engine.response_latency + self._queue.latency + 1
        self.same_flow_interval = self._table.same_flow_interval
        self.s_event = In(stream.Signature(events))
        self.m_response = Out(stream.Signature(responses))
        self.m_rate = Out(stream.Signature(command_layout(settings.flows)))
        self.s_axil: AxiLite = In(axil_signature())
        self.now = In(VALUE_BITS)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.registers = registers = RegisterFile(register_map(self.settings, self.rule))
        m.submodules.table = table = self._table
        m.submodules.rule = engine = self._engine
        m.submodules.queue = queue = self._queue
        wiring.connect(m, wiring.flipped(self.s_axil), registers.bus)
        m.d.comb += [table.i.valid.eq(self.s_event.valid), self.s_event.ready.eq(table.i.ready)]
        m.d.comb += table.i.payload.eq(Cat(self.s_event.payload, self.now))

        m.d.comb += [engine.params[name].eq(registers[name]) for name in self.rule.Params._fields]
        m.d.comb += [engine.event.eq(Value.cast(table.event)), engine.now.eq(table.event.taken_at)]
        m.d.comb += [engine.state.eq(table.state), table.next_state.eq(engine.next_state)]

        cycles = engine.response_latency
        m.d.comb += [
            queue.i.valid.eq(delayed(m, table.issued, cycles, "answering")),
            queue.i.payload.flow.eq(delayed(m, table.event.flow, cycles, "flow", reset=False)),
            *(queue.i.payload[name].eq(engine.response[name]) for name in Response._fields),
            queue.i.payload.pace.eq(engine.pace),
        ]
        promised = Signal(range(queue.depth + 1))
        answered = Signal()
        m.d.sync += answered.eq(fired(queue.o))
        m.d.sync += promised.eq(promised + table.issued - answered)
        m.d.sync += table.room.eq(promised < queue.depth - StateTable.ROOM_SLACK)
        self._deliver(m, queue.o)

        m.d.comb += [
            registers.count("events", table.issued),
            registers.count("timeouts", table.issued & (table.event.kind == EventKind.TIMEOUT)),
            registers.count("congested", queue.i.valid & engine.response.congested),
            registers.count("interlock_cycles", table.interlocked),
        ]
        return m

    def _deliver(self, m: Module, responses: stream.Interface) -> None:
        """Show one response on both outputs until each has taken it."""
        outputs = (self.m_response, self.m_rate)
        shown: Any = Signal(responses.payload.shape(), reset_less=True)
        is_free = [~port.valid | port.ready for port in outputs]
        m.d.comb += responses.ready.eq(named(m, is_free[0] & is_free[1], "outputs_free"))
        for port in outputs:
            with m.If(port.ready):
                m.d.sync += port.valid.eq(0)
        with m.If(responses.ready):
            m.d.sync += shown.eq(responses.payload)
            m.d.sync += [port.valid.eq(responses.valid) for port in outputs]
        m.d.comb += [
            self.m_response.payload.eq(Value.cast(shown)),
            self.m_rate.payload.flow.eq(shown.flow),
            self.m_rate.payload.op.eq(PaceOp.NOT_BEFORE if self.rule.pace_by_hold else PaceOp.GAP),
            self.m_rate.payload.value.eq(shown.pace),
        ]
