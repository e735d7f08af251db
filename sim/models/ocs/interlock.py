"""Who may move when, so that no input lights an output that it was not given.

Light passes only if each of two mirrors faces the other. A mirror that stands still faces its
own partner or, parked, nobody. So it is enough that input and output mirrors are never under way
together, and that a search, which strays towards its neighbours, meets neither a move nor theirs.
"""

from typing import Any

from ....defs.ocs.formats import AXES_PER_PORT, SEARCH_GROUPS, TURN_STEPS, Mode, Stage
from .circuit import park
from .drive import aim
from .state import NO_PORT, State


def count_down(switch: Any) -> None:
    switch["flight_ticks"] = max(switch["flight_ticks"] - 1, 0)
    switch["lag_ticks"] = max(switch["lag_ticks"] - 1, 0)


def is_clear(state: State) -> bool:
    """Whether no mirror is in mid-move, or out on a spiral."""
    for port in range(len(state.circuits)):
        if state.circuits[port]["roaming"]:
            return False
    return state.switch[0]["flight_ticks"] == 0


def launch(switch: Any, staggered: bool) -> None:
    """Staggered, the output mirrors set off as the input mirrors are all but there."""
    lag = max(switch["move_ticks"] - switch["overlap_ticks"], 0)
    switch["lag_ticks"] = lag if staggered else 0
    switch["flight_ticks"] = switch["lag_ticks"] + switch["move_ticks"]


def next_stage(state: State) -> None:
    """Send every mirror on its way between rest and park. Together, they all turn outwards."""
    switch = state.switch[0]
    stage = switch["stage"] = min(switch["stage"] + 1, Stage.DOWN.value)
    if stage == Stage.DOWN:
        return
    launch(switch, stage == Stage.CLEARING)
    for port in range(len(state.circuits)):
        state.circuits[port]["output"] = NO_PORT
        state.circuits[port]["mode"] = Mode.IDLE.value
        if stage == Stage.READY or stage == Stage.CLEARING:
            park(state, port, 0)
            park(state, port, 1)
        else:
            homing = switch["homing"] * (stage != Stage.SINKING)
            for axis in range(AXES_PER_PORT):
                aim(state.axes[port, axis], homing * state.axes[port, axis]["home"], True)


def count_unparked(circuits: Any) -> int:
    """FAILED circuits whose mirrors still face each other."""
    count = 0
    for port in range(len(circuits)):
        count += circuits[port]["mode"] == Mode.FAILED and not circuits[port]["parked"]
    return count


def park_failed(state: State) -> None:
    launch(state.switch[0], count_unparked(state.circuits) > 1)
    for port in range(len(state.circuits)):
        circuit = state.circuits[port]
        if circuit["mode"] == Mode.FAILED and not circuit["parked"]:
            circuit["parked"] = True
            park(state, port, 0)
            park(state, circuit["output"], 1)


def share_searches(state: State) -> bool:
    """Pass the turn round the groups that search. Returns whether its holder may go on."""
    switch, wanting, roaming = state.switch[0], 0, False
    for port in range(len(state.circuits)):
        circuit = state.circuits[port]
        wanting |= (circuit["mode"] == Mode.SEARCH) << circuit["group"]
        roaming |= circuit["roaming"] != 0
    own = 1 << switch["turn"]
    spent = switch["turn_ticks"] >= TURN_STEPS * switch["step_ticks"]
    if wanting & ~own == 0 or (wanting & own != 0 and not spent):
        switch["turn_ticks"] += roaming and not spent
        return True
    if not roaming:
        switch["turn"], switch["turn_ticks"] = (switch["turn"] + 1) % SEARCH_GROUPS, 0
    return False
