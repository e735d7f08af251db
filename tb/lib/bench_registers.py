"""Any core's AXI-Lite port against its register map."""

import random
import re

import cocotb
from cocotb.handle import HierarchyObject
from cocotb.triggers import ClockCycles, RisingEdge

from lightpace.defs.registers import ADDRESS_BITS, WORD_BITS, WORD_BYTES, Access
from tb.lib.dut import bench_core, bench_settings, reset, start
from tb.lib.parts import core_or_part

CORE = core_or_part(bench_core())
MAP = CORE.registers(bench_settings(CORE.settings))
TIMEOUT = {"timeout_time": 200, "timeout_unit": "us"}
PATIENCE_CYCLES = 60
ALL_LANES = (1 << WORD_BYTES) - 1


def of_kind(*kinds):
    """Further pages are inner cores', which have this bench too: their constants will do."""
    own = (r for r in MAP if r.offset < 1 << ADDRESS_BITS or r.access is Access.CONSTANT)
    return [register for register in own if register.access in kinds]


def addresses(register):
    return range(register.offset, register.end, WORD_BYTES)


def patterns(register):
    """Every bit rises and falls, and differs from its neighbours in some of them."""
    value, other = (random.getrandbits(register.width) for _ in range(2))
    return [value, value ^ (1 << register.width) - 1, other, value]


class Manager:
    """Drives each channel on its own, after a random wait, and leaves junk on idle ones."""

    def __init__(self, dut, most_wait=2):
        self.dut, self.most_wait = dut, most_wait

    async def _transfer(self, ours, theirs, **fields):
        dut, edge = self.dut, RisingEdge(self.dut.clk)
        for _ in range(random.randint(0, self.most_wait)):
            await edge
        for name, value in {ours: 1, **fields}.items():
            dut[f"s_axil_{name}"].value = value
        for _ in range(PATIENCE_CYCLES):
            await edge
            if dut[f"s_axil_{theirs}"].value:
                break
        else:
            raise AssertionError(f"s_axil_{theirs} never rose")
        dut[f"s_axil_{ours}"].value = 0
        for name in fields:
            dut[f"s_axil_{name}"].value = random.getrandbits(len(dut[f"s_axil_{name}"]))

    async def _answer(self, channel):
        await ClockCycles(self.dut.clk, 1 + 3 * random.randint(0, self.most_wait))
        await self._transfer(f"{channel}ready", f"{channel}valid")
        assert self.dut[f"s_axil_{channel}resp"].value == 0

    async def read_word(self, address):
        await self._transfer("arvalid", "arready", araddr=address | random.getrandbits(2))
        await self._answer("r")
        return int(self.dut.s_axil_rdata.value)

    async def write_word(self, address, word, lanes=ALL_LANES):
        data = cocotb.start_soon(self._transfer("wvalid", "wready", wdata=word, wstrb=lanes))
        await self._transfer("awvalid", "awready", awaddr=address | random.getrandbits(2))
        await data
        await self._answer("b")

    async def write(self, register, value):
        for index, address in enumerate(addresses(register)):
            await self.write_word(address, value >> WORD_BITS * index & (1 << WORD_BITS) - 1)

    async def read(self, register):
        words = [await self.read_word(address) for address in addresses(register)]
        return sum(word << WORD_BITS * index for index, word in enumerate(words))

    async def expect(self, values):
        for register, value in values.items():
            found = await self.read(register)
            assert found == value, f"{register.name} reads {found:#x}, not {value:#x}"


def counter_flip_flops(scope):
    """By name, the nearest to the top. Only counters are visible below the wrapper."""
    found, below = {}, {}
    for name, handle in scope._items():
        if isinstance(handle, HierarchyObject):
            inner = counter_flip_flops(handle)
            below = below | inner if name == "registers" else inner | below
        else:
            found[name.strip("\\ ").removeprefix("registers_")] = handle
    # A counter whose name is taken in its module has a number behind it.
    return below | {re.sub(r"_\d$", "", name): handle for name, handle in found.items()} | found


def after_reset():
    return {r: r.reset for r in of_kind(Access.CONSTANT, Access.CONTROL, Access.COUNTER)}


@cocotb.test(**TIMEOUT)
async def controls_hold_any_value_until_reset(dut):
    await start(dut)
    manager = Manager(dut)
    await manager.expect(after_reset())
    controls = of_kind(Access.CONTROL)
    for values in zip(*map(patterns, controls), strict=True):
        for register, value in zip(controls, values, strict=True):
            await manager.write(register, value)
        await manager.expect(dict(zip(controls, values, strict=True)))
    for register in controls:
        await manager.write(register, register.reset ^ (1 << register.width) - 1)
    await reset(dut, cycles=1)
    await manager.expect(after_reset())


