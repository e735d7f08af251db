"""Moves circuits to a random new permutation, and measures it on the plant."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ....defs.ocs.formats import TICK_HZ, TICK_SECONDS, PortState
from ....host.ocs.driver import PortStatus
from .stray import StrayLight
from .switch import SimulatedSwitch

FIRST_LIGHT_DB, FIRST_LIGHT_SHARE = 3.0, 0.95
LOCK_DB, LOCK_STAY_TICKS = 0.1, round(10e-3 * TICK_HZ)
_STAGING_TICKS = 40
"""More than any engine needs to stage a batch, so that all commit at the same moment."""
_EXTRA_STAYS = 5


@dataclass(frozen=True)
class Reshuffle:
    """Traces start at the commit, a row a tick. Circuit k runs from input k to ``outputs[k]``."""

    outputs: Any
    moved: Any
    """By circuit: whether it got a new output."""
    angles: Any
    """By [tick, circuit, axis]."""
    aligned_angles: Any
    """By [circuit, axis]: where the loss is least."""
    electrode_volts: Any
    """By [tick, circuit, axis, plus or minus]."""
    excess_db: Any
    """By [tick, circuit]."""
    statuses: list[PortStatus]
    stray: StrayLight

    @property
    def locked(self) -> int:
        return count_locked(self.statuses, self.final_db)

    @property
    def final_db(self) -> Any:
        """By circuit: the excess loss over the last 10 ms."""
        return self.excess_db[-LOCK_STAY_TICKS:].mean(axis=0)

    @property
    def first_light_ms(self) -> float | None:
        return milliseconds(first_light_tick(self.excess_db[:, self.moved]))

    @property
    def lock_ms(self) -> float | None:
        return milliseconds(lock_tick(self.excess_db[:, self.moved]))

    @property
    def unmoved_change_db(self) -> float | None:
        """The widest swing in loss of any circuit that stayed."""
        stayed = self.excess_db[:, ~self.moved]
        return float(np.ptp(stayed, axis=0).max()) if stayed.size else None


def count_locked(statuses: list[PortStatus], excess_db: Any) -> int:
    """Circuits that the controller calls TUNED and lit, and that are in truth within 0.1 dB."""
    believed = [status.state is PortState.TUNED and not status.dark for status in statuses]
    return int(np.sum((excess_db <= LOCK_DB) & believed))


def milliseconds(tick: int | None) -> float | None:
    return None if tick is None else round(tick * TICK_SECONDS * 1e3, 2)


def first_light_tick(excess_db: Any) -> int | None:
    """From when 95% of the circuits each stay within 3 dB to the end of the trace."""
    stays = np.logical_and.accumulate(excess_db[::-1] <= FIRST_LIGHT_DB)[::-1]
    enough = stays.mean(axis=1) >= FIRST_LIGHT_SHARE
    return int(enough.argmax()) if enough.any() else None


def lock_tick(excess_db: Any) -> int | None:
    """The first tick from which every circuit stays within 0.1 dB for 10 ms."""
    bad_so_far = np.append(0, np.cumsum(excess_db.max(axis=1) > LOCK_DB))
    clean = bad_so_far[LOCK_STAY_TICKS + 1 :] == bad_so_far[: -LOCK_STAY_TICKS - 1]
    return int(clean.argmax()) if clean.any() else None


def commit(switch: SimulatedSwitch, outputs: Any) -> None:
    """Send input k to ``outputs[k]``, counting from 0, as one batch."""
    due = switch.plant.ticks + _STAGING_TICKS
    switch.driver.stage({source + 1: int(target) + 1 for source, target in enumerate(outputs)})
    switch.advance((due - switch.plant.ticks) * TICK_SECONDS)
    switch.driver.write("route", commit=1)


def connect_all(switch: SimulatedSwitch, random: Any) -> Any:
    """Lock a random permutation, and return it."""
    outputs = random.permutation(switch.settings.ports)
    commit(switch, outputs)
    switch.driver.wait_settled()
    return outputs


def reshuffle(switch: SimulatedSwitch, old: Any, count: int, random: Any) -> Reshuffle:
    """Give ``count`` of the circuits each another's output."""
    plant, inputs = switch.plant, np.arange(len(old))
    chosen = random.permutation(inputs)[:count]
    outputs = old.copy()
    outputs[chosen] = old[np.roll(chosen, 1)]
    moved = outputs != old
    angles, volts = [], []

    def record() -> None:
        angles.append(plant.angles)
        volts.append(plant.electrode_volts.astype(np.float32))

    def excess_db() -> Any:
        return plant.excess_db(np.array(angles), inputs, outputs)

    commit(switch, outputs)
    record()
    stray = StrayLight(plant, [*enumerate(old), *enumerate(outputs)])
    with switch.watching(record), switch.watching(stray):
        switch.driver.wait_settled()
        for _ in range(_EXTRA_STAYS):
            switch.advance((LOCK_STAY_TICKS + 1) * TICK_SECONDS)
            if lock_tick(excess_db()[:, moved]) is not None:
                break

    def by_circuit(trace: list[Any]) -> Any:
        by_port = np.array(trace)
        return np.concatenate([by_port[:, inputs, :2], by_port[:, outputs, 2:]], axis=2)

    return Reshuffle(
        outputs=outputs,
        moved=moved,
        angles=by_circuit(angles),
        aligned_angles=plant.aligned_angles(inputs, outputs),
        electrode_volts=by_circuit(volts),
        excess_db=excess_db(),
        statuses=switch.driver.statuses(),
        stray=stray,
    )
