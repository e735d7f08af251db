"""The INT transit."""

from ....defs.int.registers import transit_registers
from ....defs.int.settings import IntSettings
from ...int.transit import IntTransit
from ..core import Core

CORE = Core(
    name="int-transit",
    summary="INT v2.1 transit hop: pushes a record onto each packet's stack",
    settings=IntSettings,
    build=IntTransit,
    registers=transit_registers,
    small={"width": 64, "watch_entries": 1},
)
