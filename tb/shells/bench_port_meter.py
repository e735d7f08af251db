"""The line that the scheduler gives its pacer, against the rules of corundum-scheduler.md."""

import math
import random
from collections import deque

import cocotb

from lightpace.defs.corundum import LINE_BPS
from lightpace.defs.ethernet import wire_bytes
from lightpace.defs.pacer.cost import FINE_FRACTION_BITS
from lightpace.sim.rigs.corundum.engine import TransmitEngine
from tb.lib.dut import note_error, wait_until
from tb.shells.bench_scheduler import BPS
from tb.shells.played_pacer import PlayedInterface

TIMEOUT = {"timeout_time": 1500, "timeout_unit": "us"}
LEAST_COST, MOST_COST = BPS / LINE_BPS, BPS / 500e6
LONGEST_SPAN, LONG_PAUSE = (1 << 18) - 1, 270_000
SETTLING_CYCLES = 12
"""Frames end at least so far apart here, so that each one's effect shows alone."""


class IdealMeter:
    """In real numbers. A cost is in cycles a byte."""

    def __init__(self):
        self.cost, self.least_trip, self.full_frames, self.longest = LEAST_COST, math.inf, 0, 0
        self.states = set()

    def line_cost(self, size, gap, round_trip):
        gap, round_trip = min(gap, LONGEST_SPAN), min(round_trip, LONGEST_SPAN)
        self.longest, self.least_trip = max(self.longest, size), min(self.least_trip, round_trip)
        waited = round_trip - gap
        was_queued = waited > 1.25 * self.least_trip
        is_congested = was_queued and self.full_frames > 0
        self.full_frames -= 1
        due = size * self.cost
        if is_congested or gap < due:
            self.cost += (min(gap, 2 * due + 256) - due) / 32768
            self.cost = min(max(self.cost, LEAST_COST), MOST_COST)
        state = "drain" if waited > 8 * self.least_trip else "press" if is_congested else "probe"
        self.states.add(state)
        line = self.cost * {"drain": 1 + 1 / 32, "press": 1 - 1 / 64, "probe": 1 - 1 / 8}[state]
        return max(line, LEAST_COST) if was_queued else line


class Metered(PlayedInterface):
    """Queue 0 is backlogged with ``lengths``, and has a turn every ``spacing`` cycles."""

    def __init__(self, dut, port, lengths, fetch):
        super().__init__(dut)
        self.engine = TransmitEngine(port / BPS, fetch=fetch, complete=20)
        self.ideal, self.lengths, self.spacing = IdealMeter(), lengths, 8
        self._asked_at, self._checks = {}, deque()
        self._turn_at = self._ended_at = self.frames = 0

    async def send(self, frames):
        self.doorbells.append(0)
        frames += self.frames
        while (before := self.frames) < frames:
            await wait_until(self.dut, lambda: self.frames > before, LONG_PAUSE + 9999, stride=10)

    def each_cycle(self):
        engine, now = self.engine, self.now
        if self.stalled_cycles > 2:
            self.ideal.full_frames = 64
        if self.queued[0] and now >= self._turn_at and not self.outputs["m_departure"]:
            self.give_back("m_departure", 0)
            self._turn_at = now + self.spacing
        while self.requests:
            engine.queues[0].append(random.choice(self.lengths))
            engine.request(now, *(request := self.requests.pop()))
            self._asked_at[request[1]] = now
        if status := engine.status(now + 1):
            self.statuses.append((status.tag, status.length))
            times = (now + 1 - self._ended_at, now + 1 - self._asked_at[status.tag])
            self._checks.append((now + SETTLING_CYCLES, wire_bytes(status.length), *times))
            self._ended_at = now + 1
        self.takes_requests = engine.is_ready(now + 1)
        if self._checks and self._checks[0][0] == now + SETTLING_CYCLES - 5:
            self._expected = self.ideal.line_cost(*self._checks[0][1:])
        if self._checks and self._checks[0][0] == now:
            self._checks.popleft()
            self._compare()

    def _compare(self):
        self.frames += 1
        cost = int(self.dut.pacer_port_cost.value) / (1 << FINE_FRACTION_BITS)
        note_error(100 * (cost / self._expected - 1), "% of a rate")
        rounding = 2**-8 / wire_bytes(min(self.lengths)) + 2**-26
        assert abs(cost - self._expected) <= rounding, f"frame {self.frames}"
        assert self.dut.pacer_longest_bytes.value == self.ideal.longest

    def port_error(self):
        return abs(self.ideal.cost * self.engine.port_bytes_per_cycle - 1)


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(
    (
        ("port", "lengths", "fetch", "state"),
        [
            (100e9, [1000, 1514], 200, "press"),
            (25e9, range(200, 1515), 330, "press"),
            (40e9, [1514, 4000, 9014], 100, "drain"),
            (10e9, [14, 59, 61, 300], 60, "drain"),
        ],
    )
)
async def the_line_follows_a_port_that_keeps_the_engine_full(dut, port, lengths, fetch, state):
    card = await Metered(dut, port, lengths, fetch).open()
    await card.send(180)
    assert state in card.ideal.states
    card.engine.port_bytes_per_cycle *= 0.7
    await card.send(90)


@cocotb.test(**TIMEOUT)
async def a_pause_counts_for_little_and_a_slow_host_for_nothing(dut):
    card = await Metered(dut, 50e9, [1514], 250).open()
    await card.send(150)
    assert card.port_error() < 0.01
    for cycles in (150, 310, 330, 5000):
        card.engine.pause(card.now, cycles)
        await card.send(70)
    assert card.port_error() < 0.1
    card.spacing = 110
    await card.send(110)
    cost = card.ideal.cost
    card.engine.pause(card.now, 1500)  # frames queue, but do not fill the engine
    await card.send(50)
    assert card.ideal.cost <= cost and "probe" in card.ideal.states


@cocotb.test(**TIMEOUT)
async def frames_of_any_length_are_timed_and_a_very_long_pause_is_no_short_one(dut):
    card = await Metered(dut, 90e9, [1 << bit for bit in range(10, 16)] + [65535], 300).open()
    await card.send(60)
    card.lengths = [1514]
    card.engine.pause(card.now, LONG_PAUSE - random.randrange(5000))
    await card.send(80)
    assert card.ideal.longest > 1 << 15
