"""The receiving half against the golden model: every answer, byte and completion."""

import dataclasses
import random
from collections import Counter

import cocotb
from cocotb.triggers import ClockCycles

from lightpace.defs.transport import wire
from lightpace.defs.transport.wire import NackCode, PacketType
from lightpace.defs.transport.work import Status
from lightpace.sim.models.transport.connection import Buffer, Origin, Receiving, cut
from lightpace.sim.models.transport.packets import is_intact, parse
from tb.lib.axil import on_host
from tb.lib.dut import reset
from tb.transport.surroundings import (
    FIRST_PSN,
    INCARNATION,
    MEMORY_BYTES,
    PEER_CONNECTION,
    Surroundings,
    route,
)

DATA = PacketType.PUSH_DATA


class Checked:
    """One connection, and the model's view of what it should have done."""

    def __init__(self, bench, connection):
        self.bench, self.connection = bench, connection
        peer = Origin(route(connection % 2, inward=True).source_ip, PEER_CONNECTION + connection)
        self.model = Receiving(bench.settings, INCARNATION, FIRST_PSN, peer)
        self.addresses, self.replies = [], []
        self.before = bench.memory.read(0, MEMORY_BYTES)

    def post(self, address, capacity):
        work = {"connection": self.connection, "address": address, "length": capacity}
        self.bench.buffers.append(work | {"tag": len(self.addresses)})
        self.addresses.append(address)
        self.model.buffers.append(Buffer(capacity))

    def push(
        self, number, payload=b"x", *, is_bad=False, envelope=None, write_fails=False, **fields
    ):
        stamps = {"timestamp": random.getrandbits(32), "path": random.getrandbits(8)}
        fields = stamps | {"psn": FIRST_PSN + number} | fields
        frame = self.bench.frame(DATA, self.connection, payload, envelope, **fields)
        self.deliver(frame, is_bad=is_bad, write_fails=write_fails)

    def deliver(self, frame, *, is_bad=False, write_fails=False):
        telemetry = random.getrandbits(self.bench.settings.telemetry_bits)
        self.bench.deliver(
            frame + bytes(random.choice([0, 0, 40])), is_bad=is_bad, telemetry=telemetry
        )
        if not is_bad:
            packet = parse(frame, self.bench.settings.window)
            reply = self.model.take(packet, 0, telemetry, write_fails=write_fails)
            self.replies += [reply] if reply else []

    async def check(self):
        bench, memory = self.bench, bytearray(self.before)
        await bench.settle()
        await bench.until(lambda: len(bench.frames) >= len(self.replies))
        await bench.until(lambda: len(bench.received) >= self.model.completed)
        for frame, packet, (kind, fields) in zip(
            bench.frames, bench.packets, self.replies, strict=True
        ):
            times = {name: packet.fields[name] for name in ("t2", "timestamp")}
            wanted = bench.expected(kind, self.connection, **fields, **times)
            assert frame.data == wanted, f"{packet} is not {fields}"
            assert (times["timestamp"] - times["t2"]) % 2**32 < 500
            assert all(side["tdest"] == 1 for side in frame.side)
        for address, buffer in zip(self.addresses, self.model.buffers, strict=True):
            for offset, payload in buffer.pieces.items():
                memory[address + offset : address + offset + len(payload)] = payload
        await bench.until(lambda: bench.memory.read(0, MEMORY_BYTES) == memory, 1000)
        outcomes = [(Status.OK, b.length) for b in self.model.buffers[: self.model.completed]]
        if self.model.has_aborted:
            outcomes += [(Status.PEER_LOST, 0)] * (len(self.model.buffers) - len(outcomes))
        assert bench.received == [
            {"connection": self.connection, "tag": tag, "status": status, "length": length}
            for tag, (status, length) in enumerate(outcomes)
        ]


async def opened(dut, connection, chance=1.0, **tuning):
    bench = await Surroundings.start(dut, chance, **tuning)
    await bench.open(connection)
    return bench, Checked(bench, connection)


