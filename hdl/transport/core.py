"""The transport's stages, wired together."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.utils import exact_log2

from ...defs.pacer.settings import TIME_BITS, PacerSettings
from ...defs.transport.endpoint import pacer_for
from ...defs.transport.registers import Op, transport_registers
from ...defs.transport.settings import TransportSettings
from ...defs.transport.wire import frame_overhead
from ..lib.axil import AxiLite, axil_signature
from ..lib.logic import delayed, named, registered
from ..lib.ports import Component, In, Out
from ..lib.registers import RegisterFile
from ..lib.streams import join_through_register
from . import idle
from .bits import assign
from .clock import is_frozen, tick_counter
from .commit import CommitQueue
from .fetcher import Fetcher
from .framer import Framer
from .headers import stored_ip
from .inbox import QUEUE_DEPTH
from .layouts import MIN_MTU_BITS, Layouts
from .memory import READ_CHANNELS, WRITE_CHANNELS, axi_signature, connect_channels
from .parser import Parser
from .placer import BEATS_UNDER_WAY, Placer
from .ports import attach, forward
from .receiver import Receiver
from .sender import Sender

HOST_PORTS = ("s_send", "m_sent", "s_receive", "m_received", "m_axi")
"""With the frames, all that remains once congestion control and a pacer are attached."""


class Transport(Component):
    """Moves messages from one memory to another, exactly once and in order, over a lossy network.

    Interface: each message on ``s_send`` completes on ``m_sent``, and each buffer on ``s_receive``
    on ``m_received``; the n-th message of a connection lands in the peer's n-th buffer. Payloads
    cross ``m_axi``, and frames ``m_axis`` and ``s_axis``, where bit 0 of ``tuser`` marks a bad one.
    ``m_event`` and ``s_response`` go to congestion control; ``m_descriptor``, ``s_departure`` and
    ``s_refused`` to a pacer. ``now`` counts cycles; while ``idle`` is high it may jump forward to
    any time up to ``next_event``.

    Latency: it depends on memory and the pacer. After reset, clearing takes a cycle a connection.
    Throughput: a beat a cycle; over many connections, a one-packet message in about three cycles,
    and on one connection in eight, if it holds enough messages for a round trip.
    """

    def __init__(
        self,
        settings: TransportSettings,
        *,
        pausable: bool = False,
        mirrors_paths: bool = False,
        verbs: bool = False,
        pacer: PacerSettings | None = None,
        rule_has_timers: bool = False,
        reports_mtu: bool = False,
    ) -> None:
        """A ``pausable`` core has an input ``paused``: while it is high no frame of data starts,
        but answers do. It also stores each payload whole, so that a pause never holds up memory,
        nor memory a frame, and the pacer's priorities and weights hold if it departs only while
        ``wants_packets``. With ``mirrors_paths``, an answer's label is the path of the packet that
        it echoes. The descriptors under way fit the pool of ``pacer``, or a default one. If that
        pacer is ``timed``, no message is read before ``now`` has reached its ``time``. With
        ``reports_mtu``, each event has its connection's ``mtu``, as in the register ``options``.
        """
        self.settings, self.pausable, self.mirrors_paths = settings, pausable, mirrors_paths
        self.rule_has_timers = rule_has_timers
        self.pacer = pacer or pacer_for(settings)
        self.layouts = layouts = Layouts(
            settings, verbs=verbs, reports_mtu=reports_mtu, timed=self.pacer.timed
        )
        self.s_send = In(stream.Signature(layouts.send))
        self.m_sent = Out(stream.Signature(layouts.sent))
        self.s_receive = In(stream.Signature(layouts.work))
        self.m_received = Out(stream.Signature(layouts.received))
        self.m_axi = Out(axi_signature(layouts, *WRITE_CHANNELS, *READ_CHANNELS))
        self.m_axis = Out(stream.Signature(layouts.frames_out))
        self.s_axis = In(stream.Signature(layouts.frames_in))
        self.m_event = Out(stream.Signature(layouts.event))
        self.s_response = In(stream.Signature(layouts.response))
        self.m_descriptor = Out(stream.Signature(layouts.descriptor))
        self.s_departure = In(stream.Signature(layouts.departure))
        self.s_refused = In(stream.Signature(layouts.refusal))
        if pausable:
            self.paused = In(1)
            self.wants_packets = Out(1)
            self.is_backed_up = Out(1)
            """Whole payloads queue for ``m_axis``."""
        if verbs:
            self.access = Out(layouts.access)
            """With ``verbs`` a message may be a write, which names its own place in memory. This is
            that of an arriving one, up to its packet's end. ``is_allowed`` comes 2 cycles on."""
            self.is_allowed = In(1)
            self.write_began = Out(1)
            """A payload is bound for memory. ``write_ended`` follows each, once it is there."""
            self.write_ended = Out(1)
        self.s_axil: AxiLite = In(axil_signature())
        self.now = In(TIME_BITS)
        if rule_has_timers:
            self.ticks = Out(32)
            """The clock of the events' times."""
            self.is_unasked = In(1)
            """The response on offer is to one of the rule's own timers."""
        self.idle = Out(1)
        self.next_event = Out(TIME_BITS)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, layouts = Module(), self.layouts
        registers = RegisterFile(transport_registers(self.settings))
        ticks = tick_counter(m, self.now, self.settings.clock, registers)
        stages = m.submodules
        stages.sender = sender = Sender(layouts, self.pacer.pool_sure)
        stages.fetcher = fetcher = Fetcher(layouts, stores=self.pausable)
        stages.framer = framer = Framer(layouts, mirrors_paths=self.mirrors_paths)
        stages.parser = parser = Parser(layouts)
        stages.receiver = receiver = Receiver(layouts)
        stages.placer = placer = Placer(layouts)
        stages.commit_queue = queue = CommitQueue(layouts)
        stages.registers = registers
        wiring.connect(m, wiring.flipped(self.s_axil), registers.bus)
        for stage in (sender, framer, parser, receiver, placer):
            attach(m, stage, registers)
        m.d.comb += [stage.ticks.eq(ticks) for stage in (sender, framer, parser, receiver)]
        if self.rule_has_timers:
            m.d.comb += self.ticks.eq(ticks << self.settings.cc_shift)
            m.d.comb += sender.is_unasked.eq(self.is_unasked)
        connect_channels(m, fetcher.m_axi, self.m_axi)
        connect_channels(m, placer.m_axi, self.m_axi)

        for source, sink in (
            (self.s_send, sender.posts),
            (self.s_response, sender.responses),
            (sender.descriptors, self.m_descriptor),
            (sender.completions, self.m_sent),
            (sender.packets, framer.packets),
            (fetcher.payloads, framer.payloads),
            (framer.frames, self.m_axis),
            (self.s_axis, parser.frames),
            (parser.answers, sender.answers),
            (parser.packets, receiver.packets),
            (parser.beats, placer.beats),
            (parser.verdicts, placer.frames),
            (self.s_receive, receiver.posts),
            (receiver.commits, queue.commits),
            (receiver.answers, queue.answers),
            (placer.write_results, queue.write_results),
            (queue.cleared, framer.answers),
            (queue.completions, self.m_received),
        ):
            forward(m, source, sink)
        join_through_register(m, sender.events, self.m_event)
        self._take_departures(m, sender.departures)

        least_beats = 1 if self.settings.bus_bytes >= frame_overhead(False) else 2
        most = QUEUE_DEPTH - BEATS_UNDER_WAY // least_beats
        levels = (sender.answer_level, receiver.packet_level)
        inboxes_have_room = Cat(registered(m, level < most, "has_room") for level in levels).all()
        is_held = self.m_axis.valid & ~self.m_axis.ready
        if self.pausable:
            m.d.comb += framer.paused.eq(self.paused)
            m.d.comb += self.wants_packets.eq(framer.room)
            m.d.comb += self.is_backed_up.eq(fetcher.is_backed_up)
        m.d.comb += [
            parser.room.eq(inboxes_have_room & placer.has_space),
            sender.now.eq(self.now),
            sender.may_send.eq(framer.room),
            sender.payload_read.eq(fetcher.payload_read),
            sender.is_frozen.eq(is_frozen(m, is_held | framer.paused, ticks)),
            sender.wakes.eq(idle.round_is_due(m, self.now)),
            fetcher.transfer.eq(sender.transfer),
            placer.transfer.eq(receiver.transfer),
            receiver.room.eq(placer.room & queue.room),
            receiver.answer_fits.eq(queue.answer_fits),
            registers["sender"].eq(sender.status),
            registers["receiver"].eq(receiver.status),
            registers.flag("faults", placer.counts.write_errors),
        ]
        if layouts.verbs:
            m.d.comb += [
                self.access.eq(receiver.access),
                receiver.is_allowed.eq(self.is_allowed),
                self.write_began.eq(receiver.transfer.valid & receiver.transfer.is_kept),
                self.write_ended.eq(placer.write_results.valid),
            ]
        self._take_commands(m, registers, (sender, receiver), (framer.openings, parser.openings))
        busy = (framer.is_busy, placer.is_busy, queue.is_busy, sender.is_frozen)
        self._report_idle(m, (~sender.is_asleep, ~receiver.is_asleep, *busy))
        return m

    def _report_idle(self, m: Module, activity: tuple[Any, ...]) -> None:
        bus = self.s_axil
        inputs = (self.s_send, self.s_receive, self.s_axis)
        inputs += (self.s_response, self.s_departure, self.s_refused)
        outputs = (self.m_sent, self.m_received, self.m_axis, self.m_event, self.m_descriptor)
        offers = [bus.awvalid, bus.arvalid, *(port.valid for port in inputs)]
        activity += (bus.bvalid | bus.rvalid, *(port.valid for port in outputs))
        m.d.comb += self.idle.eq(idle.is_idle(m, offers, activity))
        m.d.comb += self.next_event.eq(idle.next_event(self.now))

    def _take_departures(self, m: Module, releases: Any) -> None:
        departure, refusal = self.s_departure, self.s_refused
        m.d.comb += releases.valid.eq(departure.valid | refusal.valid)
        m.d.comb += [
            refusal.ready.eq(releases.ready),
            departure.ready.eq(releases.ready & ~refusal.valid),
        ]
        given = departure.payload
        m.d.comb += assign(
            releases.payload, connection=given.flow, label=given.label, path=given.path
        )
        with m.If(refusal.valid):
            m.d.comb += assign(releases.payload, connection=refusal.payload.flow, refused=1)

    def _take_commands(
        self,
        m: Module,
        registers: RegisterFile,
        halves: tuple[Sender, Receiver],
        openings: tuple[Any, ...],
    ) -> None:
        """The bus does not wait for a command, since a stalled output could hold it for ever."""
        written, busy = registers.command("command"), registers["busy"]
        op, connection = registers["command", "op"], registers["command", "connection"]
        largest_mtu = exact_log2(self.settings.mtu) - MIN_MTU_BITS
        is_sound = (op != Op.OPEN) | (registers["options", "mtu"] <= largest_mtu)
        is_sound &= (op <= max(Op)) & (connection < self.settings.connections)
        starts = named(m, written.valid & is_sound & ~busy, "command_starts")
        m.d.comb += [written.ready.eq(1), registers.count("bad_commands", written.valid & ~starts)]
        started, target, taken_op = (
            delayed(m, starts, 1, "started"),
            Signal.like(connection),
            Signal(2),
        )
        with m.If(starts):
            m.d.sync += [target.eq(connection), taken_op.eq(op)]

        waiting = Signal(len(halves))
        m.d.comb += busy.eq(waiting.any())
        for flag, half in zip(waiting, halves, strict=True):
            m.d.sync += flag.eq(starts | flag & ~half.command_done)
            m.d.comb += half.commands.valid.eq(started)
            m.d.comb += assign(half.commands.payload, connection=target, op=taken_op)

        opens = registered(m, starts & (op == Op.OPEN), "opens")
        peer: Any = Signal(self.layouts.peer)
        m.d.comb += assign(
            peer,
            **{name: registers[f"peer_{name}"] for name in ("mac", "connection")},
            **{name: registers["options", name] for name in ("ipv6", "incarnation")},
            ip=stored_ip(m, registers["peer_ip"], registers["options", "ipv6"]),
            label=registers["label"],
        )
        for opening in openings:
            m.d.comb += opening.valid.eq(opens)
            m.d.comb += assign(opening.payload, connection=target, peer=peer)
