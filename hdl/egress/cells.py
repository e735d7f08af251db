"""A beat as the buffer holds it."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data

from ...defs.egress import wire
from ...defs.ethernet import VLAN_BYTES
from ..lib.lanes import swap_bytes

ECN_PLAN = data.StructLayout({"v4": 1, "v6": 1, "tagged": 1, "checksum": 16})
"""How to mark a frame, worked out on arrival. ``v4`` and ``v6`` are set only on the first beat of
a frame that is ECN-capable and not yet marked."""


def cell_layout(width: int) -> data.StructLayout:
    return data.StructLayout(
        {
            "data": width,
            "bytes": range(width // 8 + 1),
            "last": 1,
            "error": 1,
            "arrival": wire.TIME_BITS,
            "ecn": ECN_PLAN,
        }
    )


def with_mark(m: Module, cell: Any, marks: Any) -> Signal:
    """The cell's data, with Congestion Experienced set if it ``marks`` and the plan allows."""
    edited = Signal.like(cell.data)
    m.d.comb += edited.eq(cell.data)
    for tags in (0, 1):
        ip = edited[8 * (wire.IP_AT + tags * VLAN_BYTES) :]
        with m.If(marks & (cell.ecn.tagged == tags)):
            with m.If(cell.ecn.v4):
                checksum = ip[8 * wire.IPV4_CHECKSUM_AT :][:16]
                m.d.comb += [ip[8:10].eq(0b11), checksum.eq(swap_bytes(cell.ecn.checksum))]
            with m.If(cell.ecn.v6):
                m.d.comb += ip[12:14].eq(0b11)
    return edited
