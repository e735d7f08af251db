"""One tick of the whole switch: the supply sequence, batches of routes, then every circuit."""

from typing import Any

import numpy as np

from ....defs.ocs.formats import AXES_PER_PORT, TAP_MAX, Event, Mode, Power
from .circuit import connect, finish_probe, park, sample
from .drive import follow_path, update_electrodes
from .state import COMMIT, NO_BATCH, NO_PORT, REJECTED, State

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
    if power == Power.SHUTDOWN:
        following = Power.OFF.value if switch["at_rest"] else power
    elif not switch["enable"]:
        following = Power.SHUTDOWN.value if power >= Power.SETTLE else Power.OFF.value
    elif power == Power.RESET:
        following = power + (switch["power_ticks"] >= switch["reset_ticks"])
    elif power == Power.RAMP:
        following = power + switch["at_rest"]
    elif power == Power.SETTLE:
        following = power + (switch["power_ticks"] >= switch["settle_ticks"])
    else:
        following = min(power + 1, Power.RUN.value)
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
    for port in range(len(state.circuits)):
        circuit = state.circuits[port]
        circuit["output"] = circuit["staged"] = NO_PORT
        circuit["mode"] = circuit["touched"] = 0
        for index in range(AXES_PER_PORT):
            axis = state.axes[port, index]
            axis["position"] = axis["target"] = axis["drive"] = axis["active"] = 0


def _run(state: State) -> None:
    switch, ports = state.switch[0], len(state.circuits)
    if switch["power_ticks"] == 0:
        for port in range(ports):
            park(state, port, 0)
            park(state, port, 1)
    started = _end_batch(state)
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
            follow_path(switch, state.axes[port, axis], state.shapes, axis % 2)


def _end_batch(state: State) -> Any:
    """Apply, reject or discard the staged routes. Returns which inputs it set moving."""
    switch, circuits = state.switch[0], state.circuits
    started = np.zeros(len(circuits), np.bool_)
    if switch["batch"] == NO_BATCH:
        return started
    if switch["batch"] == COMMIT:
        claims = np.zeros(len(circuits), np.int64)
        must_wait = False
        for port in range(len(circuits)):
            wanted = circuits[port]["staged"]
            if wanted != NO_PORT:
                claims[wanted] += 1
            if circuits[port]["touched"]:
                # Turning a mirror round in mid-move would leave it ringing for 70 ms.
                must_wait |= _is_moving(state.axes[port, 0])
                must_wait |= wanted != NO_PORT and _is_moving(state.axes[wanted, 2])
        rejected = claims.max() > 1
        if must_wait and not rejected:
            return started
        switch["rejected"] = rejected
        if rejected:
            refuse(switch)
        else:
            for port in range(len(circuits)):
                started[port] = _reroute(state, port, claims)
    switch["batch"] = NO_BATCH
    for port in range(len(circuits)):
        circuits[port]["staged"] = circuits[port]["output"]
        circuits[port]["touched"] = False
    return started


def _is_moving(axis: Any) -> bool:
    return axis["active"] != 0 and axis["is_move"] != 0


def _reroute(state: State, port: int, claims: Any) -> bool:
    circuit = state.circuits[port]
    old, new = circuit["output"], circuit["staged"]
    retried = circuit["touched"] and circuit["mode"] == Mode.FAILED
    if new == old and not retried:
        return False
    if old != NO_PORT and claims[old] == 0:
        park(state, old, 1)
    circuit["output"] = new
    if new == NO_PORT:
        circuit["mode"] = Mode.IDLE.value
        park(state, port, 0)
    else:
        connect(state, port)
    return True
