"""The INT sink."""

from ....defs.int.registers import sink_registers
from ....defs.int.settings import IntSettings
from ...int.sink import IntSink
from ..core import Core

CORE = Core(
    name="int-sink",
    summary="INT v2.1 sink: restores each packet and reports its telemetry",
    settings=IntSettings,
    build=IntSink,
    registers=sink_registers,
    small={"width": 64, "watch_entries": 1},
)
