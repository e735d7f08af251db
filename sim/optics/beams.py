"""Gaussian beams between two mirror arrays, and the monitor behind each output."""

import math
from typing import Any

import numba
import numpy as np

from ...defs.ocs.formats import TAP_MAX, TAP_SPAN_DB, TAP_ZERO_DBM
from ...defs.ocs.geometry import port_cells
from ...defs.ocs.settings import OpticsSettings

TAP_SHARE = 0.01
TAP_LOSS_DB = -10 * math.log10(1 - TAP_SHARE)
RESPONSIVITY_AMPS_PER_WATT = 0.85
AMPLIFIER_FLOOR_AMPS = 3e-9
FLOOR_MILLIWATTS = 1e3 * AMPLIFIER_FLOOR_AMPS / RESPONSIVITY_AMPS_PER_WATT / TAP_SHARE
SCATTER_DB = 55.0
"""However badly a beam is aimed, this much below it reaches the fibre."""


def pointing_angles(optics: OpticsSettings, ports: int) -> Any:
    """By [port, other, x or y]: the tilt with which a port's mirror faces the other array's."""
    metres = optics.pitch * np.array(port_cells(ports), float)
    return np.arctan((metres[None, :] - metres[:, None]) / optics.spacing) / 2


def misalignment_db(optics: OpticsSettings, errors: Any) -> Any:
    """The loss that ``errors[..., axis]`` of a circuit's four axes cause."""
    first, second = errors[..., :2], errors[..., 2:]
    offset, tilt = (first - second) ** 2, (first + second) ** 2
    per_direction = optics.offset_db_per_rad2 * offset + optics.tilt_db_per_rad2 * tilt
    return per_direction[..., 0] + per_direction[..., 1]


@numba.njit(cache=True, fastmath=True, inline="always")
def _modes(
    angles: Any, pointing: Any, source: int, output: int, offset_root: float, tilt_root: float
) -> tuple[float, float, float, float]:
    """A pair's errors of offset and tilt in x and y, so scaled that their squares add up to dB."""
    a_x = angles[source, 0] - pointing[source, output, 0]
    a_y = angles[source, 1] - pointing[source, output, 1]
    b_x = angles[output, 2] - pointing[output, source, 0]
    b_y = angles[output, 3] - pointing[output, source, 1]
    return (
        offset_root * (a_x - b_x),
        offset_root * (a_y - b_y),
        tilt_root * (a_x + b_x),
        tilt_root * (a_y + b_y),
    )


@numba.njit(cache=True, fastmath=True)
def least_misalignment_db(
    before: Any, after: Any, pointing: Any, offset_db_per_rad2: float, tilt_db_per_rad2: float
) -> Any:
    """By [input, output]: the least on the straight way between two sets of mirror angles.

    A beam can cross a fibre within one tick, so the ends alone would miss a flash.
    """
    ports = len(pointing)
    offset_root, tilt_root = math.sqrt(offset_db_per_rad2), math.sqrt(tilt_db_per_rad2)
    least_db = np.empty((ports, ports))
    for source in range(ports):
        for output in range(ports):
            u = _modes(before, pointing, source, output, offset_root, tilt_root)
            v = _modes(after, pointing, source, output, offset_root, tilt_root)
            uu = u[0] * u[0] + u[1] * u[1] + u[2] * u[2] + u[3] * u[3]
            uv = u[0] * v[0] + u[1] * v[1] + u[2] * v[2] + u[3] * v[3]
            vv = v[0] * v[0] + v[1] * v[1] + v[2] * v[2] + v[3] * v[3]
            loss_db = min(uu, vv)
            if uv < loss_db - 1e-9:  # nearest between the ends
                loss_db = max(uu - (uu - uv) ** 2 / (uu - 2 * uv + vv), 0.0)
            least_db[source, output] = min(loss_db, SCATTER_DB)
    return least_db


@numba.njit(cache=True, fastmath=True)
def read_taps(
    angles: Any,
    pointing: Any,
    facing: Any,
    source_dbm: Any,
    path_db: Any,
    noise_db: Any,
    offset_db_per_rad2: float,
    tilt_db_per_rad2: float,
    codes: Any,
) -> None:
    """Each output's ADC code, from the light of every input, or else scatter of the one it faces.

    ``facing`` remembers that input. While a mirror stays so near it that no other can rise above
    the scatter, however that other is aimed, the rest are skipped.
    """
    ports = len(codes)
    offset_root, tilt_root = math.sqrt(offset_db_per_rad2), math.sqrt(tilt_db_per_rad2)
    sight = math.sqrt(SCATTER_DB * (1 / offset_db_per_rad2 + 1 / tilt_db_per_rad2)) / 2
    near_enough = max(0.9 * np.abs(pointing[0, 1]).max() - sight, 0.0) ** 2
    for output in range(ports):
        x, y = angles[output, 2], angles[output, 3]
        faced = facing[output]
        nearest = (x - pointing[output, faced, 0]) ** 2 + (y - pointing[output, faced, 1]) ** 2
        first, last = (faced, faced + 1) if nearest < near_enough else (0, ports)
        milliwatts = 0.0
        for source in range(first, last):
            away = (x - pointing[output, source, 0]) ** 2 + (y - pointing[output, source, 1]) ** 2
            if away < nearest:
                faced, nearest = source, away
            if away < sight * sight:
                u = _modes(angles, pointing, source, output, offset_root, tilt_root)
                loss_db = u[0] * u[0] + u[1] * u[1] + u[2] * u[2] + u[3] * u[3]
                if loss_db < SCATTER_DB:
                    milliwatts += _milliwatts(
                        source_dbm[source] - path_db[source, output] - loss_db
                    )
        facing[output] = faced
        scatter = _milliwatts(source_dbm[faced] - path_db[faced, output] - SCATTER_DB)
        seen_dbm = 10 * math.log10(max(milliwatts, scatter) + FLOOR_MILLIWATTS) + noise_db[output]
        code = round((seen_dbm - TAP_ZERO_DBM) * ((TAP_MAX + 1) / TAP_SPAN_DB))
        codes[output] = min(max(code, 0), TAP_MAX)


@numba.njit(cache=True, fastmath=True, inline="always")
def _milliwatts(dbm: float) -> float:
    return math.exp(dbm * (math.log(10) / 10))
