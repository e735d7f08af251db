"""What the stages of the servo hand each other."""

from typing import Any

from amaranth import Mux, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from ...defs.ocs.formats import ANGLE_BITS, LEVEL_BITS, PORT_BITS

ANGLE = signed(ANGLE_BITS)

ROUTE = data.StructLayout({"output": PORT_BITS, "connect": 1, "touched": 1})
"""An input's entry in the batch. Untouched, it repeats the circuit that exists."""

ORDER = data.StructLayout({"x": ANGLE, "y": ANGLE, "is_move": 1, "valid": 1})
"""Where a mirror is to go next."""

POST = wiring.Signature({"port": Out(PORT_BITS), "order": Out(ORDER)})

PORT_STATUS = data.StructLayout(
    {"state": 2, "dark": 1, "output": PORT_BITS, "power": LEVEL_BITS, "loss": LEVEL_BITS + 1}
)

BATCH = wiring.Signature(
    {
        "applying": In(1),  # this tick, staged routes replace the circuits
        "input": Out(PORT_BITS),
        "staged": In(ROUTE),  # a cycle after `input`
        "old_output": Out(PORT_BITS),
        "claimed": In(1),  # whether the batch uses `old_output`
        "report": Out(1),  # `outcome` is what `input` is connected to now
        "outcome": Out(ROUTE),
    }
)
"""The sequencer's view of the router."""

MIRROR_NEWS = wiring.Signature(
    {"valid": Out(1), "port": Out(PORT_BITS), "side": Out(1), "moving": Out(1)}
)


def bounded(value: Any, limit: Any) -> Any:
    """``value`` is used three times, so it should be a signal."""
    return Mux(value > limit, limit, Mux(value < -limit, -limit, value))
