"""Finds the peaks of an uncalibrated switch with nothing but a power meter.

Each mirror is first found at rest, then followed to a near port and on to the corners; what has
been fitted so far predicts where to look next.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...defs.ocs.geometry import port_cells
from ...defs.ocs.settings import OcsSettings, OpticsSettings
from .calibration import MirrorFit, fit_mirrors, fit_peak, of_circuits
from .tuning import mode_basis

Meter = Callable[[Any, Any, Any], Any]
"""dBm of circuits (inputs, outputs, from 0) once ``volts[..., circuit, axis]`` have settled."""

# Distances are in units that cost 1 dB, along the rows of ``mode_basis``.
_RASTER = np.array(
    list(itertools.product(*[np.arange(-4, 5) * 5.5] * 2, *[np.arange(-1, 2) * 4.5] * 2))
)
_STAR = np.concatenate([np.eye(4), -np.eye(4)])
_BOTH_MODES = np.kron([[1, 1], [1, -1]], np.eye(2)) / np.sqrt(2)
_SWEEP = 1.2 * np.concatenate([np.zeros((1, 4)), _STAR, _STAR @ _BOTH_MODES])
_NEWTON_ROUNDS = 5
_IN_SIGHT_DB = 15.0


def scan(ocs: OcsSettings, optics: OpticsSettings, meter: Meter) -> dict[tuple[int, int], Any]:
    """Sweeps around the peaks of about 14 circuits a port, as ``calibrate`` takes them."""
    sweeps: dict[tuple[int, int], Any] = {}
    peaks: dict[tuple[int, int], Any] = {}
    for pairs in _stages(ocs.ports):
        if not (fresh := sorted(pairs - sweeps.keys())):
            continue
        inputs, outputs = np.array(list(peaks), int).reshape(-1, 2).T
        fit = fit_mirrors(ocs, optics, inputs, outputs, np.reshape(list(peaks.values()), (-1, 4)))
        for pair, rows in zip(fresh, _sweep(ocs, optics, meter, fit, fresh), strict=True):
            sweeps[pair] = rows
            if (peak := fit_peak(optics, rows[:, :4], rows[:, 4])) is not None:
                peaks[pair] = peak
    return sweeps


def _stages(ports: int) -> Iterator[set[tuple[int, int]]]:
    cells = np.array(port_cells(ports))
    middle = cells.mean(axis=0)
    inwards = np.where(cells < middle, 2, -2)
    corners = [middle + 100 * np.array(way) for way in itertools.product((-1, 1), repeat=2)]
    for places in ([cells], [cells + inwards * [1, 0], cells + inwards * [0, 1]], corners):
        pairs = set()
        for place in places:
            away = np.broadcast_to(place, cells.shape)[:, None] - cells
            partners = np.linalg.norm(away, axis=-1).argmin(axis=1).tolist()
            pairs |= {*enumerate(partners), *((b, a) for a, b in enumerate(partners))}
        yield pairs
    if ports < 8:
        yield set(itertools.product(range(ports), range(ports)))


def _sweep(
    ocs: OcsSettings, optics: OpticsSettings, meter: Meter, fit: MirrorFit, pairs: Any
) -> Any:
    """By [circuit, reading]: four drives and the power."""
    inputs, outputs = np.array(pairs).T
    centre, trim = fit.angles(inputs, outputs), of_circuits(fit.trim, inputs, outputs)
    basis, limit = mode_basis(optics), ocs.max_drive_volts

    def read(points: Any, which: Any = slice(None)) -> tuple[Any, Any]:
        angles = centre[which] + (points @ basis)[:, None]
        volts = np.clip(fit.law.volts(angles, trim[which]), -limit, limit)
        return volts, meter(inputs[which], outputs[which], volts)

    lost = read(np.zeros((1, 4)))[1][0] < optics.launch - _IN_SIGHT_DB
    centre[lost] += _RASTER[read(_RASTER, lost)[1].argmax(axis=0)] @ basis
    for _ in range(_NEWTON_ROUNDS):
        dbm = read(_STAR)[1]
        centre += 0.8 * (dbm[:4] - dbm[4:]).T / 4 @ basis
    volts, dbm = read(_SWEEP)
    return np.concatenate([volts, dbm[..., None]], axis=-1).swapaxes(0, 1)
