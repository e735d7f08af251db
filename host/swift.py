"""The driver of the congestion control core."""

from typing import Any

from ..defs.swift.records import check_fits
from ..defs.swift.registers import register_map
from ..defs.swift.rule import SWIFT, Rule
from ..defs.swift.settings import SwiftSettings
from .bus import Bus
from .driver import Driver


class SwiftDriver(Driver):
    """Tunes a running core. For one generated with another rule, give that ``rule``.

    Registers change one at a time, so an event in flight may see some old values and some new.
    """

    def __init__(self, bus: Bus, rule: Rule = SWIFT) -> None:
        super().__init__(bus, register_map(SwiftSettings(), rule))
        self.rule = rule

    @property
    def flows(self) -> int:
        return self.read("flows")

    def configure(self, settings: SwiftSettings) -> None:
        """Apply all but ``settings.flows``, which is fixed at generation."""
        self.write_params(self.rule.params_for(settings))

    def write_params(self, params: Any) -> None:
        """Write every parameter in the registers' own formats, or none if one does not fit."""
        check_fits(params)
        for name, value in params._asdict().items():
            self.write(name, value)

    def read_params(self) -> Any:
        return self.rule.Params(*(self.read(name) for name in self.rule.Params._fields))
