"""The whole NIC."""

from types import SimpleNamespace
from typing import Any

from amaranth import Cat, Const, Module, Mux
from amaranth.lib import stream, wiring
from amaranth.utils import exact_log2

from ...defs.nic.parts import parts_of, rule_of
from ...defs.nic.registers import BASES, NIC_ADDRESS_BITS, PARTS, own_registers
from ...defs.nic.settings import NicSettings
from ...defs.pacer.settings import TIME_BITS
from ...defs.registers import ADDRESS_BITS
from ...defs.swift.events import EVENT_PORTS, RESPONSE_PORTS, WINDOW_FRACTION, EventKind
from ...defs.swift.rule import Rule
from ...defs.transport.settings import MIN_MTU
from ..int.sink import IntSink
from ..int.source import IntSource
from ..lib.axil import AxiLite, axil_signature
from ..lib.decoder import split_pages
from ..lib.logic import struct
from ..lib.merge import Merge
from ..lib.ports import Component, In, Out
from ..lib.registers import RegisterFile
from ..lib.streams import Fifo, SkidBuffer, axis_layout, fired, join
from ..multipath.core import Multipath
from ..swift.core import Swift
from ..transport.core import HOST_PORTS, Transport
from ..transport.ports import forward
from .echo import Echo
from .line import DrainingPacer, Overhead
from .port import Port
from .verbs.interface import TRANSPORT_PORTS, HostInterface

_BEAT = ("tdata", "tkeep", "tlast", "tuser")
_EVENTS_UNDER_WAY = 256
_PAGES = {part.removeprefix("int-"): BASES[part] for part in PARTS}


