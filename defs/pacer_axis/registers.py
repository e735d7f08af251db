"""The inline pacer's registers: the descriptor pacer's at their own offsets, and the buffer's."""

from dataclasses import replace

from ..pacer.registers import pacer_registers
from ..registers import Access, Field, Register, RegisterMap, counter
from .settings import PacerAxisSettings

_NOT_THE_SCHEDULERS = (
    "type",
    "version",
    "settings_hash",
    "max_flow_cap",
    "flow_cap",
    "refused_cap",
    "refused_pool",
)


def scheduler_registers(settings: PacerAxisSettings) -> list[Register]:
    """Those that the descriptor pacer inside answers for."""
    return [r for r in pacer_registers(settings.scheduler) if r.name not in _NOT_THE_SCHEDULERS]


def buffer_registers(settings: PacerAxisSettings) -> RegisterMap:
    constant, control = Access.CONSTANT, Access.CONTROL
    drop = Field("drop", 0, 1, "1 drops a frame whose flow is at its cap; 0 stalls the input")
    shared = pacer_registers(settings)
    flow_bytes = settings.flow_bytes or settings.buffer_bytes // 4
    registers = [
        shared["max_flow_cap"],
        replace(shared["flow_cap"], doc="Frames that one flow may queue"),
        Register("buffer_bytes", 0x100, constant, "Frame buffer", reset=settings.buffer_bytes),
        Register("cell_bytes", 0x104, constant, "Unit of the buffer", reset=settings.cell_bytes),
        Register("max_frame", 0x108, constant, "Longest frame", reset=settings.max_frame),
        Register(
            "control", 0x110, control, "What a cap does", 1, int(settings.at_cap == "drop"), (drop,)
        ),
        Register(
            "flow_bytes", 0x114, control, "A flow that holds more is at its cap", reset=flow_bytes
        ),
        Register("used_bytes", 0x118, Access.STATUS, "Buffer in use, in whole cells"),
        counter("stalled", 0x120, "Frames that had to wait at their flow's cap"),
        counter("dropped_cap", 0x128, "Frames dropped because their flow was at its cap"),
        counter("dropped_full", 0x130, "Frames dropped because the buffer was full"),
        counter("dropped_long", 0x138, "Frames dropped for being longer than max_frame"),
    ]
    return _map(settings, registers)


def pacer_axis_registers(settings: PacerAxisSettings) -> RegisterMap:
    _type, _version, _hash, *own = buffer_registers(settings)
    return _map(settings, [*own, *scheduler_registers(settings)])


def _map(settings: PacerAxisSettings, registers: list[Register]) -> RegisterMap:
    return RegisterMap(
        type_code="PAXI", version=(1, 1), settings_hash=settings.digest, registers=registers
    )
