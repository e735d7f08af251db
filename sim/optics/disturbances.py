"""Seeded noise, a block of ticks at a time: building vibration, source wander, detector noise."""

import math
from typing import Any

import numba
import numpy as np

from ...defs.ocs.formats import TICK_SECONDS
from ...defs.ocs.settings import PlantSettings

BLOCK_TICKS = 256
VIBRATION_BAND_HZ = (10.0, 200.0)
_WARM_UP_BLOCKS = 2


@numba.njit(cache=True, fastmath=True)
def _band_pass(white: Any, memory: Any) -> None:
    """In place: one pole at the band's bottom, and a Butterworth pair at its top."""
    low = 2 * math.pi * VIBRATION_BAND_HZ[0] * TICK_SECONDS
    high = 2 * math.pi * VIBRATION_BAND_HZ[1] * TICK_SECONDS
    for tick in range(white.shape[0]):
        for index in range(white.shape[1]):
            value, rate, slow = memory[0, index], memory[1, index], memory[2, index]
            rate += high * (white[tick, index] - value - math.sqrt(2) * rate)
            value += high * rate
            slow += low * (value - slow)
            memory[0, index], memory[1, index], memory[2, index] = value, rate, slow
            white[tick, index] = value - slow


@numba.njit(cache=True, fastmath=True)
def _wander(white: Any, memory: Any, kept: float) -> None:
    """In place: an Ornstein-Uhlenbeck process of unit variance."""
    fresh = math.sqrt(1 - kept * kept)
    for tick in range(white.shape[0]):
        for index in range(white.shape[1]):
            memory[index] = kept * memory[index] + fresh * white[tick, index]
            white[tick, index] = memory[index]


class Disturbances:
    def __init__(self, plant: PlantSettings, ports: int, random: Any) -> None:
        self._plant, self._ports, self._random = plant, ports, random
        impulse = np.zeros((4096, 1))
        impulse[0] = 1
        _band_pass(impulse, np.zeros((3, 1)))
        self._vibration_scale = plant.vibration / float(np.linalg.norm(impulse))
        self._vibration_memory = np.zeros((3, 4 * ports))
        self._wander_memory = random.standard_normal(ports)
        for _ in range(_WARM_UP_BLOCKS):
            self._draw_block()

    def _draw_block(self) -> None:
        plant, ports, normal = self._plant, self._ports, self._random.standard_normal
        vibration = normal((BLOCK_TICKS, 4 * ports))
        _band_pass(vibration, self._vibration_memory)
        wander = normal((BLOCK_TICKS, ports))
        _wander(wander, self._wander_memory, math.exp(-TICK_SECONDS / plant.wander_time))
        self._block = zip(
            self._vibration_scale * vibration.reshape(BLOCK_TICKS, ports, 4),
            plant.wander * wander,
            plant.tap_noise * normal((BLOCK_TICKS, ports)),
            strict=True,
        )

    def next_tick(self) -> tuple[Any, Any, Any]:
        """Vibration in radians by [port, axis], then wander and noise in decibels by port."""
        drawn = next(self._block, None)
        if drawn is None:
            self._draw_block()
            drawn = next(self._block)
        return drawn
