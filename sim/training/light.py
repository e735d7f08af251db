"""The truth about each circuit: from the plant's mirrors to a link that carries packets.

Nothing here asks the controller what it meant to connect.
"""

import functools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...defs.budget.presets import transceiver
from ...defs.budget.settings import BudgetSettings
from ...defs.config import Config
from ...defs.fabric.settings import FabricSettings
from ...defs.ocs.formats import TICK_SECONDS
from ...defs.training.settings import HybridSettings
from ...host.controller.devices import Fibre, Reading, Side
from ..models.budget import evaluate, with_switch_loss
from ..optics.plant import NO_LIGHT_DBM, Plant
from ..rigs.ocs.link import CIRCULATOR_LINK
from ..rigs.ocs.reshuffle import FIRST_LIGHT_DB

DARK_DB = 20.0
"""With more loss than this a receiver reports no light."""
UNLOCK_MARGIN_DB = -1.0
"""Here a quarter of KP4's codewords fail, and a receiver loses its alignment."""
_STEPS_PER_DB = 100


class Quality(NamedTuple):
    margin_db: float
    ber: float
    packet_loss: float


class LinkBudget:
    """Two circulators and two patches, around the loss of the switch and of any damage."""

    def __init__(self, config: Config) -> None:
        self._link = replace(CIRCULATOR_LINK, transceiver=transceiver(config[HybridSettings].pmd))
        self._settings, fabric = config[BudgetSettings], config[FabricSettings]
        self._packet_bits = 8 * (fabric.mtu + fabric.header)
        self._cached = functools.cache(self._evaluate)

    def at(self, loss_db: float) -> Quality:
        return self._cached(round(min(loss_db, DARK_DB) * _STEPS_PER_DB))

    def _evaluate(self, steps: int) -> Quality:
        budget = evaluate(with_switch_loss(self._link, steps / _STEPS_PER_DB), self._settings)
        failure, units = budget.ber, self._packet_bits
        if budget.margin_db < UNLOCK_MARGIN_DB:
            failure = 1.0
        elif budget.ber <= budget.signalling.threshold_ber:
            failure = 0.0  # under one in 10**11, and slow to work out
        elif (beyond_repair := budget.codeword_failure_rate) is not None:
            failure, units = beyond_repair, 1 + units / (10 * budget.signalling.codeword_symbols)
        return Quality(budget.margin_db, budget.ber, 1 - (1 - failure) ** units)


@dataclass
class Beam:
    """Where one input's light goes. Times are the plant's, since which something has held."""

    output: int = 0  # from 1
    loss_db: float = math.inf
    aligned_s: float = math.inf  # within 3 dB of its best: first light
    readable_s: float = math.inf
    up: bool = False
    packet_loss: float = 1.0


class Light:
    """Both directions of a circuit share its fibres and mirrors, and so its loss."""

    def __init__(self, plant: Plant, budget: LinkBudget, ports: int) -> None:
        self._plant, self._budget, self._inputs = plant, budget, np.arange(ports)
        self._damage_db = {side: np.zeros(ports) for side in Side}
        self._pointing = plant.pointing[:ports, :ports]
        self.beams = {port + 1: Beam() for port in range(ports)}
        self.readings: dict[Fibre, Reading] = {}
        self.retrain_s = 0.0

    def damage(self, fibre: Fibre, loss_db: float) -> None:
        """An infinite loss is a cut."""
        self._damage_db[fibre.side][fibre.port - 1] = loss_db
        if fibre.side is Side.INPUT:
            launch_dbm = self._plant.optics.launch - loss_db
            self._plant.launch_dbm[fibre.port - 1] = max(launch_dbm, NO_LIGHT_DBM)

    @property
    def now_s(self) -> float:
        return self._plant.ticks * TICK_SECONDS

    @property
    def typical_margin_db(self) -> float:
        return self._budget.at(float(np.median(self._plant.path_loss_db))).margin_db

    def beam_at(self, fibre: Fibre) -> tuple[int, Beam] | None:
        """The brightest beam through a fibre, with its input."""
        if fibre.side is Side.INPUT:
            return fibre.port, self.beams[fibre.port]
        arriving = (item for item in self.beams.items() if item[1].output == fibre.port)
        return min(arriving, key=lambda item: item[1].loss_db, default=None)

    def update(self) -> list[int]:
        """Look at the mirrors. Returns the inputs whose links now treat packets differently."""
        plant, inputs, now_s = self._plant, self._inputs, self.now_s
        aims = plant.angles[inputs, None, :2]
        outputs = np.square(self._pointing - aims).sum(axis=2).argmin(axis=1)
        excess_db = plant.excess_db(plant.angles, inputs, outputs)
        damage_db = self._damage_db[Side.INPUT] + self._damage_db[Side.OUTPUT][outputs]
        loss_db = plant.path_loss_db[inputs, outputs] + excess_db + damage_db
        self.readings, changed = {}, []
        for (port, beam), output, excess, loss in zip(
            self.beams.items(), outputs.tolist(), excess_db.tolist(), loss_db.tolist(), strict=True
        ):
            before = beam.packet_loss, beam.up
            if output + 1 != beam.output:
                beam.output, beam.aligned_s, beam.readable_s = output + 1, math.inf, math.inf
            quality, lit = self._budget.at(loss), loss < DARK_DB
            aligned, readable = (
                lit and excess <= FIRST_LIGHT_DB,
                quality.margin_db >= UNLOCK_MARGIN_DB,
            )
            beam.aligned_s = min(beam.aligned_s, now_s) if aligned else math.inf
            beam.readable_s = min(beam.readable_s, now_s) if lit and readable else math.inf
            beam.loss_db, beam.up = loss, beam.up and beam.readable_s < now_s
            beam.up = beam.up or now_s - beam.readable_s >= self.retrain_s - 1e-9
            beam.packet_loss = round(quality.packet_loss, 9) if beam.up else 1.0
            if lit:
                reading = Reading(True, beam.up, quality.ber)
                self.readings[Fibre(Side.INPUT, port)] = reading
                self.readings[Fibre(Side.OUTPUT, beam.output)] = reading
            if before != (beam.packet_loss, beam.up):
                changed.append(port)
        return changed
