"""Queues between the pipelines.

No pipeline stalls. Each starts an item only when the queue at its end has room for all that are
under way, so no ready signal has to reach hundreds of flip-flops within a cycle.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, memory, stream

from ..lib.lanes import lowest_lanes
from ..lib.logic import named, registered
from ..lib.ram import Ram
from ..lib.streams import Fifo
from .lanes import Bus, fit


def ring(m: Module, depth: int, entry: Any, push: Any, pop: Any, name: str) -> Any:
    """The entry that was oldest one cycle ago. The caller keeps one place free at all times."""
    m.submodules[name] = ram = Ram(entry.shape(), depth)
    m.d.comb += [ram.write_enable.eq(1), ram.write_data.eq(entry)]
    with m.If(push):
        m.d.sync += ram.write_address.eq(ram.write_address + 1)
    with m.If(pop):
        m.d.sync += ram.read_address.eq(ram.read_address + 1)
    return ram.read_data


def head_queue(
    m: Module, depth: int, entry: Any, push: Any, pop: Any, name: str
) -> tuple[Signal, Any]:
    """Whether it holds an entry, and the oldest: from flip-flops, one cycle after ``push``."""
    bits = Value.cast(entry)
    m.submodules[name] = cells = memory.Memory(shape=len(bits), depth=depth, init=[])
    write, read = cells.write_port(), cells.read_port(domain="comb")
    m.d.comb += [write.en.eq(1), write.data.eq(bits)]
    valid = Signal(name=f"{name}_valid")
    head = Signal(entry.shape(), name=f"{name}_head", reset_less=True)
    has_backlog = named(m, write.addr != read.addr, f"{name}_backlog")
    with m.If(push):
        m.d.sync += write.addr.eq(write.addr + 1)
    with m.If(pop | ~valid):
        m.d.sync += [head.eq(Mux(has_backlog, read.data, bits)), valid.eq(has_backlog | push)]
        with m.If(has_backlog | push):
            m.d.sync += read.addr.eq(read.addr + 1)
    return valid, head


class Outlet:
    """Drives an output stream from a pipeline that takes ``lag`` cycles from ``room`` to ``put``.

    ``extra`` is a further output, which accompanies each beat.
    """

    _DEPTH = 16

    def __init__(
        self, m: Module, bus: Bus, port: stream.Interface, lag: int, name: str, extra: Any = ()
    ) -> None:
        self._m, self._bus = m, bus
        # A count takes far less RAM than the `tkeep` that it stands for.
        beat, count = port.payload, Signal(bus.byte_bits + 1, name=f"{name}_count")
        m.d.comb += beat.tkeep.eq(lowest_lanes(count, bus.bytes))
        shown = Cat(*(count if key == "tkeep" else beat[key] for key in bus.layout.members), extra)
        m.submodules[name] = self._fifo = fifo = Fifo(len(shown), self._DEPTH)
        m.d.comb += [shown.eq(fifo.o.payload), port.valid.eq(fifo.o.valid)]
        m.d.comb += fifo.o.ready.eq(port.ready)
        self.room = registered(m, fifo.level < self._DEPTH - lag - 2, f"{name}_room")

    def put(
        self, valid: Any, lanes: Any, count: Any, last: Any, side: Any, extra: Any = ()
    ) -> None:
        beat = Cat(lanes, fit(count, self._bus.byte_bits + 1), last, side, extra)
        self._m.d.comb += [self._fifo.i.valid.eq(valid), self._fifo.i.payload.eq(beat)]


def record(m: Module, name: str, **fields: Any) -> Any:
    """``fields`` as one value, with a layout that fits them."""
    shapes = {key: value.shape() for key, value in fields.items()}
    packed = Signal(data.StructLayout(shapes), name=name)
    m.d.comb += packed.as_value().eq(Cat(fields.values()))
    return packed
