"""The lossless output port."""

from ....defs.egress.registers import register_map
from ....defs.egress.settings import EgressSettings
from ...egress.egress import Egress
from ..core import Core

CORE = Core(
    name="egress",
    summary="Lossless output port: eight classes, PFC, ECN and cut-through",
    settings=EgressSettings,
    build=Egress,
    registers=register_map,
    clock_hz=lambda settings: settings.clock,
    small={
        "inputs": 1,
        "width": 256,
        "mtu": 1536,
        "rate": 25e9,
        "cable": 10.0,
        "lossless_buffer": 16 << 10,
        "lossy_buffer": 2 << 10,
    },
)
