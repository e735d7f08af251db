"""A table of connections, and the order in which operations get at it."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring

from ..lib.logic import any_of, named, registered
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram
from ..lib.streams import Fifo, fired
from ..lib.timeline import Timeline
from .inbox import QUEUE_DEPTH, Inbox, Input
from .ports import flags, forward
from .stages import ADDRESSED, STORED, Stage

OUTPUT_DEPTH = 16
_UNDER_WAY = STORED + 3
"""Operations that may still finish once ``has_room`` falls."""
_SCAN_RUN_BITS, _SCAN_PATIENCE = 3, 256
"""The scan takes a run of rows in so many cycles, however busy the pipeline is."""


def has_room(queue: Fifo, spare: int = 0) -> Value:
    return queue.level < queue.depth - _UNDER_WAY - spare


def _input_port(given: Input) -> wiring.Member:
    payloads = dict.fromkeys(("early", "late")[: len(given.stages)], wiring.Out(given.layout))
    queue = {
        "i": wiring.In(stream.Signature(given.layout)),
        "is_open": wiring.In(1, init=1),
        "allowed": wiring.In(1, init=1),
        "picked": wiring.Out(1),
        "level": wiring.Out(range(QUEUE_DEPTH)),
    }
    return wiring.Out(wiring.Signature(queue | payloads))


class Dispatcher(Component):
    """Starts one operation a cycle, the earliest of ``inputs`` first, and never stalls it.

    One that finds its connection in the pipeline waits. So does the one behind it, which meanwhile
    takes along what other inputs have for its connection, if all of them ``share``. So a busy
    connection has one of each of those in eight cycles.

    A ``command`` starts after every ``post`` that was taken before it, and before the later ones.

    Spare cycles, and one in 33 regardless, become a ``visit`` to each connection in turn: that runs
    the timers, and makes up for any visit that found no room. The first lap after reset clears the
    table.

    Ports, for each of ``inputs`` and for ``visit``:
        i: operations of that kind; ``level`` counts them. None is taken while ``is_open`` is low,
            and none starts while ``allowed`` is.
        picked: one is on its way into the pipeline.
        early, late: the operation's payload, during the first and second of its ``Input.stages``.

    Other ports:
        room: operations may start. Those that have, finish regardless.
        addressed: the connection, during ``ADDRESSED``.
        kind, connection, state: during ``LOADED``, a flag for each input, the row's number and it.
        next_state, is_pending: during ``STORED``, the new row, and whether it has work or a timer.
        is_asleep: the scan has stopped, after two laps in which no row was pending.
        wakes: starts it again, as any input does.
    """

    def __init__(self, connections: int, state: data.StructLayout, **inputs: Input) -> None:
        self.connections = connections
        index = range(connections)
        self._inputs = inputs | {"visit": Input(data.StructLayout({"connection": index}), ())}
        vars(self).update({name: _input_port(given) for name, given in self._inputs.items()})
        self.room = In(1)
        self.addressed = Out(index)
        self.kind = Out(flags(*self._inputs))
        self.connection = Out(index)
        self.state = Out(state)
        self.next_state = In(state)
        self.is_pending = In(1)
        self.is_asleep = Out(1)
        self.wakes = In(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        advance, is_woken, carry = Signal(init=1), Signal(), Timeline(m, stage_names=Stage).carry
        inboxes = {name: Inbox(given) for name, given in self._inputs.items()}
        allowed = self._keep_order(m, inboxes)
        next_kind, next_row, next_wipes = self._choose(m, inboxes, allowed, advance, is_woken)

        head_kind, head_wipes = Signal.like(next_kind), Signal()
        head_row = Signal.like(next_row, reset_less=True)
        starting: Any = named(m, Mux(advance, head_kind, 0), "starting")
        kind = carry(ADDRESSED, starting, reset=True)
        valid = carry(ADDRESSED, named(m, starting.any(), "starts"), reset=True)
        row = carry(ADDRESSED, head_row)
        wipes = carry(ADDRESSED, head_wipes)
        # Bit n: an operation on the same connection is n + 1 cycles from having been stored.
        clashes = Cat(
            valid.at(stage) & (row.at(stage) == next_row) for stage in reversed(range(STORED))
        )
        waits = Signal(STORED)
        next_waits = Mux(advance, Mux(next_kind.any(), clashes, 0), waits >> 1)
        next_waits = named(m, next_waits, "next_waits")
        m.d.sync += [waits.eq(next_waits), advance.eq(next_waits == 0)]
        with m.If(advance):
            m.d.sync += [head_kind.eq(next_kind), head_row.eq(next_row), head_wipes.eq(next_wipes)]

        m.submodules.table = table = Ram(self.state.shape(), self.connections)
        found = Mux(wipes.read, 0, Value.cast(table.read_data))
        m.d.comb += [
            table.read_address.eq(head_row),
            table.write_enable.eq(valid.stored),
            table.write_address.eq(row.stored),
            table.write_data.eq(self.next_state),
            self.addressed.eq(head_row),
            self.kind.eq(kind.loaded),
            self.connection.eq(row.loaded),
            self.state.eq(registered(m, found, "loaded_state", reset=False)),
        ]
        for place, (name, inbox) in enumerate(inboxes.items()):
            m.submodules[f"{name}_inbox"] = inbox
            port = getattr(self, name)
            forward(m, port.i, inbox.i)
            m.d.comb += [port.level.eq(inbox.level), port.picked.eq(fired(inbox.keys))]
            for n, stage in enumerate(inbox.given.stages):
                m.d.comb += inbox.reads[n].eq(kind.at(stage - 1)[place])
                m.d.comb += (port.late if n else port.early).eq(inbox.payloads[n])
        has_input = any_of(inbox.keys.valid for inbox in inboxes.values())
        m.d.sync += is_woken.eq(has_input | self.wakes | valid.stored & self.is_pending)
        return m

    def _keep_order(self, m: Module, inboxes: dict[str, Inbox]) -> dict[str, Value]:
        """Which inputs may start. A post that a command passed would join the next opening."""
        has_command, has_post = (inboxes[name].keys.valid for name in ("command", "post"))
        is_clear = registered(m, has_command & ~has_post, "posts_are_clear")
        # Posts come last, so a flood of anything else would keep the command waiting for ever.
        posts_go_first = registered(m, has_command & has_post, "posts_go_first")
        allowed: dict[str, Value] = {}
        for name, inbox in inboxes.items():
            port = getattr(self, name)
            m.d.comb += inbox.is_open.eq(port.is_open & (~has_command if name == "post" else 1))
            yields = inbox.given.shares and name != "post"
            allowed[name] = port.allowed & ~posts_go_first if yields else port.allowed
        return allowed | {"command": allowed["command"] & is_clear}

    def _choose(
        self,
        m: Module,
        inboxes: dict[str, Inbox],
        allowed: dict[str, Value],
        advance: Signal,
        is_woken: Signal,
    ) -> tuple[Any, Any, Any]:
        """The next operation. Only its connection goes this way; its payload waits in a queue."""
        scanned, is_wiping = Signal(range(self.connections)), Signal(init=1)
        quiet_scans = Signal(len(scanned) + 2)
        # A forced run ends with one of the visits that wait, which come last at other times.
        is_overdue, is_forced = Signal(init=1), Signal(init=1)
        m.d.comb += self.is_asleep.eq(quiet_scans[-1])
        kind, connection, wipes = Signal(len(inboxes)), Signal.like(scanned), Signal()
        is_shared = Signal()

        taken: Any = is_forced
        picks, keys = [], []
        for flag, (name, inbox) in zip(kind, inboxes.items(), strict=True):
            queue, key = inbox.keys, inbox.keys.payload
            wants = named(m, queue.valid & allowed[name], f"{name}_wants")
            is_its_turn = ~taken | is_forced & ~is_overdue if name == "visit" else ~taken
            picks.append(named(m, wants & is_its_turn, f"{name}_picked"))
            keys.append(Mux(picks[-1], key.as_value(), 0))
            taken = named(m, taken | wants, "taken")
            joins: Any = 0
            if inbox.given.shares:
                fits = ~advance & is_shared & wants & key.shares & (key.connection == connection)
                joins = named(m, registered(m, fits, f"{name}_fits") & ~flag, f"{name}_joins")
                with m.If(joins):
                    m.d.sync += flag.eq(1)
            m.d.comb += queue.ready.eq(Mux(advance, picks[-1] & self.room, joins))
        scans = named(m, is_overdue | ~taken, "scans")

        picked = named(m, any_of([*keys, Mux(scans, scanned, 0)]), "picked")
        with m.If(advance):
            m.d.sync += [
                kind.eq(Mux(self.room, Cat(*picks[:-1], picks[-1] | scans & ~self.is_asleep), 0)),
                connection.eq(picked),
                is_shared.eq(picked[len(connection) :].any() & self.room),
                wipes.eq(is_wiping),
            ]
        steps = named(m, advance & self.room, "steps")
        ends_run = named(m, scanned[:_SCAN_RUN_BITS].all() | self.is_asleep, "ends_run")
        has_run = registered(m, steps & scans & ends_run, "has_run")
        since_run = Signal(range(_SCAN_PATIENCE + 1))
        m.d.sync += since_run.eq(Mux(has_run | is_overdue, 1, since_run + 1))
        with m.If(steps):
            m.d.sync += is_forced.eq(is_overdue)
            with m.If(Mux(is_wiping, scanned.all(), ends_run)):
                m.d.sync += [is_overdue.eq(0), is_wiping.eq(0)]
            with m.If(scans & ~self.is_asleep):
                m.d.sync += [scanned.eq(scanned + 1), quiet_scans.eq(quiet_scans + 1)]
        with m.If(since_run[-1] & ~is_overdue):
            m.d.sync += [is_overdue.eq(1), is_forced.eq(1)]
        with m.If(is_woken):
            m.d.sync += quiet_scans.eq(0)
        return kind, connection, wipes
