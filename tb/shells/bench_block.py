"""The scheduler block's place on Corundum's control bus, and the pins that it has no use for."""

import random

import cocotb
from cocotb.triggers import ClockCycles

from lightpace.defs import corundum
from lightpace.hdl.export.shells.corundum_pins import scheduler_pins
from tb.lib.axil import on_host
from tb.shells.bench_scheduler import QUEUES, TIMEOUT, Interface

BLOCKS_BYTES, ENABLE, DESTINATION = 0x40, 0x28, 0x2C
UNUSED = [
    pin.name
    for pin in scheduler_pins()
    if pin.name.startswith(("ptp_", "mtu")) or pin.name.endswith("prot")
]


async def access(dut, way, address, value=0, strobes=0xF):
    """Whether the block answered, and the word that it adds to the shared bus."""
    dut.ctrl_reg_wr_data.value, dut.ctrl_reg_wr_strb.value = value, strobes
    dut[f"ctrl_reg_{way}_addr"].value, dut[f"ctrl_reg_{way}_en"].value = address, 1
    await ClockCycles(dut.clk, 2)
    dut[f"ctrl_reg_{way}_en"].value = 0
    return bool(dut[f"ctrl_reg_{way}_ack"].value), int(dut.ctrl_reg_rd_data.value)


@cocotb.test(**TIMEOUT)
async def it_answers_only_its_own_words_and_only_two_can_be_written(dut):
    card = await Interface(dut).open()
    words = {offset: await card.register(offset) for offset in range(0, BLOCKS_BYTES, 4)}
    assert (words[0x30], words[0x34]) == corundum.PACER
    masks = {ENABLE: 1, DESTINATION: (1 << len(dut.m_axis_tx_req_dest)) - 1}
    for _ in range(300):
        offset = random.choice([*words, *[ENABLE, DESTINATION] * 4])
        is_own, value, strobes = random.random() < 0.7, *map(random.getrandbits, (32, 4))
        address = offset + (not is_own) * (BLOCKS_BYTES << random.randrange(10))
        assert await access(dut, "wr", address, value, strobes) == (is_own, 0)
        if is_own and strobes & 1 and offset in masks:
            words[offset] = value & masks[offset]
        assert await access(dut, "rd", address) == (is_own, is_own * words[offset])
        assert dut.m_axis_tx_req_dest.value == words[DESTINATION]


@cocotb.test(**TIMEOUT)
async def the_ptp_clock_the_mtu_and_protection_bits_change_no_rate(dut):
    async def scramble():
        while True:
            for name in UNUSED:
                dut[name].value = random.getrandbits(len(dut[name]))
            await ClockCycles(dut.clk, random.randint(1, 30))

    cocotb.start_soon(scramble())
    card = await Interface(dut).open()
    await on_host(card.pacer.set_rate, 1, 20e9)
    card.engine.post(1, [1514] * 1000)
    await card.wait(8000)
    card.expect(1, 4000, 20e9)


@cocotb.test(**TIMEOUT)
async def a_queues_word_repeats_through_the_lower_half_and_takes_only_its_lowest_byte(dut):
    card, enabled = await Interface(dut).open(queues=[]), [0] * QUEUES
    for _ in range(150):
        queue, value, strobes = random.randrange(QUEUES), *map(random.getrandbits, (32, 4))
        above = random.getrandbits(len(dut.s_axil_awaddr) - 1) & -4 * QUEUES
        await card.bus.write(above | 4 * queue, value, strobes)
        enabled[queue] = value & 1 if strobes & 1 else enabled[queue]
        queue = random.randrange(QUEUES)
        assert await card.bus.read(above | 4 * queue) == enabled[queue]
