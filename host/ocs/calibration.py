"""Fits a calibration table to measurements. Ports count from 0 in these arrays.

A table holds the drive in volts by [input, output, axis]. Three numbers an axis explain it, so a
few measured circuits for each mirror give all the others.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...defs.errors import InputError
from ...defs.ocs.geometry import port_cells
from ...defs.ocs.settings import OcsSettings, OpticsSettings
from .mirror import DriveLaw, nominal_angles

MIN_SWEEP_POINTS = 8
TOLERANCE_RAD = 1e-3
"""A sweep filed under a neighbouring port misses the fitted mirrors by several times this."""
_USABLE_DB = 15.0
"""Further below a sweep's best reading, the detector's floor bends the bowl."""
_MISFIT_DB = 0.5
_PRIOR_SPREAD = np.array([0.1, 5e-3, 0.05])
"""Of trim, rest angle and cross-axis share. It settles what the measurements leave open."""
_PEAK_SPREAD_RAD = 100e-6
_TRIM_RANGE = (-0.3, 0.5)
_OTHER_AXIS = [1, 0, 3, 2]


@dataclass(frozen=True)
class MirrorFit:
    """Each by [port, axis]."""

    law: DriveLaw
    nominal: Any
    trim: Any
    rest_rad: Any
    cross: Any

    def angles(self, inputs: Any, outputs: Any) -> Any:
        """By [..., axis]: what to command so that these circuits are aligned."""
        wanted = self.nominal[inputs, outputs]
        rest, cross = (of_circuits(v, inputs, outputs) for v in (self.rest_rad, self.cross))
        return wanted - rest - cross * wanted[..., _OTHER_AXIS]

    def volts(self, inputs: Any, outputs: Any) -> Any:
        return self.law.volts(self.angles(inputs, outputs), of_circuits(self.trim, inputs, outputs))


def of_circuits(by_port: Any, inputs: Any, outputs: Any) -> Any:
    """From values by [port, axis], those of the four axes of each circuit."""
    return np.concatenate([by_port[inputs, :2], by_port[outputs, 2:]], -1)


def fit_mirrors(
    ocs: OcsSettings, optics: OpticsSettings, inputs: Any, outputs: Any, peak_volts: Any
) -> MirrorFit:
    """Gauss-Newton on every axis at once, given ``peak_volts[circuit, axis]``."""
    law, nominal = DriveLaw.fit(ocs, optics), nominal_angles(optics, ocs.ports)
    axis_of = of_circuits(np.arange(4 * ocs.ports).reshape(-1, 4), inputs, outputs).ravel()
    prior = (_PEAK_SPREAD_RAD / _PRIOR_SPREAD) ** 2
    other = nominal[inputs, outputs][:, _OTHER_AXIS]

    def summed(values: Any) -> Any:
        return np.bincount(axis_of, values.ravel(), 4 * ocs.ports)

    def fit_of(numbers: Any) -> MirrorFit:
        return MirrorFit(law, nominal, *numbers.T.reshape(3, -1, 4))

    numbers = designed = np.tile([[0, 0, 0], [0, optics.offset, 0]], (2 * ocs.ports, 1))
    for _ in range(4):
        fit = fit_of(numbers)
        angles, trim = fit.angles(inputs, outputs), of_circuits(fit.trim, inputs, outputs)
        slope = law.volts_per_rad(angles, trim)
        miss_rad = (peak_volts - law.volts(angles, trim)) / slope
        columns = [law.volts_per_trim(angles) / slope, -np.ones_like(other), -other]
        normal = np.array([[summed(a * b) for a in columns] for b in columns]).T + np.diag(prior)
        pull = np.array([summed(a * miss_rad) for a in columns]).T - prior * (numbers - designed)
        numbers = numbers + np.linalg.solve(normal, pull[..., None])[..., 0]
        numbers[:, 0] = np.clip(numbers[:, 0], *_TRIM_RANGE)
    return fit_of(numbers)


def fit_peak(optics: OpticsSettings, volts: Any, dbm: Any) -> Any | None:
    """The drives at the top of one circuit's sweep, or None if the sweep does not show them.

    In decibels the bowl is a quadratic. Its shape is fitted too if the sweep is rich enough;
    if the axes were swept one at a time, the coupling between the mirrors is taken from the beam.
    """
    usable = np.isfinite(dbm) & (dbm > np.nanmax(dbm, initial=-np.inf) - _USABLE_DB)
    if usable.sum() < MIN_SWEEP_POINTS:
        return None
    middle = volts[usable].mean(axis=0)
    v, loss = volts[usable] - middle, -dbm[usable]
    reach = np.abs(v).max()
    columns = np.column_stack([np.ones(len(v)), v, v**2, v[:, :2] * v[:, 2:]])
    # Coupling shows only if both mirrors were moved together.
    rich = np.linalg.matrix_rank(columns, tol=1e-3 * reach**2) == columns.shape[1]
    if not rich:
        columns = columns[:, :9]
    terms, _, rank, _ = np.linalg.lstsq(columns, loss, rcond=1e-6)
    curvature = terms[5:9]
    if rank < columns.shape[1] or curvature.min() <= 0:
        return None
    if np.sqrt(np.mean((columns @ terms - loss) ** 2)) > _MISFIT_DB:
        return None
    tilt, offset = optics.tilt_db_per_rad2, optics.offset_db_per_rad2
    assumed = 2 * (tilt - offset) / (tilt + offset) * np.sqrt(curvature[:2] * curvature[2:])
    hessian = np.diag(2 * curvature)
    for direction, coupling in enumerate(terms[9:] if rich else assumed):
        hessian[direction, direction + 2] = hessian[direction + 2, direction] = coupling
    if np.linalg.eigvalsh(hessian).min() <= 0:
        return None
    step = -np.linalg.solve(hessian, terms[1:5])
    return middle + step if np.abs(step).max() < 5 * reach else None


@dataclass(frozen=True)
class Calibration:
    table_volts: Any
    measured: list[tuple[int, int]]
    unusable: list[tuple[int, int]]
    """Swept circuits that showed no peak."""
    misfit_rad: float
    """How far the measured peaks lie from the fitted mirrors, rms."""
    out_of_reach: int
    """Circuits that need more than the voltage range, and were held to it."""


def calibrate(
    ocs: OcsSettings,
    optics: OpticsSettings,
    sweeps: dict[tuple[int, int], Any],
    tolerance_rad: float = TOLERANCE_RAD,
) -> Calibration:
    """``sweeps[input, output]`` has a row for each reading: four drives in volts, then dBm."""
    found = {pair: fit_peak(optics, rows[:, :4], rows[:, 4]) for pair, rows in sweeps.items()}
    peaks = {pair: peak for pair, peak in found.items() if peak is not None}
    inputs, outputs = np.array(list(peaks), int).reshape(-1, 2).T
    _require_coverage("input", inputs, outputs, ocs.ports)
    _require_coverage("output", outputs, inputs, ocs.ports)
    peak_volts = np.array(list(peaks.values()))
    fit = fit_mirrors(ocs, optics, inputs, outputs, peak_volts)
    table = fit.volts(*np.indices((ocs.ports, ocs.ports)))
    slope = fit.law.volts_per_rad(fit.angles(inputs, outputs), 0)
    misses_rad = np.abs(table[inputs, outputs] - peak_volts) / slope
    if not misses_rad.max() <= tolerance_rad:
        worst = misses_rad.max(axis=1).argmax()
        raise InputError(
            f"the peak of input {inputs[worst] + 1} to output {outputs[worst] + 1} lies "
            f"{misses_rad.max() * 1e3:.2g} mrad from where the other sweeps put it: check the port "
            "numbers of both mirrors' sweeps and [optics], or raise --tolerance"
        )
    table[inputs, outputs] = peak_volts
    limit = ocs.max_drive_volts
    return Calibration(
        table_volts=np.clip(table, -limit, limit),
        measured=list(peaks),
        unusable=[pair for pair in found if pair not in peaks],
        misfit_rad=float(np.sqrt(np.mean(misses_rad**2))),
        out_of_reach=int((np.abs(table) > limit).any(axis=-1).sum()),
    )


def _require_coverage(side: str, own: Any, partners: Any, ports: int) -> None:
    """Three circuits a port, which must tilt its mirror about both axes."""
    cells, needed = np.array(port_cells(ports)), min(3, ports)
    for port in range(ports):
        reached = cells[partners[own == port]]
        if len(reached) < needed:
            raise InputError(
                f"{side} {port + 1} has {len(reached)} sweeps that show a peak, and needs "
                f"{needed}: sweep all four axes across the peak of more of its circuits"
            )
        for line, span, possible in zip(
            ("column", "row"), np.ptp(reached, axis=0), np.ptp(cells, axis=0), strict=True
        ):
            if possible and not span:
                raise InputError(
                    f"the sweeps of {side} {port + 1} all go to one {line} of the array: "
                    f"add one to another {line}"
                )
