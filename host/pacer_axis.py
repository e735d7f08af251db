"""The inline pacer's driver."""

from ..defs.pacer_axis.flow_hash import hashed_flow
from ..defs.pacer_axis.registers import pacer_axis_registers
from ..defs.pacer_axis.settings import PacerAxisSettings
from .bus import Bus
from .driver import Driver
from .pacer import PacerDriver

__all__ = ["PacerAxisDriver"]


class PacerAxisDriver(PacerDriver):
    """All that the descriptor pacer's driver does, and the frame buffer's controls."""

    def __init__(self, bus: Bus, settings: PacerAxisSettings | None = None) -> None:
        Driver.__init__(self, bus, pacer_axis_registers(settings or PacerAxisSettings()))
        self.flows = self.read("flows")
        self.clock_hz = float(self.read("clock_hz"))

    def set_dropping(self, is_on: bool) -> None:
        """Whether a flow at its cap loses frames, or stalls the input and so every flow."""
        self.update("control", drop=int(is_on))

    def set_flow_bytes(self, size_bytes: int) -> None:
        self.write("flow_bytes", size_bytes)

    def hashed_flow(
        self, source: str, destination: str, protocol: int, ports: tuple[int, int] = (0, 0)
    ) -> int:
        """The flow that the OpenNIC plug-in gives these headers."""
        return hashed_flow(self.flows, source, destination, protocol, ports)
