"""What crosses the NIC's receive buffer, and its accounts."""

import random

import cocotb

from lightpace.defs.ethernet import wire_bytes
from lightpace.defs.int import wire
from lightpace.defs.nic.parts import DEPTH_INSTRUCTION, INSTRUCTIONS, UTILISATION_INSTRUCTION
from lightpace.defs.transport.wire import PacketType
from lightpace.sim.models.egress.frames import read_pfc
from lightpace.sim.models.int.stack import Header
from lightpace.sim.models.nic import echo_of
from tb.lib.axil import on_host
from tb.nic.bench_nic import DATA, PATIENT, TIMEOUT, receiving
from tb.nic.peer import FarEnd


@cocotb.test(**TIMEOUT)
async def a_frame_keeps_its_length_whatever_lies_in_the_dead_lanes(dut):
    bench = await FarEnd.start(dut)
    await receiving(bench, 0)
    offset = 0
    for psn in range(bench.settings.bus_bytes):
        frame = bench.frame(DATA, 0, bytes(psn + 1), psn=psn, offset=offset, ack_request=1)
        bench.deliver(frame, length=len(frame) - 1)
        bench.deliver(frame, is_bad=True)
        bench.deliver(frame)
        offset += psn + 1
    await bench.settle()
    bases = [answer.packet.fields["data_base"] for answer in bench.answers]
    assert bases == list(range(1, bench.settings.bus_bytes + 1))
    assert await bench.counts("transport_duplicates") == [0]


@cocotb.test(**TIMEOUT)
async def the_accounts_are_exact_to_a_cell(dut):
    async def is_paused_with(**thresholds):
        for name, value in thresholds.items():
            await on_host(bench.driver.write, name, value)
        await bench.settle(12)
        return bool(bench.pauses) and any(read_pfc(bench.pauses[-1].data).values())

    bench = await FarEnd.start(dut)
    settings, cell, most = bench.settings, bench.settings.bus_bytes, (1 << 24) - 1
    await receiving(bench, 0)
    await is_paused_with(xoff=most)
    bench.memory.write_if.w_channel.pause, psn = True, 0
    while await bench.counts("held_data") == [0]:
        bench.deliver(bench.frame(DATA, 0, bytes(settings.mtu), psn=psn, offset=psn * settings.mtu))
        await bench.settle(100)
        psn += 1

    shares = [settings.data_buffer, settings.receive_buffer - settings.data_buffer]
    held, dropped = await bench.counts("held_data", "held_other"), [0, 0]
    while min(dropped) < 2:
        is_other = int(dropped[0] > 1 or random.random() < 0.2)
        is_nearly_full = shares[is_other] - held[is_other] < 3 * settings.port.frame_cells * cell
        payload = bytes(0 if is_nearly_full or is_other else random.randrange(settings.mtu))
        frame = bench.frame(PacketType.BACK, 9) if is_other else bench.frame(DATA, 8, payload)
        bench.deliver(frame)
        await bench.settle(8)
        # It is admitted if the largest frame would fit behind two cells that are on their way.
        if held[is_other] + (settings.port.frame_cells + 2) * cell <= shares[is_other]:
            held[is_other] += -(-len(frame) // cell) * cell
        else:
            dropped[is_other] += 1
        counted = await bench.counts("held_data", "held_other", "lossless_dropped", "dropped")
        assert counted == [*held, dropped[0], sum(dropped)]
        if random.random() < 0.2:
            assert not await is_paused_with(xon=0, xoff=held[0] + cell)
            assert await is_paused_with(xoff=held[0])
            assert await is_paused_with(xon=held[0] - cell, xoff=most)
            assert not await is_paused_with(xon=held[0])
    for bit in range(settings.receive_buffer.bit_length() - 1, 24):
        assert await is_paused_with(xon=0, xoff=0)
        assert not await is_paused_with(xoff=1 << bit, xon=1 << bit)


def stack_with_one_peak(hops, instructions, peak, saved):
    """Every word that is neither depth nor utilisation is larger than those."""
    size, words = wire.record_words(instructions), []
    for hop in range(hops):
        record = [0xFFFFFFFE] * size
        for bit in (DEPTH_INSTRUCTION, UTILISATION_INSTRUCTION):
            before = wire.record_words(instructions & ~(0xFFFF >> bit))
            bits = random.choice([4, 16, 16, 23] if bit == DEPTH_INSTRUCTION else [4, 16])
            record[before] = random.getrandbits(bits) | (hop == peak) << bits
        words += record
    length = wire.HEADER_WORDS + len(words)
    header = Header(wire.TYPE_MD, 0, length, saved, wire.VERSION, 0, size, 3, instructions)
    return header.pack() + b"".join(word.to_bytes(4) for word in words)


@cocotb.test(**TIMEOUT)
async def the_echo_is_of_the_worst_hop_wherever_its_words_lie(dut):
    bench, expected = await FarEnd.start(dut), []
    await receiving(bench, 0)
    wanted = 0x8000 >> DEPTH_INSTRUCTION | 0x8000 >> UTILISATION_INSTRUCTION
    for psn in range(300):
        others = random.getrandbits(16) & random.choice([0xFFFF, random.getrandbits(16), 0])
        instructions = random.choice([INSTRUCTIONS, *[others] * 6, ~others & 0xFFFF]) | wanted
        most = (wire.MAX_SHIM_LENGTH - wire.HEADER_WORDS) // wire.record_words(instructions)
        hops = most if psn % 16 == 0 else random.randint(1, 9)
        stack = stack_with_one_peak(
            hops, instructions, random.randrange(hops), bench.settings.data_dscp << 2
        )
        bench.deliver(bench.with_stack(bench.frame(DATA, 0, psn=psn, ack_request=1), stack))
        expected.append(echo_of(stack))
        if psn % 10 == 9:
            await bench.settle(20)
    await bench.settle()
    assert [answer.packet.fields["telemetry"] for answer in bench.answers] == expected


@cocotb.test(**TIMEOUT)
async def the_line_is_charged_for_every_byte_that_leaves(dut):
    """The ACKs leave well inside the frames measured."""
    bench = await FarEnd.start(dut, nic=PATIENT, hpcc={"base_rtt": "20us"})
    settings, bytes_per_cycle, psn = bench.settings, 4, 0
    await on_host(bench.driver.pacer.set_line_rate, 8 * bytes_per_cycle * settings.clock)
    for connection in (0, 1):
        await receiving(bench, connection)
    bench.post(bench.sends, 0, 100_000)
    for step, count in enumerate((1, 27, 4, 13, 2)):
        await bench.until(lambda step=step: len(bench.data) > 11 + step)
        for _ in range(count):
            bench.deliver(bench.frame(DATA, psn % 2, psn=psn // 2, ack_request=1))
            psn += 1
    await bench.until(lambda: len(bench.data) == settings.window)
    *measured, last = bench.data[14:]
    sent = sum(wire_bytes(len(frame.data)) for frame in measured + bench.answers)
    assert len(bench.answers) == psn
    assert abs(last.cycles[0] - measured[0].cycles[0] - sent / bytes_per_cycle) <= 2
