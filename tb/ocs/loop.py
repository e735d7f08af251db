"""The closed loop in cocotb: chip models on the pins, the plant behind them, the model beside."""

import random

import cocotb
from cocotb.simtime import get_sim_time
from cocotb.task import resume
from cocotb.triggers import Timer

from lightpace.defs.ocs.formats import Power
from lightpace.defs.ocs.settings import (
    HOST_WINDOW_CYCLES,
    OcsSettings,
    OpticsSettings,
    PlantSettings,
)
from lightpace.sim.models.ocs.controller import ServoModel
from lightpace.sim.optics.adc import ACCESS_NS, adc_bank, adc_outputs, drive_adcs
from lightpace.sim.optics.dac import dac_bank, drive_dacs
from lightpace.sim.optics.plant import Plant
from lightpace.sim.optics.timing import raise_violation
from tb.lib.axil import CocotbBus
from tb.lib.dut import CLOCK_PERIOD_NS, bench_settings


class Loop:
    """Make it as reset ends. It is the host's bus, and checks every read against the model."""

    def __init__(self, dut):
        self.dut, self.settings = dut, bench_settings(OcsSettings)
        self.plant = Plant(self.settings, OpticsSettings(), PlantSettings(), random.getrandbits(31))
        self.model = ServoModel(self.settings)
        self.dacs, self.adcs = dac_bank(self.settings), adc_bank(self.settings)
        self._bus, self._began = CocotbBus(dut), get_sim_time("ns")
        self._woken = False
        self.read32, self.write32, self.wait = map(resume, (self.read, self.write, self.advance))
        self._dac_pins = [dut[f"dac_{p}"] for p in ("sclk", "sync_n", "din", "ldac_n", "reset_n")]
        self._adc_pins = [dut[f"adc_{pin}"] for pin in ("sclk", "cs_n", "din")]
        # A DAC's DIN changes only with another pin; the compiled board checks that by the cycle.
        for pin in (dut.dac_sclk, dut.dac_sync_n, dut.dac_ldac_n, dut.dac_reset_n):
            cocotb.start_soon(self._follow(pin, self._drive_dacs))
        for pin in self._adc_pins:
            cocotb.start_soon(self._follow(pin, self._drive_adcs))
        cocotb.start_soon(self._tick())

    def _cycle(self):
        return (get_sim_time("ns") - self._began) / CLOCK_PERIOD_NS

    def _board_ns(self):
        return self._cycle() * 1e9 / self.settings.clock

    async def _follow(self, pin, react):
        changed = pin.value_change
        while True:
            react()
            await changed

    def _drive_dacs(self):
        drive_dacs(self.dacs, self._board_ns(), *[int(pin.value) for pin in self._dac_pins])

    def _drive_adcs(self):
        now_ns = self._board_ns()
        drive_adcs(self.adcs, now_ns, *[int(pin.value) for pin in self._adc_pins])
        self.dut.adc_dout.value = adc_outputs(self.adcs, now_ns + ACCESS_NS)

    async def _tick(self):
        settings, plant = self.settings, self.plant
        while True:
            await self.dut.tick.rising_edge
            self.adcs["input"].reshape(-1)[: settings.ports] = plant.tap_codes
            await Timer((settings.busy_cycles - 1.5) * CLOCK_PERIOD_NS, "ns")
            raise_violation(self.dacs, "DAC")
            raise_violation(self.adcs, "ADC")
            expected = self.model.tick(plant.tap_codes).tolist()
            codes = self.dacs["output"].reshape(-1)[: settings.electrodes]
            when = f"tick {plant.ticks}, cycle {self._cycle():.0f}"
            if self.model.power >= Power.RAMP:
                assert codes.tolist() == expected, f"{when}: DAC codes (RTL, then model)"
            assert self.dut.hv_enable.value == self.model.high_voltage, when
            assert self.dut.irq.value == self.model.irq, when
            plant.tick(codes * settings.volts_per_code, bool(self.dut.hv_enable.value))

    async def advance(self, seconds):
        await Timer(round(seconds * self.settings.clock) * CLOCK_PERIOD_NS, "ns")

    async def _between_ticks(self):
        """The model runs a tick in no time, so the two agree only once the core's is over."""
        settings = self.settings
        phase = int(self._cycle()) % settings.tick_cycles
        last = settings.tick_cycles - HOST_WINDOW_CYCLES // 2
        if self._woken and not settings.busy_cycles < phase < last:
            cycles = (settings.busy_cycles + 1 - phase) % settings.tick_cycles
            await Timer(cycles * CLOCK_PERIOD_NS, "ns")
        await self.dut.clk.falling_edge

    async def read(self, address):
        await self._between_ticks()
        value = await self._bus.read(address)
        assert value == self.model.read32(address), f"register {address:#x} (RTL, then model)"
        return value

    async def write(self, address, value):
        control = self.model.registers["control"]
        self._woken |= address == control.offset and bool(control.unpack(value)["enable"])
        await self._between_ticks()
        await self._bus.write(address, value)
        self.model.write32(address, value)
