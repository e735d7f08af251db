"""The host interface alone, against a model of its checks and of each ring's completions."""

import itertools
import random

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from lightpace.defs.nic.verbs import Doorbell, Flag, Opcode, Permission, QueueOp, RingOp, Status
from lightpace.hdl.nic.verbs.regions import Regions
from tb.lib.dut import wait_until
from tb.verbs.surroundings import SETTINGS, TOP, Surroundings, somewhere, verdict

TIMEOUT = {"timeout_time": 400, "timeout_unit": "us"}
SENDS = [opcode for opcode in Opcode if opcode != Opcode.RECEIVE]


def inside(region, most=(1 << 30) - 1):
    """Often at one of its ends."""
    length = random.choice(
        [1, min(most, region.length), random.randint(1, min(most, region.length))]
    )
    spare = region.length - length
    address = region.start + random.choice([0, spare, random.randint(0, spare)])
    return {"key": region.key, "address": address, "length": length}


def just_outside(region, access):
    return random.choice(
        [
            {"key": region.key ^ 1 << random.randrange(24)},
            {"address": (region.start - 1) % TOP},
            {"address": (region.start + region.length - access["length"] + 1) % TOP},
            {"address": TOP - 1},
        ]
    )


def random_request(host, ring, bad_chance):
    domain = host.domains[ring.connection]
    usable = [r for r in host.regions.values() if r.domain == domain and r.permissions & 1]
    request = inside(region := random.choice(usable))
    request |= {
        name: random.getrandbits(bits) for name, bits in (("immediate", 32), ("reserved", 16))
    }
    request |= {"remote_key": random.getrandbits(24), "remote_address": random.getrandbits(48)}
    request["signaled"] = random.choice([0, random.getrandbits(8)])
    request["opcode"] = Opcode.RECEIVE if ring.is_receive else random.choice(SENDS)
    spoilt = [
        just_outside(region, request),
        inside(random.choice(list(host.regions.values()))),
        {"opcode": random.choice([0, 1, 4, random.getrandbits(8)])},
        {"index": ring.posted ^ 1 << random.randrange(16)},
        {"length": random.choice([1 << 30, 1 << 31])},
        {"length": 0, "key": 0},
    ]
    return request | (random.choice(spoilt) if random.random() < bad_chance else {})


