"""The simulated switch between the converters: electrode volts in, tap codes out."""

import math
from typing import Any

import numpy as np

from ...defs.ocs.chips import DAC_CHANNELS
from ...defs.ocs.formats import TAP_MAX, TAP_SPAN_DB, TAP_ZERO_DBM, TICK_SECONDS
from ...defs.ocs.settings import OcsSettings, OpticsSettings, PlantSettings
from . import beams, mirrors
from .disturbances import Disturbances

NO_LIGHT_DBM = -200.0
_SLOW_TICKS = 20
"""Drift and charge move by nanoradians a tick, so they are brought up to date less often."""


class Plant:
    """The truth that the controller has to find. Ports count from 0.

    To stage a fault, change ``launch_dbm[input]``, ``path_loss_db[input, output]``,
    ``drift_rad_per_s`` or ``knock_rad[port, axis]``, or call ``weaken``.
    """

    def __init__(
        self, ocs: OcsSettings, optics: OpticsSettings, settings: PlantSettings, seed: int
    ) -> None:
        self.ocs, self.optics, self.settings = ocs, optics, settings
        ports = ocs.ports
        die, noise, self._table_random = np.random.default_rng(seed).spawn(3)
        self.pointing = beams.pointing_angles(optics, ports)
        self.mirrors = mirrors.draw_mirrors(ocs, optics, settings, np.tile(self.pointing, 2), die)
        per_end = die.normal(0, settings.fixed_loss_spread / math.sqrt(2), (2, ports))
        fixed_db = np.maximum(settings.fixed_loss + per_end[0][:, None] + per_end[1], 0)
        self.path_loss_db = fixed_db + beams.TAP_LOSS_DB
        self.launch_dbm = np.full(ports, optics.launch)
        self.drift_rad_per_s = settings.drift
        self.knock_rad = np.zeros((ports, 4))
        self.ticks = 0
        self.tap_codes = np.zeros(ports, np.int64)
        self.max_electrode_volts = 0.0

        self._thermal_rad_per_s = settings.warming * die.normal(
            0, settings.thermal_drift, (ports, 4)
        )
        self._drifted_rad = np.zeros((ports, 4))
        self._disturbances = Disturbances(settings, ports, noise)
        self._motion = np.zeros((2, 4 * ports))
        self._electrodes = np.zeros((3, 2, 4 * ports))
        self._commanded = np.zeros((2, 4 * ports))
        die_constants = (self.mirrors.radians_per_second, self.mirrors.quality, self.mirrors.kappa)
        self._constants = np.array(die_constants).reshape(3, -1)
        # A lane sends its channels one after another, so the last arrives most of a tick late.
        frames_before = np.arange(ocs.electrodes) % DAC_CHANNELS + 2
        if ocs.chip.load_delay_seconds is not None:
            frames_before[:] = ocs.dac_frames + ocs.dac_load_frames
        delay = frames_before * ocs.dac_frame_cycles / ocs.tick_cycles * mirrors.SUBSTEPS
        self._delay_substeps = delay.reshape(-1, 2).T.copy()
        self._lag_share = -math.expm1(-TICK_SECONDS / mirrors.SUBSTEPS / settings.amplifier_lag)
        self._rail_volts = 0.0
        self._facing = np.arange(ports)
        self._curvatures = (optics.offset_db_per_rad2, optics.tilt_db_per_rad2)
        self._observe()

    def tick(self, commanded_volts: Any, high_voltage: bool) -> None:
        """Live through one tick in which each electrode's DAC was sent ``commanded_volts``."""
        full = self.ocs.full_scale
        rising = self._rail_volts + full * TICK_SECONDS / self.settings.supply_rise
        self._rail_volts = min(rising, full) if high_voltage else 0.0
        self._commanded[:] = np.reshape(commanded_volts, (-1, 2)).T
        mirrors.advance(
            self._motion,
            self._electrodes,
            self._commanded,
            self._delay_substeps,
            self._constants,
            self._rail_volts,
            self._lag_share,
            self.optics.actuator == "plate",
        )
        self.max_electrode_volts = max(self.max_electrode_volts, float(self._electrodes[1].max()))
        self.ticks += 1
        if self.ticks % _SLOW_TICKS == 0:
            self._age(_SLOW_TICKS * TICK_SECONDS)
        self._observe()

    def _age(self, seconds: float) -> None:
        self._drifted_rad += seconds * (self.drift_rad_per_s + self._thermal_rad_per_s)
        _, volts, charge = self._electrodes
        # Torque goes as the square of voltage, hence half of the deflection's share.
        trapped = self.settings.charging / 2 * volts
        charge -= math.expm1(-seconds / self.settings.charging_time) * (trapped - charge)

    def _observe(self) -> None:
        vibration, wander_db, noise_db = self._disturbances.next_tick()
        tilt = self.optics.touch_down * self._motion[0].reshape(-1, 4)
        disturbed = self._drifted_rad + self.knock_rad + vibration
        self.angles = self.mirrors.beam_angles(tilt, self.mirrors.rest_angle + disturbed)
        """Of every mirror, by [port, axis]."""
        # fmax also turns a launch power that is not a number into darkness.
        source_dbm = np.fmax(self.launch_dbm + wander_db, NO_LIGHT_DBM)
        beams.read_taps(
            self.angles,
            self.pointing,
            self._facing,
            source_dbm,
            self.path_loss_db,
            noise_db,
            *self._curvatures,
            self.tap_codes,
        )

    @property
    def electrode_volts(self) -> Any:
        """At the amplifiers' outputs, by [port, axis, plus or minus]."""
        return self._electrodes[1].T.reshape(-1, 4, 2)

    @property
    def pulled_in(self) -> Any:
        """By [port, axis]."""
        touching = np.abs(self._motion[0]) >= mirrors.TOUCHING
        return touching.reshape(-1, 4) & (self.optics.actuator == "plate")

    def weaken(self, port: int, axis: int, share: float) -> None:
        """Leave an axis with ``share`` of its torque; 0 is a broken wire."""
        self._constants[2, 4 * port + axis] = share * self.mirrors.kappa[port, axis]

    def aligned_angles(self, inputs: Any, outputs: Any) -> Any:
        """By [..., axis]: the angles at which these circuits lose least."""
        return np.concatenate([self.pointing[inputs, outputs], self.pointing[outputs, inputs]], -1)

    def excess_db(self, angles: Any, inputs: Any, outputs: Any) -> Any:
        """By [..., circuit]: loss above the best, given mirror ``angles[..., port, axis]``."""
        seen = np.concatenate([angles[..., inputs, :2], angles[..., outputs, 2:]], -1)
        return beams.misalignment_db(self.optics, seen - self.aligned_angles(inputs, outputs))

    def coupling_db(self, since: Any = None) -> Any:
        """By [input, output]: every pair's loss now, or its least ``since`` these ``angles``."""
        before = self.angles if since is None else since
        least_db = beams.least_misalignment_db(
            before, self.angles, self.pointing, *self._curvatures
        )
        return least_db + self.path_loss_db

    def table_volts(self, error_rad: float) -> Any:
        """Drives by [input, output, axis], each wrong by ``error_rad`` rms: an aged calibration."""
        inputs, outputs = np.indices(self.path_loss_db.shape)
        angles = self.aligned_angles(inputs, outputs)
        angles += self._table_random.normal(0, error_rad, angles.shape)
        rest, kappa = self._of_circuits(inputs, outputs)
        volts = self.mirrors.holding_volts(self.mirrors.hinge_tilts(angles, rest), kappa)
        return np.clip(volts, -self.ocs.max_drive_volts, self.ocs.max_drive_volts)

    def settled_errors(self, inputs: Any, outputs: Any, drive_volts: Any) -> Any:
        """How far from aligned these circuits come to rest under ``drive_volts[..., axis]``."""
        rest, kappa = self._of_circuits(inputs, outputs)
        angles = self.mirrors.beam_angles(self.mirrors.settled_tilt(drive_volts, kappa), rest)
        return angles - self.aligned_angles(inputs, outputs)

    def measure_dbm(self, inputs: Any, outputs: Any, drive_volts: Any) -> Any:
        """What a tap reads, noise included, once ``drive_volts[..., axis]`` settle."""
        errors = self.settled_errors(inputs, outputs, drive_volts)
        errors += self._table_random.normal(0, self.settings.vibration, errors.shape)
        loss_db = beams.misalignment_db(self.optics, errors)
        loss_db = np.minimum(loss_db, beams.SCATTER_DB) + self.path_loss_db[inputs, outputs]
        dbm = np.fmax(self.launch_dbm[inputs], NO_LIGHT_DBM) - loss_db
        seen_dbm = 10 * np.log10(10 ** (dbm / 10) + beams.FLOOR_MILLIWATTS)
        seen_dbm += self._table_random.normal(0, self.settings.tap_noise, seen_dbm.shape)
        db_per_code = TAP_SPAN_DB / (TAP_MAX + 1)
        return TAP_ZERO_DBM + db_per_code * np.round((seen_dbm - TAP_ZERO_DBM) / db_per_code)

    def _of_circuits(self, inputs: Any, outputs: Any) -> list[Any]:
        """Rest angle and kappa of the circuits' four axes."""
        return [
            np.concatenate([values[inputs, :2], values[outputs, 2:]], -1)
            for values in (self.mirrors.rest_angle, self.mirrors.kappa)
        ]
