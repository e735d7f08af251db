"""What the NIC adds to its parts, against their golden models: the wiring, the echo and PFC."""

import math
import random
from itertools import pairwise

import cocotb
from cocotb.triggers import ClockCycles, RisingEdge

from lightpace.defs.egress.wire import FULL_UTILISATION, MAX_QUANTA
from lightpace.defs.hpcc.telemetry import with_hop
from lightpace.defs.int.wire import Hop
from lightpace.defs.nic.parts import rule_of
from lightpace.defs.swift.events import ONE_PACKET, Event, EventKind
from lightpace.defs.transport import wire
from lightpace.defs.transport.wire import PacketType
from lightpace.host.multipath import path_table
from lightpace.sim.models.egress.frames import class_of, pfc_frame, read_pfc
from lightpace.sim.models.hpcc import integer as hpcc
from lightpace.sim.models.int import Source
from lightpace.sim.models.int.stack import unpack_records
from lightpace.sim.models.nic import echo_of
from tb.lib.axil import on_host
from tb.lib.dut import note_error, reset
from tb.nic.peer import FarEnd
from tb.nic.stacks import sound_stack
from tb.transport.surroundings import OUR_IPS, OUR_MAC

TIMEOUT = {"timeout_time": 200, "timeout_unit": "us"}
PATIENT = {"probe": 0}
DATA = PacketType.PUSH_DATA


def source_port(frame):
    at = wire.envelope_bytes("label" in frame.packet.ip) - wire.size_of(wire.UDP)
    return int.from_bytes(frame.result.frame[at : at + 2])


async def receiving(bench, connection, length=1 << 17):
    await bench.open(connection)
    address = bench.post(bench.buffers, connection, length)
    await bench.settle(30)
    return address


