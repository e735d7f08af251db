"""A table of connections, and the order in which operations get at it."""

from collections.abc import Mapping
from typing import Any

from amaranth import Cat, Elaboratable, Module, Mux, Signal, Value
from amaranth.lib import data, stream

from ..lib.logic import any_of, named
from ..lib.ram import Ram
from ..lib.streams import Fifo, fired
from ..lib.timeline import Timeline

# The stages of an operation, counted from the cycle in which it addresses the table.
LOADED, FETCHED, JUDGED, FINISHED, STORED = 2, 4, 5, 6, 7

QUEUE_DEPTH = 16
OUTPUT_DEPTH = 32
"""An output queue of this depth takes all that is under way once ``has_room`` falls."""
_SCAN_AT_LEAST_EVERY = 32


def has_room(queue: Fifo) -> Value:
    return queue.level < queue.depth - OUTPUT_DEPTH // 2


class Dispatcher(Elaboratable):
    """Starts one operation a cycle, the earliest of ``inputs`` first, and never stalls it.

    During ``LOADED`` an operation has its ``kind`` (one flag for each input), ``cargo`` and
    ``state``; during ``STORED`` it must show ``next_state``. One that finds its connection in
    the pipeline waits. Spare cycles, and one in 32 regardless, become a ``visit`` to each
    connection in turn: that runs the timers, and makes up for any visit that found no room.
    The first lap after reset clears the table.
    """

    def __init__(
        self, connections: int, state: data.StructLayout, inputs: Mapping[str, data.StructLayout]
    ) -> None:
        self.connections = connections
        index = range(connections)
        layouts = {**inputs, "visit": data.StructLayout({"connection": index})}
        self.inputs: dict[str, Any] = {
            name: stream.Signature(layout).create(path=(name,)) for name, layout in layouts.items()
        }
        self.queues = {name: Fifo(layout, QUEUE_DEPTH) for name, layout in inputs.items()}
        self.allowed = {name: Signal(init=1, name=f"{name}_allowed") for name in layouts}
        self.room = Signal()
        self.addressed = Signal(index, reset_less=True)
        """The connection of stage 0."""
        self.kind: Any = Signal(data.StructLayout(dict.fromkeys(layouts, 1)))
        self.connection = Signal(index, reset_less=True)
        self.cargo: dict[str, Any] = {
            name: Signal(layout, name=f"{name}_cargo", reset_less=True)
            for name, layout in inputs.items()
        }
        self.state: Any = Signal(state, reset_less=True)
        self.next_state: Any = Signal(state, reset_less=True)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        advance, t = Signal(init=1), Timeline(m)
        kind, connection, wipes = self._choose(m, advance)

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
        for place, (name, queue) in enumerate(self.queues.items()):
            m.submodules[f"{name}_queue"] = queue
            m.d.comb += queue.o.ready.eq(t.at(1, "kind")[place])
            m.d.sync += self.cargo[name].eq(queue.o.payload)
        return m

    def _choose(self, m: Module, advance: Signal) -> tuple[Any, Any, Any]:
        """The next operation. Only its connection goes this way; its cargo waits in a queue."""
        scanned = Signal(range(self.connections))
        since_scan, is_wiping = Signal(range(_SCAN_AT_LEAST_EVERY + 1)), Signal(init=1)
        is_overdue = since_scan[-1]
        taken: Any = named(m, is_overdue | is_wiping, "scan_first")
        picks, keys = [], []
        for name, port in self.inputs.items():
            m.submodules[f"{name}_keys"] = queue = Fifo(len(scanned), QUEUE_DEPTH)
            fullest = self.queues.get(name, queue)
            m.d.comb += [queue.i.valid.eq(fired(port)), port.ready.eq(fullest.i.ready)]
            m.d.comb += queue.i.payload.eq(port.payload.connection)
            if fullest is not queue:
                m.d.comb += [fullest.i.valid.eq(port.valid), fullest.i.payload.eq(port.payload)]
            wants = named(m, queue.o.valid & self.allowed[name], f"{name}_wants")
            picks.append(named(m, wants & ~taken, f"{name}_picked"))
            keys.append(Mux(picks[-1], queue.o.payload, 0))
            m.d.comb += queue.o.ready.eq(picks[-1] & advance & self.room)
            taken = named(m, taken | wants, "taken")
        scans = named(m, is_overdue | is_wiping | ~taken, "scans")

        kind, connection, wipes = Signal(len(picks)), Signal.like(scanned), Signal()
        with m.If(advance):
            m.d.sync += [
                kind.eq(Mux(self.room, Cat(*picks[:-1], picks[-1] | scans), 0)),
                connection.eq(any_of([*keys, Mux(scans, scanned, 0)])),
                wipes.eq(is_wiping),
            ]
        with m.If(advance & self.room):
            m.d.sync += since_scan.eq(Mux(scans, 0, since_scan + 1))
            with m.If(scans):
                m.d.sync += scanned.eq(scanned + 1)
            with m.If(scanned.all()):
                m.d.sync += is_wiping.eq(0)
        return kind, connection, wipes
