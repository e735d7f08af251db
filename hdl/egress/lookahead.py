"""Knows where frames end before their cells are read, so that the next can follow at once."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Module, Mux, Signal

from ...defs.egress.wire import CLASSES
from ..lib.logic import delayed, named, registered
from ..lib.one_hot import decode, pick
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram

_WINDOW_BITS = 3
_WINDOW = 1 << _WINDOW_BITS
"""A refill takes seven cycles, in which as many cells can be read. No ring is smaller."""


class Lookahead(Component):
    """Keeps the ``last`` bits of each ring's oldest cells in flip-flops, and the others in RAM.

    A bit goes straight into the window if there is room. Otherwise it is fetched when the cell
    that had its place is read.

    Latency: two cycles from ``stored`` to ``has_cell`` and ``ends``, and one from ``read``.
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = sizes
        self.stored = In(CLASSES)
        """The class of the cell being written at ``write_address``, with its ``last`` bit."""
        self.write_address = In(range(sum(sizes)))
        self.last = In(1)
        self.bypassed = In(CLASSES)
        """Equals ``stored`` if that cell has already left."""
        self.read = In(CLASSES)
        """Takes a class's oldest cell, whose ``read_address`` follows two cycles later."""
        self.read_address = In(range(sum(sizes)))
        self.has_cell = Out(CLASSES)
        self.ends = Out(CLASSES)
        """The classes whose oldest cell, if they have one, is a frame's last."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        was_read = registered(m, self.read, "was_read")
        has_room, refills = self._count_cells(m, was_read)
        refilled, refilled_place, refilled_last = self._fetch(m, was_read, refills)
        place = named(m, decode(self.write_address[:_WINDOW_BITS], _WINDOW), "place")
        for number in range(CLASSES):
            window = Signal(_WINDOW, reset_less=True, name=f"window{number}")
            for index, bit in enumerate(window):
                with m.If(self.stored[number] & has_room[number] & place[index]):
                    m.d.sync += bit.eq(self.last)
                with m.Elif(refilled[number] & refilled_place[index]):
                    m.d.sync += bit.eq(refilled_last)
            oldest = Signal(_WINDOW_BITS, name=f"oldest{number}")
            with m.If(self.read[number] | self.bypassed[number]):
                m.d.sync += oldest.eq(oldest + 1)
            now, then = (each.bit_select(oldest, 1) for each in (window, window.rotate_right(1)))
            m.d.sync += self.ends[number].eq(Mux(self.read[number], then, now))
        return m

    def _count_cells(self, m: Module, was_read: Signal) -> tuple[Any, Any]:
        """By class: whether the window has room, and whether ``was_read`` leaves a bit to fetch."""
        has_room, refills = [], []
        for number, size in enumerate(self.sizes):
            cells = Signal(range(size + 1), name=f"cells{number}")
            comes, goes = self.stored[number] & ~self.bypassed[number], was_read[number]
            is_full = Signal(name=f"window_is_full{number}")
            is_beyond = cells[_WINDOW_BITS + 1 :].any() | is_full & cells[:_WINDOW_BITS].any()
            with m.If(comes != goes):
                m.d.sync += cells.eq(cells + Mux(goes, -1, 1))
                m.d.sync += is_full.eq(Mux(goes, is_beyond, is_full | cells[:_WINDOW_BITS].all()))
            has_room.append(~is_full)
            refills.append(goes & (is_beyond | is_full & comes))
            over = [is_full | (cells[:_WINDOW_BITS] > count) for count in range(3)]
            has_two, has_one = Mux(goes, over[2], over[1]), Mux(goes, over[1], over[0])
            m.d.sync += self.has_cell[number].eq(Mux(self.read[number], has_two, has_one))
        return Cat(has_room), Cat(refills)

    def _fetch(self, m: Module, was_read: Signal, refills: Any) -> tuple[Any, Any, Any]:
        """The class, one-hot place and value of a bit for the window."""
        m.submodules.ram = ram = Ram(1, sum(self.sizes))
        address = self.read_address
        mask = Signal(len(address), reset_less=True, name="ring_mask")
        m.d.sync += mask.eq(pick(was_read, (size - 1 for size in self.sizes)))
        ahead = address & ~mask | address + _WINDOW & mask
        m.d.comb += [
            ram.write_enable.eq(self.stored.any()),
            ram.write_address.eq(self.write_address),
            ram.write_data.eq(self.last),
            ram.read_address.eq(registered(m, ahead, "address_ahead", reset=False)),
        ]
        place = decode(ram.read_address[:_WINDOW_BITS], _WINDOW)
        return (
            delayed(m, refills, 4, "refilled"),
            delayed(m, place, 2, "refilled_place", reset=False),
            registered(m, ram.read_data, "refilled_last", reset=False),
        )
