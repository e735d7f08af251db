"""The sending half against the golden model: its frames, its events and its timers."""

import random

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge
from scapy.layers.inet import IP
from scapy.layers.l2 import Ether

from lightpace.defs.swift.events import ONE_PACKET, TIME_MASK, EventKind
from lightpace.defs.transport import wire
from lightpace.defs.transport.registers import Op
from lightpace.defs.transport.wire import NackCode, PacketType
from lightpace.defs.transport.work import Status
from lightpace.hdl.transport.idle import ROUND_BITS
from lightpace.host.transport import Peer
from lightpace.sim.models.recovery import sender as recovery
from lightpace.sim.models.transport.connection import cut, policy_for
from tb.lib.axil import on_host
from tb.lib.dut import note_error, reset
from tb.transport.surroundings import FIRST_PSN, INCARNATION, Surroundings

LAG_TICKS = 12
"""At a tick in four cycles: the scan's way round, and then the way through the pacer."""
FAST = 8


def send(bench, connection, length, tag=0, address=0):
    bench.sends.append({"connection": connection, "address": address, "length": length, "tag": tag})


def numbers(bench):
    return [(packet.fields["psn"] - FIRST_PSN) % 2**32 for packet in bench.packets]


def stamp(bench, index):
    return bench.packets[index].fields["timestamp"]


def acknowledge(bench, connection, base, bitmap=0, echo=-1, **fields):
    kind, holes = (PacketType.EACK, {"received": bitmap}) if bitmap else (PacketType.BACK, {})
    given = {"data_base": FIRST_PSN + base, "t1": stamp(bench, echo)} | holes | fields
    bench.deliver(bench.frame(kind, connection, **given))


def refuse(bench, connection, number, code, **fields):
    given = {"psn": FIRST_PSN + number, "t1": stamp(bench, -1), "code": code} | fields
    bench.deliver(bench.frame(PacketType.NACK, connection, **given))


def outcomes(bench):
    return [(done["tag"], done["status"]) for done in bench.sent]


async def frames(bench, count):
    await bench.until(lambda: len(bench.frames) >= count)


async def sending(dut, packets, *, cwnd=32, speed=FAST, **tuning):
    """Connection 0 with one message, of which as much has left as the window lets."""
    bench = await Surroundings.start(dut, **{"probe": 0} | tuning)
    bench.cwnd, bench.cycles_per_edge = cwnd, speed
    await bench.open(0, mtu=256)
    send(bench, 0, 256 * packets)
    await frames(bench, min(packets, int(cwnd)))
    return bench


