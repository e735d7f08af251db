"""What the pacer's stages hand to each other."""

from typing import Any

from amaranth import signed
from amaranth.lib import data, enum

from ...defs.ethernet import MIN_FRAME_BYTES
from ...defs.pacer.commands import MAX_WEIGHT, PRIORITIES, VALUE_BITS
from ...defs.pacer.cost import FINE_FRACTION_BITS
from ...defs.pacer.settings import LENGTH_BITS, TIME_BITS, PacerSettings
from ..lib.logic import struct

WAIT_BITS = 32
"""No gap, credit or hold reaches 2**32 cycles."""
SHORT_TIME_BITS = WAIT_BITS + 2
"""Enough of a time to compare it with any other that is still of interest."""
TICKET_TIME_BITS = 20
"""Enough for a ticket that is nearly due. One that is late by a multiple of 2**20 cycles may
seem early, and wait for up to 64 more."""
LATENESS = signed(SHORT_TIME_BITS)
LONG_FRAME_BITS = 6
"""A frame that keeps the line for 64 cycles hides a ticket's round trip."""
SHORT_FRAME_BITS = 10
"""At 100G, the frames at a stalled port hide that trip unless they are under 1 KiB."""
NEAR_TIME_BITS = 6
"""A descriptor whose own time is within 64 cycles waits for it in ``Commit``."""
BUCKET_BITS = 5
"""A bucket of the timing wheel is 32 cycles."""

ROUND_BITS = 10
DEFICIT = signed(26)
"""Bytes that a flow may still send in its round: up to the largest weight times the quantum."""
RUN_NUMBER_BITS = 18

FORECAST_TIME_BITS = 18
DRAIN_BITS, DRAIN_FRACTION_BITS = 14, 8
PLENTY = 15
"""This many descriptors behind a flow's first, or more."""

ALARM = struct(valid=1, time=SHORT_TIME_BITS)
"""When a stage that is at rest will next need a cycle."""
PACE = struct(value=VALUE_BITS, is_gap=1)
"""The cost of a byte or else a gap, as it applies to a packet."""
RANK = struct(level=3, priority=range(PRIORITIES))
"""As a number, the greater goes first. ``rank.Level`` has the levels."""
ENTITLEMENT = struct(has_quantum=1, priority=range(PRIORITIES))
"""The part of a rank that decides shares of the line. The rest decides only delays."""
BEST = struct(valid=1, rank=RANK)
ROUNDS = data.ArrayLayout(ROUND_BITS, PRIORITIES)

FORECAST = struct(
    more=range(PLENTY + 1),  # descriptors behind the first that may follow it at once
    second=FORECAST_TIME_BITS,  # a run that starts this late has a second packet due
    drain=DRAIN_BITS + DRAIN_FRACTION_BITS,  # the lateness that each packet uses up
)
"""What a flow's last run says about the length of its next. It need not be right."""
TURN = struct(round=ROUND_BITS, is_weighted=1)
"""What the arbiter needs of a flow's ``SHARE``."""
SHARE = struct(deficit=DEFICIT, round=ROUND_BITS, was_capped=1)
"""A flow's place in the round robin. ``was_capped``: its last run had lost some of its rate."""


class Tier(enum.Enum, shape=2):
    """How far a flow may draw on a pool that is running short."""

    ORDINARY = 0
    SLOW = 1
    FAVOURED = 2


