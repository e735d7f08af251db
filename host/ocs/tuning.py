"""Designs the servo for a mirror: the shapes of moves, the probe patterns and their weights."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...defs.errors import InputError
from ...defs.ocs.formats import (
    AGE_BITS,
    DB_PER_LEVEL,
    PATTERN_PROBES,
    PROBE_ENTRIES,
    RADIANS_PER_ANGLE,
    SHAPE_FRACTION,
    TICK_HZ,
    WEIGHT_FRACTION,
    Mode,
    level_of,
)
from ...defs.ocs.geometry import GRID_SIDE
from ...defs.ocs.settings import OcsSettings, OpticsSettings, ServoSettings
from .mirror import DriveLaw, widest_angle

_KAISER_BETA = 7.0
_SPIRAL_POINTS = 31
_SPIRAL_PITCH_ROOT_DB = 6.5
"""Leaves no spot more than 14 dB from a point of the spiral."""
_DARK_DB = 55.0
"""Scatter is as strong as this, so a better aim would gain nothing."""
_ACQUIRE_LIMIT_URAD = 2500
_MEASURE_TICKS = 4
"""A step lasts this much longer than its last impulse: the loop's delay."""


@dataclass(frozen=True)
class Tuning:
    """What the driver writes before it powers up."""

    law: DriveLaw
    registers: dict[str, int]
    probes: Any
    """By [entry, axis, offset or weight]."""
    shapes: Any
    """By [tick, is_move, is_y, progress or push]."""


def design(ocs: OcsSettings, optics: OpticsSettings, servo: ServoSettings) -> Tuning:
    law = DriveLaw.fit(ocs, optics)
    unbiased_hz = np.array([optics.resonance_x, optics.resonance_y])
    # The field softens the spring, and more so off centre.
    typical = 0.55 * widest_angle(optics)
    stiffness = law.volts_per_rad(typical, 0) * typical / law.volts_per_trim(typical)
    ringing_hz = unbiased_hz * math.sqrt(stiffness)
    move_ticks = round(servo.move_time * TICK_HZ)
    step_ticks = round(TICK_HZ / ringing_hz.min()) + _MEASURE_TICKS

    shapes = np.zeros((max(move_ticks, step_ticks), 2, 2, 2))
    for is_y in range(2):
        shapes[:step_ticks, 0, is_y, 0] = step_shape(step_ticks, ringing_hz[is_y], optics.quality)
        shapes[:move_ticks, 1, is_y] = move_shape(move_ticks, unbiased_hz[is_y], optics.quality)
    if np.abs(shapes[..., 1]).max() >= 1:
        raise servo.refusal("move_time", "too short for a mirror with this resonance")

    patterns = {
        Mode.COARSE: _newton(optics, math.sqrt(servo.coarse_probe) * _triangle(), 1.0),
        Mode.FINE: _newton(optics, math.sqrt(servo.fine_probe) * _simplex(), 1.0),
        Mode.TRACK: _newton(optics, math.sqrt(servo.dither) * _simplex(), servo.tracking_gain),
        Mode.SEARCH: _newton(optics, _SPIRAL_PITCH_ROOT_DB * _spiral(), 0.0),
    }
    probes = np.zeros((PROBE_ENTRIES, 4, 2), np.int64)
    for mode, pattern in patterns.items():
        if np.abs(pattern).max() >= 1 << 15:
            raise InputError(
                f"the {mode.name.lower()} probes do not fit the controller with this beam: "
                "change their size in [servo], or optics.waist"
            )
        probes[PATTERN_PROBES * mode :][: len(pattern)] = pattern

    # Seen from a simplex of radius p, an error e spreads the levels by about 2.6 e p.
    lock_spread_db = 2.6 * math.sqrt(servo.lock_below * servo.fine_probe)
    registers = {
        "move_ticks": move_ticks,
        "step_ticks": step_ticks,
        **{f"{mode.name.lower()}_last": len(pattern) - 1 for mode, pattern in patterns.items()},
        "timeout_steps": min(round(servo.timeout * TICK_HZ / step_ticks), (1 << AGE_BITS) - 1),
        "dark_level": level_of(servo.dark),
        "loss_limit": round(servo.loss_limit / DB_PER_LEVEL),
        "lock_spread": round(lock_spread_db / DB_PER_LEVEL),
        "acquire_limit": _ACQUIRE_LIMIT_URAD,
        "track_limit": round(servo.tracking_step / RADIANS_PER_ANGLE),
        "park_angle": round(1.5 * optics.pitch_rad / RADIANS_PER_ANGLE),
        "overlap_ticks": _overlap_ticks(optics, shapes[:move_ticks, 1, 0, 0]),
        **law.registers,
    }
    return Tuning(law, registers, probes, np.round(shapes * (1 << SHAPE_FRACTION)).astype(np.int64))


