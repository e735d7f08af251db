"""The sending half on a bad day: failed writes, slow reads, pauses, and telling the peer."""

import cocotb
from cocotb.triggers import ClockCycles

from lightpace.defs.transport.registers import Op
from lightpace.defs.transport.wire import NackCode, PacketType
from lightpace.defs.transport.work import Status
from lightpace.sim.models.recovery.sender import thaw_time
from lightpace.sim.models.transport.connection import policy_for
from lightpace.sim.models.transport.packets import is_intact
from tb.lib.axil import on_host
from tb.transport.bench_sender import (
    LAG_TICKS,
    acknowledge,
    frames,
    outcomes,
    refuse,
    send,
    sending,
    stamp,
)
from tb.transport.surroundings import (
    FIRST_PSN,
    INCARNATION,
    MEMORY_BYTES,
    PEER_CONNECTION,
    Surroundings,
)


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def the_failed_bit_of_its_slot_decides_each_completion(dut):
    bench = await sending(dut, 1)
    acknowledge(bench, 0, 1)
    for lap, failed in enumerate((0b0101, 0b1010, 0b0011)):
        await bench.settle(40)
        for tag in range(4):
            send(bench, 0, 1, tag)
        await frames(bench, 4 * lap + 5)
        given = {"data_base": FIRST_PSN + 4 * lap + 5, "t1": stamp(bench, -1), "failed": failed}
        bench.deliver(bench.frame(PacketType.EACK, 0, **given))
        await bench.until(lambda lap=lap: len(bench.sent) == 4 * lap + 5)
        slots = [packet.fields["slot"] for packet in bench.packets[-4:]]
        wanted = [Status.MEMORY_ERROR if failed >> slot & 1 else Status.OK for slot in slots]
        assert outcomes(bench)[-4:] == list(enumerate(wanted))


@cocotb.test(timeout_time=2, timeout_unit="ms")
@cocotb.parametrize(status=[Status.OK, Status.CLOSED])
async def a_completion_waits_for_a_read_under_way(dut, status):
    bench = await sending(dut, 2)
    bench.memory.read_if.r_channel.pause = True
    if status == Status.OK:
        acknowledge(bench, 0, 0, 0b10)
        await bench.settle(400)
        assert await bench.counts("retransmits") == {"retransmits": 1}
        acknowledge(bench, 0, 2)
    else:
        send(bench, 0, 10)
        await bench.settle()
        await on_host(bench.driver.close, 0)
    await bench.settle()
    assert not bench.sent
    bench.memory.read_if.r_channel.pause = False
    await bench.settle()
    assert {done["status"] for done in bench.sent} == {status}


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def a_frame_whose_read_failed_has_a_wrong_crc(dut):
    bench = await sending(dut, 1)
    bench.broken = range(MEMORY_BYTES)
    for length in (7, 10, 30):
        send(bench, 0, length)
    await frames(bench, 4)
    marks = [(is_intact(frame.data), frame.side[-1]["tuser"]) for frame in bench.frames]
    assert marks == [(True, 0), *[(False, 1)] * 3]


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def a_failure_is_told_again_and_again_until_the_peer_confirms_it(dut):
    bench = await sending(dut, 1, initial_rto=0, backoff=1)
    bench.rto = 50
    acknowledge(bench, 0, 0)
    refuse(bench, 0, 0, NackCode.BAD_REQUEST)
    await bench.until(lambda: sum(packet.fields["abort"] for packet in bench.packets) == 4)
    aborts = [packet for packet in bench.packets if packet.fields["abort"]]
    assert {(p.fields["connection"], p.payload) for p in aborts} == {(PEER_CONNECTION, b"")}
    for index, wait in ((-3, 50), (-2, 100), (-1, 100)):
        assert 0 <= (stamp(bench, index) - stamp(bench, index - 1)) % 2**32 - wait <= LAG_TICKS
    refuse(bench, 0, 1, NackCode.ABORTED)
    await bench.settle(600)
    assert outcomes(bench) == [(0, Status.REMOTE_ERROR)]
    assert await bench.counts("aborts_sent") == {"aborts_sent": 4}


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def a_peer_that_has_stopped_waiting_needs_no_telling(dut):
    bench = await sending(dut, 1)
    refuse(bench, 0, 0, NackCode.ABORTED)
    await bench.settle()
    assert outcomes(bench) == [(0, Status.REMOTE_ERROR)] and len(bench.frames) == 1


