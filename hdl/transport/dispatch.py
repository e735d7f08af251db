"""A table of connections, and the order in which operations get at it."""

from collections.abc import Mapping
from typing import Any

from amaranth import Cat, Elaboratable, Module, Mux, Signal, Value
from amaranth.lib import data

from ..lib.logic import any_of, named
from ..lib.ram import Ram
from ..lib.streams import Fifo
from ..lib.timeline import Timeline
from .inbox import Inbox, Input

# The stages of an operation, counted from the cycle in which it addresses the table.
LOADED, FETCHED, JUDGED, FINISHED, STORED = 2, 4, 5, 6, 7

OUTPUT_DEPTH = 16
_UNDER_WAY = STORED + 3
"""Operations that may still finish once ``has_room`` falls."""
_SCAN_AT_LEAST_EVERY = 32


def has_room(queue: Fifo, spare: int = 0) -> Value:
    return queue.level < queue.depth - _UNDER_WAY - spare


class Dispatcher(Elaboratable):
    """Starts one operation a cycle, the earliest of ``inputs`` first, and never stalls it.

    ``timeline`` gives what an operation starts with; during ``STORED`` it must show
    ``next_state``. One that finds its connection in the pipeline waits. Spare cycles, and one in
    32 regardless, become a ``visit`` to each connection in turn: that runs the timers, and makes
    up for any visit that found no room. The first lap after reset clears the table. After two laps
    in which no row ``is_pending`` the scan rests, until an input comes or ``wakes`` is set.
    """

    def __init__(
        self, connections: int, state: data.StructLayout, inputs: Mapping[str, Input]
    ) -> None:
        self.connections = connections
        index = range(connections)
        inputs = {**inputs, "visit": Input(data.StructLayout({"connection": index}), ())}
        self.inboxes = {name: Inbox(given) for name, given in inputs.items()}
        self.inputs: dict[str, Any] = {name: inbox.i for name, inbox in self.inboxes.items()}
        self.allowed = {name: Signal(init=1, name=f"{name}_allowed") for name in inputs}
        self.room = Signal()
        self.addressed = Signal(index, reset_less=True)
        """The connection of stage 0."""
        self.kind: Any = Signal(data.StructLayout(dict.fromkeys(inputs, 1)))
        self.connection = Signal(index, reset_less=True)
        self.state: Any = Signal(state, reset_less=True)
        self.next_state: Any = Signal(state, reset_less=True)
        self.is_pending, self.wakes, self.is_resting = Signal(), Signal(), Signal()

    def timeline(self, m: Module) -> Timeline:
        """With ``kind`` (a flag for each input), ``connection`` and ``state`` from ``LOADED``.

        An input's cargo has its name, and ``late_`` before that for a second reading.
        """
        t = Timeline(m)
        t.put(LOADED, reset=True, kind=self.kind)
        t.put(LOADED, state=self.state, connection=self.connection)
        for name, inbox in self.inboxes.items():
            for prefix, (stage, cargo) in zip(("", "late_"), inbox.cargo.items(), strict=False):
                t.put(stage, **{prefix + name: cargo})
        return t

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        advance, stirs, t = Signal(init=1), Signal(), Timeline(m)
        kind, connection, wipes = self._choose(m, advance, stirs)

        head_kind, head_wipes = Signal.like(kind), Signal()
        starting: Any = named(m, Mux(advance, head_kind, 0), "starting")
        t.put(0, reset=True, kind=starting, valid=named(m, starting.any(), "starts"))
        t.put(0, connection=self.addressed, wipes=head_wipes)
        # Bit n: an operation on the same connection is n + 1 cycles from having been stored.
        clashes = Cat(
            t.at(stage, "valid") & (t.at(stage, "connection") == connection)
            for stage in reversed(range(STORED))
        )
        waits = Signal(STORED)
        next_waits = named(m, Mux(advance, Mux(kind.any(), clashes, 0), waits >> 1), "next_waits")
        m.d.sync += [waits.eq(next_waits), advance.eq(next_waits == 0)]
        with m.If(advance):
            m.d.sync += [head_kind.eq(kind), self.addressed.eq(connection), head_wipes.eq(wipes)]

        m.submodules.table = table = Ram(self.state.shape(), self.connections)
        m.d.comb += [
            table.read_address.eq(self.addressed),
            table.write_enable.eq(t.at(STORED, "valid")),
            table.write_address.eq(t.at(STORED, "connection")),
            table.write_data.eq(self.next_state),
        ]
        m.d.sync += [
            self.kind.eq(t.at(1, "kind")),
            self.connection.eq(t.at(1, "connection")),
            self.state.eq(Mux(t.at(1, "wipes"), 0, Value.cast(table.read_data))),
        ]
        for place, (name, inbox) in enumerate(self.inboxes.items()):
            m.submodules[f"{name}_inbox"] = inbox
            m.d.comb += [flag.eq(t.at(n - 1, "kind")[place]) for n, flag in inbox.reads.items()]
        has_input = any_of(inbox.keys.o.valid for inbox in self.inboxes.values())
        m.d.sync += stirs.eq(has_input | self.wakes | t.at(STORED, "valid") & self.is_pending)
        return m

    def _choose(self, m: Module, advance: Signal, stirs: Signal) -> tuple[Any, Any, Any]:
        """The next operation. Only its connection goes this way; its cargo waits in a queue."""
        scanned = Signal(range(self.connections))
        since_scan, is_wiping = Signal(range(_SCAN_AT_LEAST_EVERY + 1)), Signal(init=1)
        is_overdue, quiet_scans = since_scan[-1], Signal(range(2 * self.connections + 1))
        m.d.comb += self.is_resting.eq(quiet_scans[-1])
        taken: Any = named(m, is_overdue | is_wiping, "scan_first")
        picks, keys = [], []
        for name, inbox in self.inboxes.items():
            queue = inbox.keys
            wants = named(m, queue.o.valid & self.allowed[name], f"{name}_wants")
            picks.append(named(m, wants & ~taken, f"{name}_picked"))
            keys.append(Mux(picks[-1], queue.o.payload, 0))
            m.d.comb += queue.o.ready.eq(picks[-1] & advance & self.room)
            taken = named(m, taken | wants, "taken")
        scans = named(m, is_overdue | is_wiping | ~taken, "scans")

        kind, connection, wipes = Signal(len(picks)), Signal.like(scanned), Signal()
        with m.If(advance):
            m.d.sync += [
                kind.eq(Mux(self.room, Cat(*picks[:-1], picks[-1] | scans & ~self.is_resting), 0)),
                connection.eq(any_of([*keys, Mux(scans, scanned, 0)])),
                wipes.eq(is_wiping),
            ]
        with m.If(advance & self.room):
            m.d.sync += since_scan.eq(Mux(scans, 0, since_scan + 1))
            with m.If(scans & ~self.is_resting):
                m.d.sync += [scanned.eq(scanned + 1), quiet_scans.eq(quiet_scans + 1)]
            with m.If(scanned.all()):
                m.d.sync += is_wiping.eq(0)
        with m.If(stirs):
            m.d.sync += quiet_scans.eq(0)
        return kind, connection, wipes