class Layouts:
    """Links that cannot stall carry their own ``valid``.

    A flow's ``start`` is the cycle before that in which its next packet may take the line.
    """

    def __init__(self, settings: PacerSettings) -> None:
        self.settings = settings
        self.flows = settings.table_depth
        # Each flow's list ends in an empty node, so that arrivals never touch its head.
        self.nodes = settings.table_depth + settings.pool_size
        # A bucket for each flow: then flows that fill the pacer together mostly wait within reach.
        self.bucket_index_bits = max(settings.flow_bits, 5)
        self.reach_bits = BUCKET_BITS + self.bucket_index_bits
        flow, node = settings.flow_bits, range(self.nodes)
        count = self.count_bits = settings.flow_cap.bit_length() + 1
        time_bits = TIME_BITS * settings.timed

        self.descriptor = struct(flow=flow, length=LENGTH_BITS, tag=settings.tag_bits)
        self.offer = struct(**self.descriptor.members, time=time_bits)
        self.frame = struct(
            wire_bytes=LENGTH_BITS + 1,
            is_padded=1,
            short_length=range(MIN_FRAME_BYTES),  # if it is
            tag=settings.tag_bits,
            time=time_bits,
        )
        self.node_write = struct(
            valid=1,
            address=node,
            next=node,
            frame=self.frame,
            flow=flow,
            is_admitted=1,  # else the node stays the empty tail
            is_alone=1,  # the flow's other descriptors have left
        )
        self.freed = struct(valid=1, node=node)
        self.pause = struct(valid=1, flow=flow, paused=1)
        self.flow_event = struct(valid=1, flow=flow)
        self.change = struct(valid=1, flow=flow, is_hold=1)

        # Each table has one writer. A flow holds a ticket while ``rung`` differs from ``retired``.
        self.arrivals = struct(count=count, paused=1, rung=1)
        self.departures = struct(count=count, retired=1)
        self.progress = struct(head=node, count=count, fraction=FINE_FRACTION_BITS)
        self.hold = struct(is_set=1, start=TIME_BITS)
        self.pace = struct(value=VALUE_BITS, mode=2)
        self.weight = range(MAX_WEIGHT + 1)

        self.parked = struct(flow=flow, start=SHORT_TIME_BITS)
        self.near_ticket = struct(flow=flow, start=TICKET_TIME_BITS, is_due=1)
        self.returned = struct(
            valid=1, is_due=1, is_near=1, is_mid=1, is_far=1, is_held=1, ticket=self.parked
        )
        self.wheel_request = struct(evicts=1, ticket=self.parked)
        self.ticket = struct(flow=flow, rank=RANK, is_recalled=1, forecast=FORECAST)
        self.rescale = struct(flow=flow, wait=WAIT_BITS, before=PACE, after=PACE)
        self.rescaled = struct(flow=flow, start=TIME_BITS, pace=PACE)

        self.slot = struct(
            valid=1, flow=flow, rank=RANK, first=1, last=1, is_probe=1, is_claimant=1
        )
        self.timing = struct(
            rank=RANK,
            first=1,
            last=1,
            is_barrier=1,  # the flow is empty, paused or held, or the slot a probe: nothing leaves
            is_spent=1,  # the packet before it used up the flow's quantum
            ends_quantum=1,  # this one does
            is_long=1,  # on the line
            runs_ahead=1,  # it may wait in the playout queue, behind a stalled output
            is_claimant=1,  # little else is let in, so sending it back would leave the line idle
            has_start=1,
            start=SHORT_TIME_BITS,
            credit=WAIT_BITS,
            shift=LATENESS,  # what a departure adds to the lateness of the next packet
            capped=LATENESS,  # that lateness, if the flow was later than its credit
            line_cycles=WAIT_BITS,  # whole, and at least 1
            line_debt=WAIT_BITS + FINE_FRACTION_BITS,  # the time on the line beyond one cycle
            release=TICKET_TIME_BITS * settings.timed,  # its own start, if the top bit is set
        )
        self.payload = struct(
            descriptor=self.descriptor,
            node=node,
            next=node,
            position=count,
            fraction=FINE_FRACTION_BITS,
            pace=PACE,
            deficit=DEFICIT,
            round=ROUND_BITS,
            drain=DRAIN_BITS + DRAIN_FRACTION_BITS,
            tier=Tier,
            is_weighted=1,
            goes_alone=1,  # its next run should be of one slot
            is_held=1,
        )
        self.view = struct(
            peeks=1,
            backlog=count,
            weight=self.weight,
            mode=2,
            paused=1,
            awaits_hold=1,
            pace=PACE,
            flow_start=SHORT_TIME_BITS,
        )
        self.run_end = struct(
            valid=1,
            flow=flow,
            is_due=1,  # its ticket returns, and could have gone on
            is_late=1,  # and by a good part of its credit
            claims=1,
            is_losing=1,
            is_fastest=1,
            entitlement=ENTITLEMENT,
        )
        self.outcome = struct(
            departed=1,
            closed=1,
            is_capped=1,  # a packet was there, and later than its credit
            is_late=1,  # by a good part of its credit
            is_fastest=1,  # of that level
            has_waited=1,  # for the line or the output
            is_barrier=1,
            may_begin_round=1,
            priority=range(PRIORITIES),
            lateness=LATENESS,
            payload=self.payload,
        )

    def write(self, entry: Any) -> data.StructLayout:
        """A write to a table of flows."""
        return struct(valid=1, flow=self.settings.flow_bits, entry=entry)
