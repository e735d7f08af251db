"""What a receiver echoes for HPCC: the path's deepest queue and its highest utilisation.

Both are in the units of the egress port's ``hop`` outputs. Numba compiles these functions.
"""

from ..egress.wire import DEPTH_BITS, UTILISATION_BITS

TELEMETRY_BITS = DEPTH_BITS + UTILISATION_BITS
_MAX_DEPTH = (1 << DEPTH_BITS) - 1
_MAX_UTILISATION = (1 << UTILISATION_BITS) - 1


def depth_of(telemetry: int) -> int:
    return telemetry & _MAX_DEPTH


def utilisation_of(telemetry: int) -> int:
    return telemetry >> DEPTH_BITS & _MAX_UTILISATION


def with_hop(telemetry: int, depth: int, utilisation: int) -> int:
    """Takes in one more hop's record. A path without hops is 0."""
    deepest = min(max(depth_of(telemetry), depth), _MAX_DEPTH)
    busiest = min(max(utilisation_of(telemetry), utilisation), _MAX_UTILISATION)
    return deepest | busiest << DEPTH_BITS
