"""The sending half of every connection: its tables, and the pipeline around its rules."""

from typing import Any

from amaranth import Cat, Elaboratable, Module, Mux, Signal
from amaranth.lib import stream

from ...defs.swift.events import MAX_ACKED
from ...defs.transport.settings import STAMP_BITS
from ...defs.transport.wire import payload_offset
from ..lib.logic import named, registered
from ..lib.ram import Ram
from ..lib.registers import RegisterFile
from ..lib.streams import Fifo
from ..lib.timeline import Timeline
from . import evidence
from .bits import assign, copied, saturated
from .dispatch import FETCHED, FINISHED, JUDGED, LOADED, OUTPUT_DEPTH, STORED, Dispatcher, has_room
from .grants import Grants
from .hunter import Hunter
from .inbox import QUEUE_DEPTH, Input
from .layouts import MIN_MTU_BITS, Layouts
from .sender_rules import SenderRules


class Sender(Elaboratable):
    """Takes ``table.inputs``; gives ``descriptors``, ``events``, ``completions`` and packets.

    A connection with something to send keeps one descriptor in the pacer, and picks the packet
    when that departs, so a retransmission never queues behind new data. ``packets`` and
    ``transfer`` do not wait: hold turns back with ``table.allowed``.
    """

    def __init__(self, layouts: Layouts, registers: RegisterFile, ticks: Signal) -> None:
        self.layouts, self.registers, self.ticks = layouts, registers, ticks
        inputs = {
            "host": Input(layouts.command, (JUDGED,), waits=False),
            "answer": Input(layouts.answer_in, (LOADED, JUDGED), waits=False),
            "suspect": Input(layouts.suspect, (LOADED,), waits=False),
            "turn": Input(layouts.turn, (FETCHED, STORED)),
            "post": Input(layouts.work, (LOADED, FINISHED)),
        }
        self.table = Dispatcher(layouts.settings.connections, layouts.sender, inputs)
        self.grants = Grants(layouts, registers)
        self.descriptors = Fifo(layouts.descriptor, OUTPUT_DEPTH)
        self.events = Fifo(layouts.event, OUTPUT_DEPTH)
        self.completions = Fifo(layouts.sent, OUTPUT_DEPTH)
        self.packets: Any = stream.Signature(layouts.data_out).create()
        self.transfer: Any = Signal(layouts.transfer)
        self.command_done = Signal()

    def elaborate(self, platform: Any) -> Module:
        m, layouts, table = Module(), self.layouts, self.table
        for name in ("table", "grants", "descriptors", "events", "completions"):
            m.submodules[name] = getattr(self, name)
        t = table.timeline(m)
        m.d.comb += self.grants.connection.eq(table.addressed)
        t.put(LOADED, grant=self.grants.grant, time=self.ticks)
        t.put(LOADED, now=t.at(LOADED, "time")[:STAMP_BITS])

        packets, messages = self._look_up(m, t)
        evidence.weigh_post(t, layouts)
        evidence.weigh_turn(t, layouts)
        evidence.weigh_answer(t, layouts)
        evidence.weigh_timers(t, layouts, self.registers)
        rules = SenderRules(m, t, layouts, self.registers)
        t.put(FINISHED, reset=True, does=rules.does)

        self._record(m, t, packets, messages)
        self._ask_for_turn(m, t, rules.new)
        self._cut(m, t)
        self._hunt(m, t, rules)
        self._report(m, t)
        self._complete(m, t)
        self._account(m, t)
        m.d.sync += [
            table.room.eq(has_room(self.descriptors) & has_room(self.events)),
            table.allowed["post"].eq(has_room(self.completions)),
            rules.may_complete.eq(has_room(self.completions)),
        ]
        return m

    def _look_up(self, m: Module, t: Timeline) -> tuple[Ram, Ram]:
        layouts, settings = self.layouts, self.layouts.settings
        packets = Ram(layouts.packet, settings.connections * settings.window)
        messages = Ram(layouts.message, settings.connections * settings.messages)
        m.submodules.packets, m.submodules.messages = packets, messages
        state, kind, connection = (t.at(LOADED, name) for name in ("state", "kind", "connection"))
        psn = Mux(kind.suspect, t.at(LOADED, "suspect").psn, state.base[: layouts.near_psn])
        slot = Mux(kind.turn, Mux(state.retry, state.retry_slot, state.sending), state.done)
        t.put(LOADED, examined=named(m, psn, "examined"), slot=named(m, slot, "slot"))
        m.d.comb += [
            packets.read_address.eq(
                Cat(t.at(LOADED, "examined")[: layouts.window_bits], connection)
            ),
            messages.read_address.eq(Cat(t.at(LOADED, "slot")[:-1], connection)),
        ]
        t.put(FETCHED - 1, packet=packets.read_data, message=messages.read_data)
        return packets, messages

    def _record(self, m: Module, t: Timeline, packets: Ram, messages: Ram) -> None:
        def at(name: str) -> Any:
            return t.at(FINISHED, name)

        m.d.comb += [
            packets.write_enable.eq(at("does").sends),
            packets.write_address.eq(Cat(at("psn")[: self.layouts.window_bits], at("connection"))),
            *assign(packets.write_data, at=at("now"), resent=at("state").retry, slot=at("slot")),
            messages.write_enable.eq(at("does").posts),
            messages.write_address.eq(Cat(at("state").tail[:-1], at("connection"))),
            *assign(messages.write_data, **copied(at("late_post"), "address", "tag")),
            *(messages.write_data[n].eq(at(n)) for n in ("first_psn", "last_psn", "last_length")),
        ]

    def _ask_for_turn(self, m: Module, t: Timeline, new: Any) -> None:
        """The next packet is not known yet, so each descriptor pays for the one before it."""
        length = Mux(t.at(5, "is_last"), t.at(5, "message").last_length, t.at(5, "mtu"))
        t.put(
            5,
            length=length,
            headers=Mux(t.at(5, "state").ipv6, *map(payload_offset, (True, False))),
        )
        frame_bytes = t.at(FINISHED, "length") + t.at(FINISHED, "headers")
        unpaid = named(m, Mux(t.at(FINISHED, "does").sends, frame_bytes, new.unpaid), "unpaid")
        fits = Mux(
            new.throttled, new.outstanding == 0, new.outstanding < t.at(FINISHED, "grant").window
        )
        has_work = new.retry | (new.sending != new.tail) & fits
        # Below one packet the response decides when the next may leave, so wait for it.
        t.put(4, is_paced=t.at(4, "grant").window <= 1)
        t.put(4, is_answered=t.at(4, "state").events == t.at(4, "grant").responses)
        kind, reports = t.at(FINISHED, "kind"), t.at(FINISHED, "does").reports
        has_work &= ~t.at(FINISHED, "is_paced") | t.at(FINISHED, "is_answered") & ~reports
        # A refused descriptor is offered again by a later operation.
        is_free = kind.as_value().any() & ~(kind.turn & t.at(FINISHED, "turn").refused)
        asks = named(m, is_free & new.open & ~new.in_pacer & ~new.holding & has_work, "asks")
        stored, queue = self.table.next_state, self.descriptors.i
        m.d.sync += [stored.eq(new), stored.unpaid.eq(Mux(asks, 0, unpaid))]
        m.d.sync += stored.events.eq(new.events + reports)
        m.d.sync += [stored.in_pacer.eq(new.in_pacer | asks), queue.valid.eq(asks)]
        m.d.sync += assign(queue.payload, flow=t.at(FINISHED, "connection"), length=unpaid)
        m.d.comb += self.table.is_pending.eq((stored.done != stored.tail) | stored.holding)

    def _cut(self, m: Module, t: Timeline) -> None:
        t.put(5, offset=(t.at(5, "index") << t.at(5, "state").mtu << MIN_MTU_BITS)[:32])
        t.put(6, address=t.at(6, "message").address + t.at(6, "offset"))

        def at(name: str) -> Any:
            return t.at(STORED, name)

        sends = at("does").sends
        m.d.comb += self.packets.valid.eq(sends)
        m.d.comb += assign(
            self.packets.payload,
            **{name: at(name) for name in ("connection", "psn", "rsn", "offset", "length")},
            **copied(at("late_turn"), "label", "path"),
            incarnation=at("state").incarnation,
            last=at("is_last"),
            ack_request=at("does").ack_request,
            t1=at("time"),
        )
        m.d.comb += assign(self.transfer, valid=sends, is_kept=1, ipv6=at("state").ipv6)
        m.d.comb += assign(self.transfer, address=at("address"), length=at("length"))

    def _hunt(self, m: Module, t: Timeline, rules: SenderRules) -> None:
        m.submodules.hunter = hunter = Hunter(self.layouts)
        does, connection, kind = (t.at(FINISHED, name) for name in ("does", "connection", "kind"))
        start = Mux(t.at(5, "kind").turn, t.at(5, "state").retry_psn, t.at(5, "examined"))
        start += ~(t.at(5, "kind").suspect & t.at(5, "state").hunt_is_stale)
        t.put(5, hunt_from=start)
        t.put(5, bitmap=Mux(t.at(5, "kind").host, 0, t.at(5, "late_answer").bitmap))
        suspects, visits = self.table.inputs["suspect"], self.table.inputs["visit"]
        snapshots = hunter.snapshots
        m.d.comb += [
            hunter.starts.valid.eq(does.hunts),
            *assign(hunter.starts.payload, connection=connection, psn=t.at(FINISHED, "hunt_from")),
            suspects.valid.eq(hunter.suspects.valid),
            suspects.payload.eq(hunter.suspects.payload),
            snapshots.write_enable.eq(does.snapshot | kind.host & does.reports),
            snapshots.write_address.eq(connection),
            snapshots.write_data.base.eq(rules.new.base),
            snapshots.write_data.bitmap.eq(t.at(FINISHED, "bitmap")),
        ]
        hunts = Signal(range(QUEUE_DEPTH + 1))
        m.d.sync += hunts.eq(hunts + does.hunts - kind.suspect)
        m.d.sync += rules.may_hunt.eq(hunts < QUEUE_DEPTH - 4)
        # Each ACK brings a response, and with it a look at the timers and the new window.
        m.d.sync += visits.valid.eq(does.revisits | self.grants.changed)
        m.d.sync += visits.payload.eq(Mux(does.revisits, connection, self.grants.changed_for))

    def _report(self, m: Module, t: Timeline) -> None:
        kind, answer = t.at(JUDGED, "kind"), t.at(JUDGED, "late_answer")
        shift, queue = self.layouts.settings.cc_shift, self.events.i
        event: Any = Signal(self.layouts.event, reset_less=True)
        m.d.sync += [event.eq(0), event.t4.eq(t.at(JUDGED, "time") << shift)]
        with m.If(kind.answer):
            times = {"t1": answer.echo.t1, "t2": answer.echo.t2, "t3": answer.t3, "t4": answer.t4}
            m.d.sync += assign(event, **{name: time << shift for name, time in times.items()})
            m.d.sync += assign(event, **copied(answer.echo, "hops", "path", "telemetry"))
        with m.If(kind.host):
            m.d.sync += event.cwnd.eq(self.registers["first_cwnd"])
        t.put(4, marks=saturated(t.at(4, "answer").marks, MAX_ACKED.bit_length()))
        arrived, marks = t.at(JUDGED, "arrived")[:-1], t.at(JUDGED, "marks")
        with m.If(t.at(JUDGED, "is_ack") & t.at(JUDGED, "gains")):
            m.d.sync += assign(event, acked=arrived, marked=Mux(marks < arrived, marks, arrived))
        does = t.at(FINISHED, "does")
        m.d.comb += [queue.valid.eq(does.reports), queue.payload.eq(event)]
        m.d.comb += assign(queue.payload, flow=t.at(FINISHED, "connection"), kind=does.event)

    def _complete(self, m: Module, t: Timeline) -> None:
        def at(name: str) -> Any:
            return t.at(FINISHED, name)

        m.d.comb += self.completions.i.valid.eq(at("does").completes)
        m.d.comb += assign(
            self.completions.i.payload,
            connection=at("connection"),
            tag=Mux(at("kind").post, at("late_post").tag, at("message").tag),
            status=at("does").status,
        )

    def _account(self, m: Module, t: Timeline) -> None:
        registers = self.registers
        does, kind, old = (t.at(FINISHED, name) for name in ("does", "kind", "state"))
        counted = {
            "packets_sent": does.sends,
            "retransmits": does.sends & old.retry,
            "answers_taken": kind.answer & t.at(FINISHED, "is_current"),
            "stale_answers": kind.answer & ~t.at(FINISHED, "is_current"),
            "probes": does.probes,
            "timeouts": does.times_out,
            "failures": does.fails,
            "sends_refused": kind.post & does.completes,
            "descriptors_refused": kind.turn & t.at(FINISHED, "turn").refused,
        }
        m.d.comb += [registers.count(name, happened) for name, happened in counted.items()]
        m.d.comb += self.command_done.eq(registered(m, kind.host, "sender_commanded"))
        state = t.at(3, "state")
        shown = copied(state, "incarnation", "outstanding", "open") | {"next_psn": state.next}
        shown |= {"window": t.at(3, "window"), "messages": t.at(3, "held")}
        shown |= {"status": Mux(state.open, 0, state.doom)}
        with m.If(t.at(3, "kind").host):
            m.d.sync += [registers["sender", name].eq(value) for name, value in shown.items()]
