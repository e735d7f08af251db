"""Settings of the optical switch: the gateware, the optical design, the servo, the simulation."""

import math
from dataclasses import dataclass

from ..settings import Settings, setting
from ..units import ANGLE, DB, DBM, FREQUENCY, TIME, VOLTS, si_unit
from . import chips
from .formats import ELECTRODES_PER_PORT, MAX_PORTS, TICK_HZ, TICK_SECONDS

LENGTH = si_unit("m", "length")
ANGLE_RATE = si_unit("rad/s", "angular rate")

CYCLES_PER_CIRCUIT = 16
"""One to check the route, eleven to sequence the circuit, four to drive its axes."""
PIPELINE_CYCLES = 24
HOST_WINDOW_CYCLES = 64


@dataclass(frozen=True, kw_only=True)
class OcsSettings(Settings, table="ocs"):
    """Fixed when the core is generated. The safety limits are here so that no host moves them."""

    ports: int = setting(MAX_PORTS, "Inputs, and as many outputs", low=2, high=MAX_PORTS)
    dac: str = setting("ad5535b", "The DAC chips", choices=tuple(chips.DACS))
    clock: float = setting(50e6, "The core's clock", unit=FREQUENCY, low=14.62e6, high=250e6)
    full_scale: float = setting(200.0, "Electrode voltage at DAC full scale", unit=VOLTS, low=10)
    bias: float = setting(90.0, "Voltage of both electrodes at rest", unit=VOLTS, low=1)
    voltage_limit: float = setting(180.0, "No electrode goes above this", unit=VOLTS, low=2)
    slew_limit: float = setting(5.0, "Most an electrode moves in a tick", unit=VOLTS, low=0.2)
    supply_settle: float = setting(
        3e-3, "From high-voltage enable to the first move", unit=TIME, low=TICK_SECONDS, high=10
    )
    dac_sclk: float = setting(25e6, "Fastest DAC clock", unit=FREQUENCY, low=6.6e6, high=50e6)
    dac_sample_edge: str = setting(
        "falling", "SCLK edge on which the DAC takes a bit", choices=("falling", "rising")
    )
    dac_setup: float = setting(
        15e-9, "Least set-up and hold of SYNC and DIN", unit=TIME, low=1e-9, high=75e-9
    )
    dac_gap: float = setting(200e-9, "Least time between frames", unit=TIME, low=20e-9, high=2e-6)
    dac_reset_wait: float = setting(
        500e-6, "From DAC reset to the first frame", unit=TIME, low=TICK_SECONDS, high=1
    )
    adc_sclk: float = setting(12.5e6, "Fastest ADC clock", unit=FREQUENCY, low=1e6, high=16e6)

    def check(self) -> None:
        if self.clock % TICK_HZ:
            raise self.refusal("clock", "must be a multiple of the 20 kHz tick")
        if self.limit_code >= 1 << self.chip.code_bits:
            raise self.refusal("voltage_limit", "must be below ocs.full_scale")
        if self.bias_code >= self.limit_code:
            raise self.refusal("bias", "must be below ocs.voltage_limit")
        if not 1 <= self.slew_codes <= self.limit_code:
            raise self.refusal("slew_limit", "must be from one DAC step to ocs.voltage_limit")
        self._check_dac()
        needs = {
            "the servo": self.servo_cycles,
            "the DACs (ocs.dac_sclk, dac_setup, dac_gap)": self.dac_sweep_cycles,
            "the ADCs (ocs.adc_sclk)": self.adc_sweep_cycles,
        }
        for user, cycles in needs.items():
            if cycles + HOST_WINDOW_CYCLES > self.tick_cycles:
                reason = f"a tick has {self.tick_cycles} cycles, but with {self.ports} ports"
                raise self.refusal("clock", f"{reason} {user} need {cycles + HOST_WINDOW_CYCLES}")

    def _check_dac(self) -> None:
        """Judges what the pins will do, since every time is rounded up to whole cycles."""
        chip, name, half = self.chip, self.dac.upper(), self.dac_half_cycles
        if chip.sample_edge not in (None, self.dac_sample_edge):
            raise self.refusal("dac_sample_edge", f"must be {chip.sample_edge} for the {name}")
        if 2 * half < self.cycles(1 / chip.max_sclk_hz):
            limit = f"must be at most {chip.max_sclk_hz / 1e6:g} MHz for the {name}"
            raise self.refusal("dac_sclk", f"{limit}, and gives {self.clock / half / 2e6:.3g} MHz")
        for key, cycles, least_seconds in (
            ("dac_setup", half, chip.setup_seconds),
            ("dac_gap", self.dac_frame_cycles - 2 * half * chip.frame_bits, chip.gap_seconds),
            ("dac_reset_wait", self.reset_ticks * self.tick_cycles, chip.reset_seconds),
        ):
            if cycles < self.cycles(least_seconds):
                raise self.refusal(
                    key, f"must be at least {TIME.show(least_seconds)} for the {name}"
                )

    def cycles(self, seconds: float) -> int:
        """The fewest whole cycles that last ``seconds``."""
        return max(1, math.ceil(seconds * self.clock - 1e-6))

    @property
    def chip(self) -> chips.Dac:
        return chips.DACS[self.dac]

    @property
    def electrodes(self) -> int:
        return ELECTRODES_PER_PORT * self.ports

    @property
    def volts_per_code(self) -> float:
        return self.full_scale / (1 << self.chip.code_bits)

    @property
    def bias_code(self) -> int:
        return round(self.bias / self.volts_per_code)

    @property
    def limit_code(self) -> int:
        return math.floor(self.voltage_limit / self.volts_per_code)

    @property
    def slew_codes(self) -> int:
        return math.floor(self.slew_limit / self.volts_per_code)

    @property
    def shutdown_codes(self) -> int:
        """A shutdown is not shaped, so it goes slowly enough to leave little ringing."""
        return max(1, self.slew_codes // 8)

    @property
    def max_drive_volts(self) -> float:
        """The largest drive that keeps both electrodes of an axis within their range."""
        return min(self.bias, self.voltage_limit - self.bias)

    @property
    def reset_ticks(self) -> int:
        return round(self.dac_reset_wait * TICK_HZ + 0.499)

    @property
    def settle_ticks(self) -> int:
        return round(self.supply_settle * TICK_HZ + 0.499)

    @property
    def tick_cycles(self) -> int:
        return round(self.clock / TICK_HZ)

    @property
    def servo_cycles(self) -> int:
        return CYCLES_PER_CIRCUIT * self.ports + PIPELINE_CYCLES

    @property
    def dac_lanes(self) -> int:
        return -(-self.electrodes // chips.DAC_CHANNELS)

    @property
    def dac_frames(self) -> int:
        return min(self.electrodes, chips.DAC_CHANNELS)

    @property
    def dac_half_cycles(self) -> int:
        return self.cycles(max(0.5 / self.dac_sclk, self.dac_setup))

    @property
    def dac_frame_cycles(self) -> int:
        """A frame with its gap, in which the next frame's codes are fetched for every lane."""
        shifting = 2 * self.dac_half_cycles * self.chip.frame_bits + self.cycles(self.dac_gap)
        return max(shifting, self.cycles(self.chip.word_seconds), self.dac_lanes + 6)

    @property
    def dac_load_frames(self) -> int:
        """Frame times after the last frame: the wait for BUSY, then the LDAC pulse."""
        delay = self.chip.load_delay_seconds
        return 0 if delay is None else -(-self.cycles(delay) // self.dac_frame_cycles) + 1

    @property
    def dac_sweep_cycles(self) -> int:
        return (1 + self.dac_frames + self.dac_load_frames) * self.dac_frame_cycles + 4

    @property
    def adc_lanes(self) -> int:
        return -(-self.ports // chips.ADC_CHANNELS)

    @property
    def adc_channels(self) -> int:
        return min(self.ports, chips.ADC_CHANNELS)

    @property
    def adc_half_cycles(self) -> int:
        return self.cycles(0.5 / self.adc_sclk)

    @property
    def adc_frame_cycles(self) -> int:
        """A frame with its gap, in which the lanes' results are stored one by one."""
        period = 2 * self.adc_half_cycles  # falling edge k comes k periods after CS falls
        return max(
            period * chips.ADC_FRAME_BITS + self.adc_half_cycles + self.adc_lanes + 1,
            period * chips.ADC_FRAME_BITS + self.cycles(chips.ADC_QUIET_SECONDS),
            period * (chips.ADC_FRAME_BITS - 2) + self.cycles(chips.ADC_TRACK_SECONDS),
            self.cycles(chips.ADC_FRAME_SECONDS),
        )

    @property
    def adc_sweep_cycles(self) -> int:
        return (self.adc_channels + 1) * self.adc_frame_cycles + 4

    @property
    def busy_cycles(self) -> int:
        """After this many cycles of a tick, nothing changes until the next."""
        return max(self.servo_cycles, self.dac_sweep_cycles, self.adc_sweep_cycles)


@dataclass(frozen=True, kw_only=True)
class OpticsSettings(Settings, table="optics"):
    """The nominal design, as its data sheet would give it. The driver tunes the servo from it."""

    wavelength: float = setting(1310e-9, "Wavelength", unit=LENGTH, low=400e-9, high=2e-6)
    waist: float = setting(200e-6, "Beam waist radius", unit=LENGTH, low=50e-6, high=1e-3)
    pitch: float = setting(1e-3, "Mirror pitch", unit=LENGTH, low=1e-4, high=5e-3)
    spacing: float = setting(70e-3, "Distance between the arrays", unit=LENGTH, low=0.01, high=1)
    actuator: str = setting("plate", "`comb` is linear, without pull-in", choices=("plate", "comb"))
    resonance_x: float = setting(600.0, "Resonance at 0 V", unit=FREQUENCY, low=100, high=2000)
    resonance_y: float = setting(500.0, "Resonance at 0 V", unit=FREQUENCY, low=100, high=2000)
    quality: float = setting(20.0, "Quality factor", low=1, high=1000)
    touch_down: float = setting(0.4, "Tilt that closes the gap", unit=ANGLE, low=0.05, high=1)
    kappa: float = setting(5.1e-6, "Tilt over touch-down, per square volt", low=1e-7, high=1e-3)
    offset: float = setting(
        0.0, "Tilt in y built into every mirror at 0 V", unit=ANGLE, low=-0.02, high=0.02
    )
    launch: float = setting(-2.5, "Power into each input", unit=DBM, low=-25, high=9)

    @property
    def offset_db_per_rad2(self) -> float:
        """Loss over ``(a - b)**2``, for mirror errors a and b: the beam lands beside the fibre."""
        return 10 / math.log(10) * (self.spacing / self.waist) ** 2

    @property
    def tilt_db_per_rad2(self) -> float:
        """Loss over ``(a + b)**2``: the beam arrives askew."""
        divergence = self.wavelength / (math.pi * self.waist)
        return 10 / math.log(10) * (2 / divergence) ** 2

    @property
    def pitch_rad(self) -> float:
        """The tilt from one port to the next."""
        return self.pitch / self.spacing / 2


@dataclass(frozen=True, kw_only=True)
class ServoSettings(Settings, table="servo"):
    """What the driver turns into registers, probe patterns and shapes."""

    move_time: float = setting(7e-3, "Length of a move", unit=TIME, low=1e-3, high=25e-3)
    coarse_probe: float = setting(0.3, "Loss that a first probe costs", unit=DB, low=0.01, high=5)
    fine_probe: float = setting(0.25, "Loss that a later probe costs", unit=DB, low=0.01, high=5)
    dither: float = setting(0.006, "Loss that tracking costs", unit=DB, low=0.001, high=1)
    tracking: bool = setting(True, "Follow drift once locked")
    tracking_gain: float = setting(0.3, "Share of the error removed a round", low=0.01, high=1)
    tracking_step: float = setting(
        20e-6, "Most an axis is corrected in a round", unit=ANGLE, low=1e-6, high=2e-3
    )
    lock_below: float = setting(
        1.0, "A round that corrects less than this is the last", unit=DB, low=0.01, high=10
    )
    loss_limit: float = setting(6.0, "A circuit with more cannot lock", unit=DB, low=0, high=49)
    dark: float = setting(-30.0, "Less is no light", unit=DBM, low=-39, high=9)
    timeout: float = setting(0.25, "From a command to FAILED", unit=TIME, low=0.02, high=4)


@dataclass(frozen=True, kw_only=True)
class PlantSettings(Settings, table="plant"):
    """How the simulated switch departs from the nominal design. The controller never sees it."""

    resonance_spread: float = setting(0.05, "Uniform, plus or minus", low=0, high=0.5)
    gain_spread: float = setting(0.1, "Uniform, plus or minus", low=0, high=0.5)
    quality_spread: float = setting(0.3, "Uniform, plus or minus", low=0, high=0.9)
    rest_angle: float = setting(2e-3, "Tilt at 0 V, rms", unit=ANGLE, low=0, high=0.02)
    cross_axis: float = setting(0.02, "Share of an axis seen on the other", low=0, high=0.2)
    yield_limit: float = setting(175.0, "Mirrors that need more are redrawn", unit=VOLTS, low=1)
    amplifier_lag: float = setting(30e-6, "Time constant", unit=TIME, low=1e-9, high=1e-3)
    supply_rise: float = setting(2e-3, "Soft start of the rail", unit=TIME, low=1e-6, high=10)
    table_error: float = setting(150e-6, "Per axis, rms", unit=ANGLE, low=0, high=0.01)
    drift: float = setting(0.0, "On all four axes alike", unit=ANGLE_RATE, low=-0.1, high=0.1)
    warming: float = setting(0.0, "Kelvin a second", low=-100, high=100)
    thermal_drift: float = setting(30e-6, "Tilt a kelvin, rms", unit=ANGLE, low=0, high=0.01)
    charging: float = setting(0.003, "Share of a deflection lost to charge", low=0, high=0.2)
    charging_time: float = setting(100.0, "Time constant", unit=TIME, low=0.01)
    vibration: float = setting(10e-6, "Per axis, rms, 10 to 200 Hz", unit=ANGLE, low=0, high=0.01)
    fixed_loss: float = setting(1.3, "Of an aligned path, mean", unit=DB, low=0, high=20)
    fixed_loss_spread: float = setting(0.2, "Between paths, rms", unit=DB, low=0, high=3)
    tap_noise: float = setting(0.01, "Per sample, rms", unit=DB, low=0, high=3)
    wander: float = setting(0.05, "Of each source's power, rms", unit=DB, low=0, high=3)
    wander_time: float = setting(1.0, "Its correlation time", unit=TIME, low=1e-3)
