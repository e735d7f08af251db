"""Every connection's send ring and receive ring."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream

from ....defs.nic.verbs import INDEX_BITS, Flag, RingOp, Status
from ....defs.transport.wire import REMOTE_ADDRESS_BITS
from ....defs.transport.work import Status as Transport
from ...lib.logic import named, registered, struct
from ...lib.ports import Component, In, Out
from ...lib.streams import Fifo
from ...lib.table import EventTable, Source
from ...transport.bits import assign, copied
from ...transport.ports import flags, forward
from .layouts import STATUS_BITS, HostLayouts, distance, entries

_DEPTH = 16


class Rings(Component):
    """Fetches what the transport has room for, a request of each ring in turn.

    A ring that fails lets the transport finish what it holds, then reports the failure on the
    request that caused it, and flushes all later ones. So completions keep their requests' order.

    Ports:
        commands, address: the registers ``ring`` and ``address``. ``is_busy`` answers a command.
        doorbells: a ring's new index. Like a command it never waits for memory.
        fetches, arrivals: the request reader's.
        sends, receives, sent, received: the transport's work and completions.
        reports: completions for their queues. ``reports_held`` counts those on their way.
        counts: the counters of its fields' names.

    Throughput: a doorbell, fetch, arrival or completion a cycle.
    """

    def __init__(self, layouts: HostLayouts) -> None:
        self.layouts, transport = layouts, layouts.transport
        self.commands = In(stream.Signature(layouts.command("ring")))
        self.address = In(REMOTE_ADDRESS_BITS)
        self.is_busy = Out(1)
        self.doorbells = In(stream.Signature(struct(ring=layouts.ring, index=INDEX_BITS)))
        self.fetches = Out(stream.Signature(layouts.fetch))
        self.arrivals = In(stream.Signature(layouts.arrival))
        self.sends = Out(stream.Signature(transport.work))
        self.receives = Out(stream.Signature(transport.work))
        self.sent = In(stream.Signature(transport.sent))
        self.received = In(stream.Signature(transport.received))
        self.reports = Out(stream.Signature(layouts.report))
        self.reports_held = Out(range(_DEPTH + 1))
        self.counts = Out(flags("requests", "bad_requests", "bad_doorbells", "bad_commands"))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, layouts, queues, room = Module(), self.layouts, {}, {}
        for name in ("fetches", "sends", "receives", "reports"):
            port = getattr(self, name)
            m.submodules[f"{name}_queue"] = queues[name] = Fifo(port.payload.shape(), _DEPTH)
            forward(m, queues[name].o, port)
            has_room = queues[name].level < _DEPTH - EventTable.LATENCY - 2
            room[name] = registered(m, has_room, f"{name}_fit")
        m.d.comb += self.reports_held.eq(queues["reports"].level)
        row = struct(
            **dict.fromkeys(("exists", "started", "failed", "owes_report", "was_refused"), 1),
            status=STATUS_BITS,  # of the next request to be flushed
            base=REMOTE_ADDRESS_BITS,
            size=4,
            queue=layouts.queue,
            **dict.fromkeys(("produced", "fetched", "completed"), INDEX_BITS),
            held=layouts.transport.slot,  # being read, or in the transport
        )
        command, sent, received = self.commands.payload, self.sent, self.received
        table = EventTable(
            m,
            row,
            1 << layouts.ring,
            visits_allowed=room["fetches"] & room["reports"],
            command=Source(self.commands, Cat(command.is_receive, command.connection)),
            doorbell=Source(self.doorbells, self.doorbells.payload.ring),
            received=Source(received, Cat(1, received.payload.connection), room["reports"]),
            sent=Source(sent, Cat(0, sent.payload.connection), room["reports"]),
            arrival=Source(
                self.arrivals, self.arrivals.payload.ring, room["sends"] & room["receives"]
            ),
        )
        report = queues["reports"].i
        m.d.comb += report.payload.queue.eq(table.old.queue)
        m.d.comb += assign(
            report.payload.completion,
            connection=table.row[1:],
            index=table.old.completed,
            flags=Mux(table.row[0], Flag.RECEIVED, 0),
        )
        with m.If(table.does["command"]):
            self._command(m, table)
        with m.If(table.does["doorbell"]):
            self._ring(m, table)
        with m.If(table.does["arrival"]):
            self._arrive(m, table, queues["sends"].i, queues["receives"].i)
        for name in ("sent", "received"):
            with m.If(table.does[name]):
                self._complete(m, table, table.given[name], report)
        with m.If(table.does["visit"]):
            self._visit(m, table, queues["fetches"].i, report)
        return m

    def _command(self, m: Module, table: EventTable) -> None:
        old, command = table.old, table.given["command"]
        is_busy = old.held.any() | (old.completed != old.produced) | old.owes_report
        m.d.sync += self.is_busy.eq(is_busy)
        m.d.comb += table.revisit.eq(1)
        table.set(started=old.started | (command.op == RingOp.START))
        table.set(failed=old.failed | (command.op == RingOp.STOP))
        m.d.comb += self.counts.bad_commands.eq((command.op == RingOp.SET_UP) & old.held.any())
        with m.If((command.op == RingOp.SET_UP) & ~old.held.any()):
            m.d.comb += table.new.eq(0)
            table.set(**copied(command, "size", "queue"), exists=1, base=self.address)
            table.set(status=Status.FLUSHED)

    def _ring(self, m: Module, table: EventTable) -> None:
        old, index = table.old, table.given["doorbell"].index
        size = named(m, entries(old.size), "ring_entries")
        fits = (distance(index, old.completed) <= size) & (distance(index, old.produced) <= size)
        m.d.comb += table.revisit.eq(1)
        with m.If(old.exists & fits):
            table.set(produced=index)
        with m.Else():
            table.set(failed=1, owes_report=old.owes_report | old.exists & ~old.failed)
            m.d.comb += self.counts.bad_doorbells.eq(1)

    def _arrive(self, m: Module, table: EventTable, sends: Any, receives: Any) -> None:
        old, arrival = table.old, table.given["arrival"]
        m.d.comb += [port.payload.eq(arrival.work) for port in (sends, receives)]
        with m.If(~old.failed & (arrival.status == Status.OK)):
            m.d.comb += [sends.valid.eq(~table.row[0]), receives.valid.eq(table.row[0])]
            m.d.comb += self.counts.requests.eq(1)
        with m.Else():
            table.set(
                held=old.held - 1, failed=1, status=Mux(old.failed, old.status, arrival.status)
            )
            m.d.comb += [table.revisit.eq(1), self.counts.bad_requests.eq(~old.failed)]

    def _complete(self, m: Module, table: EventTable, done: Any, report: Any) -> None:
        old, completion = table.old, report.payload.completion
        table.set(held=old.held - 1)
        m.d.comb += table.revisit.eq(old.failed | (old.fetched != old.produced))
        # A refusal overtakes earlier completions, so it waits its turn as a flush.
        with m.If(done.status.matches(Transport.NOT_OPEN, Transport.QUEUE_FULL)):
            table.set(failed=1, status=Status.FLUSHED)
            m.d.comb += table.revisit.eq(1)
        with m.Else():
            table.set(completed=old.completed + 1)
            m.d.comb += report.valid.eq(done.tag[0] | done.status.any())
            # The transport gives this to all that it holds, but the first is the one at fault.
            is_refused = done.status == Transport.REMOTE_ERROR
            table.set(was_refused=old.was_refused | is_refused)
            is_behind = is_refused & old.was_refused
            m.d.comb += completion.status.eq(Mux(is_behind, Status.FLUSHED, done.status))
        if "length" in done.shape().members:
            with m.If(done.status == Status.OK):
                m.d.comb += assign(completion, length=done.length, immediate=done.verb.immediate)
                kind = Cat(Const(1), done.verb.has_immediate, done.verb.is_write)
                m.d.comb += completion.flags.eq(kind)

    def _visit(self, m: Module, table: EventTable, fetches: Any, report: Any) -> None:
        old, completion, goes_on = table.old, report.payload.completion, Signal()
        m.d.comb += fetches.payload.ring.eq(table.row)
        m.d.comb += assign(fetches.payload.place, base=old.base, size=old.size, index=old.fetched)
        with m.If(old.owes_report):
            table.set(owes_report=0)
            m.d.comb += [report.valid.eq(1), goes_on.eq(1), completion.status.eq(Status.BAD_INDEX)]
            m.d.comb += completion.flags.eq(Mux(table.row[0], Flag.RECEIVED, 0) | Flag.NO_REQUEST)
        with m.Elif(old.failed):
            with m.If(~old.held.any() & (old.completed != old.produced)):
                table.set(completed=old.completed + 1, status=Status.FLUSHED)
                m.d.comb += [report.valid.eq(1), goes_on.eq(1), completion.status.eq(old.status)]
        with m.Elif(old.started & ~old.held[-1] & (old.fetched != old.produced)):
            table.set(fetched=old.fetched + 1, held=old.held + 1)
            m.d.comb += fetches.valid.eq(1)
            m.d.comb += goes_on.eq(distance(old.produced, old.fetched) != 1)
        m.d.comb += table.revisit.eq(goes_on)
