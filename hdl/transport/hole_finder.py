"""Finds the holes in a receiver's bitmap, so that the bitmap stays out of the sender's table."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream

from ..lib.lanes import lanes_from
from ..lib.logic import struct
from ..lib.ports import Component, In, Out
from ..lib.ram import ForwardingRam
from ..lib.timeline import Timeline
from .bits import assign, lowest_set
from .layouts import Layouts


class HoleFinder(Component):
    """Keeps each connection's fullest bitmap, which is enough as a bitmap only gains packets.

    No stream waits: the sender limits the searches under way.

    Ports:
        snapshots: a connection's new bitmap. A search that starts in the same cycle sees it.
        searches: a connection, and the PSN to start from.
        holes: seven cycles later, the first PSN from there on that has not arrived.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        snapshot = struct(connection=layouts.connection, seen=layouts.snapshot)
        self.snapshots = In(stream.Signature(snapshot))
        self.searches = In(stream.Signature(layouts.hole))
        self.holes = Out(stream.Signature(layouts.hole))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, layouts = Module(), self.layouts
        m.submodules.table = table = ForwardingRam(layouts.snapshot, layouts.settings.connections)
        t, start, seen = Timeline(m), self.searches.payload, table.read_data
        m.d.comb += [
            table.write_enable.eq(self.snapshots.valid),
            table.write_address.eq(self.snapshots.payload.connection),
            table.write_data.eq(self.snapshots.payload.seen),
            table.read_address.eq(start.connection),
        ]
        t.put(0, reset=True, valid=self.searches.valid)
        t.put(0, connection=start.connection, psn=start.psn)
        distance = (t.at(2, "psn") - seen.base)[: layouts.near_psn]
        t.put(2, base=seen.base, bitmap=seen.bitmap, skip=Mux(distance[-1], 0, distance[:-1]))
        missing = Signal(layouts.settings.window, reset_less=True)
        m.d.sync += missing.eq(~t.at(3, "bitmap") & lanes_from(t.at(3, "skip"), len(missing)))
        t.put(6, found=t.at(6, "base") + lowest_set(m, missing, "hole"))
        m.d.comb += self.holes.valid.eq(t.at(7, "valid"))
        m.d.comb += assign(
            self.holes.payload, connection=t.at(7, "connection"), psn=t.at(7, "found")
        )
        return m
