"""The congestion control core: state table, rule, response queue and registers."""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.utils import ceil_log2

from ...defs.pacer.commands import VALUE_BITS, PaceOp
from ...defs.swift.events import TIME_BITS, TIMER_BITS, EventKind
from ...defs.swift.registers import register_map
from ...defs.swift.rule import SWIFT, Rule
from ...defs.swift.settings import SwiftSettings
from ..lib.axil import AxiLite, axil_signature
from ..lib.logic import delayed, named
from ..lib.pacing import command_layout
from ..lib.ports import Component, In, Out
from ..lib.ram import ForwardingRam
from ..lib.registers import RegisterFile
from ..lib.streams import Fifo, fired
from .coalescing import repeat_response
from .engine import engine_for
from .layouts import response_layout
from .packet_size import to_own_packets
from .table import StateTable
from .timers import Timers


class Swift(Component):
    """Answers each event with its flow's new window, gap and timeout, by Swift or another rule.

    Interface: every transfer on ``s_event`` gives one on ``m_response`` and one on ``m_rate``, in
    order. ``m_rate`` is the gap as a command for the pacer. The input ``now`` takes the low bits of
    the pacer's time. Tie an unused ``ready`` high. With a rule that asks for timers, ``ticks`` is
    the clock of ``t4``, and a timer that goes off gives a response too, with ``by_timer``.
    Latency: ``latency`` cycles from ``s_event`` to both outputs.
    Throughput: one event a cycle; for one flow, one in ``same_flow_interval`` cycles. With
    ``swift.coalesce`` the ACKs in between do not wait: their responses are ``coalesced``, and
    have nothing on ``m_rate``.
    """

    def __init__(self, settings: SwiftSettings, rule: Rule = SWIFT, halving_bits: int = 0) -> None:
        """With ``halving_bits``, an OPEN says by how many ``halvings`` its flow's packets are
        smaller than a full one, and responses are in those packets. That needs ``swift.coalesce``.
        """
        self.settings = settings
        self.rule = rule
        flows, coalesces = settings.flows, settings.coalesce
        self._engine = engine = engine_for(rule, flows, ForwardingRam.LATENCY * coalesces)
        self.has_timers = "timer" in engine.used
        self.halving_bits = halving_bits
        sizes = {"halvings": halving_bits} if halving_bits else {}
        events = data.StructLayout({**engine.event.shape().members, **sizes})
        responses = response_layout(flows, TIMER_BITS * self.has_timers, coalesces)
        stamps = {"taken_at": VALUE_BITS, "by_timer": int(self.has_timers)}
        timed = data.StructLayout({**events.members, **stamps})
        paced = data.StructLayout({**responses.members, "pace": VALUE_BITS})
        table = StateTable(timed, engine.state.shape(), flows, engine.state_latency, coalesces)
        self._table = table
        # The rule cannot stall, so the queue has a place for all that can be in it.
        in_flight = engine.response_latency + table.room_slack + 8
        self._queue = Fifo(paced, 1 << ceil_log2(in_flight), block_ram=True)
        self.latency = table.latency + engine.response_latency + self._queue.latency + 1
        self.same_flow_interval = table.same_flow_interval
        self.s_event = In(stream.Signature(events))
        self.m_response = Out(stream.Signature(responses))
        self.m_rate = Out(stream.Signature(command_layout(settings.flows)))
        self.s_axil: AxiLite = In(axil_signature())
        self.now = In(VALUE_BITS)
        if self.has_timers:
            self.ticks = In(TIME_BITS)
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
        is_answered, is_dropped, is_given = table.issued, 0, table.issued
        cycles = engine.response_latency
        if self.has_timers:
            is_answered, is_dropped = self._time(m, registers)
            is_given = table.issued & ~table.event.by_timer
            cycles -= Timers.CHECK_CYCLES
        m.d.comb += queue.i.valid.eq(delayed(m, is_answered, cycles, "answering"))

        m.d.comb += [engine.params[name].eq(registers[name]) for name in self.rule.Params._fields]
        m.d.comb += [engine.event.eq(Value.cast(table.event)), engine.now.eq(table.event.taken_at)]
        m.d.comb += [engine.state.eq(table.state), table.next_state.eq(engine.next_state)]

        along = {"flow": table.event.flow, "by_timer": table.event.by_timer}
        along["coalesced"] = table.coalesced
        for name in self.m_response.payload.shape().members:
            if name in along:
                value = delayed(m, along[name], engine.response_latency, name, reset=False)
            else:
                value = engine.response[name]
            m.d.comb += queue.i.payload[name].eq(value)
        m.d.comb += queue.i.payload.pace.eq(engine.pace)
        if self.halving_bits:
            to_own_packets(m, table, engine, queue.i.payload)
        if self.settings.coalesce:
            cycles = engine.response_latency - ForwardingRam.LATENCY
            coming_flow = delayed(m, table.event.flow, cycles, "coming_flow", reset=False)
            repeat_response(m, self.settings.flows, coming_flow, queue.i)
        m.d.comb += registers.count("coalesced", table.coalesced)
        promised = Signal(range(queue.depth + 1))
        answered = Signal()
        m.d.sync += answered.eq(fired(queue.o))
        m.d.sync += promised.eq(promised + table.issued - answered - is_dropped)
        m.d.sync += table.room.eq(promised < queue.depth - table.room_slack)
        self._deliver(m, queue.o)

        m.d.comb += [
            registers.count("events", is_given),
            registers.count("timeouts", table.issued & (table.event.kind == EventKind.TIMEOUT)),
            registers.count("congested", queue.i.valid & engine.response.congested),
            registers.count("interlock_cycles", table.interlocked),
        ]
        return m

    def _time(self, m: Module, registers: RegisterFile) -> tuple[Any, Any]:
        """Timers take turns with ``s_event``. Returns whether the event issued ``CHECK_CYCLES``
        ago gets a response, and whether it is dropped, as its timer has since changed."""
        m.submodules.timers = timers = Timers(self.settings.flows)
        table, engine, event = self._table, self._engine, self._table.event
        m.d.comb += [timers.ticks.eq(self.ticks), timers.runs.eq(registers["timers_run"])]
        has_turn = Signal()
        with m.If(table.i.ready):
            m.d.sync += has_turn.eq(timers.due.valid & ~has_turn)
        with m.If(has_turn):
            rung = {"flow": timers.due.payload, "kind": EventKind.TIMER, "t4": self.ticks}
            rung |= {"taken_at": self.now, "by_timer": 1}
            m.d.comb += [table.i.payload.eq(0), table.i.valid.eq(1), self.s_event.ready.eq(0)]
            m.d.comb += [table.i.payload[name].eq(value) for name, value in rung.items()]
            m.d.comb += timers.due.ready.eq(table.i.ready)

        m.d.comb += [timers.flow.eq(event.flow), timers.at.eq(event.t4)]
        issued = delayed(m, table.issued, Timers.CHECK_CYCLES, "checking")
        by_timer = delayed(m, event.by_timer, Timers.CHECK_CYCLES, "is_checked", reset=False)
        is_answered = named(m, issued & (~by_timer | timers.is_due), "is_answered")
        cycles = engine.state_latency
        coalesced = delayed(m, table.coalesced, Timers.CHECK_CYCLES, "is_coalesced")
        is_kept = delayed(m, is_answered & ~coalesced, cycles - Timers.CHECK_CYCLES, "is_kept")
        clears = (event.kind == EventKind.OPEN) | (event.kind == EventKind.TIMER)
        clears = delayed(m, named(m, clears, "clears"), cycles, "clears", reset=False)
        m.d.comb += [
            table.discards.eq(~is_kept),
            timers.writes.eq(is_kept & (engine.sets_timer | clears)),
            timers.written.eq(delayed(m, event.flow, cycles, "timed_flow", reset=False)),
            timers.entry.eq(Cat(engine.deadline, engine.sets_timer)),
            registers.count("timers_rung", is_answered & by_timer),
        ]
        return is_answered, issued & ~is_answered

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
            if self.has_timers and self.rule.pace_by_hold:  # or each would prolong the hold
                with m.If(responses.payload.by_timer):
                    m.d.sync += self.m_rate.valid.eq(0)
            if self.settings.coalesce:
                with m.If(responses.payload.coalesced):
                    m.d.sync += self.m_rate.valid.eq(0)
        m.d.comb += [
            self.m_response.payload.eq(Value.cast(shown)),
            self.m_rate.payload.flow.eq(shown.flow),
            self.m_rate.payload.op.eq(PaceOp.NOT_BEFORE if self.rule.pace_by_hold else PaceOp.GAP),
            self.m_rate.payload.value.eq(shown.pace),
        ]
