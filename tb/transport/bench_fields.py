"""Every field at any value: addresses, sizes, and all that an answer carries."""

import dataclasses
import ipaddress
import random

import cocotb
from cocotb.triggers import ClockCycles

from lightpace.defs.swift.events import TIME_MASK, EventKind
from lightpace.defs.transport import wire
from lightpace.defs.transport.wire import NackCode, PacketType
from lightpace.defs.transport.work import LENGTH_BITS, Status
from lightpace.host.transport import Peer
from lightpace.sim.models.transport.packets import Route, build
from tb.lib.axil import on_host
from tb.transport.bench_receiver import DATA, opened
from tb.transport.bench_sender import acknowledge, frames, send
from tb.transport.bench_timers import SRTT_BITS, TIMEOUT, Stopped, of_bits
from tb.transport.surroundings import FIRST_PSN, MEMORY_BYTES, Surroundings, route


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(ipv6=[False, True])
async def frames_carry_any_addresses_and_one_wrong_bit_is_not_ours(dut, ipv6):
    bench = await Stopped.start(dut)
    window, ip_bits = bench.settings.window, 128 if ipv6 else 32
    widths = {"source_mac": 48, "destination_mac": 48, "udp_port": 16, "label": 20}
    widths |= {"source_ip": ip_bits, "destination_ip": ip_bits}
    numbers = {"source": 24, "incarnation": 16, "psn": 32, "dscp": 6, "choice": 20, "path": 8}
    drawn = {name: random.getrandbits(bits) for name, bits in (widths | numbers).items()}
    for connection in (5, 10):
        drawn = {name: drawn[name] ^ (1 << bits) - 1 for name, bits in (widths | numbers).items()}
        inward = Route(**{name: drawn[name] for name in widths}, ipv6=ipv6)
        source, incarnation, psn, dscp, choice, path = (drawn[name] for name in numbers)
        await bench.leap_to(now := random.getrandbits(32))
        own = {"mac": inward.destination_mac, f"ipv{6 if ipv6 else 4}": inward.destination_ip}
        await bench.write(not_ready_wait=(wait := dscp % 32))
        await bench.write(**own, udp_port=inward.udp_port, data_dscp=dscp, ack_dscp=dscp ^ 0x2A)
        ip = (ipaddress.IPv6Address if ipv6 else ipaddress.IPv4Address)(inward.source_ip)
        mac = inward.source_mac.to_bytes(6).hex(":")
        known = {"incarnation": incarnation, "send_psn": psn, "receive_psn": psn}
        peer = Peer(mac=mac, ip=str(ip), connection=source, **known)
        await on_host(bench.driver.open, connection, peer, label=inward.label)
        bench.frames.clear()

        fields = {"connection": connection, "source": source, "incarnation": incarnation}
        for name in ("destination_mac", "udp_port", "source_ip", "destination_ip"):
            for bit in range(connection % 2, widths[name], 2):
                wrong = dataclasses.replace(inward, **{name: drawn[name] ^ 1 << bit})
                bench.deliver(build(wrong, DATA, window, **fields, psn=psn))
        for name, bits in (("connection", 24), ("source", 24), ("incarnation", 16)):
            for bit in range(bits):
                wrong = fields | {name: fields[name] ^ 1 << bit}
                bench.deliver(build(inward, DATA, window, **wrong, psn=psn))
        for count in (1, 2):  # there is a buffer for the second
            bench.deliver(build(inward, DATA, window, **fields, psn=psn, timestamp=9, path=path))
            await frames(bench, count)
            bench.buffers.append({"connection": connection, "address": 0, "length": 0, "tag": 0})
        bench.choice = {"label": choice, "path": path}
        send(bench, connection, 0)
        await bench.settle()

        outward = dataclasses.replace(
            inward,
            **{f"source_{n}": drawn[f"destination_{n}"] for n in ("mac", "ip")},
            **{f"destination_{n}": drawn[f"source_{n}"] for n in ("mac", "ip")},
        )
        both = {"connection": source, "incarnation": incarnation, "timestamp": now, "path": path}
        ack = both | {"data_base": psn + 1, "t1": 9, "t2": now}
        nack = ack | {"data_base": psn, "psn": psn, "code": NackCode.NOT_READY, "rnr_timeout": wait}
        data = both | {"source": connection, "psn": psn, "last": 1, "ack_request": 1}
        as_answer = dataclasses.replace(outward, dscp=dscp ^ 0x2A)
        as_data = {"dscp": dscp, "ecn": wire.ECN_CAPABLE, "label": inward.label ^ choice}
        assert [frame.data for frame in bench.frames] == [
            build(as_answer, PacketType.NACK, window, **nack),
            build(as_answer, PacketType.BACK, window, **ack),
            build(dataclasses.replace(outward, **as_data), DATA, window, **data),
        ]
        await on_host(bench.driver.close, connection)


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(repeat=range(2))
async def each_ack_is_an_event_of_its_fields_and_of_what_is_new_in_it(dut, repeat):
    """The ACKs of one receiver come out of order."""
    bench = await Stopped.start(dut)
    settings, connection = bench.settings, await bench.anew(reorder_window=2047)
    bench.srtt = (1 << SRTT_BITS) - 1
    send(bench, connection, 256 * settings.window)
    await frames(bench, settings.window)
    order = sorted(range(settings.window), key=lambda psn: psn + random.randrange(24))
    counts = sorted(range(settings.window), key=lambda count: count + random.randrange(12))
    known, expected = 0, []
    for count in (each for each in counts for _ in range(random.choice([1, 1, 2]))):
        base = min(set(order[count:]))
        bitmap = sum(1 << psn - base for psn in order[:count] if psn > base)
        widths = {"t1": 32, "t2": 32, "timestamp": 32, "hops": 4, "path": 8}
        widths |= {"telemetry": settings.telemetry_bits, "marks": random.choice([1, 2, 4, 14])}
        given = {name: random.getrandbits(bits) for name, bits in widths.items()}
        await bench.leap_to(bench.tick + random.getrandbits(12))
        acknowledge(bench, connection, base, bitmap, **given)
        acked, known = max(count - known, 0), max(count, known)
        times = {"t1": given["t1"], "t2": given["t2"], "t3": given["timestamp"], "t4": bench.tick}
        expected.append(
            {name: time << settings.cc_shift & TIME_MASK for name, time in times.items()}
            | {name: given[name] for name in ("hops", "path", "telemetry")}
            | {"flow": connection, "kind": EventKind.ACK, "cwnd": 0}
            | {"acked": acked, "marked": min(acked, given["marks"])}
        )
        await bench.settle(30)
        state = (await on_host(bench.driver.query, connection))["sender"]
        assert state["outstanding"] == settings.window - min(order[known:])
    assert [event for event in bench.events if event["kind"] != EventKind.OPEN] == expected
    assert (state["window"], state["messages"]) == (settings.window, 1)
    assert state["next_psn"] == (FIRST_PSN + settings.window) % 2**32


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(connection=[4, 11])
async def an_ack_shows_any_bitmap_of_the_window(dut, connection):
    bench, checked = await opened(dut, connection)
    window = bench.settings.window
    checked.post(0, 0)
    await bench.settle(30)
    for lap in range(3):
        late = [0, *random.sample(range(1, window), lap * 4)]
        early = random.sample(sorted(set(range(window)) - set(late)), window - len(late))
        for number in (*early, window, -1, *late):
            checked.push(lap * window + number + (number == window) * lap * 9, b"")
            if number == window:
                await bench.settle(10)
        await checked.check()