class Nic(Component):
    """Moves messages between memories over lossless or lossy Ethernet, paced by the path's state.

    It is the transport, congestion control, the pacer, the load balancer, PFC and, with
    ``nic.int_cores``, an INT source and sink. Each has a 4 KiB page of ``s_axil``.

    Interface: each message on ``s_send`` completes on ``m_sent``, and each buffer on ``s_receive``
    on ``m_received``. Payloads cross ``m_axi``. ``m_axis`` and ``s_axis`` go to a MAC, with
    ``tuser`` on the last beat of a bad frame; ``s_axis`` is always ready. ``now`` counts cycles.
    With ``nic.timed``, a message is not read before ``now`` has reached its ``time``, which
    is under 2**55 cycles ahead, or 0 for none.
    With ``nic.host``, rings in memory take the place of those four streams, and ``irq`` is
    high while a completion queue asks for attention.
    Latency: it depends on memory and on the pace. After reset, clearing takes a cycle a connection.
    Throughput: a beat a cycle, each way.
    """

    def __init__(self, settings: NicSettings, rule: Rule | None = None) -> None:
        self.settings, parts = settings, parts_of(settings)
        self.rule = rule or rule_of(settings)
        self._most_halvings = exact_log2(settings.mtu // MIN_MTU)
        halving_bits = self._most_halvings.bit_length() * self.rule.counts_full_packets
        self.swift = Swift(parts.swift, self.rule, halving_bits)
        self.transport = Transport(
            settings,
            pausable=True,
            mirrors_paths=True,
            pacer=parts.pacer,
            verbs=settings.host,
            rule_has_timers=self.swift.has_timers,
            reports_mtu=True,
        )
        self.pacer = DrainingPacer(parts.pacer, line_rate=settings.rate)
        self.multipath = Multipath(parts.multipath, salted=True)
        if settings.int_cores:
            self.source, self.sink = IntSource(parts.int), IntSink(parts.int)

        passed = ["m_axi"] if settings.host else HOST_PORTS
        vars(self).update({name: self.transport.signature.members[name] for name in passed})
        if settings.host:
            self.irq = Out(1)
        self.m_axis = Out(stream.Signature(axis_layout(settings.width)))
        self.s_axis = In(stream.Signature(axis_layout(settings.width)))
        if settings.reports:
            self.m_axis_reports = Out(self.sink.m_axis_reports.signature)
            """The INT sink's Telemetry Reports."""
        self.s_axil: AxiLite = In(axil_signature(NIC_ADDRESS_BITS))
        self.now = In(TIME_BITS)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, registers = Module(), RegisterFile(own_registers(self.settings, self.rule))
        parts = {name: base for name, base in _PAGES.items() if hasattr(self, name)}
        for name in parts:
            m.submodules[name] = getattr(self, name)
        m.submodules.port = port = Port(self.settings, registers)
        # Last, as the port names its counters while it is elaborated.
        m.submodules.registers = registers
        pages = {base: getattr(self, name).s_axil for name, base in parts.items()}
        pages = {0: registers.bus} | pages | self._meet_host(m)
        split_pages(m, self.s_axil, [*pages.values()], [base >> ADDRESS_BITS for base in pages])
        timed = (self.transport, self.swift, self.pacer, self.multipath)
        m.d.comb += [core.now.eq(self.now) for core in timed]
        m.d.comb += self.multipath.salt.eq(registers["mac"])

        m.submodules.overhead = overhead = Overhead(self.settings.bus_bytes)
        self._pace(m, overhead)
        self._control(m, registers)
        self._send(m, port, overhead)
        self._receive(m, port, registers)
        return m

    def _meet_host(self, m: Module) -> dict[int, Any]:
        """Gives the host interface's registers, if there is one."""
        if not self.settings.host:
            for name in HOST_PORTS:
                wiring.connect(
                    m, wiring.flipped(getattr(self, name)), getattr(self.transport, name)
                )
            return {}
        m.submodules.host = host = HostInterface(self.settings, self.transport)
        inner: Any = SimpleNamespace(
            **{name: getattr(self.transport, name) for name in TRANSPORT_PORTS}
        )
        inner.signature = host.transport.signature.flip()
        wiring.connect(m, inner, host.transport)
        wiring.connect(m, host.m_axi, wiring.flipped(vars(self)["m_axi"]))
        m.d.comb += self.irq.eq(host.irq)
        return {BASES["host"]: host.s_axil}

    def _pace(self, m: Module, overhead: Overhead) -> None:
        transport, pacer, multipath = self.transport, self.pacer, self.multipath
        rates = _buffered(m, "rates", self.swift.m_rate)
        wiring.connect(m, rates, pacer.s_command)
        join(m, transport.m_descriptor, pacer.s_descriptor, transport.layouts.descriptor.members)
        m.d.comb += [
            pacer.is_backed_up.eq(transport.is_backed_up),
            overhead.length.eq(transport.m_descriptor.payload.length),
            overhead.is_taken.eq(fired(transport.m_descriptor)),
            pacer.s_descriptor.payload.length.eq(overhead.charged_length),
        ]
        # Turns wait in the pacer, where they are ranked, and not in the queues behind it.
        departure, packet = pacer.m_departure, multipath.s_packet
        m.d.comb += [
            packet.valid.eq(departure.valid & transport.wants_packets),
            packet.payload.flow.eq(departure.payload.flow),
            departure.ready.eq(packet.ready & transport.wants_packets),
        ]
        join(m, multipath.m_packet, transport.s_departure, ["flow", "label", "path"])
        join(m, pacer.m_refused, transport.s_refused, ["flow"])

    def _control(self, m: Module, registers: RegisterFile) -> None:
        """Responses keep their events' order, so a queue pairs them for the load balancer."""
        events, responses = self.transport.m_event, self.swift.m_response
        layout = self.multipath.s_feedback.payload.shape()
        of_event = {name: layout.members[name] for name in ("kind", "path", "acked")}
        m.submodules.asked = asked = Fifo(struct(**of_event), _EVENTS_UNDER_WAY, block_ram=True)
        m.submodules.feedback = feedback = SkidBuffer(layout)
        wiring.connect(m, feedback.o, self.multipath.s_feedback)
        _fork(m, events, (self.swift.s_event, ["flow", *EVENT_PORTS]), (asked.i, list(of_event)))
        granted = (self.transport.s_response, ["flow", *RESPONSE_PORTS])
        _fork(m, responses, granted, (feedback.i, ["flow", "congested"]))
        told = self.swift.s_event.payload
        if self.swift.halving_bits:
            m.d.comb += told.halvings.eq(self._most_halvings - events.payload.mtu)
            first_cwnd = events.payload.cwnd << events.payload.mtu
            m.d.comb += told.cwnd.eq(first_cwnd.shift_right(self._most_halvings))
        m.d.comb += [
            asked.o.ready.eq(fired(feedback.i)),
            told.bytes.eq(events.payload.acked * MIN_MTU << events.payload.mtu),
            feedback.i.payload.cwnd.eq(responses.payload.cwnd[WINDOW_FRACTION:]),
            *(feedback.i.payload[name].eq(asked.o.payload[name]) for name in of_event),
        ]
        if self.swift.has_timers:
            m.d.comb += self.swift.ticks.eq(self.transport.ticks)
            m.d.comb += self.transport.is_unasked.eq(responses.payload.by_timer)
            with m.If(responses.payload.by_timer):
                m.d.comb += feedback.i.valid.eq(0)
        with m.If(events.valid & (events.payload.kind == EventKind.ACK)):
            m.d.sync += registers["echoed"].eq(events.payload.telemetry)

    def _send(self, m: Module, port: Port, overhead: Overhead) -> None:
        frames = self.transport.m_axis
        m.submodules.pauses_first = pauses = Merge(self.m_axis.payload.shape())
        m.d.comb += self.transport.paused.eq(port.paused)
        if self.settings.int_cores:
            wiring.connect(m, self._add_telemetry(m, overhead), pauses.second)
        else:
            join(m, _buffered(m, "outlet", frames), pauses.second, _BEAT)
        with m.If(fired(frames) & frames.payload.tdest):
            m.d.comb += overhead.answer_keep.eq(frames.payload.tkeep)
            m.d.comb += overhead.answer_ends.eq(frames.payload.tlast)
        join(m, port.pauses, pauses.first, _BEAT[:-1])
        wiring.connect(m, pauses.o, wiring.flipped(self.m_axis))

    def _add_telemetry(self, m: Module, overhead: Overhead) -> Any:
        """ACKs go around the INT source, which would move them into the class of data."""
        frames, source = self.transport.m_axis, self.source
        m.submodules.answers_first = answers = Merge(self.m_axis.payload.shape())
        is_answer = frames.payload.tdest
        for branch, is_taken in ((answers.first, is_answer), (source.s_axis, ~is_answer)):
            m.d.comb += branch.valid.eq(frames.valid & is_taken)
            m.d.comb += [branch.payload[name].eq(frames.payload[name]) for name in _BEAT]
        m.d.comb += frames.ready.eq(Mux(is_answer, answers.first.ready, source.s_axis.ready))
        m.d.comb += [source.hop.ingress_time.eq(self.now), source.hop.egress_time.eq(self.now)]
        join(m, source.m_axis, answers.second, _BEAT)
        with m.If(fired(source.m_axis) & source.m_axis.payload.tlast):
            m.d.comb += overhead.telemetry_bytes.eq(source.length_change)
        return answers.o

    def _receive(self, m: Module, port: Port, registers: RegisterFile) -> None:
        join(m, self.s_axis, port.arriving, _BEAT)
        if self.settings.int_cores:
            self._take_telemetry(m, port, registers)
            return
        join(m, _buffered(m, "inlet", port.received), self.transport.s_axis, _BEAT)
        m.d.comb += [registers.count(name, Const(0)) for name in ("stacks_read", "stacks_missed")]

    def _take_telemetry(self, m: Module, port: Port, registers: RegisterFile) -> None:
        sink = self.sink
        layouts = (each.payload.shape() for each in (sink.m_axis, sink.m_axis_records))
        m.submodules.echo = echo = Echo(*layouts)
        join(m, port.received, sink.s_axis, _BEAT)
        wiring.connect(m, sink.m_axis, echo.frames)
        wiring.connect(m, sink.m_axis_records, echo.records)
        wiring.connect(m, echo.o, self.transport.s_axis)
        m.d.comb += [
            sink.hop.ingress_time.eq(self.now),
            echo.was_stripped.eq(sink.length_change[-1]),
            registers.count("stacks_read", echo.read),
            registers.count("stacks_missed", echo.missed),
        ]
        if self.settings.reports:
            wiring.connect(m, sink.m_axis_reports, wiring.flipped(self.m_axis_reports))


def _buffered(m: Module, name: str, source: Any) -> Any:
    """``source`` a cycle later, so that two cores' logic is not in one path."""
    m.submodules[name] = buffer = SkidBuffer(source.payload.shape())
    forward(m, source, buffer.i)
    return buffer.o


def _fork(m: Module, source: Any, *branches: tuple[Any, list[str]]) -> None:
    """Give each branch its fields in one transfer. No ``ready`` may depend on its ``valid``."""
    m.d.comb += source.ready.eq(Cat(sink.ready for sink, _ in branches).all())
    for sink, fields in branches:
        others_are_ready = Cat(other.ready for other, _ in branches if other is not sink).all()
        m.d.comb += sink.valid.eq(source.valid & others_are_ready)
        m.d.comb += [sink.payload[name].eq(source.payload[name]) for name in fields]
