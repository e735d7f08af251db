"""The descriptor pacer."""

from ....defs.pacer.registers import pacer_registers
from ....defs.pacer.settings import PacerSettings
from ...pacer.core import Pacer
from ..core import Core

CORE = Core(
    name="pacer",
    summary="Per-flow packet pacer, on descriptors",
    settings=PacerSettings,
    build=Pacer,
    registers=pacer_registers,
    has_pacer=True,
    clock_hz=lambda settings: settings.clock,
    small={"flows": 512},
)
