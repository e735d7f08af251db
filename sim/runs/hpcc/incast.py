"""Endless flows into one port, packet by packet, under a rule that reads the port's telemetry."""

import heapq
import random
from collections import deque
from typing import NamedTuple

import numpy as np

from ....defs.hpcc.settings import HpccSettings
from ....defs.hpcc.telemetry import with_hop
from ....defs.link.settings import EgressSettings
from ....defs.swift.events import ONE_PACKET, Event, EventKind
from ....defs.swift.settings import SwiftSettings
from ...models.hpcc import integer
from ...models.link.buffer import next_utilisation
from ..swift.compare import ModelTable

_SEND, _ARRIVE, _START, _ACK, _WINDOW = range(5)
_START_SPREAD_S = 1e-6


class Outcome(NamedTuple):
    """Of the second half of the run. The queue is what each frame finds waiting as it arrives."""

    utilisation: float
    p99_queue_bdp: float
    jain: float
    events: list[tuple[int, ...]]
    responses: list[tuple[int, ...]]


class Incast:
    """Every flow starts with a whole path's window. The port is lossless and never pauses."""

    def __init__(self, hpcc: HpccSettings, swift: SwiftSettings, flows: int, seed: int) -> None:
        self.hpcc, self.swift = hpcc, swift
        self.rule = ModelTable(integer, hpcc.params(swift))
        self.packet_s = hpcc.packet * 8 / hpcc.rate
        self.way_s = max(hpcc.base_rtt - self.packet_s, 0.0) / 4
        meter = EgressSettings()
        self.window_s = meter.window * meter.rate / meter.clock / hpcc.rate
        self.window_bytes, self.scale = self.window_s * hpcc.rate / 8, meter.utilisation_scale
        self.agenda: list[tuple[float, int, int, tuple[float, ...]]] = [(0.0, _WINDOW, 0, ())]
        self.unanswered, self.sent_at = [0] * flows, [-1.0] * flows
        self.window, self.gap_s = [0] * flows, [0.0] * flows
        self.queue: deque[tuple[int, float]] = deque()
        self.is_busy, self.busy_until, self.busy_s, self.counted_s = False, 0.0, 0.0, 0.0
        self.utilisation = 0
        self.arrivals: list[tuple[float, int]] = []
        self.starts: list[tuple[float, int]] = []
        self.events: list[tuple[int, ...]] = []
        self.responses: list[tuple[int, ...]] = []
        rng = random.Random(seed)
        for flow in range(flows):
            self._update(flow, Event(EventKind.OPEN, *[0] * 9))
            self._at(rng.uniform(0, _START_SPREAD_S), _SEND, flow)

    def run(self, seconds: float) -> Outcome:
        handlers = (self._send, self._arrive, self._start, self._acknowledge, self._end_window)
        while self.agenda[0][0] < seconds:
            now, kind, flow, details = heapq.heappop(self.agenda)
            handlers[kind](now, flow, *details)
        waiting = [count for time, count in self.arrivals if time >= seconds / 2]
        served = [flow for time, flow in self.starts if time >= seconds / 2]
        shares = np.bincount(served, minlength=len(self.window)).astype(float)
        return Outcome(
            utilisation=len(served) * self.packet_s / (seconds / 2),
            p99_queue_bdp=float(np.percentile(waiting, 99))
            * self.hpcc.packet
            / self.hpcc.bdp_bytes,
            jain=float(shares.sum() ** 2 / (len(shares) * (shares**2).sum())),
            events=self.events,
            responses=self.responses,
        )

    def _at(self, time: float, kind: int, flow: int = 0, *details: float) -> None:
        heapq.heappush(self.agenda, (time, kind, flow, details))

    def _update(self, flow: int, event: Event) -> None:
        response = self.rule.respond(flow, event)
        self.events.append((flow, *event))
        self.responses.append((flow, *response))
        self.window[flow] = -(-response.cwnd // ONE_PACKET)
        self.gap_s[flow] = max(response.gap / self.swift.clock, self.packet_s)

    def _send(self, now: float, flow: int, *_: float) -> None:
        if self.unanswered[flow] < self.window[flow] and now >= self._due(flow):
            self.unanswered[flow] += 1
            self.sent_at[flow] = now
            self._at(now + self.way_s, _ARRIVE, flow, now)
            self._at(self._due(flow), _SEND, flow)

    def _due(self, flow: int) -> float:
        return self.sent_at[flow] + self.gap_s[flow]

    def _arrive(self, now: float, flow: int, *sent_at: float) -> None:
        self.arrivals.append((now, len(self.queue)))
        self.queue.append((flow, sent_at[0]))
        if not self.is_busy:
            self._start(now)

    def _start(self, now: float, *_: float) -> None:
        self.is_busy = bool(self.queue)
        if self.queue:
            flow, sent_at = self.queue.popleft()
            self.starts.append((now, flow))
            self.busy_until, self.busy_s = now + self.packet_s, self.busy_s + self.packet_s
            own_share = min((now - sent_at - self.way_s) / self.packet_s, 1.0)  # it cuts through
            depth = round((len(self.queue) + own_share) * self.hpcc.packet)
            telemetry = with_hop(0, depth, self.utilisation)
            received_at = self.busy_until + self.way_s
            self._at(self.busy_until, _START)
            self._at(received_at + 2 * self.way_s, _ACK, flow, sent_at, received_at, telemetry)

    def _acknowledge(self, now: float, flow: int, *details: float) -> None:
        t1, t2, t4 = (self.swift.timestamp(time) for time in (*details[:2], now))
        self.unanswered[flow] -= 1
        self._update(flow, Event(EventKind.ACK, t1, t2, t2, t4, 1, 1, 0, 0, int(details[2])))
        self._at(max(now, self._due(flow)), _SEND, flow)

    def _end_window(self, now: float, *_: float) -> None:
        busy_s = self.busy_s - max(self.busy_until - now, 0.0)
        sent_bytes = round((busy_s - self.counted_s) / self.window_s * self.window_bytes)
        self.utilisation = next_utilisation(self.utilisation, sent_bytes, self.scale)
        self.counted_s = busy_s
        self._at(now + self.window_s, _WINDOW)
