"""The generated Verilog on its board: nothing but pins joins it to the converter chips."""

from typing import Any

import numba
import numpy as np

from ....defs.ocs.registers import ocs_registers
from ....defs.ocs.settings import HOST_WINDOW_CYCLES, OcsSettings
from ....hdl.export.cores.ocs_ctrl import CORE
from ...optics.adc import adc_bank, adc_outputs, drive_adcs
from ...optics.dac import dac_bank, drive_dacs
from ...optics.timing import raise_violation
from ...rtl.simulation import CYCLES_WORD, Simulation

_PINS = (
    *("dac_sclk", "dac_sync_n", "dac_din", "dac_ldac_n", "dac_reset_n"),
    *("adc_sclk", "adc_cs_n", "adc_din", "adc_dout"),
)
_ACCESS_CYCLES = HOST_WINDOW_CYCLES // 4
_BAD_ADDRESS_BIT = 0x1000


@numba.njit(cache=True)
def _clock(
    step: Any, handle: int, pins: Any, at: Any, dacs: Any, adcs: Any, cycles: int, cycle_ns: float
) -> None:
    levels = pins.view(np.int64)
    dac_seen = adc_seen = -1
    for _ in range(cycles):
        now_ns = levels[CYCLES_WORD] * cycle_ns
        levels[at[8]] = adc_outputs(adcs, now_ns)
        step(handle)
        # The pins show what the edge before this one launched.
        sclk, sync_n, din = levels[at[0]], levels[at[1]], levels[at[2]]
        ldac_n, reset_n = levels[at[3]], levels[at[4]]
        seen = din << 4 | sclk << 3 | sync_n << 2 | ldac_n << 1 | reset_n
        if seen != dac_seen:
            dac_seen = seen
            drive_dacs(dacs, now_ns - cycle_ns, sclk, sync_n, din, ldac_n, reset_n)
        sclk, cs_n, din = levels[at[5]], levels[at[6]], levels[at[7]]
        seen = sclk << 2 | cs_n << 1 | din
        if seen != adc_seen:
            adc_seen = seen
            drive_adcs(adcs, now_ns - cycle_ns, sclk, cs_n, din)


class Board:
    """A bus and a ``tick``, like ``ServoModel``.

    Between ticks it rests in the idle cycles at a tick's end. Bus accesses use those up; with
    ``has_time`` false the caller must tick first, so that a model can follow access for access.
    """

    def __init__(self, settings: OcsSettings, *, seed: int = 1, hostile_ram: bool = False) -> None:
        self.settings = settings
        self.sim = Simulation.of(CORE, settings, seed=seed, hostile_ram=hostile_ram)
        self.dacs, self.adcs = dac_bank(settings), adc_bank(settings)
        self._at = np.array([self.sim.word(pin) for pin in _PINS])
        self._control = ocs_registers(settings)["control"]
        self._tick_cycles, self._busy_cycles = settings.tick_cycles, settings.busy_cycles
        self._enabled = False
        self._released_at = self.sim.cycles_evaluated
        self.run(1)

    @property
    def phase(self) -> int:
        """Cycles into the present tick."""
        return (self.sim.cycles_evaluated - self._released_at) % self._tick_cycles

    @property
    def high_voltage(self) -> bool:
        return bool(self.sim["hv_enable"])

    @property
    def irq(self) -> bool:
        return bool(self.sim["irq"])

    @property
    def codes(self) -> Any:
        return self.dacs["output"].reshape(-1)[: self.settings.electrodes]

    @property
    def _is_asleep(self) -> bool:
        return not (self._enabled or self.sim["dac_reset_n"])

    @property
    def has_time(self) -> bool:
        in_window = self._busy_cycles <= self.phase <= self._tick_cycles - _ACCESS_CYCLES
        return in_window or self._is_asleep

    def run(self, cycles: int) -> None:
        """Clock the core with the chips watching. Raises ``PinError`` if one objects."""
        sim, cycle_ns = self.sim, 1e9 / self.settings.clock
        _clock(sim.step, sim.handle, sim.pins, self._at, self.dacs, self.adcs, cycles, cycle_ns)
        raise_violation(self.dacs, f"DAC ({self.settings.dac})")
        raise_violation(self.adcs, "ADC (AD7490)")

    def tick(self, samples: Any) -> Any:
        """Offer the ADCs each output's code, run a tick, and give what the DACs then hold."""
        self.adcs["input"].reshape(-1)[: len(samples)] = samples
        self.run(self._tick_cycles - self.phase + self._busy_cycles)
        return self.codes

    def garble_adc(self, lane: int, faulty: bool) -> None:
        self.adcs["garble"][0, lane] = _BAD_ADDRESS_BIT * faulty

    def reset(self, cycles: int = 2) -> None:
        self.sim["rst"] = 1
        self.run(cycles)
        self.sim["rst"] = 0
        self._released_at, self._enabled = self.sim.cycles_evaluated, False

    def read32(self, address: int) -> int:
        return self.sim.read32(address)

    def write32(self, address: int, value: int) -> None:
        if address == self._control.offset:
            if self._is_asleep:
                self.run((self._busy_cycles - self.phase) % self._tick_cycles)
            self._enabled = bool(self._control.unpack(value)["enable"])
        self.sim.write32(address, value)
