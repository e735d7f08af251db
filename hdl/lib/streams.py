"""Stream layouts and buffers."""

from collections.abc import Iterable
from typing import Any, ClassVar

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, memory, stream

from .logic import named
from .ports import Component, In, Out
from .ram import Ram


def axis_layout(
    data_bits: int, *, user_bits: int = 1, id_bits: int = 0, dest_bits: int = 0
) -> data.StructLayout:
    """One AXI-Stream beat. The first wire byte is ``tdata[:8]``. Empty fields are not exported."""
    return data.StructLayout(
        {
            "tdata": data_bits,
            "tkeep": data_bits // 8,
            "tlast": 1,
            "tuser": user_bits,
            "tid": id_bits,
            "tdest": dest_bits,
        }
    )


def kept_bytes(m: Module, keep: Any) -> Value:
    """The length of a beat whose ``tkeep`` is packed low."""
    lanes = len(keep)
    edges = named(m, keep & ~(keep >> 1), "keep_edges")
    masks = (
        sum(1 << lane for lane in range(lanes) if lane + 1 >> bit & 1)
        for bit in range(lanes.bit_length() - 1)
    )
    return Mux(keep[-1], lanes, Cat((edges & mask).any() for mask in masks))


def fired(port: stream.Interface) -> Value:
    """High in a cycle in which ``port`` transfers."""
    return port.valid & port.ready


class SkidBuffer(Component):
    """Cuts every combinational path through a stream.

    Latency: one cycle. Throughput: one a cycle.
    """

    LATENCY: ClassVar[int] = 1

    def __init__(self, shape: Any) -> None:
        self.i = In(stream.Signature(shape))
        self.o = Out(stream.Signature(shape))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        given = Value.cast(self.i.payload)
        front = Signal(len(given), reset_less=True)
        spare = Signal(len(given), reset_less=True)
        spare_is_free = Signal(init=1)
        m.d.comb += [self.i.ready.eq(spare_is_free), Value.cast(self.o.payload).eq(front)]
        with m.If(spare_is_free):
            m.d.sync += spare.eq(given)
        with m.If(self.o.ready | ~self.o.valid):
            m.d.sync += front.eq(Mux(spare_is_free, given, spare))
            m.d.sync += [self.o.valid.eq(self.i.valid | ~spare_is_free), spare_is_free.eq(1)]
        with m.Elif(self.i.valid):
            m.d.sync += spare_is_free.eq(0)
        return m


class Fifo(Component):
    """A queue of ``depth`` entries, a power of two; ``level`` counts them.

    With ``block_ram`` the output comes from the RAM's read register, which holds one entry more;
    otherwise it is read from distributed RAM without a clock. ``no_uram`` is as for ``Ram``.

    Latency: ``latency`` cycles, 1 or 2. Throughput: one a cycle. ``i.ready``, ``o.valid`` and
    ``level`` come from flip-flops.
    """

    def __init__(
        self, shape: Any, depth: int, *, block_ram: bool = False, no_uram: bool = False
    ) -> None:
        if depth < 2 or depth & (depth - 1):
            raise ValueError(f"depth must be a power of two from 2, not {depth}")
        self.depth = depth
        self.block_ram = block_ram
        self.no_uram = no_uram
        self.latency = 2 if block_ram else 1
        entries = stream.Signature(shape)
        self.i = In(entries)
        self.o = Out(entries)
        self.level = Out(range(depth + 1))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        given, shown = Value.cast(self.i.payload), Value.cast(self.o.payload)
        head, tail = Signal(range(self.depth)), Signal(range(self.depth))
        occupied, pop = Signal(), Signal()
        push = named(m, fired(self.i), "push")
        m.d.comb += self.i.ready.eq(~self.level[-1])
        with m.If(push):
            m.d.sync += tail.eq(tail + 1)
        with m.If(pop):
            m.d.sync += head.eq(head + 1)
        with m.If(push & ~pop):
            m.d.sync += [self.level.eq(self.level + 1), occupied.eq(1)]
        with m.Elif(pop & ~push):
            m.d.sync += [self.level.eq(self.level - 1), occupied.eq(self.level != 1)]

        if self.block_ram:
            m.submodules.ram = ram = Ram(len(given), self.depth, no_uram=self.no_uram)
            m.d.comb += [ram.write_enable.eq(push), ram.write_address.eq(tail)]
            m.d.comb += [ram.read_enable.eq(pop), ram.read_address.eq(head)]
            m.d.comb += [ram.write_data.eq(given), shown.eq(ram.read_data)]
            with m.If(self.o.ready | ~self.o.valid):
                m.d.comb += pop.eq(occupied)
                m.d.sync += self.o.valid.eq(occupied)
        else:
            m.submodules.cells = cells = memory.Memory(shape=len(given), depth=self.depth, init=[])
            write, read = cells.write_port(), cells.read_port(domain="comb")
            m.d.comb += [write.en.eq(push), write.addr.eq(tail), write.data.eq(given)]
            m.d.comb += [read.addr.eq(head), shown.eq(read.data)]
            m.d.comb += [self.o.valid.eq(occupied), pop.eq(occupied & self.o.ready)]
        return m


def join(m: Module, source: Any, sink: Any, fields: Iterable[str]) -> None:
    """Connect two streams by the named fields; the sink's others are zero."""
    m.d.comb += [sink.valid.eq(source.valid), source.ready.eq(sink.ready)]
    m.d.comb += [sink.payload[name].eq(source.payload[name]) for name in fields]


def join_through_register(m: Module, source: Any, sink: Any) -> None:
    """Half a ``SkidBuffer``, with no multiplexer: ``ready`` still passes in the same cycle."""
    payload = Signal.like(source.payload, name="leaving", reset_less=True)
    m.d.comb += [source.ready.eq(sink.ready | ~sink.valid), sink.payload.eq(payload)]
    with m.If(source.ready):
        m.d.sync += [sink.valid.eq(source.valid), payload.eq(source.payload)]
