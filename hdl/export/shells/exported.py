# amaranth: UnusedElaboratable=no
"""A core that is in a Verilog file of its own, for other gateware to instantiate."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any, Generic

from amaranth import ClockSignal, Instance, Module, ResetSignal, Value

from ....defs.export.settings import ExportSettings
from ..core import Core, S
from ..ports import ports_of
from ..verilog import top_name


@dataclass(frozen=True)
class Exported(Generic[S]):
    core: Core[S]
    settings: S
    options: ExportSettings

    @property
    def top(self) -> str:
        return top_name(self.core, self.options)

    def instantiate(self, m: Module, name: str) -> Any:
        """Returns the component, whose members are then wired to the instance's ports."""
        component = self.core.build(self.settings)
        members = {
            "__".join(map(str, path)): Value.cast(value)
            for path, _, value in component.signature.flatten(component)
        }
        pins: dict[str, Any] = {"i_clk": ClockSignal(), "i_rst": ResetSignal()}
        for member, parts in groupby(ports_of(component), lambda port: port.inner):
            low = 0
            for port in parts:
                direction = "i" if port.is_input else "o"
                pins[f"{direction}_{port.name}"] = members[member][low : low + port.width]
                low += port.width
        m.submodules[name] = Instance(self.top, **pins)
        return component
