"""What every cocotb bench does first, and how it reports its worst error."""

import json
import os
from pathlib import Path

from cocotb.clock import Clock
from cocotb.triggers import ClockCycles

CLOCK_PERIOD_NS = 4


def bench_settings(kind):
    """The settings that the Verilog under test was generated with."""
    return kind.from_mapping(json.loads(os.environ["BENCH_SETTINGS"]))


def bench_core():
    return os.environ["BENCH_CORE"]


async def start(dut):
    """Start the clock and reset the core, with every handshake input low."""
    for name, _ in dut._items():
        is_offer = name.startswith("s_") and name.endswith(("_valid", "_tvalid"))
        is_acceptance = name.startswith("m_") and name.endswith(("_ready", "_tready"))
        is_bus = name.endswith(("_awvalid", "_wvalid", "_arvalid", "_bready", "_rready"))
        if is_offer or is_acceptance or (is_bus and name.startswith("s_")):
            dut[name].value = 0
    Clock(dut.clk, CLOCK_PERIOD_NS, unit="ns").start(start_high=False)
    await reset(dut)


async def reset(dut, cycles=2):
    dut.rst.value = 1
    await ClockCycles(dut.clk, cycles)
    dut.rst.value = 0


async def wait_until(dut, is_done, cycles, *, stride):
    """``is_done`` is asked every ``stride`` cycles."""
    for _ in range(cycles // stride):
        if is_done():
            return
        await ClockCycles(dut.clk, stride)
    raise AssertionError(f"nothing came in {cycles} cycles")


def note_error(size, unit):
    """Offer a distance from the golden model to the ``worst error`` column of ``make sim``."""
    with Path("errors.jsonl").open("a") as file:
        print(json.dumps([abs(float(size)), unit]), file=file)
