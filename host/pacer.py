"""The pacer's driver."""

from dataclasses import dataclass

from ..defs.errors import DeviceError, InputError
from ..defs.pacer.commands import (
    MAX_GAP_CYCLES,
    MAX_WEIGHT,
    PRIORITIES,
    VALUE_BITS,
    PaceMode,
    PaceOp,
)
from ..defs.pacer.cost import cost_of, line_cost_of, rate_of
from ..defs.pacer.registers import pacer_registers
from ..defs.pacer.settings import PacerSettings
from ..defs.registers import WORD_BITS, check_fits
from .bus import Bus
from .driver import Driver

__all__ = ["FlowState", "PacerDriver"]


@dataclass(frozen=True)
class FlowState:
    flow: int
    mode: str
    """``default``, ``rate`` or ``gap``."""
    rate_bps: float
    """0 if it is unpaced or has a gap."""
    gap_cycles: int
    priority: int
    weight: int
    backlog: int
    """Descriptors queued."""
    paused: bool
    held: bool
    wait_cycles: int
    """Until its pace or its hold lets it send."""

    @property
    def waits_for(self) -> str:
        """Why it is not sending just now."""
        reasons = {
            "resume": self.paused,
            "descriptors": not self.backlog,
            "hold": self.held,
            "pace": self.wait_cycles,
        }
        return next((reason for reason, holds in reasons.items() if holds), "line")


class PacerDriver(Driver):
    """Rates are in b/s of wire bytes, and 0 is no limit. Each setter gives the rate really set.

    A new rate applies at once: what is left of the gap in progress is scaled to it.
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

    def set_priority(self, flow: int, priority: int) -> None:
        """7 goes first. A flow sends only what those of higher priority leave."""
        if not 0 <= priority < PRIORITIES:
            raise InputError(f"priority = {priority}: must be from 0 to {PRIORITIES - 1}")
        self._need_sharing("priorities")
        self._command(flow, PaceOp.PRIORITY, priority)

    def set_weight(self, flow: int, weight: int) -> None:
        """Flows of one priority share a busy line in proportion to their weights."""
        if not 1 <= weight <= MAX_WEIGHT:
            raise InputError(f"weight = {weight}: must be from 1 to {MAX_WEIGHT}")
        self._need_sharing("weights")
        self._command(flow, PaceOp.WEIGHT, weight)

    def inspect(self, flow: int) -> FlowState:
        self._check_flow(flow)
        self._need_sharing("read-back")
        self.write("inspect", flow)
        state, pace = self.read_fields("flow_state"), self.read("flow_pace")
        is_gap = state["mode"] == PaceMode.GAP
        return FlowState(
            flow,
            PaceMode(state["mode"]).name.lower(),
            0.0 if is_gap else rate_of(pace, self.clock_hz),
            pace if is_gap else 0,
            *(state[name] for name in ("priority", "weight", "backlog")),
            paused=bool(state["paused"]),
            held=bool(state["held"]),
            wait_cycles=self.read("flow_wait"),
        )

    def _need_sharing(self, feature: str) -> None:
        """A card can hold older gateware, which would ignore the command."""
        if self.read("version") < self.registers["version"].reset:
            raise DeviceError(f"this pacer is too old to have {feature}: generate it again")

    def _check_flow(self, flow: int) -> None:
        if not 0 <= flow < self.flows:
            raise InputError(f"flow {flow}: this pacer has flows 0 to {self.flows - 1}")

    def _command(self, flow: int, op: PaceOp, value: int = 0) -> None:
        self._check_flow(flow)
        self.write("command", flow=flow, op=op, value=value)
