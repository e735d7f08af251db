"""Senders that always have data, and the one link that they share. Times are clock cycles."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from lightpace.defs.swift.events import ONE_PACKET, TIME_MASK, Event, EventKind

BASE_RTT_CYCLES = 200
RECEIVER_CYCLES = 20
RECEIVER_CLOCK_OFFSET = 123_456_789


@dataclass(frozen=True)
class Outcome:
    utilisation: float
    jain: float
    mean_rtt_cycles: float


class Incast:
    """Windows gate what is handed to the pacer; what leaves the pacer queues for the link."""

    def __init__(self, flows, cycles_a_packet):
        self.cycles_a_packet = cycles_a_packet
        self.unanswered = [0] * flows
        self._link_free_at = 0
        self._returning = deque()
        self._acks = []

    def released_by(self, flow, cwnd, answers_ack):
        """How many more packets a response lets the flow hand to the pacer."""
        self.unanswered[flow] -= answers_ack
        released = max(max(cwnd // ONE_PACKET, 1) - self.unanswered[flow], 0)
        self.unanswered[flow] += released
        return released

    def depart(self, flow, now):
        self._link_free_at = max(self._link_free_at, now) + self.cycles_a_packet
        self._returning.append((self._link_free_at + BASE_RTT_CYCLES + RECEIVER_CYCLES, flow, now))

    def ack_due(self, now):
        """The flow and event of the ACK that arrives by ``now``, if any."""
        if not self._returning or self._returning[0][0] > now:
            return None
        _, flow, sent = self._returning.popleft()
        self._acks.append((now, flow, now - sent))
        t3 = now - BASE_RTT_CYCLES // 2 + RECEIVER_CLOCK_OFFSET
        stamps = (time & TIME_MASK for time in (sent, t3 - RECEIVER_CYCLES, t3, now))
        return flow, Event(EventKind.ACK, *stamps, 1, 1, 0, 0, 0)

    def outcome(self, start, end):
        times, flows, rtts = np.array(self._acks).T
        counted = (start <= times) & (times < end)
        shares = np.bincount(flows[counted], minlength=len(self.unanswered))
        return Outcome(
            utilisation=int(shares.sum()) * self.cycles_a_packet / (end - start),
            jain=float(shares.sum() ** 2 / (len(shares) * (shares**2).sum())),
            mean_rtt_cycles=float(rtts[counted].mean()),
        )
