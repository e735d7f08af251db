"""Everything that safety depends on: the supply sequence, the limits and the DAC pins."""

from typing import Any

from amaranth import Module, signed
from amaranth.lib import wiring

from ...defs.ocs.formats import AXES_PER_PORT, DRIVE_BITS, Power
from ...defs.ocs.settings import OcsSettings
from ..lib.ports import Component, In, Out
from .dac import DacLanes
from .guard import Guard
from .supply import Supply


def dac_pins(settings: OcsSettings) -> wiring.Signature:
    single = {name: wiring.Out(1) for name in ("sclk", "sync_n", "ldac_n", "reset_n")}
    return wiring.Signature({**single, "din": wiring.Out(settings.dac_lanes)})


class OutputStage(Component):
    """Asks for each ``axis``'s ``drive`` (a cycle later) every tick, and trusts none of them.

    The proof of the limits takes this component, with both of its inputs free.
    """

    def __init__(self, settings: OcsSettings) -> None:
        self.supply, self.guard, self.lanes = Supply(settings), Guard(settings), DacLanes(settings)
        self.enable = In(1)
        """Powers up while high, and shuts down in order when it falls."""
        self.axis = Out(range(AXES_PER_PORT * settings.ports))
        self.drive = In(signed(DRIVE_BITS))
        self.dac = Out(dac_pins(settings))
        """The DACs' pins; ``hv_enable`` is the high-voltage supply's."""
        self.hv_enable = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.supply = supply = self.supply
        m.submodules.guard = guard = self.guard
        m.submodules.lanes = lanes = self.lanes
        m.d.comb += [
            supply.enable.eq(self.enable),
            supply.at_rest.eq(guard.at_rest),
            self.hv_enable.eq(supply.hv_enable),
            guard.start.eq(supply.start),
            guard.power.eq(supply.power),
            guard.waking.eq(supply.waking),
            guard.count.eq(supply.count),
            guard.fetch.eq(lanes.fetch),
            guard.electrode.eq(lanes.electrode),
            self.axis.eq(lanes.electrode[1:]),
            guard.drive.eq(self.drive),
            lanes.start.eq(supply.start & (supply.power != Power.RESET)),
            lanes.configuring.eq(supply.power == Power.CONFIGURE),
            lanes.valid.eq(guard.valid),
            lanes.code.eq(guard.code),
            self.dac.sclk.eq(lanes.sclk),
            self.dac.sync_n.eq(lanes.sync_n),
            self.dac.din.eq(lanes.din),
            self.dac.ldac_n.eq(lanes.ldac_n),
            self.dac.reset_n.eq(supply.dac_reset_n),
        ]
        return m
