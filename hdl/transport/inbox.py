"""Where operations of one kind wait for the pipeline."""

from typing import Any, NamedTuple

from amaranth import Elaboratable, Module, Signal
from amaranth.lib import data, memory, stream

from ..lib.logic import named
from ..lib.streams import Fifo, fired

QUEUE_DEPTH = 16
"""An inbox holds one less, so that there is always a free slot to write."""


class Input(NamedTuple):
    layout: data.StructLayout
    stages: tuple[int, ...]
    """Those that need the cargo. Reading it twice is cheaper than carrying it along."""
    waits: bool = True
    """Otherwise the source ignores ``ready``, and must keep ``level`` below ``QUEUE_DEPTH``."""


class Inbox(Elaboratable):
    """Queues each entry's connection in ``keys``, and keeps all of it for ``cargo``.

    ``cargo[stage]`` is the next entry in turn, one cycle after ``reads[stage]``. ``level`` counts
    an entry until its last read.
    """

    def __init__(self, given: Input) -> None:
        self.given = given
        self.i: Any = stream.Signature(given.layout).create()
        self.keys = Fifo(len(self.i.payload.connection), QUEUE_DEPTH)
        self.level = Signal(range(QUEUE_DEPTH))
        self.reads = {stage: Signal(name=f"reads_{stage}") for stage in given.stages}
        self.cargo: dict[int, Any] = {
            stage: Signal(given.layout, name=f"cargo_{stage}", reset_less=True)
            for stage in given.stages
        }

    def elaborate(self, platform: Any) -> Module:
        m, port = Module(), self.i
        m.submodules.keys = keys = self.keys
        push = named(m, fired(port) if self.given.waits else port.valid, "push")
        m.d.comb += [keys.i.valid.eq(push), keys.i.payload.eq(port.payload.connection)]
        if not self.reads:
            m.d.comb += port.ready.eq(keys.i.ready)
            return m

        m.d.sync += self.level.eq(self.level + push - self.reads[max(self.reads)])
        m.d.sync += port.ready.eq(self.level < QUEUE_DEPTH - 2)
        m.submodules.cells = cells = memory.Memory(
            shape=self.given.layout.size, depth=QUEUE_DEPTH, init=[]
        )
        write, tail = cells.write_port(), Signal(range(QUEUE_DEPTH))
        m.d.comb += [write.en.eq(port.valid), write.addr.eq(tail), write.data.eq(port.payload)]
        with m.If(push):
            m.d.sync += tail.eq(tail + 1)
        for stage, reads in self.reads.items():
            read, head = cells.read_port(domain="comb"), Signal.like(tail, name=f"head_{stage}")
            m.d.comb += read.addr.eq(head)
            m.d.sync += self.cargo[stage].eq(read.data)
            with m.If(reads):
                m.d.sync += head.eq(head + 1)
        return m
