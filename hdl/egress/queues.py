"""One input's buffer: a ring of cells for each class, in RAM."""

from collections.abc import Sequence
from typing import Any, ClassVar

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data

from ...defs.egress.wire import CLASSES
from ..lib.logic import delayed, named, registered, stretched
from ..lib.one_hot import indexed, pick
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram
from .lookahead import Lookahead

_SHALLOWEST_BANK = 1024


def _banks(depth: int) -> list[range]:
    """The addresses of each RAM: two, if the depth is well short of a power of two.

    Synthesis would split such a RAM too, but with a multiplexer on the blocks' slow outputs.
    """
    half = 1 << (depth - 1).bit_length() - 1
    if half >= _SHALLOWEST_BANK and depth <= half + half // 2:
        return [range(half), range(half, depth)]
    return [range(depth)]


class Queues(Component):
    """Stores every admitted cell, and fetches a cell of any class in every cycle.

    Interface: class masks are one-hot or zero, but for ``waiting``, ``has_cell`` and ``ends``.
    Latency: ``READ_CYCLES`` from ``read`` to ``fetched``.
    """

    READ_CYCLES: ClassVar[int] = 4

    def __init__(self, layout: data.StructLayout, sizes: Sequence[int]) -> None:
        self.sizes = sizes
        # With the largest rings first, each starts at a multiple of its size.
        order = sorted(range(CLASSES), key=lambda number: -sizes[number])
        self.bases = [sum(sizes[n] for n in order[: order.index(each)]) for each in range(CLASSES)]
        self.valid = In(1)
        """A ``cell`` of ``classes`` arrives, which is its frame's ``first`` or not."""
        self.cell = In(layout)
        self.classes = In(CLASSES)
        self.first = In(1)
        self.stored = In(CLASSES)
        """Equals ``classes`` if that cell is admitted. It settles later than they do."""
        self.cut_through = In(1)
        """A frame may start from its first cell, not only from its last."""
        self.waiting = Out(CLASSES)
        """The classes with a frame that may start. It follows ``started`` in the next cycle."""
        self.started = In(CLASSES)
        self.settled = Out(1)
        """``waiting`` had every frame that may start, a cycle ago."""
        self.has_cell = Out(CLASSES)
        """With ``ends``, where that cell is a frame's last. Both follow ``read`` at once."""
        self.ends = Out(CLASSES)
        self.read = In(CLASSES)
        """Takes the oldest cell of a class."""
        self.bypass = In(1)
        """Takes the arriving cell, whose ring must be empty."""
        self.fetching = Out(CLASSES)
        """The class of the next cycle's ``fetched``; ``is_fetching`` if there is one."""
        self.is_fetching = Out(1)
        self.fetched = Out(layout)
        self.freed = Out(CLASSES)
        """The class of a cell whose place in the RAM is free again."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.lookahead = lookahead = Lookahead(self.sizes)
        written = registered(m, self.cell, "written", reset=False)
        stored = registered(m, self.stored, "just_stored")
        bypassed = named(m, Mux(registered(m, self.bypass, "bypasses"), stored, 0), "bypassed")
        was_read = registered(m, self.read, "was_read")
        reading = registered(m, was_read, "reading")
        tail = self._address(m, self.classes, self.stored, "tail")
        head = self._address(m, was_read, was_read | bypassed, "head")
        m.d.comb += [
            self.fetched.eq(self._store(m, written, tail, head)),
            lookahead.stored.eq(stored),
            lookahead.write_address.eq(tail),
            lookahead.last.eq(written.last),
            lookahead.bypassed.eq(bypassed),
            lookahead.read.eq(self.read),
            lookahead.read_address.eq(head),
            self.has_cell.eq(lookahead.has_cell),
            self.ends.eq(lookahead.ends),
        ]
        m.d.sync += [self.fetching.eq(reading), self.is_fetching.eq(reading.any())]
        m.d.sync += self.freed.eq(reading | bypassed)
        self._count_frames(m, stored)
        return m

    def _store(self, m: Module, written: Any, tail: Signal, head: Signal) -> Value:
        """Writes ``written`` at ``tail``, and gives the cell at ``head`` two cycles later."""
        banks, cells = _banks(sum(self.sizes)), []
        for number, bank in enumerate(banks):
            m.submodules[f"ram{number}"] = ram = Ram(self.cell.shape(), len(bank))
            rings = Cat(self.stored[n] for n, base in enumerate(self.bases) if base in bank)
            m.d.comb += [
                ram.write_enable.eq(registered(m, rings.any(), f"writing{number}")),
                ram.write_address.eq(tail),
                ram.write_data.eq(written),
                ram.read_address.eq(head),
            ]
            cells.append(registered(m, ram.read_data.as_value(), f"bank{number}", reset=False))
        if len(banks) == 1:
            return cells[0]
        return indexed(delayed(m, head[-1], 2, "read_bank", reset=False), cells)

    def _address(self, m: Module, chosen: Any, advancing: Any, name: str) -> Signal:
        """Where the ``chosen`` ring's pointer stood, a cycle ago."""
        addresses = []
        for base, size, advances in zip(self.bases, self.sizes, advancing, strict=True):
            pointer = Signal(range(size), name=f"{name}{len(addresses)}")
            with m.If(advances):
                m.d.sync += pointer.eq(pointer + 1)
            addresses.append(base | pointer)
        return registered(m, pick(chosen, addresses), f"{name}_address", reset=False)

    def _count_frames(self, m: Module, stored: Signal) -> None:
        """A frame may start from its first cell if it cuts through, and else from its last."""
        owed = Signal()  # the frame under way has not been announced
        is_owed = self.first | owed
        is_due = self.cell.last | self.first & self.cut_through
        with m.If(self.valid):
            m.d.sync += owed.eq(is_owed & ~is_due)
        announces = registered(m, is_owed & is_due & ~self.bypass, "announces")
        announced = named(m, Mux(announces, stored, 0), "announced")
        is_announced = announces & registered(m, self.stored.any(), "is_stored")
        m.d.comb += self.settled.eq(~is_announced & ~stretched(m, is_announced, 2, "announcing"))
        for number, size in enumerate(self.sizes):
            # The frames behind the waiting one, less 1: the sign says whether there are any.
            behind = Signal(signed(size.bit_length()), init=-1, name=f"frames{number}")
            stays = self.waiting[number] & ~self.started[number]
            m.d.sync += self.waiting[number].eq(stays | ~behind[-1])
            moves_up = ~stays & ~behind[-1]
            with m.If(announced[number] != moves_up):
                m.d.sync += behind.eq(behind + Mux(announced[number], 1, -1))