@cocotb.test(**TIMEOUT)
async def counters_hold_any_value_until_reset(dut):
    await start(dut)
    manager, counters = Manager(dut), of_kind(Access.COUNTER)
    flip_flops = counter_flip_flops(dut.core)
    if hasattr(dut, "mutants"):  # in that netlist, a counter that never counts is a constant
        counters = [register for register in counters if register.name in flip_flops]
    for values in zip(*map(patterns, counters), strict=True):
        await dut.clk.falling_edge
        for register, value in zip(counters, values, strict=True):
            flip_flops[register.name].value = value
        for _ in range(2):  # a read might meet a bit that flips in every cycle at its right value
            await dut.clk.falling_edge
            assert [int(flip_flops[register.name].value) for register in counters] == list(values)
        await manager.expect(dict(zip(counters, values, strict=True)))
    await reset(dut, cycles=1)
    await manager.expect(dict.fromkeys(counters, 0))


@cocotb.test(**TIMEOUT)
async def a_write_sets_no_event_and_a_status_fits_its_width(dut):
    await start(dut)
    manager = Manager(dut)
    for register in of_kind(Access.EVENTS):
        for lanes in (0, ALL_LANES):
            await manager.write_word(register.offset, (1 << WORD_BITS) - 1, lanes)
            await manager.expect({register: 0})
    for register in of_kind(Access.STATUS):
        assert await manager.read(register) >> register.width == 0, register.name


@cocotb.test(**TIMEOUT)
async def a_write_changes_only_its_own_lanes(dut):
    await start(dut)
    manager = Manager(dut, most_wait=0)
    for register in of_kind(Access.CONTROL):
        value = register.reset
        for lane in range(WORD_BYTES * (register.words == 1)):
            every_bit = (1 << register.width) - 1
            await manager.write_word(register.offset, value ^ every_bit, 1 << lane)
            value ^= 0xFF << 8 * lane & every_bit
            await manager.expect({register: value})


@cocotb.test(**TIMEOUT)
async def addresses_one_bit_from_a_register_are_not_that_register(dut):
    await start(dut)
    manager, expected = Manager(dut, most_wait=0), after_reset()
    for register in of_kind(Access.CONTROL):
        expected[register] = random.getrandbits(register.width) | 1
        await manager.write(register, expected[register])
    mapped = {address for register in MAP for address in addresses(register)}
    own = (address for address in mapped if address < 1 << ADDRESS_BITS)
    near = {address ^ 1 << bit for address in own for bit in range(2, ADDRESS_BITS)}
    for address in sorted(near - mapped):
        await manager.write_word(address, random.getrandbits(WORD_BITS) & ~1)
        assert await manager.read_word(address) == 0, f"{address:#x}"
    for register in of_kind(Access.CONSTANT, Access.COUNTER):
        await manager.write(register, random.getrandbits(register.width))
    await manager.expect({r: v for r, v in expected.items() if r.access is not Access.COUNTER})


@cocotb.test(**TIMEOUT)
async def reads_and_writes_take_turns(dut):
    await start(dut)
    version, taken = MAP["version"], []
    dut.s_axil_araddr.value = dut.s_axil_awaddr.value = version.offset
    for name in ("arvalid", "awvalid", "wvalid", "rready", "bready"):
        dut[f"s_axil_{name}"].value = 1
    for _ in range(200):
        await RisingEdge(dut.clk)
        taken += [channel for channel in "rb" if dut[f"s_axil_{channel}valid"].value]
        assert not dut.s_axil_rvalid.value or dut.s_axil_rdata.value == version.reset
    assert len(taken) > 8 and "rr" not in "".join(taken) and "bb" not in "".join(taken)


@cocotb.test(**TIMEOUT)
async def a_reset_at_any_moment_abandons_an_access(dut):
    await start(dut)
    manager = Manager(dut)
    register = (of_kind(Access.CONTROL) or [MAP["version"]])[0]
    for offers in (["arvalid"], ["awvalid", "wvalid"]):
        for cycles in range(1, 8):
            dut.s_axil_araddr.value = dut.s_axil_awaddr.value = register.end - WORD_BYTES
            dut.s_axil_wdata.value = ~register.reset % (1 << WORD_BITS)
            dut.s_axil_wstrb.value = ALL_LANES
            for level, wait in ((1, ClockCycles(dut.clk, cycles)), (0, reset(dut, cycles=1))):
                for name in offers:
                    dut[f"s_axil_{name}"].value = level
                await wait
            for _ in range(8):
                await RisingEdge(dut.clk)
                assert not (dut.s_axil_rvalid.value or dut.s_axil_bvalid.value)
            await manager.expect({register: register.reset})