@cocotb.test(timeout_time=2, timeout_unit="ms")
@cocotb.parametrize(edges=[200, 4200])
async def no_timer_runs_out_during_a_pause_or_its_grace(dut, edges):
    bench = await sending(dut, 1, initial_rto=0, probe=12e-6)
    bench.rto, bench.srtt = 200, 40
    acknowledge(bench, 0, 1)
    await bench.settle(40)
    bench.wire.chance = 0
    send(bench, 0, 10)
    await bench.until(lambda: dut.m_axis_tvalid.value)
    paused_at = await bench.time()
    await bench.settle(20)
    bench.cycles_per_edge = 32
    await bench.settle(edges)
    bench.cycles_per_edge = 8
    length = (await bench.time() - paused_at) % 2**32
    bench.wire.chance = 1
    assert await bench.counts("retransmits") == {"retransmits": 0}
    await frames(bench, 3)
    lag = (stamp(bench, 2) - paused_at) % 2**32 - thaw_time(policy_for(bench.settings), 0, length)
    assert -3 <= lag <= LAG_TICKS


@cocotb.test(timeout_time=2, timeout_unit="ms")
@cocotb.parametrize(is_stalled=[False, True])
async def work_taken_before_an_opening_belongs_to_the_one_before(dut, is_stalled):
    bench = await Surroundings.start(dut)
    await bench.open(0)
    await on_host(bench.driver.write, "options", incarnation=INCARNATION + 1)
    bench.outputs[0].chance = 0 if is_stalled else 1
    # Posts of one connection start eight cycles apart, so these hold up the last.
    for tag in range(12):
        work = {"connection": 0 if tag == 11 else 15, "address": 0, "length": 16, "tag": tag}
        bench.sends.append(work)
        bench.buffers.append(work)
    await bench.settle(1)
    await on_host(bench.driver.write, "command", op=Op.OPEN)
    await bench.settle(300)
    assert await bench.counts("busy") == {"busy": 0}
    bench.outputs[0].chance = 1
    await bench.settle(300)
    for completions in (bench.sent, bench.received):
        assert [done["status"] for done in completions] == [Status.NOT_OPEN] * 11 + [Status.CLOSED]
    assert all(packet.fields["incarnation"] == INCARNATION for packet in bench.packets)


@cocotb.test(timeout_time=2, timeout_unit="ms")
@cocotb.parametrize(of_acks=[False, True])
async def a_flood_of_frames_holds_up_no_command_behind_a_post(dut, of_acks):
    bench = await sending(dut, 1, speed=1)
    for _ in range(200):
        if of_acks:
            acknowledge(bench, 0, 0)
        else:
            bench.deliver(bench.frame(PacketType.PUSH_DATA, 0, psn=FIRST_PSN - 1))
    await ClockCycles(dut.clk, 400)
    for port in (bench.sends, bench.buffers):
        port.append({"connection": 15, "address": 0, "length": 16, "tag": 7})
    await ClockCycles(dut.clk, 4)
    began = bench.now
    await on_host(bench.driver.close, 0)
    assert bench.now - began < 200


@cocotb.test(timeout_time=2, timeout_unit="ms")
async def a_peer_that_was_not_ready_and_falls_silent_ends_the_wait(dut):
    bench = await sending(dut, 1, retry_limit=1, initial_rto=40e-6)
    bench.rto = 200
    acknowledge(bench, 0, 0)
    refuse(bench, 0, 0, NackCode.NOT_READY, rnr_timeout=7)
    await bench.until(lambda: bench.sent)
    assert outcomes(bench) == [(0, Status.RETRY_LIMIT)]
