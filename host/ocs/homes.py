"""Plans each mirror's way between rest and park, so that power-up and shutdown light no new pair.

At rest every input faces its own output, give or take each mirror's rest angle, and so some
pairs lie just beside the light. All mirrors go in a straight line to a home and in another to
park. The homes are chosen so that each such pair turns away from the light.
"""

import itertools
from typing import Any

import numpy as np

from ...defs.ocs.formats import SEARCH_GROUPS
from ...defs.ocs.geometry import port_cells, search_groups
from ...defs.ocs.settings import OpticsSettings
from .calibration import MirrorFit

_DARK_DB = 52.0
"""A pair should stay this dark, or as dark as it is at rest."""
_LIT_DB = 36.0
"""Joined at rest, whatever the error of the fit. Keeping such a pair dim comes second."""
_ROUNDS = 6
# Tried for the two mirrors of a port: the shares that they keep of the tilt and of the offset that
# their rest angles make, and a further tilt in x and y, in pitches.
_CHOICES = np.array(
    list(
        itertools.product(
            (1, 0.5, 0), (1, 0.5, 0), (0, -0.25, 0.25, -0.5, 0.5), (0, -0.25, 0.25, -0.4, 0.4)
        )
    )
)


def plan_homes(optics: OpticsSettings, fit: MirrorFit, park_rad: Any) -> Any:
    """By [port, axis], in radians from rest. ``park_rad[port]`` is the tilt in x when parked."""
    rest, ports = fit.rest_rad, len(park_rad)
    cells, groups = np.array(port_cells(ports)), np.array(search_groups(ports))
    inputs, outputs = np.nonzero(np.abs(cells[:, None] - cells).max(axis=-1) <= 1)
    parked = rest + park_rad[:, None] * [1, 0, 1, 0]
    swapped = rest[:, [2, 3, 0, 1]]
    kept_tilt, kept_offset = _CHOICES.T[:2, :, None, None]
    further = optics.pitch_rad * np.tile(_CHOICES[:, None, 2:], 2)
    choices = kept_tilt * (rest + swapped) / 2 + kept_offset * (rest - swapped) / 2 + further

    def modes(angles: Any, pairs: Any) -> Any:
        """By [..., pair, mode]: errors whose squares add up to the pair's loss."""
        i, j = inputs[pairs], outputs[pairs]
        a = angles[..., i, :2] - fit.nominal[i, j, :2]
        b = angles[..., j, 2:] - fit.nominal[i, j, 2:]
        roots = np.sqrt([optics.offset_db_per_rad2, optics.tilt_db_per_rad2])
        return np.concatenate([roots[0] * (a - b), roots[1] * (a + b)], axis=-1)

    def harm(homes: Any, pairs: Any) -> Any:
        start, home, end = (modes(angles, pairs) for angles in (rest, homes, parked))
        at_rest_db = np.square(start).sum(axis=-1)
        least_db = np.minimum(_least_db(start, home), _least_db(home, end))
        weight = np.where(at_rest_db < _LIT_DB, 1e-3, 1)
        return weight * np.maximum(np.minimum(at_rest_db, _DARK_DB) - least_db, 0) ** 2

    homes = rest.copy()
    # No pair has two ports of one group, so a whole group can choose at once.
    for group in list(range(SEARCH_GROUPS)) * _ROUNDS:
        chooses = groups == group
        pairs = np.flatnonzero(chooses[inputs] | chooses[outputs])
        chooser = np.where(chooses[inputs], inputs, outputs)[pairs]
        harms = harm(np.where(chooses[:, None], choices, homes), pairs)
        best = (harms @ (chooser[:, None] == np.arange(ports))).argmin(axis=0)
        homes[chooses] = choices[best, np.arange(ports)][chooses]
    return homes - rest


def _least_db(start: Any, end: Any) -> Any:
    way = end - start
    share = -(start * way).sum(axis=-1) / np.maximum(np.square(way).sum(axis=-1), 1e-12)
    return np.square(start + np.clip(share, 0, 1)[..., None] * way).sum(axis=-1)
