"""The files of a shell's plug-in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ....defs.config import Config
from ....defs.errors import InputError, unknown_name
from ....defs.export.settings import ExportSettings
from ....defs.int.settings import IntSettings
from ....defs.pacer_axis.settings import PacerAxisSettings
from ..cores import pacer_axis
from ..package import Package, manifest, package
from ..render import render
from ..verilog import wrap
from . import app_block
from .corundum import CorundumPort
from .exported import Exported
from .opennic import OpenNicPort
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
    "corundum": Shell(
        port=CorundumPort, top="mqnic_app_block", hooks=("corundum.mk", "corundum_config.tcl")
    ),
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


class Plugin:
    def __init__(self, name: str, config: Config) -> None:
        if name not in SHELLS:
            raise unknown_name("shell", name, SHELLS)
        self.name, self.shell = name, SHELLS[name]
        self.pacer, self.options = config[PacerAxisSettings], config[ExportSettings]
        given = config.given.get(IntSettings.TABLE, {})
        self.telemetry = IntSettings.from_mapping({"width": self.pacer.width} | given)
        self._check()
        self.cores: dict[str, Exported[Any]] = self.shell.port.cores_for(
            self.pacer, self.telemetry, self.options
        )

    def _check(self) -> None:
        for key, value in {**self.shell.fixed, "timed": False}.items():
            if getattr(self.pacer, key) != value:
                shown = self.pacer.rules()[key].show(value)
                raise self.pacer.refusal(key, f"must be {shown} in {self.name}")
        if self.telemetry.width != self.pacer.width:
            raise self.telemetry.refusal("width", "a plug-in has one bus; set pacer_axis.width")
        if self.options != ExportSettings(suffix=self.options.suffix):
            raise InputError("the shell decides the reset and the time: set only export.suffix")

    def glue(self) -> dict[str, str]:
        """Every file but those of the three cores."""
        port_top, bus_top = (
            "_".join(filter(None, ["lightpace", name, self.options.suffix]))
            for name in (f"{self.name}_port", "shell_bus")
        )
        port = wrap(self.shell.port(self.cores), port_top, "One port's pacer, INT source and sink")
        modules = [*(core.top for core in self.cores.values()), port_top, bus_top, self.shell.top]
        facts = {
            "port": port,
            "bus": bus_top,
            "pages": PAGES,
            "settings": self.pacer,
            "sources": [f"{module}.v" for module in modules],
            "sidebands": {"tx": self.shell.port.TRANSMIT, "rx": self.shell.port.RECEIVE},
            "app_block": app_block,
        }
        files = {f"{port_top}.v": port.verilog, f"{bus_top}.v": render("shells/bus.v", **facts)}
        for path in (f"{self.shell.top}.v", *self.shell.hooks):
            files[path] = render(f"shells/{path.rpartition('/')[2]}", **facts)
        return files

    def package(self) -> Package:
        files: dict[str, str] = {}
        for exported in self.cores.values():
            files |= package(exported.core, exported.settings, self.options).files
        del files["manifest.json"]
        files |= self.glue()
        tables = [self.cores["pacer"].settings, self.telemetry, self.options]
        files["manifest.json"] = manifest(
            pacer_axis.CORE.name, self.shell.top, tables, files, self.name
        )
        return Package(self.shell.top, files)


def plugin_package(core: str, shell: str, config: Config) -> Package:
    if core != pacer_axis.CORE.name:
        raise InputError(f"--shell makes a plug-in around pacer-axis; {core} has none")
    return Plugin(shell, config).package()