def _overlap_ticks(optics: OpticsSettings, progress: Any) -> int:
    """The two tails of a move, in which even the longest keeps a mirror out of sight of any port
    but the one that it leaves or reaches."""
    curvatures = 1 / optics.offset_db_per_rad2 + 1 / optics.tilt_db_per_rad2
    sight_rad = math.sqrt(_DARK_DB * curvatures) / 2
    longest_rad = (GRID_SIDE + 1.25) * optics.pitch_rad  # of one axis: from park to the far edge
    return 2 * int(np.sum(progress * longest_rad < optics.pitch_rad - sight_rad))


def move_shape(ticks: int, resonance_hz: float, quality: float) -> Any:
    """An S-curve whose speed is a Kaiser window, and the torque that makes a mirror follow it."""
    speed = np.kaiser(ticks, _KAISER_BETA)
    speed = (speed - speed[0]) / (speed - speed[0]).sum()
    w_per_tick = 2 * math.pi * resonance_hz / TICK_HZ
    following = np.append(speed[1:], 0)
    push = (following - speed) / w_per_tick**2 + (following + speed) / (2 * w_per_tick * quality)
    return np.stack([np.cumsum(speed), push], -1)


def step_shape(ticks: int, ringing_hz: float, quality: float) -> Any:
    """Three stairs, half a period apart, whose ringing cancels over a band around the resonance."""
    decay, tolerance = math.exp(-math.pi / (2 * quality)), 0.015
    stairs = np.array([1 + tolerance, 2 * (1 - tolerance) * decay, (1 + tolerance) * decay**2])
    starts = np.arange(3) * TICK_HZ / ringing_hz / 2
    return np.clip(np.arange(1, ticks + 1)[:, None] - starts, 0, 1) @ (stairs / stairs.sum())


def mode_basis(optics: OpticsSettings) -> Any:
    """Rows: the axes' radians for a step that costs 1 dB; tilt in x and y, then offset.

    In these coordinates the loss is simply the square of the distance from the peak.
    """
    tilt, offset = (
        0.5 / math.sqrt(k) for k in (optics.tilt_db_per_rad2, optics.offset_db_per_rad2)
    )
    return np.kron([[tilt, tilt], [offset, -offset]], np.eye(2))


def _newton(optics: OpticsSettings, points: Any, gain: float) -> Any:
    """Offsets and weights by [probe, axis]. All points of a round must be equally far out."""
    urad = mode_basis(optics) / RADIANS_PER_ANGLE
    # A level is a constant plus twice the point's projection on the way to the peak.
    way_per_db = np.linalg.pinv(2 * points).T
    weights = gain * DB_PER_LEVEL * (1 << WEIGHT_FRACTION) * way_per_db @ urad
    return np.round(np.stack([points @ urad, weights], -1))


def _triangle() -> Any:
    """Only the two tilt modes, which hold most of any error."""
    turn = 2 * math.pi * np.arange(3) / 3
    return np.stack([np.cos(turn), np.sin(turn), 0 * turn, 0 * turn], -1)


def _simplex() -> Any:
    turn = 2 * math.pi * np.arange(5) / 5
    corners = [np.cos(turn), np.sin(turn), np.cos(2 * turn), np.sin(2 * turn)]
    return np.stack(corners, -1) / math.sqrt(2)


def _spiral() -> Any:
    """A hexagonal grid of tilts, ring by ring."""
    grid = [a + b * np.exp(1j * math.pi / 3) for a in range(-3, 4) for b in range(-3, 4) if a or b]
    grid.sort(key=lambda z: (math.ceil(abs(z) - 1e-9), abs(z) > 2.7, np.angle(z)))
    return np.array([[z.real, z.imag, 0, 0] for z in grid[: _SPIRAL_POINTS - 1]])
