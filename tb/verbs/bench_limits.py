"""The host interface with its queues full, and in every row of its tables."""

import random

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from lightpace.defs.nic.verbs import (
    COMPLETION_QUEUES,
    MAX_RING_BITS,
    Doorbell,
    Flag,
    Permission,
    QueueOp,
    RingOp,
    Status,
)
from lightpace.hdl.nic.verbs.regions import Regions
from tb.lib.dut import reset
from tb.verbs.bench_interface import TIMEOUT, inside, one_ring, post_some, random_request
from tb.verbs.surroundings import CHANNELS, MAP, SETTINGS, Surroundings, somewhere

RINGS = [(connection, n) for connection in range(SETTINGS.connections) for n in range(2)]


async def busy_rings(host, each):
    """Every ring has so many good requests, which it has not yet been told of."""
    await host.set_up_queue(queue := random.randrange(COMPLETION_QUEUES), 10)
    for entry in range(4):
        await host.register(entry, 0, Permission.LOCAL_WRITE)
    for ring in [await host.set_up_ring(*place, 4, queue) for place in RINGS]:
        for _ in range(each):
            host.post(ring, **random_request(host, ring, 0) | {"signaled": 1})


def outages():
    """A channel of memory stands still and then moves, each for up to 300 cycles."""
    while True:
        yield from [True] * random.randrange(random.choice([10, 70, 300]))
        yield from [False] * random.randrange(random.choice([10, 70, 300]))


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(stalled=CHANNELS)
async def nothing_is_lost_while_one_channel_of_memory_stands_still(dut, stalled):
    """The others take all that they are offered, so every queue on the way fills."""
    host = await Surroundings().open(dut)
    await busy_rings(host, 14)
    for name in CHANNELS:
        host.channel(name).queue_occupancy_limit = -1
    host.channel(stalled).pause = True
    host.payloads.write_if.w_channel.queue_occupancy_limit = -1
    for ring in host.rings.values():
        await host.ring_bell(ring)
    await ClockCycles(dut.clk, 300)
    old, new = ({somewhere(): random.randbytes(8) for _ in range(300)} for _ in range(2))
    for address, data in old.items():
        host.memory.write(address, data)
    reads = [host.payloads.init_read(address, 8, arid=0) for address in old]
    writes = [host.payloads.init_write(*each, awid=0) for each in new.items()]
    await ClockCycles(dut.clk, 400)
    host.channel(stalled).set_pause_generator(outages())
    await ClockCycles(dut.clk, 2500)
    host.stall_memory(0)
    await host.settle()
    for event in (*reads, *writes):
        await event.wait()
    await ClockCycles(dut.clk, 100)
    assert [event.data.data for event in reads] == list(old.values())
    assert {address: host.memory.read(address, 8) for address in new} == new
    assert {name: await host.read(name) for name in host.counted} == host.counted


@cocotb.test(**TIMEOUT)
async def a_fence_waits_for_completions_that_are_stuck_behind_others(dut):
    host = await Surroundings().open(dut)
    await busy_rings(host, 4)
    host.is_completing = False
    for ring in (ring for ring in host.rings.values() if not ring.is_receive):
        await host.ring_bell(ring)
    await ClockCycles(dut.clk, 150)
    host.channel("aw").pause, host.is_completing = True, True
    await ClockCycles(dut.clk, 200)
    decided = host.completed
    await host.write("fence", 1)
    await ClockCycles(dut.clk, 100)
    host.channel("aw").set_pause_generator(iter(lambda: random.random() < 0.95, None))
    while await host.read("fencing"):
        pass
    assert await host.read("completions") >= decided > 20


@cocotb.test(**TIMEOUT)
async def work_that_the_transport_turns_away_is_flushed_in_its_turn(dut):
    host = await Surroundings().open(dut)
    await busy_rings(host, 7)
    for ring in host.rings.values():
        ring.closed_from = random.randrange(7)
        await host.ring_bell(ring)
    await ClockCycles(dut.clk, 900)
    for ring in host.rings.values():
        flushed = (Status.FLUSHED, ring.is_receive, 0, 0)
        ring.owed |= dict.fromkeys(range(ring.closed_from, 7), flushed)
        ring.work.clear()
    await host.settle()


@cocotb.test(**TIMEOUT)
async def a_ring_takes_as_many_requests_as_it_has_entries_and_no_more(dut):
    host = await Surroundings().open(dut)
    await host.set_up_queue(0, 6)
    for bits in range(MAX_RING_BITS + 1):
        for extra in (0, 1):
            fields = {"connection": bits, "is_receive": extra}
            await host.write("ring", **fields, op=RingOp.SET_UP, size=bits)
            await host.write("doorbell", kind=extra, number=bits, index=(1 << bits) + extra)
            await ClockCycles(dut.clk, 30)
            await host.write("ring", **fields, op=RingOp.QUERY)
            assert await host.read("ring_busy") == 1 - extra
    told = [(e["connection"], e["status"], e["flags"]) for e in host.unread(0)]
    flags = Flag.NO_REQUEST | Flag.RECEIVED
    assert told == [(n, Status.BAD_INDEX, flags) for n in range(MAX_RING_BITS + 1)]
    assert await host.read("requests") == 0, "none was started"