async def lay_out(host, queue_bits=8):
    domains = random.sample(range(256), 4)
    for entry in range(SETTINGS.regions):
        await host.register(entry, domains[entry % 4], (entry // 4 + 1) % 4)
    queues = random.sample(range(32), 6)
    for number in queues:
        await host.set_up_queue(number, queue_bits + random.randrange(7))
    for connection in range(SETTINGS.connections):
        domain = random.choice(domains)
        for is_receive in range(2):
            bits = random.choice([0, 1, 3, 3, random.randrange(15)])
            await host.set_up_ring(connection, is_receive, bits, random.choice(queues), domain)


async def move_payloads(host):
    while True:
        address = somewhere() + random.randrange(64)
        data = random.randbytes(random.randint(1, random.choice([64, 64, 500, 4096])))
        await host.payloads.write(address, data, awid=0)
        assert (await host.payloads.read(address, len(data), arid=0)).data == data
        host.counted["payloads"] += 1


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(stall=[0, 0.2, 0.5, 0.7])
async def every_request_completes_as_the_model_says_beside_payloads(dut, stall):
    host = await Surroundings().open(dut)
    await lay_out(host)
    host.stall_memory(stall)
    mover = cocotb.start_soon(move_payloads(host))
    for _ in range(2):
        for ring in host.rings.values():
            for _ in range(random.randint(1, min(8, 1 << ring.bits))):
                host.post(ring, **random_request(host, ring, 0.15))
            await host.ring_bell(ring)
        await host.settle()
    mover.cancel()
    assert host.counted.pop("payloads") and host.counted["bad_requests"]
    assert {name: await host.read(name) for name in host.counted} == host.counted


@cocotb.test(**TIMEOUT)
async def a_peers_access_is_allowed_only_inside_a_region_that_grants_it(dut):
    host = await Surroundings().open(dut)
    await lay_out(host)
    known, answers = list(host.regions.values()), []
    await host.write("region", key=host.regions.pop(5).key)
    await ClockCycles(dut.clk, 4)
    for _ in range(800):
        connection = random.randrange(SETTINGS.connections)
        domain = host.domains[connection]
        region = random.choice([r for r in known if r.domain == domain or random.random() < 0.1])
        access = inside(region, (1 << 33) - 1)
        access |= random.choice([{}, {}, {"length": 0}, just_outside(region, access)])
        for name, value in (access | {"connection": connection}).items():
            dut[f"transport_access_{name}"].value = value
        answers.append(not verdict(host.regions, domain, Permission.REMOTE_WRITE, **access))
        await RisingEdge(dut.clk)
        if len(answers) > Regions.LATENCY:
            assert dut.transport_is_allowed.value == answers[-1 - Regions.LATENCY]
    assert 100 < sum(answers) < 700


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(stall=[0, 0.5])
async def commands_and_long_requests_come_through_a_crowd(dut, stall):
    host = await Surroundings().open(dut)
    await host.set_up_queue(queue := random.randrange(32), 10)
    regions = [await host.register(entry, 0, 3) for entry in range(SETTINGS.regions)]
    host.stall_memory(stall)
    for taker in host.takers:
        taker.chance = 0
    for connection in range(SETTINGS.connections):
        for ring in [await host.set_up_ring(connection, n, 4, queue) for n in range(2)]:
            for _ in range(12):
                host.post(ring, **random_request(host, ring, 0) | inside(random.choice(regions)))
            await host.ring_bell(ring)
        for taker in host.takers:
            taker.chance = 0.8 * (connection >= 5)  # by then every queue inside is full
    await host.settle()
    assert {name: await host.read(name) for name in host.counted} == host.counted


async def one_ring(dut, *, ring_bits=3, queue_bits=4):
    host, queue = await Surroundings().open(dut), random.randrange(32)
    await host.set_up_queue(queue, queue_bits)
    return host, await host.set_up_ring(random.randrange(8), 0, ring_bits, queue)


async def post_some(host, ring, count, cycles=120):
    for _ in range(count):
        host.post(ring)
    await host.ring_bell(ring)
    await ClockCycles(host.dut.clk, cycles)


@cocotb.test(**TIMEOUT)
async def rings_and_queues_smaller_than_a_bus_word_go_round(dut):
    host, ring = await one_ring(dut, ring_bits=0, queue_bits=1)
    for _ in range(5):
        await post_some(host, ring, 1, 0)
        await host.settle()


@cocotb.test(**TIMEOUT)
async def indices_pass_a_thousand_and_a_large_count_interrupts_exactly(dut):
    host, ring = await one_ring(dut, ring_bits=10, queue_bits=10)
    for count, delay in ((0x155, 0x555555), (0x2AA, 0xAAAAAA), (0x33, 0xFFFFFF)):
        await host.write("queue", number=ring.queue, op=QueueOp.MODERATE, count=count, delay=delay)
        await host.poll(ring.queue, Doorbell.ARM)
        for more, raises in ((count - 1, False), (1, True)):
            await post_some(host, ring, more, 0)
            await wait_until(dut, lambda: not (ring.work or ring.held), 40_000, stride=20)
            await ClockCycles(dut.clk, 120)
            assert dut.irq.value == raises
        await host.write("interrupts", 1 << ring.queue)
        await host.settle()


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(index=[11, 1])
async def an_impossible_index_is_reported_once_and_later_work_is_flushed(dut, index):
    host, ring = await one_ring(dut)
    await post_some(host, ring, 2)
    await host.settle()
    for _ in range(2):
        await host.ring_bell(ring, index)
    await post_some(host, ring, 1)
    told = [(entry["status"], entry["flags"]) for entry in await host.poll(ring.queue)]
    assert told == [(Status.BAD_INDEX, Flag.NO_REQUEST), (Status.FLUSHED, 0)]

    absent = [(Doorbell.SEND, 4095), (Doorbell.RECEIVE, 15), (Doorbell.ARM, 32)]
    for kind, number in (*absent, (Doorbell.CONSUMED, ring.queue), (Doorbell.ARM, ring.queue ^ 1)):
        await host.write("doorbell", kind=kind, number=number, index=0xFFFF)
    await host.write("ring", connection=4095, op=RingOp.SET_UP)
    await host.write("queue", size=15)
    assert [await host.read(name) for name in ("bad_doorbells", "bad_commands")] == [7, 2]


@cocotb.test(**TIMEOUT)
async def a_stopped_ring_is_busy_until_the_transport_has_let_go(dut):
    host, ring = await one_ring(dut)
    host.is_completing = False
    await post_some(host, ring, 7)
    await host.command(ring, RingOp.SET_UP)
    await host.command(ring, RingOp.STOP)
    assert await host.read("ring_busy") and await host.read("bad_commands") == 1
    assert len(ring.held) == SETTINGS.messages and not host.unread(ring.queue)
    while ring.work:
        ring.owed[ring.work.pop()[0]] = (Status.FLUSHED, 0, 0, 0)
    host.is_completing = True
    await host.settle()
    await host.command(ring, RingOp.QUERY)
    assert not await host.read("ring_busy")


@cocotb.test(**TIMEOUT)
async def a_full_queue_says_so_and_overwrites_nothing(dut):
    host, ring = await one_ring(dut, queue_bits=2)
    await post_some(host, ring, 6, 200)
    found = host.unread(ring.queue)
    assert [entry["index"] for entry in found[:3]] == [0, 1, 2]
    assert (found[3]["status"], found[3]["flags"]) == (Status.OVERRUN, Flag.NO_REQUEST)
    await host.write("queue", number=ring.queue, op=QueueOp.STOP)
    await post_some(host, ring, 1)
    assert await host.read("lost_completions") == 4 and host.unread(ring.queue) == found


@cocotb.test(**TIMEOUT)
async def memory_that_fails_gives_an_error_or_a_count(dut):
    async def fail(*_):
        raise OSError

    host, ring = await one_ring(dut)
    host.memory.read_if._read = fail
    await post_some(host, ring, 2)
    told = [entry["status"] for entry in await host.poll(ring.queue)]
    assert told == [Status.RING_ERROR, Status.FLUSHED]
    host.memory.write_if._write = fail
    await post_some(host, ring, 1)
    assert await host.read("lost_completions") == 1
    assert (await host.payloads.write(0, bytes(64), awid=0)).resp
    assert (await host.payloads.read(0, 64, arid=0)).resp


@cocotb.test(**TIMEOUT)
async def an_armed_queue_interrupts_once_by_count_or_by_time(dut):
    async def is_raised():
        level, bits = dut.irq.value, await host.read("interrupts")
        assert bits == int(level) << ring.queue
        await host.write("interrupts", bits)
        return bool(bits)

    host, ring = await one_ring(dut)
    await host.write("queue", number=ring.queue, op=QueueOp.MODERATE, count=3, delay=500)
    await post_some(host, ring, 3)
    assert not await is_raised(), "it is not armed"
    await host.poll(ring.queue, Doorbell.ARM)
    for count, raises in ((2, False), (1, True), (3, False)):
        await post_some(host, ring, count)
        assert await is_raised() == raises
    await host.poll(ring.queue, Doorbell.ARM)
    await post_some(host, ring, 1, 0)
    await wait_until(dut, lambda: host.unread(ring.queue), 200, stride=1)
    await ClockCycles(dut.clk, 490)
    assert not dut.irq.value
    await ClockCycles(dut.clk, 40)
    assert await is_raised() and await host.read("interrupts_raised") == 2


@cocotb.test(**TIMEOUT)
async def a_fence_waits_for_payloads_and_for_completions(dut):
    async def pulse(name):
        for level in (1, 0):
            dut[f"transport_write_{name}"].value = level
            await RisingEdge(dut.clk)

    async def still_waits():
        await ClockCycles(dut.clk, 80)
        return await host.read("fencing")

    host, ring = await one_ring(dut)
    for _ in range(2):
        await pulse("began")
    await host.write("fence", 1)
    for _ in range(2):
        assert await still_waits()
        await pulse("ended")
    assert not await still_waits()
    host.channel("b").pause = True
    await post_some(host, ring, 2)
    await host.write("fence", 1)
    assert await still_waits()
    host.channel("b").pause = False
    assert not await still_waits()


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(count=[21, 42, 85])
async def a_fence_waits_for_the_last_of_many_answers(dut, count):
    def only(answers):
        return itertools.chain([False, True, True, True] * answers, itertools.repeat(True))

    host, ring = await one_ring(dut, ring_bits=7, queue_bits=7)
    answers = host.channel("b")
    answers.pause, answers.queue_occupancy_limit = True, -1
    await post_some(host, ring, count, 20 * count)
    await host.write("fence", 1)
    await ClockCycles(dut.clk, 80)
    answers.set_pause_generator(only(count - 1))
    await ClockCycles(dut.clk, 4 * count + 80)
    assert [await host.read(name) for name in ("completions", "fencing")] == [count - 1, 1]
    answers.set_pause_generator(only(2))
    await ClockCycles(dut.clk, 40)
    assert not await host.read("fencing")