async def move_a_message(bench, connection, length):
    await bench.open(connection)
    bench.data.clear()
    done, address = len(bench.sent), bench.post(bench.sends, connection, length)
    for index in range(-(-length // bench.settings.mtu)):
        await bench.until(lambda index=index: len(bench.data) > index)
        bench.acknowledge(bench.data[index])
    await bench.until(lambda: len(bench.sent) > done)
    assert bench.sent[-1]["status"] == 0
    assert b"".join(f.packet.payload for f in bench.data) == bench.memory.read(address, length)


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(mode=["dscp", "udp-port", "udp-encap"])
async def data_leaves_with_int_and_a_path_of_the_table(dut, mode):
    roles = {"mode": mode, "instructions": 0xBD00, "node_id": random.getrandbits(31)}
    balancing = {"mode": "spray", "weights": "1,0,1,1", "seed": random.getrandbits(32)}
    bench = await FarEnd.start(dut, 0.8, nic=PATIENT, int=roles, multipath=balancing)
    for connection in (6, 9):
        await move_a_message(bench, connection, 9000 + connection)
        for frame in bench.data:
            (own,) = unpack_records(frame.result.records)
            hop = Hop(ingress_time=own["ingress_time"], egress_time=own["ingress_time"])
            assert Source(bench.parts.int).process(frame.result.frame, hop).frame == frame.data
            assert class_of(frame.data, bench.settings.port) == bench.settings.priority
            assert source_port(frame) % bench.settings.paths == frame.packet.fields["path"]
        paths = {frame.packet.fields["path"] for frame in bench.data}
        assert len(paths) > 1 and paths <= set(path_table(bench.parts.multipath))


@cocotb.test(**TIMEOUT)
async def each_ack_echoes_its_own_packets_stack(dut):
    bench = await FarEnd.start(dut)
    bench.stall_memory(0.1)
    addresses = {connection: await receiving(bench, connection) for connection in (2, 13)}
    payloads, echoes, stacks = dict.fromkeys(addresses, b""), {c: [] for c in addresses}, 0
    for step in range(160):
        bench.beats.chance = bench.wire.chance = 1.0 if step < 100 else 0.6
        connection, payload = random.choice(list(addresses)), random.randbytes(random.randrange(70))
        place = {"psn": len(echoes[connection]), "offset": len(payloads[connection])}
        frame = bench.frame(DATA, connection, payload, **place, ack_request=1)
        if random.random() < 0.8:
            stack = sound_stack(random, saved=bench.settings.data_dscp << 2, discard_chance=0.1)
            frame = bench.with_stack(frame, stack)
        result, is_bad = bench.sink.process(frame, Hop()), random.random() < 0.1
        stacks += result.records is not None and result.frame is not None
        bench.deliver(frame, is_bad=is_bad)
        if result.frame is not None and not is_bad:
            payloads[connection] += payload
            echoes[connection].append(echo_of(result.records))
        if step % 20 == 19:
            await bench.settle(20)
    await bench.settle(400)

    for connection, address in addresses.items():
        acks = [
            f.packet.fields for f in bench.answers if f.packet.fields["connection"] == connection
        ]
        found = [(ack["data_base"], ack["telemetry"]) for ack in acks]
        assert found == list(enumerate(echoes[connection], 1))
        assert bench.memory.read(address, len(payloads[connection])) == payloads[connection]
    assert all(frame.result.records is None for frame in bench.answers)
    assert await bench.counts("stacks_read", "stacks_missed", "dropped") == [stacks, 0, 0]
    assert await bench.counts("int_sink_reports") == [len(bench.reports)] != [0]


@cocotb.test(**TIMEOUT)
async def frames_get_through_without_the_sinks_records(dut):
    bench = await FarEnd.start(dut)
    await receiving(bench, 0)
    expected = []
    for records in (True, False, True):
        await on_host(bench.driver.sink.enable, records=records)
        for _ in range(6):
            stack = sound_stack(random)
            frame = bench.frame(DATA, 0, psn=len(expected), ack_request=1)
            bench.deliver(bench.with_stack(frame, stack))
            expected.append(echo_of(stack) if records else 0)
        await bench.settle()
    assert [frame.packet.fields["telemetry"] for frame in bench.answers] == expected
    assert await bench.counts("stacks_read", "stacks_missed") == [12, 6]


@cocotb.test(**TIMEOUT)
async def nics_that_differ_only_in_address_choose_other_paths(dut):
    bench = await FarEnd.start(dut, nic=PATIENT, multipath={"mode": "ecmp"})
    ports = []
    for host in (1, 2, 3, 1 << 8, 1 << 16, 1 << 24, 1 << 32, 1):
        mac = (2 << 40 | host).to_bytes(6).hex(":")
        await on_host(bench.driver.set_addresses, mac, *OUR_IPS)
        await bench.open(0, incarnation=len(ports))
        bench.post(bench.sends, 0, 10)
        await bench.until(lambda: len(bench.data) > len(ports))
        ports.append(source_port(bench.data[-1]))
    assert len(set(ports)) == 7 and ports[0] == ports[-1]
    assert len({port % bench.settings.paths for port in ports}) >= 3


@cocotb.test(**TIMEOUT)
@cocotb.parametrize((("depth", "halvings"), [(0, 0), (20_000, 0), (20_000, 2)]))
async def the_echoed_depth_sets_the_gap(dut, depth, halvings):
    """HPCC sets a rate, so smaller packets leave that much more often."""
    bench = await FarEnd.start(dut, nic=PATIENT)
    await bench.open(3, mtu=bench.settings.mtu >> halvings)
    await bench.open(4, mtu=bench.settings.mtu >> 1)
    bench.post(bench.sends, 3, 100_000)
    await bench.until(lambda: bench.data)
    telemetry = with_hop(0, depth, FULL_UTILISATION)
    bench.acknowledge(bench.data[0], telemetry=telemetry)
    await bench.until(lambda: len(bench.data) == 6 + 6 * halvings)

    params = rule_of(bench.settings).params_for(bench.parts.swift)
    ack = Event(EventKind.ACK, 0, 0, 0, 1, 0, 1, 0, 0, telemetry)
    _, response = hpcc.update(params, hpcc.State(*[0] * len(hpcc.State._fields)), ack)
    gap = bench.data[-1].cycles[0] - bench.data[-2].cycles[0]
    note_error(gap - (response.gap >> halvings), "cycles")
    assert abs(gap - (response.gap >> halvings)) <= 4
    assert await bench.counts("echoed") == [telemetry]


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(cwnd=[0, 5])
async def smaller_packets_get_a_window_of_as_many_bytes(dut, cwnd):
    """But a first window that is given counts the connection's own packets."""
    bench = await FarEnd.start(dut, nic=PATIENT, hpcc={"base_rtt": "1.5us"})
    await bench.open(3, mtu=bench.settings.mtu // 4, cwnd=cwnd)
    bench.post(bench.sends, 3, 100_000)
    await bench.settle(900)
    path = rule_of(bench.settings, bench.config).params_for(bench.parts.swift).max_cwnd
    assert len(bench.data) == (cwnd or math.ceil(4 * path / ONE_PACKET))


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(congested=[False, True])
async def congested_acks_move_a_flow(dut, congested):
    balancing = {"mode": "plb", "plb_rounds": 1}
    bench = await FarEnd.start(dut, nic=PATIENT, multipath=balancing, swift={"min_cwnd": 8})
    await bench.open(4)
    bench.post(bench.sends, 4, 100_000)
    telemetry = with_hop(0, 0, FULL_UTILISATION * (5 if congested else 3) // 4)
    for index in range(18):
        await bench.until(lambda index=index: len(bench.data) > index)
        bench.acknowledge(bench.data[index], telemetry=telemetry)
    moves = sum(a != b for a, b in pairwise(map(source_port, bench.data)))
    (redraws,) = await bench.counts("multipath_redraws")
    assert (moves > 0) == (redraws > 0) == congested


@cocotb.test(**TIMEOUT)
async def a_pause_holds_data_but_not_acks(dut):
    bench = await FarEnd.start(dut, nic=PATIENT, hpcc={"base_rtt": "20us", "rate": "60G"})
    await receiving(bench, 1)
    for connection in range(2, 8):
        await bench.open(connection)
    for connection in range(2, 8):
        bench.post(bench.sends, connection, 100_000)
    priority = bench.settings.priority
    bench.deliver(pfc_frame(1, {n: MAX_QUANTA for n in range(8) if n != priority}))
    bench.deliver(pfc_frame(1, {priority: MAX_QUANTA}), is_bad=True)
    await bench.until(lambda: len(bench.data) == 8, 1000)

    bench.deliver(pfc_frame(1, {priority: MAX_QUANTA}))
    await bench.settle(100)
    held = len(bench.data)
    assert held <= 10
    bench.deliver(bench.frame(DATA, 1, b"up", ack_request=1))
    await bench.settle(300)
    assert (len(bench.data), len(bench.answers)) == (held, 1)

    quanta = 60
    bench.deliver(pfc_frame(1, {priority: quanta}))
    began = bench.cycle
    await bench.until(lambda: len(bench.data) > held)
    assert 0 <= bench.cycle - began - quanta / bench.settings.port.quanta_per_cycle < 90
    counted = await bench.counts("pauses_received", "control_ignored", "transport_foreign_frames")
    assert counted == [3, 1, 0]


@cocotb.test(**TIMEOUT)
async def a_pause_never_holds_up_memory(dut):
    bench = await FarEnd.start(dut, nic=PATIENT | {"prefetch": "60kB"}, hpcc={"base_rtt": "20us"})
    for connection in range(8):
        await bench.open(connection)
    bench.deliver(pfc_frame(1, {bench.settings.priority: MAX_QUANTA}))
    await bench.settle(50)
    addresses = [bench.post(bench.sends, connection, 4000) for connection in range(8)]
    waited = 0
    for _ in range(1500):
        await RisingEdge(dut.clk)
        waited = 0 if dut.m_axi_rready.value else waited + 1
        assert waited <= 2  # lining a payload up can add a beat to it
    assert not bench.data

    bench.deliver(pfc_frame(1, {bench.settings.priority: 0}))
    await bench.until(lambda: len(bench.data) == 8 * 4)
    for connection, address in enumerate(addresses):
        own = (f.packet for f in bench.data if f.packet.fields["connection"] == connection)
        assert b"".join(packet.payload for packet in own) == bench.memory.read(address, 4000)


@cocotb.test(**TIMEOUT)
async def a_frame_has_no_gap_however_memory_stalls(dut):
    """Or a PFC frame would wait behind it, and a MAC would run dry."""
    bench = await FarEnd.start(dut, nic=PATIENT)
    bench.stall_memory(0.7)
    for connection, length in ((2, 5000), (3, 2049)):
        await move_a_message(bench, connection, length)
        assert all(f.cycles[-1] - f.cycles[0] == len(f.cycles) - 1 for f in bench.data)


@cocotb.test(**TIMEOUT)
async def an_ack_takes_its_packets_path(dut):
    bench = await FarEnd.start(dut)
    paths = [random.randrange(bench.settings.paths) for _ in range(24)]
    for connection in (4, 5):
        await receiving(bench, connection)
    for index, path in enumerate(paths):
        bench.deliver(bench.frame(DATA, 4 + index % 2, psn=index // 2, path=path, ack_request=1))
    await bench.settle()
    assert [source_port(frame) - wire.FIRST_SOURCE_PORT for frame in bench.answers] == paths


@cocotb.test(**TIMEOUT)
async def a_pause_storm_is_overruled(dut):
    bench = await FarEnd.start(dut, nic=PATIENT | {"watchdog": "2us"})
    bench.deliver(pfc_frame(1, {bench.settings.priority: MAX_QUANTA}))
    await move_a_message(bench, 5, 100)
    seen, cycles = await bench.counts("storms_seen", "paused_cycles")
    assert seen == 1 << bench.settings.priority and 500 <= cycles <= 800


@cocotb.test(**TIMEOUT)
@cocotb.parametrize(obeys=[True, False])
async def a_stalled_memory_pauses_the_peer(dut, obeys):
    """The peer sends all that the headroom allows, among frames that no pause stops."""
    bench = await FarEnd.start(dut)
    settings, address = bench.settings, await receiving(bench, 0)
    bench.memory.write_if.w_channel.pause = True
    message, packets = random.randbytes(1 << 17), 0

    def send():
        nonlocal packets
        first = packets * settings.mtu
        payload = message[first : first + settings.mtu]
        bench.deliver(bench.frame(DATA, 0, payload, psn=packets, offset=first))
        packets += 1

    while not bench.pauses:
        send()
        await bench.settle(8)
    asked = pfc_frame(int(OUR_MAC.replace(":", ""), 16), {settings.priority: MAX_QUANTA})
    assert bench.pauses[0].data == asked
    for _ in range(60):
        bench.deliver(bench.frame(PacketType.BACK, 9))
    port = settings.port
    for _ in range(int(port.rate * port.peer_delay / 8 / settings.mtu) * (1 if obeys else 2)):
        send()
    await bench.settle(20)
    dropped, lost, held = await bench.counts("dropped", "lossless_dropped", "held_data")
    assert dropped > lost and (lost == 0) == obeys and held > settings.xoff_bytes

    bench.memory.write_if.w_channel.pause = False
    await bench.until(lambda: read_pfc(bench.pauses[-1].data) == {settings.priority: 0})
    await ClockCycles(dut.clk, 600)
    kept = (packets - lost) * settings.mtu
    assert bench.memory.read(address, kept) == message[:kept]
    assert await bench.counts("held_data", "held_other") == [0, 0]


@cocotb.test(**TIMEOUT)
async def junk_and_a_reset_in_mid_frame_leave_it_working(dut):
    bench = await FarEnd.start(dut, 0.9, nic=PATIENT)
    for length in (1, 13, 31, 32, 33, 60, 3000, 64):
        bench.deliver(random.randbytes(length))
    await move_a_message(bench, 7, 1500)
    assert await bench.counts("truncated", "transport_foreign_frames") == [1, 7]

    bench.post(bench.sends, 7, 5000)
    await bench.until(lambda: dut.m_axis_tvalid.value)
    await reset(dut)
    bench.wire.forget()
    await bench.set_up()
    await move_a_message(bench, 7, 1500)


@cocotb.test(**TIMEOUT)
async def damage_is_still_found_once_the_stack_is_off(dut):
    bench = await FarEnd.start(dut)
    address = await receiving(bench, 2, 100)
    stack = sound_stack(random, saved=bench.settings.data_dscp << 2)
    good = bench.with_stack(bench.frame(DATA, 2, b"payload", last=1), stack)
    ttl, checksum, payload = 22, 25, len(good) - 6
    for place in (ttl, checksum, payload):
        bench.deliver(good[:place] + bytes([good[place] ^ 1]) + good[place + 1 :])
    await bench.settle()
    assert await bench.counts("transport_bad_ip_headers", "transport_bad_crcs") == [2, 1]
    assert not bench.answers and not bench.received
    bench.deliver(good)
    await bench.until(lambda: bench.received)
    assert bench.memory.read(address, 7) == b"payload"
