"""Why a run failed, circuit by circuit, from what the controller says and the plant knows."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from ....defs.ocs.formats import PortState
from ....defs.ocs.settings import ServoSettings
from ....host.ocs.driver import PortStatus
from .reshuffle import LOCK_DB, LOCK_STAY_TICKS, Reshuffle
from .stray import STRAY_LIMIT_DB
from .switch import SimulatedSwitch

NO_LIGHT_FOUND = "to find any light near the table's entry"
_MOST_NAMED = 4


class Fault(NamedTuple):
    source: int
    target: int
    cause: str
    """Reads on from "3 circuits" and from "1 circuit" alike."""
    figure: str = ""

    @property
    def pair(self) -> str:
        return f"{self.source} to {self.target}" + (f" ({self.figure})" if self.figure else "")


def circuit_faults(
    switch: SimulatedSwitch,
    statuses: list[PortStatus],
    final_db: Any,
    least_db: Any,
    margin_db: Callable[[float | None], float] | None = None,
) -> list[Fault]:
    """``final_db`` and ``least_db`` are each circuit's excess loss at the end and at its best."""
    faults = []
    for status, final, least in zip(statuses, final_db, least_db, strict=True):
        source, target = status.input, status.output or 0
        if status.state is not PortState.TUNED:
            faults.append(Fault(source, target, *_why_failed(switch, source, target, least)))
        elif status.dark:
            faults.append(Fault(source, target, "locked, and then lost the light"))
        elif final > LOCK_DB:
            cause = f"ended more than {LOCK_DB} dB off the peak"
            faults.append(Fault(source, target, cause, f"{final:.2f} dB"))
        elif margin_db and not (margin := margin_db(status.loss_db)) >= 0:
            cause = "locked, but left the link a negative margin"
            faults.append(Fault(source, target, cause, f"{margin:.2f} dB"))
    return faults


def _why_failed(switch: SimulatedSwitch, source: int, target: int, least_db: float) -> list[str]:
    plant, servo = switch.plant, switch.config[ServoSettings]
    path_db = plant.path_loss_db[source - 1, target - 1]
    best_dbm = plant.launch_dbm[source - 1] - path_db
    timeout = f"servo.timeout = {servo.timeout * 1e3:g} ms"
    if plant.pulled_in[source - 1, :2].any() or plant.pulled_in[target - 1, 2:].any():
        return ["FAILED with a mirror pulled in"]
    if best_dbm < servo.dark:
        return [f"FAILED with less light than servo.dark = {servo.dark:g} dBm"]
    limit = f"servo.loss_limit = {servo.loss_limit:g} dB"
    if path_db > servo.loss_limit:
        return [f"FAILED on a path that loses more than {limit}", f"{path_db:.2f} dB"]
    if best_dbm - least_db < servo.dark:
        return [f"FAILED {NO_LIGHT_FOUND} within {timeout}"]
    if least_db < LOCK_DB and path_db + 3 * plant.settings.wander + servo.dither > servo.loss_limit:
        cause = f"FAILED at the peak, where the source's wander took the loss past {limit}"
        return [cause, f"{path_db:.2f} dB"]
    return [f"saw light, but FAILED to settle within {timeout}", f"{least_db:.2f} dB off at best"]


def change_faults(result: Reshuffle) -> list[Fault]:
    """What went wrong on the way, though every circuit may have ended well."""
    stray, faults = result.stray, []
    if result.lock_ms is None and result.locked == len(result.statuses):
        cause = f"did not stay within {LOCK_DB} dB of the peak for 10 ms"
        peaks_db = result.excess_db[-LOCK_STAY_TICKS - 1 :].max(axis=0)
        faults += [
            Fault(status.input, status.output or 0, cause, f"{peak:.2f} dB")
            for status, peak, moved in zip(result.statuses, peaks_db, result.moved, strict=True)
            if moved and peak > LOCK_DB
        ]
    cause = f"outside both maps passed light with under {STRAY_LIMIT_DB:g} dB of loss"
    faults += [Fault(i + 1, j + 1, cause, f"{stray.least_db[i, j]:.1f} dB") for i, j in stray.lit()]
    return faults


def sentences(faults: list[Fault]) -> list[str]:
    """One for each cause, with its first few circuits."""
    by_cause = defaultdict(list)
    for fault in faults:
        by_cause[fault.cause].append(fault.pair)
    return [
        f"{len(pairs)} circuit{'s' * (len(pairs) > 1)} {cause}: {', '.join(pairs[:_MOST_NAMED])}"
        + (f" and {len(pairs) - _MOST_NAMED} more" if len(pairs) > _MOST_NAMED else "")
        for cause, pairs in by_cause.items()
    ]