@cocotb.test(timeout_time=2, timeout_unit="ms")
@cocotb.parametrize(connection=[2, 15])
async def shuffled_doubled_and_bad_packets(dut, connection):
    bench, checked = await opened(dut, connection, chance=0.8)
    number = 0
    for batch in range(3):
        packets = []
        for rsn in range(4 * batch, 4 * batch + 4):
            length = random.choice([0, 1, 16, random.randrange(600)])
            checked.post(4096 * (rsn + 1) - random.randrange(200), length + random.choice([0, 9]))
            for offset, size, last in cut(length, 64):
                fields = {"rsn": rsn, "offset": offset, "last": last}
                packets.append((number, random.randbytes(size), fields))
                number += 1
        await bench.settle(30)
        while checked.model.completed < 4 * batch + 4:
            waiting = [p for p in packets if p[0] >= checked.model.state.base_psn - FIRST_PSN - 2]
            which, payload, fields = random.choice(waiting[: random.choice([3, 3, 8, 40])])
            envelope = {"ttl": random.choice([64, 61, 3]), "ecn": random.choice([2, 3])}
            is_bad = random.random() < 0.1
            checked.push(which, payload, is_bad=is_bad, envelope=envelope, **fields)
        await checked.check()


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def every_length_at_any_alignment(dut):
    bench, checked = await opened(dut, 0)
    checked.post(4000, 20_000)
    await bench.settle(30)
    offset, lengths = 0, [*range(50), bench.settings.mtu - 1, bench.settings.mtu]
    for number, length in enumerate(lengths):
        checked.push(number, random.randbytes(length), offset=offset, last=length == lengths[-1])
        offset += length + random.randrange(20)
    await checked.check()
    assert len(bench.received) == 1


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def nothing_lands_outside_its_buffer(dut):
    bench, checked = await opened(dut, 1)
    checked.push(0)
    await checked.check()
    checked.post(1000, 100)
    await bench.settle(30)
    for offset, length in [(0, 101), (100, 1), (2**32 - 1, 2), (2**30, 1), (2**31, 10)]:
        checked.push(0, bytes(length), offset=offset)
    for rsn in (1, 4, 8, 2**31 - 1, 2**32 - 1):
        checked.push(0, rsn=rsn)
    checked.push(bench.settings.window)
    checked.push(bench.settings.window - 1, bytes(50), offset=50)
    checked.push(0, incarnation=INCARNATION - 1)
    checked.push(0, is_bad=True)
    await checked.check()
    codes = Counter(packet.fields.get("code") for packet in bench.packets)
    assert codes == {NackCode.NOT_READY: 5, NackCode.BAD_REQUEST: 6, None: 2}
    wanted = {"not_ready": 5, "out_of_bounds": 6, "out_of_window": 1, "packets_placed": 1}
    wanted |= {"stale_data": 1, "bad_frames": 1}
    assert await bench.counts(*wanted) == wanted


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def acks_are_coalesced_until_a_count_a_request_or_a_time(dut):
    bench, checked = await opened(dut, 4, ack_every=4, ack_delay=8e-6)
    checked.post(0, 100)
    await bench.settle(30)
    for number in range(11):
        checked.push(number, offset=number, ack_request=number == 5, envelope={"ecn": 3})
    await checked.check()
    assert [packet.fields["marks"] for packet in bench.packets] == [4, 2, 4]
    checked.replies.append(checked.model.acknowledge())
    await checked.check()
    waited = bench.packets[-1].fields["timestamp"] - bench.packets[-1].fields["t2"]
    assert 0 <= waited % 2**32 - checked.model.policy.ack_delay <= 3


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def rubbish_is_counted_and_the_next_packet_passes(dut):
    bench, checked = await opened(dut, 0)
    checked.post(0, 2000)
    await bench.settle(30)
    wanted = Counter()

    def drop(counter, frame):
        bench.deliver(frame)
        wanted[counter] += 1

    for connection in (0, 1):
        good = bench.frame(DATA, connection, b"abc", psn=FIRST_PSN)
        for size in range(1, len(good)):
            is_udp = size >= wire.envelope_bytes(connection)
            drop("malformed" if is_udp else "foreign_frames", good[:size])
        for envelope in ({"udp_port": 9}, {"destination_ip": 7}, {"destination_mac": 7}):
            drop("foreign_frames", bench.frame(DATA, connection, b"abc", envelope, psn=FIRST_PSN))
    for fields in (
        {"version": 2},
        {"type": 3},
        {"length": 4},
        {"length": 2},
        {"type": PacketType.BACK},
    ):
        drop("malformed", bench.frame(DATA, 0, b"abc", psn=FIRST_PSN, **fields))
    drop("malformed", bench.frame(DATA, 0, bytes(bench.settings.mtu + 1), psn=FIRST_PSN))
    drop("foreign_frames", random.randbytes(9000))
    drop("unknown_connection", bench.frame(DATA, bench.settings.connections, b"abc", psn=FIRST_PSN))
    drop("stale_data", bench.frame(DATA, 2, b"abc", psn=0, incarnation=0))
    drop("stale_answers", bench.frame(PacketType.BACK, 2))
    checked.push(0, b"good", last=1)
    await checked.check()
    assert await bench.counts(*wanted) == wanted


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def a_stalled_output_does_not_block_the_input(dut):
    bench, checked = await opened(dut, 0)
    checked.post(0, 100)
    bench.wire.chance = 0
    await bench.settle(30)
    for number in range(100):
        checked.push(number, offset=number, last=number == 99)
    await bench.until(lambda: bench.received)
    bench.wire.chance = 1
    await bench.settle(900)
    assert len(bench.frames) < 100
    assert bench.packets[-1].fields["data_base"] == (FIRST_PSN + 100) % 2**32


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def reopening_returns_the_buffers_and_refuses_the_past(dut):
    bench, checked = await opened(dut, 3)
    for slot in range(5):
        checked.post(100 * slot, 100)
    bench.buffers.append({"connection": 5, "address": 0, "length": 1, "tag": 9})
    await bench.settle()
    await bench.open(3, INCARNATION + 1)
    bench.buffers.append({"connection": 3, "address": 1000, "length": 10, "tag": 7})
    await bench.settle()
    bench.deliver(bench.frame(DATA, 3, b"old", psn=FIRST_PSN, last=1))
    bench.deliver(bench.frame(DATA, 3, b"new!", psn=FIRST_PSN, last=1, incarnation=INCARNATION + 1))
    await bench.settle()
    closed = [(tag, Status.CLOSED) for tag in range(4)]
    outcomes = [(done["tag"], done["status"]) for done in bench.received]
    assert outcomes == [(4, Status.QUEUE_FULL), (9, Status.NOT_OPEN), *closed, (7, Status.OK)]
    assert bench.memory.read(0, 1004) == checked.before[:1000] + b"new!"
    state = await on_host(bench.driver.query, 3)
    assert state["receiver"] == {"base_psn": FIRST_PSN + 1, "buffers": 0, "open": 1}


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def reset_in_mid_run_closes_everything(dut):
    bench, checked = await opened(dut, 0)
    checked.post(0, 5000)
    bench.sends.append({"connection": 0, "address": 9000, "length": 5000, "tag": 0})
    await bench.settle(30)
    for number in range(4):
        checked.push(number, bytes(900), offset=900 * number)
    await ClockCycles(dut.clk, random.randrange(60, 200))
    await reset(dut)
    bench.wire.forget()
    bench.frames.clear()
    await bench.set_up()
    await bench.settle()
    assert not bench.frames and not bench.received and not bench.sent
    await bench.open(0)
    checked = Checked(bench, 0)
    checked.post(50, 10)
    await bench.settle(30)
    checked.push(0, b"again", last=1)
    await checked.check()


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def a_failed_write_is_told_to_both_ends_until_its_slot_is_used_again(dut):
    bench, checked = await opened(dut, 2)
    model, slots = checked.model, random.sample(range(64), 4)
    for rsn in range(12):
        checked.post(4096 * rsn + 4000, 300)
        await bench.settle(30)
        bad_part = {1: 0, 2: 1, 3: 0, 7: 1, 8: 1}.get(rsn)
        bench.broken = range(0) if bad_part is None else range(4096 * rsn + 4096)
        if bad_part:
            bench.broken = range(4096 * rsn + 4200, MEMORY_BYTES)
        # The first part takes two bursts, of which only the first can fail.
        for part, size in enumerate((200, 100)):
            fields = {"rsn": rsn, "slot": slots[rsn % 4], "offset": 200 * part, "last": part}
            checked.push(2 * rsn + part, bytes(size), write_fails=part == bad_part, **fields)
        await bench.until(lambda rsn=rsn: len(bench.frames) == 2 * rsn + 2)
        kind, fields = checked.replies[-1]
        assert bench.packets[-1].kind == kind and fields.items() <= bench.packets[-1].fields.items()
    await bench.settle(30)
    wanted = [Status.MEMORY_ERROR if buffer.has_failed else Status.OK for buffer in model.buffers]
    assert [done["status"] for done in bench.received] == wanted
    assert await bench.counts("faults") == {"faults": 1}


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def the_ack_that_ends_a_message_waits_for_memory(dut):
    bench, checked = await opened(dut, 0)
    checked.post(0, 100)
    await bench.settle(30)
    bench.memory.write_if.b_channel.pause = True
    checked.push(1, offset=1, last=1)
    checked.push(0)
    await bench.settle()
    assert not bench.frames and not bench.received
    bench.memory.write_if.b_channel.pause = False
    await checked.check()


