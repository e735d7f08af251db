"""Finds the holes in a receiver's bitmap, so that the bitmap stays out of the sender's table."""

from typing import Any

from amaranth import Elaboratable, Module, Mux, Signal
from amaranth.lib import stream

from ..lib.ram import ForwardingRam
from ..lib.timeline import Timeline
from .bits import assign, lanes_from, lowest_set
from .layouts import Layouts


class Hunter(Elaboratable):
    """Answers each of ``starts`` with the first PSN from there on that has not arrived.

    A receiver's bitmap only ever gains packets, so the one that shows most is all there is to
    keep. Neither stream waits: the sender limits the hunts under way.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        self.snapshots = ForwardingRam(layouts.snapshot, layouts.settings.connections)
        self.starts: Any = stream.Signature(layouts.suspect).create()
        self.suspects: Any = stream.Signature(layouts.suspect).create()

    def elaborate(self, platform: Any) -> Module:
        m, layouts = Module(), self.layouts
        m.submodules.snapshots = self.snapshots
        t, start, seen = Timeline(m), self.starts.payload, self.snapshots.read_data
        m.d.comb += self.snapshots.read_address.eq(start.connection)
        t.put(0, reset=True, valid=self.starts.valid)
        t.put(0, connection=start.connection, psn=start.psn)
        distance = (t.at(2, "psn") - seen.base)[: layouts.near_psn]
        t.put(2, base=seen.base, bitmap=seen.bitmap, skip=Mux(distance[-1], 0, distance[:-1]))
        holes = Signal(layouts.settings.window, reset_less=True)
        m.d.sync += holes.eq(~t.at(3, "bitmap") & lanes_from(t.at(3, "skip"), len(holes)))
        t.put(6, found=t.at(6, "base") + lowest_set(m, holes, "hole"))
        m.d.comb += self.suspects.valid.eq(t.at(7, "valid"))
        m.d.comb += assign(
            self.suspects.payload, connection=t.at(7, "connection"), psn=t.at(7, "found")
        )
        return m
