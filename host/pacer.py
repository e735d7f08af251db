"""The pacer's driver."""

from ..defs.errors import InputError
from ..defs.pacer.commands import MAX_GAP_CYCLES, VALUE_BITS, PaceOp
from ..defs.pacer.cost import cost_of, line_cost_of, rate_of
from ..defs.pacer.registers import pacer_registers
from ..defs.pacer.settings import PacerSettings
from ..defs.registers import WORD_BITS, check_fits
from .bus import Bus
from .driver import Driver

__all__ = ["PacerDriver"]


class PacerDriver(Driver):
    """Rates are in b/s of wire bytes, and 0 is no limit. Each setter gives the rate really set.

    A change applies from the flow's next departure: the gap in progress keeps its length.
    """

    def __init__(self, bus: Bus, settings: PacerSettings | None = None) -> None:
        super().__init__(bus, pacer_registers(settings or PacerSettings()))
        self.flows = self.read("flows")
        self.clock_hz = float(self.read("clock_hz"))

    def set_rate(self, flow: int, rate: float) -> float:
        cost = cost_of(rate, self.clock_hz)
        self._command(flow, PaceOp.RATE, cost)
        return rate_of(cost, self.clock_hz)

    def set_default_rate(self, rate: float) -> float:
        """The rate of every flow that has none of its own."""
        cost = cost_of(rate, self.clock_hz)
        self.write("default_cost", cost)
        return rate_of(cost, self.clock_hz)

    def set_line_rate(self, rate: float) -> float:
        cost = line_cost_of(rate, self.clock_hz)
        self.write("line_cost", cost)
        return rate_of(cost, self.clock_hz)

    def set_burst(self, size_bytes: int) -> None:
        self.write("burst", size_bytes)

    def set_flow_cap(self, descriptors: int) -> None:
        # The register's width follows a setting, which the driver may not have been told.
        check_fits("flow_cap", descriptors, WORD_BITS)
        if descriptors > (most := self.read("max_flow_cap")):
            raise InputError(
                f"flow_cap = {descriptors}: above {most} it needs a larger pacer.flow_cap"
            )
        self.bus.write32(self.registers["flow_cap"].offset, descriptors)

    def set_gap(self, flow: int, cycles: int) -> None:
        """Pace by packets, whatever their size, with no burst."""
        if not 0 <= cycles <= MAX_GAP_CYCLES:
            raise InputError(f"gap = {cycles}: must be from 0 to {MAX_GAP_CYCLES} cycles")
        self._command(flow, PaceOp.GAP, cycles)

    def use_default_rate(self, flow: int) -> None:
        self._command(flow, PaceOp.DEFAULT)

    def hold_until(self, flow: int, cycle: int) -> None:
        """Send nothing before ``now`` reaches ``cycle``, which must be within 2**31 cycles."""
        self._command(flow, PaceOp.NOT_BEFORE, cycle % (1 << VALUE_BITS))

    def pause(self, flow: int) -> None:
        self._command(flow, PaceOp.PAUSE)

    def resume(self, flow: int) -> None:
        self._command(flow, PaceOp.RESUME)

    def _command(self, flow: int, op: PaceOp, value: int = 0) -> None:
        if not 0 <= flow < self.flows:
            raise InputError(f"flow {flow}: this pacer has flows 0 to {self.flows - 1}")
        self.write("command", flow=flow, op=op, value=value)