@cocotb.test(timeout_time=2, timeout_unit="ms")
@cocotb.parametrize(connection=[0, 1])
async def a_flip_in_any_byte_is_dropped_unless_a_path_may_change_it(dut, connection):
    bench, checked = await opened(dut, connection)
    checked.post(0, 100)
    await bench.settle(30)
    good = bench.frame(DATA, connection, b"hello", psn=FIRST_PSN, last=1)
    for place in range(len(good)):
        frame = bytearray(good)
        frame[place] ^= 1 << random.randrange(8)
        if place >= 6 and is_intact(bytes(frame)):
            checked.deliver(bytes(frame))
        else:
            bench.deliver(bytes(frame))
    await checked.check()
    fates = await bench.counts("bad_crcs", "bad_ip_headers", "foreign_frames", "malformed")
    assert sum(fates.values()) == len(good) - len(checked.replies)
    assert fates["bad_crcs"] > 45 and fates["bad_ip_headers"] >= 19 * (1 - connection)


@cocotb.test(timeout_time=2, timeout_unit="ms")
@cocotb.parametrize(connection=[4, 11])
async def only_the_peer_is_heard(dut, connection):
    bench, checked = await opened(dut, connection)
    checked.post(0, 100)
    await bench.settle(30)
    address, origin = checked.model.peer
    strangers = [{"source_ip": address ^ 1 << bit} for bit in range(128 if connection % 2 else 32)]
    strangers.append(dataclasses.asdict(route(1 - connection % 2, inward=True)))
    strangers[-1]["source_ip"] = address % 2**32
    for envelope in strangers:
        frame = bench.frame(DATA, connection, b"bad", envelope, psn=FIRST_PSN, last=1)
        bench.deliver(frame)
    for bit in range(24):
        checked.push(0, source=origin ^ 1 << bit, abort=bit % 2)
    bench.deliver(bench.frame(PacketType.BACK, connection, envelope=strangers[0]))
    checked.push(0, b"good", last=1)
    await checked.check()
    wanted = {"wrong_peer_data": len(strangers) + 24, "wrong_peer_answers": 1, "aborts_taken": 0}
    assert await bench.counts(*wanted) == wanted


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def an_abort_returns_the_buffers_and_is_confirmed(dut):
    bench, checked = await opened(dut, 5)
    for slot in range(3):
        checked.post(100 * slot, 100)
    await bench.settle(30)
    checked.push(0, last=1)
    checked.push(2, rsn=2, last=1)
    for abort in (1, 1, 0):
        checked.push(1, b"", rsn=1, last=1, abort=abort)
    await checked.check()
    assert [done["status"] for done in bench.received] == [Status.OK, *[Status.PEER_LOST] * 2]
    wanted = {"aborts_taken": 2, "stale_data": 1}
    assert await bench.counts(*wanted) == wanted


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def only_silence_while_a_buffer_waits_runs_out_the_receive_timeout(dut):
    bench, checked = await opened(dut, 6, receive_timeout=13e-6)
    bench.cycles_per_edge, limit = 8, bench.settings.tuning()["receive_timeout"]
    await bench.settle(600)
    checked.post(0, 100)
    for number in range(3):
        await bench.settle(250)
        checked.push(number, offset=number)
    await bench.until(lambda: bench.received)
    assert 0 <= (await bench.time() - bench.packets[-1].fields["t2"]) % 2**32 - limit <= 20
    assert len(bench.frames) == 3 and bench.received[0]["status"] == Status.PEER_LOST
    assert await bench.counts("receive_timeouts") == {"receive_timeouts": 1}
