"""Which spines are fit to use."""

from collections.abc import Sequence

from ...defs.training.settings import ControllerSettings
from .devices import SpineLoad

ROOM_BELOW = 0.5
"""A spine that is busy for less of the time has room for another's traffic."""


class SpineWatch:
    """A spine is congested when a queue stands at it while another has room.

    A queue alone means only that the fabric is full. So the last spine is never withdrawn.
    """

    def __init__(self, settings: ControllerSettings, spines: int) -> None:
        self._settings, self._spines = settings, spines
        self._suspect_since: dict[int, float] = {}
        self._withdrawn_until: dict[int, float] = {}
        self.calm_from_s = 0.0
        """By then every spine will have been back for a whole probation."""

    @property
    def usable(self) -> list[int]:
        return [spine for spine in range(self._spines) if spine not in self._withdrawn_until]

    def withdraw_congested(self, now_s: float, loads: Sequence[SpineLoad]) -> int | None:
        usable, settings = self.usable, self._settings
        self._suspect_since = {
            spine: self._suspect_since.get(spine, now_s)
            for spine in usable
            if loads[spine].queue_s >= settings.congested_queue
            and any(loads[other].busy < ROOM_BELOW for other in usable if other != spine)
        }
        for spine, since_s in self._suspect_since.items():
            if now_s - since_s >= settings.patience:
                self._withdrawn_until[spine] = now_s + settings.probation
                self.calm_from_s = now_s + 2 * settings.probation
                return spine
        return None

    def readmit(self, now_s: float) -> list[int]:
        """An idle spine shows nothing, so only traffic can tell whether it has recovered."""
        due = [spine for spine, until_s in self._withdrawn_until.items() if until_s <= now_s]
        for spine in due:
            del self._withdrawn_until[spine]
        return due