@cocotb.test(**TIMEOUT)
async def a_number_or_a_size_past_its_limit_is_refused(dut):
    host, ring = await one_ring(dut)
    past = [1 << bit for bit in range(12) if 1 << bit >= SETTINGS.connections]
    for number in past:
        await host.write("doorbell", number=ring.connection + number, index=1)
        await host.write("doorbell", kind=Doorbell.ARM, number=ring.queue + max(number, 32))
        await host.write("ring", connection=ring.connection + number, op=RingOp.STOP)
    await host.command(ring, RingOp.STOP, size=MAX_RING_BITS + 1)
    await post_some(host, ring, 2, 0)
    await host.settle()
    counted = [await host.read(name) for name in ("bad_doorbells", "bad_commands", "interrupts")]
    assert counted == [2 * len(past), len(past) + 1, 0]


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(repeat=range(3))
async def each_queue_has_its_own_interrupt_which_only_a_one_in_its_lane_clears(dut, repeat):
    host, raised = await Surroundings().open(dut), 0
    for number, place in zip(random.sample(range(32), COMPLETION_QUEUES), RINGS, strict=True):
        await host.set_up_queue(number, 2)
        await host.poll(number, Doorbell.ARM)
        await post_some(host, await host.set_up_ring(*place, 1, number), 1, 70)
        raised |= 1 << number
        assert await host.read("interrupts") == raised
    while raised:
        assert dut.irq.value
        word, lanes = random.getrandbits(32) & random.getrandbits(32), random.getrandbits(4)
        await host.bus.write(MAP["interrupts"].offset, word, lanes)
        raised &= ~(word & sum(0xFF << 8 * lane for lane in range(4) if lanes >> lane & 1))
        assert await host.read("interrupts") == raised
    assert not dut.irq.value and await host.read("interrupts_raised") == COMPLETION_QUEUES


@cocotb.test(**TIMEOUT)
async def a_queue_that_is_stopped_or_set_up_again_is_not_armed(dut):
    host, ring = await one_ring(dut)
    for op in (QueueOp.SET_UP, QueueOp.STOP):
        await host.write("queue", number=ring.queue, op=QueueOp.MODERATE, count=9, delay=200)
        await host.poll(ring.queue, Doorbell.ARM)
        await post_some(host, ring, 1)
        if op == QueueOp.SET_UP:
            await host.set_up_queue(ring.queue, 4)
        else:
            await host.write("queue", number=ring.queue, op=op)
        await post_some(host, ring, 1, 250)
        assert not dut.irq.value


async def is_allowed(dut, connection, access):
    for name, value in (access | {"connection": connection}).items():
        dut[f"transport_access_{name}"].value = value
    await ClockCycles(dut.clk, Regions.LATENCY + 1)
    return dut.transport_is_allowed.value


@cocotb.test(**TIMEOUT)
async def a_reset_ends_every_ring_queue_and_region(dut):
    host = await Surroundings().open(dut)
    regions = [await host.register(entry, 0, 3) for entry in range(SETTINGS.regions)]
    for number, place in enumerate(RINGS):
        await host.set_up_queue(number, 3)
        await host.write("ring", connection=place[0], is_receive=place[1], op=RingOp.SET_UP, size=3)
        await host.write("doorbell", kind=place[1], number=place[0], index=5)
    assert await is_allowed(dut, 15, inside(regions[-1])) and await host.read("in_use")
    await reset(dut)
    await ClockCycles(dut.clk, Regions.LATENCY)
    for _ in range(2 * SETTINGS.regions):
        await RisingEdge(dut.clk)
        assert not dut.transport_is_allowed.value
    assert not await host.read("in_use")
    for number, (connection, is_receive) in enumerate(RINGS):
        await host.write("ring", connection=connection, is_receive=is_receive, op=RingOp.QUERY)
        assert not await host.read("ring_busy")
        await host.write("doorbell", kind=is_receive, number=connection, index=0)
        await host.write("doorbell", kind=Doorbell.CONSUMED, number=number, index=0)
    assert await host.read("bad_doorbells") == 2 * len(RINGS)
    assert await host.read("lost_completions") == 0

    region = await host.register(0, 0, 3)
    for connection in range(SETTINGS.connections):
        assert not await is_allowed(dut, connection, inside(region)), "it has no domain"
    await host.write("ring", connection=0, op=RingOp.SET_UP)
    assert await is_allowed(dut, 0, inside(region))
    for old in regions[1:]:
        for access in (inside(old), {"key": old.key % SETTINGS.regions, "address": 0, "length": 1}):
            assert not await is_allowed(dut, 0, access)


@cocotb.test(**TIMEOUT)
async def an_access_is_granted_all_the_while_that_other_entries_change(dut):
    async def stays_allowed():
        while True:
            await RisingEdge(dut.clk)
            assert dut.transport_is_allowed.value

    host = await Surroundings().open(dut)
    first = random.getrandbits(4)
    for entry in (first, first ^ 15):
        connection, domain = entry ^ 5, random.getrandbits(8)
        region = await host.register(entry, domain, Permission.REMOTE_WRITE)
        await host.write("ring", connection=connection, op=RingOp.SET_UP, domain=domain)
        await is_allowed(dut, connection, inside(region))
        watcher = cocotb.start_soon(stays_allowed())
        for flips in range(1, 16):
            await host.register(entry ^ flips, domain ^ 1, 3)
            await host.write("ring", connection=connection ^ flips, op=RingOp.SET_UP)
        watcher.cancel()


@cocotb.test(**TIMEOUT)
async def a_command_reads_back_as_it_was_written_lane_by_lane(dut):
    host = await Surroundings().open(dut)
    await ClockCycles(dut.clk, 40)
    for register in (MAP[name] for name in ("doorbell", "ring", "region", "queue")):
        for _ in range(8):
            await host.write(register.name, value := random.getrandbits(register.width))
            if register.words == 1:
                lane, word = random.randrange(4), random.getrandbits(register.width)
                await host.bus.write(register.offset, word, lanes=1 << lane)
                value ^= (value ^ word) & 0xFF << 8 * lane
            words = [await host.bus.read(register.offset + 4 * n) for n in range(register.words)]
            assert sum(word << 32 * n for n, word in enumerate(words)) == value
