"""Where operations of one kind wait for the pipeline."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

from amaranth import Module, Signal
from amaranth.lib import data, memory, stream

from ..lib.logic import named, struct
from ..lib.ports import Component, In, Out
from ..lib.streams import Fifo, fired
from .ports import forward
from .stages import Stage

QUEUE_DEPTH = 16
"""An inbox holds one less, so that there is always a free slot to write."""


class Input(NamedTuple):
    layout: data.StructLayout
    stages: tuple[Stage, ...]
    """Those that need the payload. Reading it twice is cheaper than carrying it along."""
    waits: bool = True
    """Otherwise the source ignores ``ready``, and must keep ``level`` below ``QUEUE_DEPTH``."""
    shares: Callable[[Any], Any] | None = None
    """Of a payload: it may be one operation with such payloads of other inputs."""


def always(payload: Any) -> int:
    return 1


class Inbox(Component):
    """Queues operations, and shows each one's connection long before the rest of it.

    One with no payload is dropped if the last that waits is of the same connection.

    Ports:
        i: operations. One that ``waits`` is not taken from the cycle after ``is_open`` falls.
        keys: each one's ``connection`` and whether it ``shares``, a cycle later at the earliest.
        reads: a bit for each of ``given.stages``, which takes that stage's next operation.
        payloads: for each such stage, that operation, in the cycle after ``reads``.
        level: operations that have not had their last read.
    """

    def __init__(self, given: Input) -> None:
        self.given = given
        self.i = In(stream.Signature(given.layout))
        self.is_open = In(1, init=1)
        key = struct(connection=given.layout["connection"].width, shares=int(bool(given.shares)))
        self.keys = Out(stream.Signature(key))
        self.reads: list[Signal] = cast(Any, In(1)).array(len(given.stages))
        self.payloads = Out(given.layout).array(len(given.stages))
        self.level = Out(range(QUEUE_DEPTH))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, port = Module(), self.i
        m.submodules.keys = keys = Fifo(self.keys.payload.shape(), QUEUE_DEPTH)
        push = named(m, fired(port) if self.given.waits else port.valid, "push")
        connection = port.payload.connection
        m.d.comb += keys.i.payload.connection.eq(connection)
        if self.given.shares:
            m.d.comb += keys.i.payload.shares.eq(self.given.shares(port.payload))
        forward(m, keys.o, self.keys)
        if not self.reads:
            newest = Signal.like(connection)
            with m.If(push):
                m.d.sync += newest.eq(connection)
            m.d.comb += keys.i.valid.eq(push & ~(keys.o.valid & (connection == newest)))
            m.d.comb += port.ready.eq(keys.i.ready)
            return m

        m.d.comb += keys.i.valid.eq(push)
        m.d.sync += self.level.eq(self.level + push - self.reads[-1])
        m.d.sync += port.ready.eq((self.level < QUEUE_DEPTH - 2) & self.is_open)
        m.submodules.cells = cells = memory.Memory(
            shape=self.given.layout.size, depth=QUEUE_DEPTH, init=[]
        )
        write, tail = cells.write_port(), Signal(range(QUEUE_DEPTH))
        m.d.comb += [write.en.eq(port.valid), write.addr.eq(tail), write.data.eq(port.payload)]
        with m.If(push):
            m.d.sync += tail.eq(tail + 1)
        for reads, payload in zip(self.reads, self.payloads, strict=True):
            read, head = cells.read_port(domain="comb"), Signal.like(tail)
            shown = Signal(len(read.data), reset_less=True)
            m.d.comb += [read.addr.eq(head), payload.eq(shown)]
            m.d.sync += shown.eq(read.data)
            with m.If(reads):
                m.d.sync += head.eq(head + 1)
        return m
