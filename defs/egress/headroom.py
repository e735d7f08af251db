"""How much buffer a lossless class needs above the level at which it asks for a pause."""

from ..ethernet import MIN_FRAME_BYTES, wire_bytes
from .wire import QUANTUM_BITS

CABLE_SECONDS_PER_METRE = 5e-9
OWN_DELAY_CYCLES = 10
"""From the beat that reaches the threshold to the end of the pause frame, when that is taken at
once. It also covers the beats that admission has yet to count."""

# A peer's allowance for obeying a pause, by rate: IEEE 802.3 Annex 31B as SONiC quotes it.
_REACTION_QUANTA = (
    (10e9, 67),
    (25e9, 80),
    (40e9, 118),
    (50e9, 147),
    (100e9, 394),
    (200e9, 453),
    (400e9, 905),
)


def reaction_seconds(rate_bps: float) -> float:
    """The allowance of the next standard rate up; beyond them all, the time of the fastest."""
    for standard_bps, quanta in _REACTION_QUANTA:
        if rate_bps <= standard_bps:
            return quanta * QUANTUM_BITS / rate_bps
    return _REACTION_QUANTA[-1][1] * QUANTUM_BITS / _REACTION_QUANTA[-1][0]


def stored_bytes(length: int, cell_bytes: int) -> int:
    """A frame takes whole cells of buffer."""
    return (length + cell_bytes - 1) // cell_bytes * cell_bytes


def worst_length(cell_bytes: int) -> int:
    """The frame length that takes the most buffer for its time on the wire."""
    spilling = stored_bytes(MIN_FRAME_BYTES, cell_bytes) + 1
    shortest = stored_bytes(MIN_FRAME_BYTES, cell_bytes) * wire_bytes(spilling)
    spills_more = stored_bytes(spilling, cell_bytes) * wire_bytes(MIN_FRAME_BYTES) > shortest
    return spilling if spills_more else MIN_FRAME_BYTES


def headroom_bytes(rate_bps: float, delay_s: float, mtu: int, cell_bytes: int) -> int:
    """``delay_s`` is the cable's round trip, the peer's reaction and any other fixed delay.

    The pause frame waits behind a largest frame and another pause frame, and then takes its own
    time. Meanwhile the peer sends the most wasteful frames, and at the last moment a largest one.
    """
    in_flight = int(rate_bps * delay_s / 8) + 1 + wire_bytes(mtu) + 2 * wire_bytes(MIN_FRAME_BYTES)
    length = worst_length(cell_bytes)
    frames = in_flight // wire_bytes(length) + 1
    stored = max(frames * stored_bytes(length, cell_bytes), stored_bytes(in_flight, cell_bytes))
    return stored + stored_bytes(mtu, cell_bytes)
