"""One input's buffer: a ring of cells for each class, in one RAM."""

from collections.abc import Sequence
from typing import Any, ClassVar

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data

from ...defs.egress.wire import CLASSES
from ..lib.logic import named, registered
from ..lib.one_hot import pick
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram


class Queues(Component):
    """Stores every admitted cell, and shows the cells of the frame being sent.

    Interface: ``cell`` is kept in class ``stored``. ``waiting`` has the classes with a frame that
    may start, until ``started`` claims it. ``seek`` points the reader at the oldest cell of
    ``seek_class``; ``read`` then asks for one cell after another, and ``stop`` forgets those asked
    for beyond the frame's end. ``bypass`` instead shows the arriving cell. Either way a cell that
    is ``shown`` in class ``sending`` is gone from its ring.
    Latency: one cycle from ``bypass`` to ``shown``, two from ``read``.
    """

    ANNOUNCE_CYCLES: ClassVar[int] = 3
    """From a frame's cell until it is seen in ``waiting``."""

    def __init__(self, layout: data.StructLayout, sizes: Sequence[int]) -> None:
        self.sizes = sizes
        # With the largest rings first, each starts at a multiple of its size.
        order = sorted(range(CLASSES), key=lambda number: -sizes[number])
        self.bases = [sum(sizes[n] for n in order[: order.index(each)]) for each in range(CLASSES)]
        self.cell = In(layout)
        self.first = In(1)
        """``cell`` begins a frame."""
        self.stored = In(CLASSES)
        self.cut_through = In(1)
        """A frame may start from its first cell, not only from its last."""
        self.waiting = Out(CLASSES)
        self.settled = Out(1)
        """``waiting`` has every frame that may start."""
        self.started = In(CLASSES)
        self.sending = In(CLASSES)
        self.seek = In(1)
        self.seek_class = In(CLASSES)
        self.read = In(1)
        self.bypass = In(1)
        self.stop = In(1)
        self.shown = Out(1)
        self.shown_cell = Out(layout)
        """Valid while ``shown``."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(self.cell.shape(), sum(self.sizes))
        # Positions count cells, and have a bit more than the largest ring needs.
        bits = max(self.sizes).bit_length()
        heads = [Signal(bits, name=f"head{number}") for number in range(CLASSES)]
        tails = [Signal(bits, name=f"tail{number}") for number in range(CLASSES)]
        for number, (head, tail) in enumerate(zip(heads, tails, strict=True)):
            with m.If(self.stored[number]):
                m.d.sync += tail.eq(tail + 1)
            with m.If(self.shown & self.sending[number]):
                m.d.sync += head.eq(head + 1)

        rings = zip(self.bases, tails, self.sizes, strict=True)
        address = pick(self.stored, (base | tail & size - 1 for base, tail, size in rings))
        m.d.comb += [
            ram.write_enable.eq(registered(m, self.stored.any(), "writing")),
            ram.write_address.eq(registered(m, address, "write_address", reset=False)),
            ram.write_data.eq(registered(m, self.cell, "written", reset=False)),
        ]
        self._count_frames(m)
        self._read(m, ram, heads, tails)
        return m

    def _count_frames(self, m: Module) -> None:
        """A frame may start from its first cell if it cuts through, and else from its last."""
        owed = Signal()  # the frame under way has not been announced
        is_owed = self.first | owed
        is_due = self.cell.last | self.first & self.cut_through
        with m.If(self.stored.any()):
            m.d.sync += owed.eq(is_owed & ~is_due)
        announced = registered(m, Mux(is_owed & is_due, self.stored, 0), "announced")
        for number, size in enumerate(self.sizes):
            frames = Signal(range(size + 1), name=f"frames{number}")
            with m.If(announced[number] != self.started[number]):
                m.d.sync += frames.eq(frames + Mux(announced[number], 1, -1))
            m.d.sync += self.waiting[number].eq(frames.any())
        recent = [announced.any()]
        for age in range(1, self.ANNOUNCE_CYCLES):
            recent.append(registered(m, recent[-1], f"announced_{age}_ago"))
        m.d.comb += self.settled.eq(~Cat(recent).any())

    def _read(self, m: Module, ram: Ram, heads: list[Signal], tails: list[Signal]) -> None:
        position, end = (Signal.like(heads[0], name=name) for name in ("position", "end"))
        base, mask = (Signal.like(ram.read_address, name=name) for name in ("base", "mask"))
        reads = named(m, self.read & (position != end), "reads")
        m.d.sync += [
            end.eq(pick(self.seek_class, tails)),
            base.eq(pick(self.seek_class, self.bases)),
            mask.eq(pick(self.seek_class, (size - 1 for size in self.sizes))),
        ]
        with m.If(self.seek):
            m.d.sync += position.eq(pick(self.seek_class, heads))
        with m.Elif(reads):
            m.d.sync += position.eq(position + 1)
        m.d.comb += ram.read_address.eq(base | position & mask)

        fetched = registered(m, reads & ~self.stop, "fetched")
        m.d.sync += self.shown.eq(fetched & ~self.stop | self.bypass)
        cell = Mux(fetched, ram.read_data.as_value(), self.cell.as_value())
        m.d.comb += self.shown_cell.eq(registered(m, cell, "next_cell", reset=False))
