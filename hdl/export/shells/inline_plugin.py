"""The plug-in around the inline pacer, with INT."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ....defs.config import Config
from ....defs.int.settings import IntSettings
from ....defs.pacer_axis.settings import PacerAxisSettings
from ..render import render
from ..verilog import wrap
from . import corundum_pins
from .corundum import CorundumPort
from .opennic import OpenNicPort
from .plugin import CORUNDUM_APP_HOOKS, Plugin, refuse_times
from .port import PAGES, Port


@dataclass(frozen=True, kw_only=True)
class Shell:
    port: type[Port]
    top: str
    """The module that the shell instantiates, in a file of that name."""
    hooks: tuple[str, ...]
    """The files by which the shell's build finds the plug-in."""
    fixed: Mapping[str, Any] = field(default_factory=dict)
    """Settings of the pacer that the shell leaves no choice in."""


SHELLS = {
    "corundum": Shell(port=CorundumPort, top="mqnic_app_block", hooks=CORUNDUM_APP_HOOKS),
    "opennic": Shell(
        port=OpenNicPort,
        top="lightpace_opennic",
        hooks=(
            "build_box_250mhz.tcl",
            "box_250mhz/box_250mhz_address_map.v",
            "box_250mhz/box_250mhz_address_map_inst.vh",
            "box_250mhz/box_250mhz_axi_crossbar.tcl",
            "box_250mhz/user_plugin_250mhz_inst.vh",
        ),
        fixed={"width": 512, "clock": 250e6},
    ),
}


class InlinePlugin(Plugin):
    """The three cores, a *port* module that wires them together, and a top level that has one
    such module for each of the shell's interfaces."""

    def __init__(self, name: str, config: Config) -> None:
        super().__init__(name, config)
        self.shell, self.pacer = SHELLS[name], config[PacerAxisSettings]
        given = config.given.get(IntSettings.TABLE, {})
        self.telemetry = IntSettings.from_mapping({"width": self.pacer.width} | given)
        self._check()
        self.cores = self.shell.port.cores_for(self.pacer, self.telemetry, self.options)
        self.top, self.other_tables = self.shell.top, [self.telemetry]

    def _check(self) -> None:
        refuse_times(self.pacer, self.name)
        for key, value in self.shell.fixed.items():
            if getattr(self.pacer, key) != value:
                shown = self.pacer.rules()[key].show(value)
                raise self.pacer.refusal(key, f"must be {shown} in {self.name}")
        if self.telemetry.width != self.pacer.width:
            raise self.telemetry.refusal("width", "a plug-in has one bus; set pacer_axis.width")

    def glue(self) -> dict[str, str]:
        port_top, bus_top = map(self.module_name, (f"{self.name}_port", "shell_bus"))
        port = wrap(self.shell.port(self.cores), port_top, "One port's pacer, INT source and sink")
        facts = {
            "port": port,
            "bus": bus_top,
            "pages": PAGES,
            "settings": self.pacer,
            "sidebands": {"tx": self.shell.port.TRANSMIT, "rx": self.shell.port.RECEIVE},
            "pins": corundum_pins,
            "enables": ["APP_AXIS_IF_ENABLE"],
        }
        files = {f"{port_top}.v": port.verilog, f"{bus_top}.v": render("shells/bus.v", **facts)}
        return self.with_hooks(files, self.shell.hooks, **facts)
