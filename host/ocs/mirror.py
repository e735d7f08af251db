"""The nominal mirror, and the law by which the gateware turns its angles into volts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...defs.errors import InputError
from ...defs.ocs.formats import (
    ANGLE_MAX,
    COEFFICIENT_BITS,
    COEFFICIENT_FRACTION,
    DRIVE_BITS,
    RADIANS_PER_ANGLE,
    SQUARE_FRACTION,
)
from ...defs.ocs.geometry import GRID_SIDE, port_cells
from ...defs.ocs.settings import OcsSettings, OpticsSettings

_FULL_ANGLE_RAD = RADIANS_PER_ANGLE * (1 << SQUARE_FRACTION)


def nominal_angles(optics: OpticsSettings, ports: int) -> Any:
    """By [input, output, axis]: the tilts that join two ports if the mirrors are perfect."""
    cells = np.array(port_cells(ports))
    facing = np.arctan((cells[None, :] - cells[:, None]) * optics.pitch / optics.spacing) / 2
    return np.concatenate([facing, -facing], -1)


def widest_angle(optics: OpticsSettings) -> float:
    return float(np.arctan((GRID_SIDE - 1) * optics.pitch / optics.spacing) / 2)


def torque_balance(optics: OpticsSettings, bias_volts: float, angle: Any) -> tuple[Any, Any]:
    """The drive that holds a non-zero ``angle``, and the volts per radian of extra torque there."""
    x = angle / optics.touch_down
    near = far = np.ones_like(x)
    if optics.actuator == "plate":
        near, far = (2 / z**2 * (z / (1 - z) + np.log1p(-z)) for z in (x, -x))
    volts = slope = np.zeros_like(x)
    for _ in range(8):
        plus, minus = bias_volts + volts, bias_volts - volts
        slope = 2 * optics.kappa * (plus * near + minus * far)
        volts = volts - (optics.kappa * (plus**2 * near - minus**2 * far) - x) / slope
    return volts, 1 / (slope * optics.touch_down)


@dataclass(frozen=True)
class DriveLaw:
    """``volts = angle * (slope(q) + trim * effort(q))`` with q the square of the scaled angle.

    ``registers`` holds the coefficients as the gateware does, so both compute the same volts.
    """

    registers: dict[str, int]
    full_scale_volts: float

    @classmethod
    def fit(cls, ocs: OcsSettings, optics: OpticsSettings) -> "DriveLaw":
        reach = widest_angle(optics) + abs(optics.offset)
        if reach > min(0.85 * ANGLE_MAX * RADIANS_PER_ANGLE, 0.35 * optics.touch_down):
            raise InputError(
                f"the array needs tilts of {reach * 1e3:.0f} mrad, too close to pull-in or to the "
                "controller's range: raise optics.spacing"
            )
        angle = np.linspace(0.02, 1.1, 50) * reach
        square = (angle / _FULL_ANGLE_RAD) ** 2
        volts, effort = torque_balance(optics, ocs.bias, angle)
        slopes = np.polynomial.polynomial.polyfit(square, volts / angle, 2)
        efforts = np.polynomial.polynomial.polyfit(square, effort, 1)
        names = ("slope_0", "slope_2", "slope_4", "effort_0", "effort_2")
        values = np.round(np.concatenate([slopes, efforts]) / _volts_per_rad(ocs.full_scale))
        if not np.abs(values).max() < 1 << COEFFICIENT_BITS - 1:
            raise InputError("the mirror needs too many volts a radian: raise optics.kappa")
        return cls(dict(zip(names, map(int, values), strict=True)), ocs.full_scale)

    def _terms(self, angle: Any) -> tuple[Any, Any]:
        scale = _volts_per_rad(self.full_scale_volts)
        c = {name: scale * value for name, value in self.registers.items()}
        square = (angle / _FULL_ANGLE_RAD) ** 2
        slope = c["slope_0"] + square * (c["slope_2"] + square * c["slope_4"])
        return slope, c["effort_0"] + square * c["effort_2"]

    def volts(self, angle: Any, trim: Any) -> Any:
        slope, effort = self._terms(angle)
        return angle * (slope + trim * effort)

    def volts_per_rad(self, angle: Any, trim: Any) -> Any:
        return (self.volts(angle + 1e-6, trim) - self.volts(angle - 1e-6, trim)) / 2e-6

    def volts_per_trim(self, angle: Any) -> Any:
        return angle * self._terms(angle)[1]

    def angle(self, volts: Any, trim: Any) -> Any:
        """The inverse of ``volts``, held to the controller's range."""
        limit = ANGLE_MAX * RADIANS_PER_ANGLE
        angle = np.zeros_like(volts)
        for _ in range(8):
            step = (volts - self.volts(angle, trim)) / self.volts_per_rad(angle, trim)
            angle = np.clip(angle + step, -limit, limit)
        return angle


def _volts_per_rad(full_scale_volts: float) -> float:
    """What one unit of a coefficient is worth."""
    return full_scale_volts / (1 << DRIVE_BITS + COEFFICIENT_FRACTION) / RADIANS_PER_ANGLE
