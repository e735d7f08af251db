"""Admission, pauses and marks. Pure functions that Numba compiles; levels are bytes of buffer.

``defs.egress.headroom`` has ``stored_bytes``, what a frame takes, and ``headroom_bytes``.
"""

from ....defs.egress import wire
from ....defs.egress.headroom import stored_bytes


def admits(held: int, size: int, mtu: int, cell_bytes: int) -> bool:
    """A frame's length is unknown when it begins, so the largest must fit, with two cells over."""
    return held + stored_bytes(mtu, cell_bytes) + 2 * cell_bytes <= size


def wants_pause(is_paused: bool, held: int, xoff: int, xon: int) -> bool:
    """For one class of one input, after any change to what it holds."""
    return held >= xoff or (is_paused and held > xon)


def marks(depth: int, growth: int, ecn_depth: int, ecn_growth: int) -> bool:
    """For a frame that starts to leave a class; ``depth`` includes it.

    ``growth`` is the class's depth at the end of the last window, less that one window earlier.
    """
    return depth > ecn_depth or (ecn_growth > 0 and growth > ecn_growth)


def next_utilisation(utilisation: int, sent_wire_bytes: int, scale: int) -> int:
    """At the end of a window. ``scale`` is ``EgressSettings.utilisation_scale``."""
    sample = min(sent_wire_bytes * scale >> wire.SCALE_FRACTION, (1 << wire.UTILISATION_BITS) - 1)
    return utilisation + (sample - utilisation >> wire.SMOOTHING_SHIFT)
