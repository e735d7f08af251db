"""No congestion control: every flow keeps the largest window."""

from typing import NamedTuple

from ....defs.swift.events import Event, EventKind, Response
from ....defs.swift.formats import Params
from ..swift.arithmetic import delays, smooth
from ..swift.integer import params, respond

__all__ = ["Params", "State", "params", "update"]


class State(NamedTuple):
    srtt: int


def next_srtt(params: Params, srtt: int, event: Event) -> int:
    """The smoothed round trip after any event; 0 until the first ACK."""
    if event.kind != EventKind.ACK:
        return 0 if event.kind == EventKind.OPEN else srtt
    rtt = delays(event, 0)[0]
    return smooth(srtt, rtt, params.rtt_gain) if srtt else rtt


def update(params: Params, state: State, event: Event) -> tuple[State, Response]:
    srtt = next_srtt(params, state.srtt, event)
    return State(srtt), respond(params, params.max_cwnd, srtt, srtt, False)
