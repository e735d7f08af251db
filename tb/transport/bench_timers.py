"""Every timer to the tick, at any length. Time stands still but for the bench's own leaps."""

import random

import cocotb

from lightpace.defs.swift.events import EventKind
from lightpace.defs.transport.settings import WAIT_BITS
from lightpace.defs.transport.wire import ECN_MARKED, NackCode
from lightpace.defs.transport.work import Status
from tb.lib.axil import on_host
from tb.transport.bench_receiver import Checked
from tb.transport.bench_sender import acknowledge, frames, numbers, outcomes, refuse, send
from tb.transport.surroundings import Surroundings

TIMEOUT = {"timeout_time": 2, "timeout_unit": "ms"}
LONGEST = (1 << WAIT_BITS) - 1
SRTT_BITS = 18
"""Of ticks, at the usual tick of congestion control."""


def of_bits(bits):
    return random.getrandbits(bits - 1) | 1 << bits - 1


class Stopped(Surroundings):
    """``tick`` is the time."""

    @classmethod
    async def start(cls, dut):
        self = await super().start(dut, probe=0)
        self.cycles_per_edge, self.rto = 0, LONGEST
        self._unused = random.sample(range(self.settings.connections), self.settings.connections)
        await self.settle(8)
        return self

    async def write(self, **registers):
        for name, value in registers.items():
            await on_host(self.driver.write, name, value)

    async def leap_to(self, tick):
        self.tick = tick
        await self.write(set_time=tick % 2**32)

    async def anew(self, **registers):
        """Opens another connection at any time, and forgets the last."""
        await self.write(**registers)
        await self.leap_to(random.getrandbits(32))
        await self.open(connection := self._unused.pop(), mtu=256)
        for seen in (self.frames, self.events, self.sent, self.received):
            seen.clear()
        return connection

    async def expect_after(self, ticks, count=1, seen=None):
        """So many frames, or items of ``seen``, come then and not a tick sooner."""
        seen = self.frames if seen is None else seen
        before = len(seen)
        await self.leap_to(self.tick + ticks - 1)
        await self.settle(90)
        assert len(seen) == before, f"it is early, {ticks - 1} ticks on"
        await self.leap_to(self.tick + 1)
        await self.until(lambda: len(seen) == before + count, 120 * count)


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(sizes=[(2, 5, 9, 13), (16, 18, 19, 20), (21, 21, 22, 26)])
async def timeouts_double_up_to_the_backoff_and_the_longest_wait(dut, sizes):
    bench = await Stopped.start(dut)
    for bits in sizes:
        first, bench.rto = of_bits(min(bits, WAIT_BITS)), of_bits(bits)
        backoff = random.randrange(1, 5) if bits > 2 else 15
        connection = await bench.anew(initial_rto=first, backoff=backoff, retry_limit=backoff + 2)
        send(bench, connection, 0)
        await frames(bench, 1)
        rto = min(max(first, bench.rto), LONGEST)
        waits = [min(rto << n, LONGEST + 1) for n in (0, *range(backoff + 1), backoff)]
        for wait in waits[:-1]:
            await bench.expect_after(wait)
        await bench.expect_after(waits[-1], seen=bench.sent)
        assert outcomes(bench) == [(0, Status.RETRY_LIMIT)]
        await on_host(bench.driver.close, connection)
        await bench.settle(100)


@cocotb.test(**TIMEOUT)
async def a_connection_survives_exactly_its_retry_limit(dut):
    bench = await Surroundings.start(dut, probe=0, retry_limit=0x8B, backoff=0, initial_rto=0)
    bench.rto, bench.cycles_per_edge = 1, 64
    await bench.open(1)
    send(bench, 1, 0, tag=7)
    await bench.until(lambda: bench.sent)
    timeouts = [event["flow"] for event in bench.events if event["kind"] == EventKind.TIMEOUT]
    assert outcomes(bench) == [(7, Status.RETRY_LIMIT)] and timeouts == [1] * 0x8B


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(sizes=[(3, 8, 12, 15), (17, 18, 19, 19)])
async def every_hole_is_resent_in_order_when_its_patience_ends(dut, sizes):
    bench = await Stopped.start(dut)
    window = bench.settings.window
    for bits in sizes:
        rtt, share, bench.srtt = of_bits(bits), of_bits(random.randint(7, 11)), of_bits(bits - 2)
        connection = await bench.anew(reorder_window=share)
        send(bench, connection, 256 * window)
        await frames(bench, window)
        await bench.leap_to(bench.tick + rtt)
        base = random.choice([0, 0, random.randrange(6)])
        bitmap = random.getrandbits(window - base) & ~1 | 1 << window - base - 1
        acknowledge(bench, connection, base, bitmap)
        await bench.settle(40)
        holes = [psn for psn in range(base, window) if not bitmap >> psn - base & 1]
        await bench.expect_after((bench.srtt * share >> 8) + 1, len(holes))
        await bench.settle(100)
        assert numbers(bench)[window:] == holes
        losses = [event for event in bench.events if event["kind"] == EventKind.SACK_LOSS]
        assert len(losses) == len(holes)
        acknowledge(bench, connection, window)
        await bench.until(lambda: bench.sent)