@cocotb.test(**TIMEOUT)
async def a_buffer_of_any_size_takes_its_last_byte_and_no_more(dut):
    bench = await Surroundings.start(dut)
    await bench.open(3)
    for rsn, bits in enumerate((*range(4, LENGTH_BITS + 1), *[LENGTH_BITS] * 4)):
        size, tag = of_bits(bits), random.getrandbits(bench.settings.tag_bits)
        address = random.getrandbits(bench.settings.address_bits)
        bench.buffers.append({"connection": 3, "address": address, "length": size, "tag": tag})
        await bench.settle(16)
        payload, fields = random.randbytes(1), {"psn": FIRST_PSN + rsn, "rsn": rsn, "last": 1}
        for offset in (size, size - 1 + (1 << random.randrange(32 - 1)), size - 1):
            bench.deliver(bench.frame(DATA, 3, payload, **fields, offset=offset))
        await bench.until(lambda rsn=rsn: len(bench.received) > rsn)
        assert bench.received[-1] == {"connection": 3, "tag": tag, "status": 0, "length": size}
        assert bench.memory.read((address + size - 1) % MEMORY_BYTES, 1) == payload
    await bench.settle()
    codes = [packet.fields.get("code") for packet in bench.packets]
    assert codes == [NackCode.BAD_REQUEST, NackCode.BAD_REQUEST, None] * len(bench.received)


@cocotb.test(**TIMEOUT)
async def a_long_message_does_not_end_early(dut):
    bench = await Stopped.start(dut)
    bench.cwnd = 2
    for incarnation, bit in enumerate(range(9, LENGTH_BITS)):
        await bench.open(0, incarnation, mtu=256)
        bench.frames.clear()
        send(bench, 0, 1 << bit | 1, tag=1 << bit % bench.settings.tag_bits)
        await frames(bench, 2)
        pieces = [(p.fields["offset"], len(p.payload), p.fields["last"]) for p in bench.packets]
        assert pieces == [(0, 256, 0), (256, 256, 0)]
    tags = [1 << bit % bench.settings.tag_bits for bit in range(9, LENGTH_BITS - 1)]
    assert [(done["tag"], done["status"]) for done in bench.sent] == [
        (t, Status.CLOSED) for t in tags
    ]


@cocotb.test(**TIMEOUT)
async def a_fault_stays_until_a_one_is_written_to_it(dut):
    bench, checked = await opened(dut, 0)
    bench.broken = range(MEMORY_BYTES)
    checked.post(0, 1)
    await bench.settle(30)
    checked.push(0)
    await bench.settle()
    for written, left in ((0, 1), (1, 0)):
        await on_host(bench.driver.write, "faults", written)
        assert await bench.counts("faults") == {"faults": left}


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(connection=[6, 9], half=["sender", "receiver"])
async def posts_share_a_busy_connections_turns_with_its_frames(dut, connection, half):
    """A connection has a turn in eight cycles, and here its frames would take them all."""
    bench, count = await Surroundings.start(dut, probe=0), 60
    kind, posts = (PacketType.BACK, bench.sends) if half == "sender" else (DATA, bench.buffers)
    for _ in range(count):
        bench.deliver(bench.frame(kind, connection, envelope=vars(route(0, inward=True))))
    await ClockCycles(dut.clk, 60)
    for _ in range(count):
        posts.append({"connection": connection, "address": 0, "length": 0, "tag": 0})
    await ClockCycles(dut.clk, 8 * count + 70)
    assert len(bench.sent + bench.received) == count
    assert sum((await bench.counts("stale_data", "stale_answers")).values()) == count