@cocotb.test(timeout_time=2, timeout_unit="ms")
@cocotb.parametrize((("connection", "mtu"), [(6, 256), (9, 1024)]))
async def frames_equal_the_models_at_every_length_and_alignment(dut, connection, mtu):
    bench = await Surroundings.start(dut, chance=0.8, data_dscp=26, probe=0)
    bench.choice = {"label": 0xFEDCB, "path": 7}
    await bench.open(connection, mtu=mtu)
    lengths = [*range(36), mtu - 1, mtu, mtu + 1, 2 * mtu, 3 * mtu + 17]
    pieces = []
    for rsn, length in enumerate(lengths):
        address = 8192 - random.randrange(length + 20)
        send(bench, connection, length, rsn, address)
        pieces += [(rsn, address, piece) for piece in cut(length, mtu)]
        await frames(bench, len(pieces))
        assert len(bench.sent) <= rsn
        acknowledge(bench, connection, len(pieces))
    await bench.settle()

    assert outcomes(bench) == [(tag, Status.OK) for tag in range(len(lengths))]
    for number, (frame, packet, (rsn, address, piece)) in enumerate(
        zip(bench.frames, bench.packets, pieces, strict=True)
    ):
        fields = {"psn": FIRST_PSN + number, "rsn": rsn, "offset": piece.offset, "last": piece.last}
        fields |= {"ack_request": piece.last, "timestamp": packet.fields["timestamp"]}
        fields["slot"] = rsn % bench.settings.messages
        payload = bench.memory.read(address + piece.offset, piece.length)
        assert frame.data == bench.expected(
            PacketType.PUSH_DATA, connection, payload, **bench.choice, **fields
        )
        assert not frame.side[-1]["tuser"] and not frame.side[-1]["tdest"]
        if IP in (outside := Ether(frame.data)):
            del outside[IP].chksum
            assert bytes(outside) == frame.data
    paid = [descriptor["length"] for descriptor in bench.descriptors]
    assert (paid[0], sum(paid)) == (0, sum(len(frame.data) for frame in bench.frames[:-1]))


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def acks_become_events_and_the_window_gates(dut):
    bench = await sending(dut, 20, cwnd=3.25, speed=1)
    await bench.settle()
    assert numbers(bench) == [0, 1, 2, 3]
    bench.cwnd = 2
    echoed = {"hops": 5, "path": 200, "telemetry": 0xABCDE}
    acknowledge(bench, 0, 1, 0b10, echo=2, t2=2**31 + 5, timestamp=77, marks=9, **echoed)
    await bench.settle()
    event, shift = bench.events[-1], bench.settings.cc_shift
    times = {"t1": stamp(bench, 2), "t2": 2**31 + 5, "t3": 77}
    wanted = {name: time << shift & TIME_MASK for name, time in times.items()}
    wanted |= echoed | {"kind": EventKind.ACK, "flow": 0, "acked": 2, "marked": 2, "cwnd": 0}
    assert wanted.items() <= event.items()
    assert 0 < (event["t4"] - event["t1"]) % 2**32 >> shift < 20

    sent = len(bench.frames)
    acknowledge(bench, 0, sent)
    await bench.settle(300)
    assert numbers(bench)[sent:] == [sent, sent + 1]
    assert all(packet.fields["ack_request"] for packet in bench.packets[sent:])
    await bench.open(1, cwnd=2.5)
    await bench.settle(20)
    assert (bench.events[-1]["kind"], bench.events[-1]["cwnd"]) == (
        EventKind.OPEN,
        2.5 * ONE_PACKET,
    )


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def below_one_packet_the_next_waits_for_the_response(dut):
    bench = await sending(dut, 3, cwnd=1)
    bench._responses.chance = 0
    acknowledge(bench, 0, 1)
    await bench.settle(300)
    assert len(bench.descriptors) == 1
    bench._responses.chance = 1
    await frames(bench, 2)


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def holes_are_resent_once_the_reordering_window_has_passed(dut):
    bench = await sending(dut, 8, speed=1)
    bench.srtt, bench.cycles_per_edge = 400, FAST
    acknowledge(bench, 0, 1, 0b1110110)
    await frames(bench, 10)
    await bench.settle()
    assert numbers(bench)[8:] == [1, 4]
    ack, *losses = bench.events[1:]
    assert [event["kind"] for event in losses] == [EventKind.SACK_LOSS] * 2
    rtt = (ack["t4"] - ack["t1"]) % 2**32 >> bench.settings.cc_shift
    lag = (stamp(bench, 8) - stamp(bench, 1)) % 2**32 - (rtt + bench.srtt // 4 + 1)
    note_error(lag, "ticks")
    assert 0 <= lag <= LAG_TICKS
    assert bench.packets[8].payload == bench.packets[1].payload
    acknowledge(bench, 0, 8)
    await bench.settle()
    assert outcomes(bench) == [(0, Status.OK)]


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def a_probe_then_timeouts_then_an_error(dut):
    bench = await sending(dut, 2, probe=20e-6, retry_limit=4, backoff=2)
    bench.srtt, bench.rto = 40, 200
    acknowledge(bench, 0, 1, echo=0)
    await bench.until(lambda: bench.sent)
    assert outcomes(bench) == [(0, Status.RETRY_LIMIT)]

    # The model, told when each packet really left, says when the next is due.
    policy = policy_for(bench.settings)
    model = recovery.Sender(end=2, cwnd=32, rto=bench.rto, srtt=bench.srtt)
    ring = [recovery.Sent() for _ in range(policy.window)]
    first = stamp(bench, 0)
    times = [(packet.fields["timestamp"] - first) % 2**32 for packet in bench.packets]
    for psn in range(2):
        recovery.send(policy, model, ring, psn, times[psn])
    acked_at = ((bench.events[1]["t4"] >> bench.settings.cc_shift) - first) % 2**28
    recovery.acknowledge(policy, model, ring, recovery.Answer(1, 1, 0, 0), [], acked_at)
    found = []
    for time in times[2:]:
        lag = time - recovery.deadline(policy, model, ring)
        note_error(lag, "ticks")
        assert 0 <= lag <= LAG_TICKS
        found.append(recovery.expire(policy, model, ring, time))
        recovery.send(policy, model, ring, 1, time)
    assert found == [recovery.PROBE, *[recovery.TIMEOUT] * 4]
    assert (
        recovery.expire(policy, model, ring, recovery.deadline(policy, model, ring))
        == recovery.GAVE_UP
    )
    assert [event["kind"] for event in bench.events[2:]] == [EventKind.TIMEOUT] * 4
    wanted = {"probes": 1, "timeouts": 4, "failures": 1, "retransmits": 5}
    assert await bench.counts(*wanted) == wanted
    state = (await on_host(bench.driver.query, 0))["sender"]
    assert (state["open"], state["status"], state["messages"]) == (0, Status.RETRY_LIMIT, 0)


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def the_first_timeout_waits_for_initial_rto(dut):
    bench = await sending(dut, 1, initial_rto=40e-6)
    bench.rto = 10
    await bench.open(0, INCARNATION + 1, mtu=256)
    send(bench, 0, 1)
    await frames(bench, 3)
    waited = (stamp(bench, 2) - stamp(bench, 1)) % 2**32
    assert 0 <= waited - policy_for(bench.settings).initial_rto <= LAG_TICKS


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def not_ready_pauses_and_then_sends_one_packet(dut):
    bench = await sending(dut, 4, retry_limit=0)
    for _ in range(3):
        sent, refused_at = len(bench.frames), await bench.time()
        refuse(bench, 0, 0, NackCode.NOT_READY, rnr_timeout=7)
        await frames(bench, sent + 1)
        await bench.settle()
        assert numbers(bench)[sent:] == [0]
        assert 0 <= (stamp(bench, -1) - refused_at) % 2**32 - 2**7 <= 2 * LAG_TICKS
    acknowledge(bench, 0, 1)
    await bench.settle(400)
    assert numbers(bench)[-3:] == [1, 2, 3]
    assert {event["kind"] for event in bench.events} == {EventKind.OPEN, EventKind.ACK}


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def out_of_window_resends_what_has_not_arrived(dut):
    bench = await sending(dut, 4)
    bench.srtt = 100_000
    acknowledge(bench, 0, 0, 0b0100, out_of_window=wire.DATA_OUT_OF_WINDOW)
    await bench.settle(400)
    assert numbers(bench)[4:] == [0, 1, 3]


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def impossible_and_stale_answers_change_nothing(dut):
    bench = await sending(dut, 3)
    acknowledge(bench, 0, 4)
    acknowledge(bench, 0, -1)
    acknowledge(bench, 0, 2**31 + 3)
    acknowledge(bench, 0, 1, 0b100)
    acknowledge(bench, 0, 3, incarnation=INCARNATION + 1)
    for number in (-1, 3):
        refuse(bench, 0, number, NackCode.BAD_REQUEST)
    await bench.settle()
    state = (await on_host(bench.driver.query, 0))["sender"]
    assert (state["open"], state["outstanding"], len(bench.frames)) == (1, 3, 3)
    assert not bench.sent and not any(event["acked"] for event in bench.events)
    send(bench, 0, 10, tag=1)
    await bench.settle()
    refuse(bench, 0, 2, NackCode.BAD_REQUEST)
    await bench.settle()
    assert not bench.sent, "packets before the refused one may yet be lost"
    acknowledge(bench, 0, 2)
    refuse(bench, 0, 2, NackCode.BAD_REQUEST)
    await bench.settle()
    assert outcomes(bench) == [(0, Status.REMOTE_ERROR), (1, Status.REMOTE_ERROR)]


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def a_refusal_fails_no_message_before_its_own(dut):
    bench = await sending(dut, 1)
    for tag in (1, 2, 3):
        send(bench, 0, 10, tag=tag)
    await frames(bench, 4)
    acknowledge(bench, 0, 3)
    for _ in range(2):
        refuse(bench, 0, 3, NackCode.BAD_REQUEST)
        await bench.settle()
    assert outcomes(bench) == [*((tag, Status.OK) for tag in range(3)), (3, Status.REMOTE_ERROR)]


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def every_message_completes_whatever_the_driver_and_pacer_do(dut):
    bench = await Surroundings.start(dut, chance=0.7)
    send(bench, 2, 1, tag=99)
    await bench.settle(30)
    await bench.open(2)
    bench.refusals = 3
    for tag in range(5):
        send(bench, 2, 10, tag)
    await frames(bench, 4)
    acknowledge(bench, 2, 2)
    await bench.settle()
    await on_host(bench.driver.close, 2)
    await on_host(bench.driver.write, "command", connection=bench.settings.connections)
    await on_host(bench.driver.write, "command", op=3)
    await on_host(bench.driver.write, "options", mtu=3)
    await on_host(bench.driver.write, "command", op=Op.OPEN)
    await ClockCycles(dut.clk, 50)
    assert outcomes(bench) == [
        *[(99, Status.NOT_OPEN), (4, Status.QUEUE_FULL), (0, Status.OK), (1, Status.OK)],
        *[(2, Status.CLOSED), (3, Status.CLOSED)],
    ]
    wanted = {"descriptors_refused": 3, "sends_refused": 2, "bad_commands": 3}
    assert await bench.counts(*wanted) == wanted


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def what_waited_for_the_wire_does_not_reach_the_next_peer(dut):
    bench = await Surroundings.start(dut, probe=0)
    await bench.open(0, mtu=256)
    bench.wire.chance = 0
    send(bench, 0, 4 * 256)
    await bench.settle(300)
    for _ in range(2):
        bench.deliver(bench.frame(PacketType.PUSH_DATA, 0, psn=FIRST_PSN))
    await bench.settle()
    other = Peer(mac="02:00:00:00:00:07", ip="2001:db8::7", connection=7, incarnation=0x2000)
    await on_host(bench.driver.open, 0, other)
    send(bench, 0, 100, address=3)
    bench.wire.chance = 1
    await bench.settle(400)
    assert [(p.ip["version"], p.fields["incarnation"], p.payload) for p in bench.packets] == [
        (4, INCARNATION, bench.memory.read(0, 256)),
        (6, 0x2000, bench.memory.read(3, 100)),
    ]
    wanted = {"withdrawn": 5, "answers_sent": 0}
    assert await bench.counts(*wanted) == wanted


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def packets_held_for_over_a_second_need_no_timeouts(dut):
    bench = await sending(dut, 4)
    for _ in range(5):
        sent = len(bench.frames)
        refuse(bench, 0, 0, NackCode.NOT_READY, rnr_timeout=21)
        await bench.settle(60)
        await on_host(bench.driver.write, "set_time", (await bench.time() + 2**21) % 2**32)
        await frames(bench, sent + 1)
    acknowledge(bench, 0, 1)
    await bench.settle(400)
    assert numbers(bench)[-3:] == [1, 2, 3]
    assert await bench.counts("timeouts") == {"timeouts": 0}


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def stalled_outputs_lose_nothing_of_a_flood(dut):
    bench = await sending(dut, 1, speed=1)
    for port in bench.outputs:
        port.chance = 0
    for tag in range(100):
        work = {"connection": 1 + tag % 15, "address": 0, "length": 1, "tag": tag}
        bench.sends.append(work)
        bench.buffers.append(work)
    for path in range(50):
        acknowledge(bench, 0, 0, path=path)
    await ClockCycles(dut.clk, 700)
    for port in bench.outputs:
        port.chance = 1
    await bench.settle(300)
    for completions in (bench.sent, bench.received):
        assert [done["tag"] for done in completions] == list(range(100))
    paths = [event["path"] for event in bench.events if event["kind"] == EventKind.ACK]
    assert paths == list(range(50))


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def a_pacer_that_takes_nothing_holds_up_no_ack(dut):
    bench = await sending(dut, 1, speed=1)
    for connection in range(1, 16):
        await bench.open(connection)
    bench.outputs[-1].chance = 0
    for connection in range(1, 16):
        send(bench, connection, 1, tag=connection)
    await bench.settle(40)
    acknowledge(bench, 0, 1)
    await bench.settle(60)
    assert outcomes(bench) == [(0, Status.OK)]
    bench.outputs[-1].chance = 1
    await frames(bench, 16)


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def refusals_among_acks_and_packets_of_one_connection_lose_no_completion(dut):
    bench = await sending(dut, 1, speed=1)
    depth, flood = bench.settings.messages, range(bench.settings.messages, 40)
    work = {"connection": 0, "address": 0, "length": 256}
    for tag in range(depth):
        bench.buffers.append(work | {"tag": tag})
    for tag in range(1, depth):
        send(bench, 0, 1, tag)
    await frames(bench, depth)
    for number in range(depth):
        acknowledge(bench, 0, number + 1)
        fields = {"psn": FIRST_PSN + number, "rsn": number, "last": 1}
        bench.deliver(bench.frame(PacketType.PUSH_DATA, 0, **fields))
    for tag in flood:
        bench.sends.append(work | {"tag": tag})
        bench.buffers.append(work | {"tag": tag})
    await bench.settle(200)
    await on_host(bench.driver.close, 0)
    await bench.settle(100)
    for completions in (bench.sent, bench.received):
        assert sorted(done["tag"] for done in completions) == list(range(40))
        assert [done["tag"] for done in completions if not done["status"]] == list(range(depth))


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def jumping_while_idle_equals_stepping(dut):
    bench = await Surroundings.start(dut, probe=0, initial_rto=0, ack_every=2, ack_delay=2e-6)
    bench.rto, first = 18, (1 << ROUND_BITS) - 2000

    async def wait_until(cycle, jumps):
        bench.may_jump_to, edges = (first + cycle - 8) * jumps, 0
        while bench.now < first + cycle:
            await RisingEdge(dut.clk)
            edges += 1
        return edges

    async def run(jumps):
        """A timeout, a delayed ACK, a rest across the start of a round, and a packet after it."""
        bench.now = first
        bench.frames.clear()
        await reset(dut, 4)
        await bench.set_up()
        await bench.open(0)
        send(bench, 0, 10)
        await wait_until(1100, jumps)
        acknowledge(bench, 0, 1)
        bench.buffers.append({"connection": 0, "address": 100, "length": 9, "tag": 0})
        bench.deliver(bench.frame(PacketType.PUSH_DATA, 0, psn=FIRST_PSN, last=1))
        edges = await wait_until(4000, jumps)
        send(bench, 0, 10)
        await wait_until(4100, jumps)
        return [frame.data for frame in bench.frames], edges

    (stepped, steps), (jumped, edges) = await run(False), await run(True)
    kinds = [packet.kind for packet in bench.packets]
    assert kinds == [*[PacketType.PUSH_DATA] * 2, PacketType.BACK, PacketType.PUSH_DATA]
    assert jumped == stepped
    assert edges < steps / 3