@cocotb.test(**TIMEOUT)
async def a_probe_waits_two_round_trips_and_an_ack_delay_or_its_floor(dut):
    bench = await Stopped.start(dut)
    for bits in (3, 6, 10, 14, 17, 18, 19, 19, 19):
        bench.srtt, delay = of_bits(min(bits, SRTT_BITS)), of_bits(bits)
        floor = random.getrandbits(bits + 2) | 1
        floor = floor if random.random() < 0.7 else 1 << random.randrange(bits)
        connection = await bench.anew(probe=min(floor, LONGEST - 1), ack_delay=delay)
        for count in (1, 2):
            await bench.leap_to(bench.tick + 1)
            send(bench, connection, 0)
            await frames(bench, count)
        acknowledge(bench, connection, 1, echo=0)
        await bench.settle(60)
        await bench.expect_after(max(2 * bench.srtt + delay, floor))
        acknowledge(bench, connection, 2)
        await bench.settle(60)
    assert await bench.counts("probes", "timeouts") == {"probes": 9, "timeouts": 0}


@cocotb.test(**TIMEOUT)
async def a_receiver_that_is_not_ready_gets_the_pause_that_it_asks_for(dut):
    bench = await Stopped.start(dut)
    connection = await bench.anew()
    send(bench, connection, 0)
    await frames(bench, 1)
    for exponent in (*range(1, WAIT_BITS + 2), 31):
        refuse(bench, connection, 0, NackCode.NOT_READY, rnr_timeout=exponent)
        await bench.settle(40)
        await bench.expect_after(min(2**exponent + 1, LONGEST))


@cocotb.test(**TIMEOUT)
async def a_delayed_ack_leaves_on_time_with_its_last_packets_echo(dut):
    bench = await Stopped.start(dut)
    for bits in (2, 7, 12, 16, 19, 20, 21, 21):
        delay, every = of_bits(bits), random.choice([3, 4, 9, 34, 0x44, 0x83])
        checked = Checked(bench, connection := await bench.anew(ack_delay=delay, ack_every=every))
        checked.model.policy = checked.model.policy._replace(ack_every=every, ack_delay=delay)
        checked.post(0, 0)
        await bench.settle(20)
        for number in range(every + 2):
            if number == every + 1:
                await frames(bench, 1)
                await bench.settle(40)
                await bench.leap_to(bench.tick + delay // 2)
            envelope = {
                "ttl": random.randrange(48, 65),
                "ecn": random.choice([2, *[ECN_MARKED] * 9]),
            }
            checked.push(number, b"", envelope=envelope)
        await bench.settle(60)
        stamps = [(bench.tick - delay // 2,) * 2, (bench.tick, bench.tick + delay - delay // 2)]
        await bench.expect_after(delay - delay // 2)
        replies = [*checked.replies, checked.model.acknowledge()]
        assert [frame.data for frame in bench.frames] == [
            bench.expected(kind, connection, **fields, t2=arrived, timestamp=left)
            for (kind, fields), (arrived, left) in zip(replies, stamps, strict=True)
        ]


@cocotb.test(**TIMEOUT)
async def buffers_fail_once_the_silence_is_longer_than_the_receive_timeout(dut):
    bench = await Stopped.start(dut)
    for bits in (2, 8, 13, 17, 20, 21, 21):
        timeout = random.choice([of_bits(bits), of_bits(bits), 1 << bits - 1])
        checked = Checked(bench, await bench.anew(receive_timeout=timeout))
        checked.post(0, 10)
        await bench.settle(30)
        await bench.leap_to(bench.tick + random.randrange(timeout))
        checked.push(0)
        await bench.settle(60)
        await bench.expect_after(timeout + 1, seen=bench.received)
        assert bench.received[0]["status"] == Status.PEER_LOST
