"""The load balancer."""

from ....defs.multipath.registers import register_map
from ....defs.multipath.settings import MultipathSettings
from ...multipath.core import Multipath
from ..core import Core

CORE = Core(
    name="multipath",
    summary="Load balancing at the edge: per-flow hash, flowlets, PLB or spraying",
    settings=MultipathSettings,
    build=Multipath,
    registers=register_map,
    clock_hz=lambda settings: settings.clock,
    small={"flows": 512, "slots": 2048},
)
