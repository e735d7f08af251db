"""The pacer's line is the whole port, or frames would queue behind it whatever their priority."""

import math

import cocotb

from lightpace.defs.ethernet import wire_bytes
from lightpace.defs.transport.wire import PacketType
from tb.lib.dut import note_error
from tb.nic.peer import FarEnd


@cocotb.test(timeout_time=100, timeout_unit="us")
@cocotb.parametrize(is_receiving=[False, True])
async def telemetry_and_acks_count_against_the_rate(dut, is_receiving):
    bench = await FarEnd.start(dut, nic={"probe": 0}, hpcc={"base_rtt": "20us"})
    for connection in range(5):
        await bench.open(connection)
    bench.post(bench.buffers, 0, 1000)
    for connection in range(1, 5):
        bench.post(bench.sends, connection, 100_000)
    for psn in range(100):
        if is_receiving:
            bench.deliver(bench.frame(PacketType.PUSH_DATA, 0, psn=psn, ack_request=1))
        await bench.until(lambda psn=psn: len(bench.data) > psn + 10)

    # The descriptors that waited when the first ACK left have not paid for any.
    first, last = (bench.data[index].cycles[0] for index in (45, -1))
    sent = [frame for frame in bench.data + bench.answers if first <= frame.cycles[0] < last]
    rate = 8 * sum(wire_bytes(len(f.data)) for f in sent) * bench.settings.clock / (last - first)
    note_error(100 * (rate / bench.settings.rate - 1), "% of a rate")
    assert 0.99 < rate / bench.settings.rate < 1.005


@cocotb.test(timeout_time=100, timeout_unit="us")
async def no_queue_stands_before_a_mac_that_is_a_little_slow(dut):
    bench = await FarEnd.start(dut, nic={"probe": 0}, hpcc={"base_rtt": "20us"})
    for connection in range(4):
        await bench.open(connection)
        bench.post(bench.sends, connection, 100_000)
    await bench.until(lambda: len(bench.data) > 3)
    size, settings = len(bench.data[-1].data), bench.settings
    frame_cycles = 8 * wire_bytes(size) * settings.clock / settings.rate
    bench.wire.chance = 0.93 * math.ceil(size / settings.bus_bytes) / frame_cycles
    await bench.until(lambda: len(bench.data) > 110)
    (chosen,) = await bench.counts("transport_packets_sent")
    assert 1 < chosen - len(bench.data) <= 5
