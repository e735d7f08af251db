"""The generated congestion control core, ready for events: in batches, or one by one from Numba."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ....defs.errors import DeviceError
from ....defs.swift.events import Event, Response
from ....defs.swift.rule import Rule
from ....defs.swift.settings import SwiftSettings
from ....hdl.export.cores.swift import core_for
from ....hdl.swift.rule import SWIFT_GATEWARE
from ....host.swift import SwiftDriver
from ...rtl.simulation import Pins, Simulation

__all__ = ["RtlPort"]

Rows = NDArray[np.int64]
"""One event or response a row: the flow, then the fields of ``Event`` or ``Response``."""

EVENT_COLUMNS = ("flow", *Event._fields)
RESPONSE_COLUMNS = ("flow", *Response._fields)

_HANDSHAKES = ("s_event_valid", "s_event_ready", "m_response_valid")
_EVENT_VALID, _EVENT_READY, _RESPONSE_VALID, _EVENT = range(4)
_RESPONSE = _EVENT + len(EVENT_COLUMNS)
_PATIENCE_CYCLES = 4096
_START_CYCLES = 2  # from a cleared table to s_event_ready


class RtlPort:
    """A core with ``settings.flows`` flows, its table cleared and ``settings`` in its registers.

    Other settings go in over the bus, so changing them needs no new build.
    """

    def __init__(
        self,
        settings: SwiftSettings,
        rule: Rule = SWIFT_GATEWARE,
        *,
        seed: int = 1,
        hostile_ram: bool = False,
    ) -> None:
        size = SwiftSettings(flows=settings.flows)
        self.sim = sim = Simulation.of(core_for(rule), size, seed=seed, hostile_ram=hostile_ram)
        self.driver = SwiftDriver(sim, rule)
        self.driver.configure(settings)
        sim["m_rate_ready"] = sim["m_response_ready"] = 1
        sim.run(settings.flows + _START_CYCLES)
        ports = [
            *_HANDSHAKES,
            *(f"s_event_{name}" for name in EVENT_COLUMNS),
            *(f"m_response_{name}" for name in RESPONSE_COLUMNS),
        ]
        self._words = np.array([sim.word(port) if port in sim.widths else -1 for port in ports])
        self.cycles = 0
        """From the last batch's first event in to its last response out."""

    @property
    def arguments(self) -> tuple[Any, int, Pins, NDArray[np.int64]]:
        """The first four arguments of ``exchange``."""
        return self.sim.step, self.sim.handle, self.sim.pins, self._words

    def run(self, events: Rows) -> Rows:
        """The responses to a batch, offered as fast as the core takes it."""
        responses = np.empty((len(events), len(RESPONSE_COLUMNS)), np.int64)
        started = self.sim.cycles_evaluated
        answered = _stream(*self.arguments, np.ascontiguousarray(events, np.int64), responses)
        if answered < len(events):
            raise DeviceError(f"the core answered {answered} of {len(events)} events")
        self.cycles = self.sim.cycles_evaluated - started - 1
        return responses


@njit(cache=True)
def _stream(
    step: Any, handle: int, pins: Pins, words: NDArray[np.int64], events: Rows, responses: Rows
) -> int:
    offered = answered = quiet = 0
    while answered < len(events) and quiet < _PATIENCE_CYCLES:
        pins[words[_EVENT_VALID]] = offered < len(events)
        if offered < len(events):
            for column in range(events.shape[1]):
                if words[_EVENT + column] >= 0:
                    pins[words[_EVENT + column]] = events[offered, column]
        step(handle)
        quiet += 1
        if pins[words[_EVENT_READY]]:
            offered += 1
        if pins[words[_RESPONSE_VALID]]:
            for column in range(responses.shape[1]):
                responses[answered, column] = pins[words[_RESPONSE + column]]
            answered, quiet = answered + 1, 0
    return answered


@njit(cache=True)
def exchange(
    step: Any, handle: int, pins: Pins, words: NDArray[np.int64], flow: int, event: Event
) -> Response:
    """Offer one event and clock the core until it answers."""
    pins[words[_EVENT]] = flow
    for field in range(len(event)):
        if words[_EVENT + 1 + field] >= 0:
            pins[words[_EVENT + 1 + field]] = event[field]
    pins[words[_EVENT_VALID]] = 1
    for _ in range(_PATIENCE_CYCLES):
        step(handle)
        if pins[words[_EVENT_READY]]:
            pins[words[_EVENT_VALID]] = 0
        if pins[words[_RESPONSE_VALID]]:
            out: Any = pins.view(np.int64)
            at = words[_RESPONSE + 1 :]
            return Response(out[at[0]], out[at[1]], out[at[2]], out[at[3]], out[at[4]])
    raise RuntimeError("the congestion control core did not answer")
