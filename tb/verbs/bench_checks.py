"""Each check of a request alone, and the fence at every moment."""

import random

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from lightpace.defs.nic.verbs import Opcode, Permission
from tb.verbs.bench_interface import SENDS, TIMEOUT, inside, one_ring, post_some
from tb.verbs.bench_limits import RINGS, is_allowed
from tb.verbs.surroundings import TOP, Surroundings, verdict


async def regions_of_every_kind(host):
    """Four with each permission in one domain, and eight whose domain differs from it in a bit."""
    domain = random.getrandbits(8)
    kinds = [(domain, permissions) for permissions in (3, 3, 3, 3, 3, 0, 1, 2)]
    kinds += [(domain ^ 1 << bit, 3) for bit in range(8)]
    entries = random.sample(range(len(kinds)), len(kinds))
    return domain, [await host.register(n, *kind) for n, kind in zip(entries, kinds, strict=True)]


def accesses(regions, length_bits):
    """Good ones, and ones with a single fault."""
    most = (1 << length_bits) - 1
    yield from (inside(region, most) for region in regions)
    for bit in range(48):
        good = inside(region := regions[bit % 5], most)
        beyond = region.start + region.length - good["length"] + (1 << bit)
        yield good | {"address": (region.start - (1 << bit)) % TOP}
        yield good | {"address": beyond % TOP}
        if bit < length_bits:
            yield good | {"length": 1 << bit, "key": region.key ^ 1 << bit % 24}


@cocotb.test(**TIMEOUT)
async def a_peers_access_fails_for_any_one_fault(dut):
    host = await Surroundings().open(dut)
    await host.set_up_queue(0, 1)
    for connection in random.sample(range(16), 2):
        domain, regions = await regions_of_every_kind(host)
        await host.set_up_ring(connection, 1, 0, 0, domain)
        for access in accesses(regions, 33):
            status = verdict(host.regions, domain, Permission.REMOTE_WRITE, **access)
            assert await is_allowed(dut, connection, access) == (not status)


@cocotb.test(**TIMEOUT)
async def a_request_fails_for_any_one_fault(dut):
    host = await Surroundings().open(dut)
    await host.set_up_queue(queue := random.randrange(32), 11)
    domain, regions = await regions_of_every_kind(host)
    trials = [(n % 2, access) for n, access in enumerate(accesses(regions, 30))]
    for is_receive in range(2):
        changes = [inside(region) for region in regions]
        changes += [
            {"opcode": kind ^ 1 << bit} for kind in (1, random.choice(SENDS)) for bit in range(8)
        ]
        changes += [{"opcode": 1 << bit} for bit in range(8)]
        changes += [{"signaled": 1 << bit} for bit in range(8)]
        changes += [{"index": 1 << bit} for bit in range(is_receive, 16, 2)]
        changes += [{"length": 1 << bit} for bit in (30, 31)]
        trials += [(is_receive, inside(regions[0]) | change) for change in changes]
    while trials:
        host.rings.clear()
        for connection, is_receive in RINGS:
            if trial := next((each for each in trials if each[0] == is_receive), None):
                trials.remove(trial)
                ring = await host.set_up_ring(connection, is_receive, 1, queue, domain)
                host.post(ring, **trial[1])
                host.post(ring, opcode=Opcode.RECEIVE if is_receive else Opcode.SEND)
        for ring in host.rings.values():
            await host.ring_bell(ring)
        await host.settle()
    assert {name: await host.read(name) for name in host.counted} == host.counted


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(stall=[0, 0.8])
async def a_fence_at_any_moment_covers_what_was_decided_and_then_ends(dut, stall):
    host, ring = await one_ring(dut, queue_bits=9)
    rings = [ring, *[await host.set_up_ring(n, 0, 3, ring.queue) for n in range(8, 11)]]
    host.stall_memory(stall)
    for wait in range(-24, 16, 2 if stall else 1):
        host.is_completing = False
        for ring in rings:
            await post_some(host, ring, 4, 0)
        while any(ring.work for ring in rings):
            await ClockCycles(dut.clk, 10)
        decided = host.completed
        host.is_completing = wait >= 0
        if wait >= 0:
            await ClockCycles(dut.clk, wait + 1)
            decided = host.completed
        await host.write("fence", 1)
        await ClockCycles(dut.clk, max(-wait, 1))
        host.is_completing = True
        for _ in range(100):
            if not await host.read("fencing"):
                break
        assert not await host.read("fencing") and await host.read("completions") >= decided
        await host.settle()


@cocotb.test(**TIMEOUT)
async def a_fence_waits_for_the_last_of_any_number_of_payloads(dut):
    async def pulse(name, count):
        for level in (*[1] * count, 0):
            dut[f"transport_write_{name}"].value = level
            await RisingEdge(dut.clk)

    host = await Surroundings().open(dut)
    for count in (1, 2, 3, 5, 9, 17, 18, 19, 20, 21, 22, 33, 65, 129, 0xAA, 0xFF):
        await pulse("began", count)
        await host.write("fence", 1)
        await pulse("ended", count - 1)
        await ClockCycles(dut.clk, 50)
        assert await host.read("fencing")
        await pulse("began", 1)  # too late to count
        await pulse("ended", 1)
        await ClockCycles(dut.clk, 30)
        assert not await host.read("fencing")
        await pulse("ended", 1)
