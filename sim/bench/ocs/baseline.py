"""Plain hill-climbing on the same plant, with the same shaped steps as the servo."""

from typing import Any

import numpy as np

from ....defs.config import Config
from ....defs.ocs.formats import SHAPE_FRACTION, TICK_HZ, WINDOW_TICKS
from ....defs.ocs.settings import OcsSettings, OpticsSettings, PlantSettings, ServoSettings
from ....host.ocs.tuning import design
from ...models.ocs.hill_climb import HillClimb
from ...optics.plant import Plant
from ...rigs.ocs.reshuffle import LOCK_DB

STEP_RAD = 100e-6
_GENTLE_MOVE_TICKS = 600
_PATIENCE_TICKS = TICK_HZ // 2


def hill_climb_ticks(config: Config, seed: int) -> Any:
    """By circuit: when a probe is first within 0.1 dB; infinite if none is in half a second.

    This flatters the baseline. It is charged the servo's move time, yet starts free of ringing,
    and it need not stay within 0.1 dB.
    """
    ocs, optics = config[OcsSettings], config[OpticsSettings]
    plant = Plant(ocs, optics, config[PlantSettings], seed)
    tuning = design(ocs, optics, config[ServoSettings])
    inputs = np.arange(ocs.ports)
    outputs = np.random.default_rng(seed).permutation(ocs.ports)
    start = tuning.law.angle(plant.table_volts(plant.settings.table_error)[inputs, outputs], 0)

    def go_to(angles: Any) -> Any:
        drive = tuning.law.volts(angles, 0)
        drive[outputs, 2:] = drive[:, 2:].copy()
        plant.tick((ocs.bias + np.stack([drive, -drive], -1)).ravel(), True)
        return plant.tap_codes[outputs]

    speed = np.append(np.zeros(100), np.kaiser(_GENTLE_MOVE_TICKS, 14))
    for progress in np.cumsum(speed) / speed.sum():
        go_to(start * progress)

    step_ticks, ticks = tuning.registers["step_ticks"], tuning.registers["move_ticks"]
    stairs = np.tile(tuning.shapes[:step_ticks, 0, :, 0], 2) / (1 << SHAPE_FRACTION)
    climb, here = HillClimb(start, STEP_RAD), start
    reached = np.full(ocs.ports, np.inf)
    while np.isinf(reached).any() and ticks < _PATIENCE_TICKS:
        trial = climb.trial
        samples = [go_to(here + (trial - here) * progress) for progress in stairs]
        climb.observe(np.sum(samples[-WINDOW_TICKS:], axis=0))
        here, ticks = trial, ticks + step_ticks
        near = plant.excess_db(plant.angles, inputs, outputs) <= LOCK_DB
        reached[near & np.isinf(reached)] = ticks
    return reached
