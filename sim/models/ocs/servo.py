"""One tick of the whole switch: the supply sequence, batches of routes, then every circuit."""

from typing import Any

import numpy as np

from ....defs.ocs.formats import AXES_PER_PORT, TAP_MAX, Event, Mode, Power, Stage
from . import interlock
from .circuit import connect, finish_probe, park, sample
from .drive import follow_path, update_electrodes
from .state import COMMIT, DISCARD, NO_BATCH, NO_PORT, REJECTED, State

BAD_ECHO = -1
"""Stands for a sample that came with the wrong channel address."""


def tick(state: State, samples: Any) -> None:
    """Send ``state.codes`` and take ``samples``. Each acts on the other side a tick later."""
    switch = state.switch[0]
    _sequence_supply(switch)
    if switch["power"] == Power.OFF:
        return
    if switch["power"] != Power.RUN:
        _drop_circuits(state)
    update_electrodes(switch, state.axes, state.codes)
    if switch["power"] == Power.RUN:
        _run(state)
    for output in range(len(samples)):
        faulty = samples[output] == BAD_ECHO or samples[output] == TAP_MAX
        state.taps[output] = REJECTED if faulty else samples[output]
        if faulty and switch["power"] == Power.RUN:
            switch["adc_faults"] += 1
            switch["events"] |= Event.ADC_FAULT.value
    switch["ticks"] += 1


def refuse(switch: Any) -> None:
    switch["refusals"] += 1
    switch["events"] |= Event.REFUSED.value


def _sequence_supply(switch: Any) -> None:
    power = switch["power"]
    switch["power_ticks"] += 1
    switch["leaving"] = power == Power.RUN and (switch["leaving"] != 0 or not switch["enable"])
    if power == Power.SHUTDOWN:
        following = Power.OFF.value if switch["at_rest"] else power
    elif power == Power.RUN:  # the mirrors go to rest before the bias does
        following = power + (switch["stage"] == Stage.DOWN)
    elif not switch["enable"]:
        following = Power.SHUTDOWN.value if power >= Power.SETTLE else Power.OFF.value
    elif power == Power.RESET:
        following = power + (switch["power_ticks"] >= switch["reset_ticks"])
    elif power == Power.RAMP:
        following = power + switch["at_rest"]
    elif power == Power.SETTLE:
        following = power + (switch["power_ticks"] >= switch["settle_ticks"])
    else:
        following = power + 1
    if following != power:
        switch["power"], switch["power_ticks"] = following, 0


def _drop_circuits(state: State) -> None:
    switch = state.switch[0]
    if switch["power"] < Power.RAMP:
        state.codes[:] = 0
    if switch["batch"] == COMMIT:
        switch["rejected"] = True
        refuse(switch)
    switch["batch"] = NO_BATCH
    switch["tuning"] = False
    switch["stage"] = switch["flight_ticks"] = switch["lag_ticks"] = 0
    switch["turn"] = switch["turn_ticks"] = 0
    for port in range(len(state.circuits)):
        circuit = state.circuits[port]
        circuit["output"] = circuit["staged"] = NO_PORT
        circuit["mode"] = circuit["touched"] = circuit["roaming"] = 0
        for index in range(AXES_PER_PORT):
            axis = state.axes[port, index]
            axis["position"] = axis["target"] = axis["drive"] = axis["active"] = 0


def _run(state: State) -> None:
    switch, ports = state.switch[0], len(state.circuits)
    started = _start_moves(state)
    switch["tuning"] = False
    for port in range(ports):
        circuit = state.circuits[port]
        if circuit["output"] == NO_PORT:
            continue
        if not started[port] and sample(switch, circuit, state.taps[circuit["output"]]):
            finish_probe(state, port)
        circuit["loss"] = circuit["launch"] - int(circuit["power"])
        switch["tuning"] |= not circuit["locked"] and circuit["mode"] != Mode.FAILED
    for port in range(ports):
        for axis in range(AXES_PER_PORT):
            follow_path(switch, state.axes[port, axis], state.shapes, axis % 2, axis >= 2)


def _start_moves(state: State) -> Any:
    """Power-up and shutdown come first, then a batch, then the parking of what has failed.

    Returns which inputs the batch set moving.
    """
    switch, circuits = state.switch[0], state.circuits
    interlock.count_down(switch)
    clear, has_turn = interlock.is_clear(state), interlock.share_searches(state)
    ready = switch["stage"] == Stage.READY and not switch["leaving"]
    failed = interlock.count_unparked(circuits) > 0
    claims, changed = _judge_batch(state)
    wanted = changed.any()
    switch["may_search"] = (
        has_turn and ready and switch["flight_ticks"] == 0 and not (wanted or failed)
    )
    if wanted and not (clear and ready):
        changed[:] = False
    elif switch["batch"] == COMMIT:
        switch["batch"], switch["rejected"] = DISCARD, False

    if clear and not ready:
        interlock.next_stage(state)
    elif clear and wanted:
        interlock.launch(switch, not _pivots_on_one_mirror(circuits, changed))
        for port in range(len(circuits)):
            if changed[port]:
                _reroute(state, port, claims)
    elif clear and failed:
        interlock.park_failed(state)

    if switch["batch"] == DISCARD or switch["leaving"]:
        switch["batch"] = NO_BATCH
        for port in range(len(circuits)):
            circuits[port]["staged"] = circuits[port]["output"]
            circuits[port]["touched"] = False
    return changed


def _judge_batch(state: State) -> tuple[Any, Any]:
    """How often a committed batch names each output, and which inputs it moves unless rejected."""
    switch, circuits = state.switch[0], state.circuits
    claims, changed = np.zeros(len(circuits), np.int64), np.zeros(len(circuits), np.bool_)
    if switch["batch"] != COMMIT:
        return claims, changed
    for port in range(len(circuits)):
        circuit = circuits[port]
        if circuit["staged"] != NO_PORT:
            claims[circuit["staged"]] += 1
        retried = circuit["touched"] != 0 and circuit["mode"] == Mode.FAILED
        changed[port] = circuit["staged"] != circuit["output"] or retried
    if claims.max() > 1 or switch["leaving"]:
        switch["batch"], switch["rejected"] = DISCARD, True
        refuse(switch)
        changed[:] = False
    return claims, changed


def _pivots_on_one_mirror(circuits: Any, changed: Any) -> bool:
    """If one input moves, or one output, then the only pairs under way are its old and its new."""
    moved = np.zeros(len(circuits), np.bool_)
    for port in np.flatnonzero(changed):
        for output in (circuits[port]["output"], circuits[port]["staged"]):
            if output != NO_PORT:
                moved[output] = True
    return changed.sum() == 1 or moved.sum() == 1


def _reroute(state: State, port: int, claims: Any) -> None:
    circuit = state.circuits[port]
    old, new = circuit["output"], circuit["staged"]
    if old != NO_PORT and claims[old] == 0:
        park(state, old, 1)
    circuit["output"] = new
    if new == NO_PORT:
        circuit["mode"] = Mode.IDLE.value
        park(state, port, 0)
    else:
        connect(state, port)
