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
    """Each output's ADC code. Only the input that its mirror faces can light it.

    ``facing`` remembers that input, which spares the search while a mirror stays near it.
    """
    ports = len(codes)
    near_enough = (0.4 * np.abs(pointing[0, 1]).max()) ** 2
    for output in range(ports):
        x, y = angles[output, 2], angles[output, 3]
        source = facing[output]
        nearest = (x - pointing[output, source, 0]) ** 2 + (y - pointing[output, source, 1]) ** 2
        for other in range(ports if nearest > near_enough else 0):
            distance = (x - pointing[output, other, 0]) ** 2 + (y - pointing[output, other, 1]) ** 2
            if distance < nearest:
                source, nearest = other, distance
        facing[output] = source
        loss_db = 0.0
        for direction in range(2):
            a = angles[source, direction] - pointing[source, output, direction]
            b = angles[output, 2 + direction] - pointing[output, source, direction]
            loss_db += offset_db_per_rad2 * (a - b) ** 2 + tilt_db_per_rad2 * (a + b) ** 2
        dbm = source_dbm[source] - path_db[source, output] - min(loss_db, SCATTER_DB)
        milliwatts = math.exp(dbm * (math.log(10) / 10))
        seen_dbm = 10 * math.log10(milliwatts + FLOOR_MILLIWATTS) + noise_db[output]
        code = round((seen_dbm - TAP_ZERO_DBM) * ((TAP_MAX + 1) / TAP_SPAN_DB))
        codes[output] = min(max(code, 0), TAP_MAX)
