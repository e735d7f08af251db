"""Electrostatic torsion mirrors: resonant, nonlinear, and all a little different.

With ``x`` the tilt over the touch-down angle, each axis obeys

    x'' + (w / Q) x' + w^2 x = w^2 kappa [V+^2 f(x) - V-^2 f(-x)]

where ``f(x) = (2 / x^2) [x / (1 - x) + ln(1 - x)]`` for a plate and 1 for a comb drive.
"""

import math
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from ...defs.errors import InputError
from ...defs.ocs.formats import TICK_SECONDS
from ...defs.ocs.settings import OcsSettings, OpticsSettings, PlantSettings

SUBSTEPS = 4
TOUCHING = 0.9
"""A plate that gets this far has pulled in, and sticks for good."""
_REDRAWS = 200
_SERIES_TERMS = 8


@numba.njit(cache=True, inline="always", fastmath=True)
def _plate_factors(x: Any) -> Any:
    """``f(x)`` and ``f(-x)`` by their series, which has no 0/0 at rest; good to 1e-5 at pull-in."""
    square = x * x
    even, odd = 0.0 * x, 0.0 * x
    for half in range(_SERIES_TERMS - 1, -1, -1):
        even = even * square + (4 * half + 2) / (2 * half + 2)
        odd = odd * square + (4 * half + 4) / (2 * half + 3)
    return even + x * odd, even - x * odd


@dataclass
class Mirrors:
    """Arrays by [port, axis]; the last index pairs up as x and y of one mirror."""

    optics: OpticsSettings
    bias_volts: float
    cross_axis: float
    radians_per_second: Any
    quality: Any
    kappa: Any
    rest_angle: Any

    def beam_angles(self, tilt: Any, rest_angle: Any) -> Any:
        """What the beam sees when the hinges have turned by ``tilt``."""
        return tilt + self.cross_axis * _other_axis(tilt) + rest_angle

    def hinge_tilts(self, angles: Any, rest_angle: Any) -> Any:
        turned = angles - rest_angle
        return (turned - self.cross_axis * _other_axis(turned)) / (1 - self.cross_axis**2)

    def _factors(self, x: Any) -> Any:
        return _plate_factors.py_func(x) if self.optics.actuator == "plate" else (1.0, 1.0)

    def holding_volts(self, tilt: Any, kappa: Any) -> Any:
        """The drive at which the torques balance at ``tilt``: a quadratic in the drive."""
        x = tilt / self.optics.touch_down
        near, far = self._factors(x)
        half_linear = self.bias_volts * (near + far)
        constant = self.bias_volts**2 * (near - far) - x / kappa
        discriminant = np.maximum(half_linear**2 - (near - far) * constant, 0)
        return -constant / (half_linear + np.sqrt(discriminant))

    def settled_tilt(self, drive_volts: Any, kappa: Any) -> Any:
        """Where an axis comes to rest under a steady drive that is short of pull-in."""
        plus, minus = (self.bias_volts + drive_volts) ** 2, (self.bias_volts - drive_volts) ** 2
        x = np.zeros_like(drive_volts)
        for _ in range(40):
            near, far = self._factors(x)
            x = np.clip(kappa * (plus * near - minus * far), -TOUCHING, TOUCHING)
        return x * self.optics.touch_down


def _other_axis(values: Any) -> Any:
    return values[..., [1, 0, 3, 2]]


def draw_mirrors(
    ocs: OcsSettings, optics: OpticsSettings, plant: PlantSettings, needed: Any, random: Any
) -> Mirrors:
    """Two dies. ``needed[port, other]`` holds the angles that a port's mirrors must reach.

    As on a real die, only mirrors that reach every port within the yield limit are kept.
    """
    shape = (ocs.ports, 4)

    def spread(share: float) -> Any:
        return 1 + random.uniform(-share, share, shape)

    hertz = np.tile([optics.resonance_x, optics.resonance_y], 2) * spread(plant.resonance_spread)
    mirrors = Mirrors(
        optics=optics,
        bias_volts=ocs.bias,
        cross_axis=plant.cross_axis,
        radians_per_second=2 * math.pi * hertz,
        quality=optics.quality * spread(plant.quality_spread),
        kappa=np.zeros(shape),
        rest_angle=np.zeros(shape),
    )
    rejected = np.ones(shape, bool)
    for _ in range(_REDRAWS):
        mirrors.kappa[rejected] = optics.kappa * spread(plant.gain_spread)[rejected]
        rest_angle = random.normal([0, optics.offset] * 2, plant.rest_angle, shape)
        mirrors.rest_angle[rejected] = rest_angle[rejected]
        tilts = mirrors.hinge_tilts(needed, mirrors.rest_angle[:, None])
        volts = mirrors.holding_volts(np.abs(tilts).max(axis=1), mirrors.kappa)
        rejected = ocs.bias + np.abs(volts) > plant.yield_limit
        if not rejected.any():
            return mirrors
    raise InputError(
        f"no mirror of this design reaches every port within plant.yield_limit = "
        f"{plant.yield_limit:g} V: raise optics.kappa or optics.spacing"
        + (", or lessen optics.offset" if optics.offset else "")
    )


@numba.njit(cache=True, fastmath=True)
def advance(
    motion: Any,
    electrodes: Any,
    commanded: Any,
    delay: Any,
    constants: Any,
    rail_volts: float,
    lag_share: float,
    is_plate: bool,
) -> None:
    """Integrate one tick by leapfrog.

    ``motion`` is x and x' by axis. ``electrodes`` is [DAC output, amplifier output, trapped
    charge], each by [plus or minus, axis]; a DAC takes up ``commanded`` after ``delay`` substeps.
    ``constants`` is w, Q and kappa by axis.
    """
    step = TICK_SECONDS / SUBSTEPS
    previous, volts, charge = electrodes[0], electrodes[1], electrodes[2]
    for substep in range(SUBSTEPS):
        for side in range(2):
            for axis in range(motion.shape[1]):
                arrived = min(max(substep + 1 - delay[side, axis], 0.0), 1.0)
                old = previous[side, axis]
                wanted = min(old + arrived * (commanded[side, axis] - old), rail_volts)
                volts[side, axis] += lag_share * (wanted - volts[side, axis])
        for axis in range(motion.shape[1]):
            w, quality, kappa = constants[0, axis], constants[1, axis], constants[2, axis]
            speed = motion[1, axis]
            x = motion[0, axis] + 0.5 * step * speed
            near, far = _plate_factors(x if is_plate else 0.0)
            plus, minus = volts[0, axis] - charge[0, axis], volts[1, axis] - charge[1, axis]
            torque = kappa * (plus * plus * near - minus * minus * far) - x
            drag = 0.5 * step * w / quality
            speed = (speed * (1 - drag) + step * w * w * torque) / (1 + drag)
            stuck = is_plate & (abs(x) >= TOUCHING)
            motion[0, axis] = math.copysign(TOUCHING, x) if stuck else x + 0.5 * step * speed
            motion[1, axis] = 0.0 if stuck else speed
    for side in range(2):
        for axis in range(motion.shape[1]):
            previous[side, axis] = commanded[side, axis]
