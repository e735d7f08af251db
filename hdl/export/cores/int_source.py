"""The INT source."""

from ....defs.int.registers import source_registers
from ....defs.int.settings import IntSettings
from ...int.source import IntSource
from ..core import Core

CORE = Core(
    name="int-source",
    summary="INT v2.1 source: adds telemetry headers and the first hop's record",
    settings=IntSettings,
    build=IntSource,
    registers=source_registers,
    small={"width": 64, "watch_entries": 1},
)
