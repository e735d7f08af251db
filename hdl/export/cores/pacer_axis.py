"""The inline pacer."""

from ....defs.pacer_axis.registers import pacer_axis_registers
from ....defs.pacer_axis.settings import PacerAxisSettings
from ...pacer.axis.core import PacerAxis
from ..core import Core

CORE = Core(
    name="pacer-axis",
    summary="Per-flow packet pacer, inline on AXI-Stream, with a shared frame buffer",
    settings=PacerAxisSettings,
    build=PacerAxis,
    registers=pacer_axis_registers,
    has_pacer=True,
    clock_hz=lambda settings: settings.clock,
    small={"flows": 512, "width": 64, "buffer": "16KiB", "max_frame": 1518},
)
