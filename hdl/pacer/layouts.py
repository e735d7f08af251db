"""What the pacer's stages hand to each other."""

from typing import Any

from amaranth import signed
from amaranth.lib import data, enum

from ...defs.pacer.commands import VALUE_BITS
from ...defs.pacer.cost import FINE_FRACTION_BITS
from ...defs.pacer.settings import LENGTH_BITS, TIME_BITS, PacerSettings
from ..lib.logic import struct

WAIT_BITS = 32
"""No gap, credit or hold reaches 2**32 cycles."""
SHORT_TIME_BITS = WAIT_BITS + 2
"""Enough of a time to compare it with any other that is still of interest."""
TICKET_TIME_BITS = 20
"""Enough for a ticket that is nearly due. One that is late by a multiple of 2**20 cycles may
seem early, and wait for up to 128 more."""
LATENESS = signed(SHORT_TIME_BITS)
EXTRA_BITS = 6

ALARM = data.StructLayout({"valid": 1, "time": SHORT_TIME_BITS})
"""When a stage that is at rest will next need a cycle."""


class Mode(enum.Enum, shape=2):
    DEFAULT = 0
    RATE = 1
    GAP = 2


class Layouts:
    """Links that cannot stall carry their own ``valid``.

    A flow's ``start`` is the cycle before that in which its next packet may be committed.
    """

    def __init__(self, settings: PacerSettings) -> None:
        self.settings = settings
        self.flows = settings.table_depth
        # Each flow's list ends in an empty node, so that arrivals never touch its head.
        self.nodes = settings.table_depth + settings.pool_size
        flow, node = settings.flow_bits, range(self.nodes)
        count = self.count_bits = settings.flow_cap.bit_length() + 1

        self.descriptor = struct(flow=flow, length=LENGTH_BITS, tag=settings.tag_bits)
        self.frame = struct(
            unpadded_bytes=LENGTH_BITS + 1,  # on the wire
            is_padded=1,
            tag=settings.tag_bits,
        )
        self.node_write = struct(valid=1, address=node, next=node, frame=self.frame)
        self.freed = struct(valid=1, node=node)
        self.pause = struct(valid=1, flow=flow, paused=1)
        self.flow_event = struct(valid=1, flow=flow)

        # Each table has one writer. A flow holds a ticket while ``rung`` differs from ``retired``.
        self.arrivals = struct(count=count, paused=1, rung=1)
        self.departures = struct(count=count, retired=1)
        self.progress = struct(head=node, count=count, start=TIME_BITS, fraction=FINE_FRACTION_BITS)
        self.hold = struct(is_set=1, start=TIME_BITS)
        self.pace = struct(value=VALUE_BITS, mode=Mode)

        self.ticket = struct(flow=flow, extra=EXTRA_BITS)
        self.timed_ticket = struct(flow=flow, extra=EXTRA_BITS, start=SHORT_TIME_BITS)
        self.parked = struct(flow=flow, start=SHORT_TIME_BITS)
        self.near_ticket = struct(flow=flow, extra=EXTRA_BITS, start=TICKET_TIME_BITS)
        self.woken = struct(flow=flow, start=TICKET_TIME_BITS)
        self.returned = struct(is_near=1, is_mid=1, is_far=1, ticket=self.timed_ticket)

        self.slot = struct(valid=1, flow=flow, first=1, last=1)
        self.timing = struct(
            first=1,
            last=1,
            is_barrier=1,  # the flow is empty, paused or held: nothing can leave
            has_start=1,
            start=SHORT_TIME_BITS,
            credit=WAIT_BITS,
            shift=LATENESS,  # what a departure adds to the lateness of the next cycle
            capped=LATENESS,  # that lateness, if the flow was later than its credit
            line_debt=WAIT_BITS + FINE_FRACTION_BITS,
        )
        self.cargo = struct(
            descriptor=self.descriptor,
            node=node,
            next=node,
            position=count,
            fraction=FINE_FRACTION_BITS,
            is_brief=1,  # the gap is too short for a ticket's round trip
        )
        self.outcome = struct(departed=1, closed=1, lateness=LATENESS, cargo=self.cargo)

    def write(self, entry: Any) -> data.StructLayout:
        """A write to a table of flows."""
        return struct(valid=1, flow=self.settings.flow_bits, entry=entry)
