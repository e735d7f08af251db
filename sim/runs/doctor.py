"""Which outside tools are here."""

import shutil
from dataclasses import dataclass

from ...hdl.export.synthesis import find_tool
from ..rtl import verilator
from ..rtl.compiler import find_compiler


@dataclass(frozen=True)
class Tool:
    name: str
    purpose: str
    found: str | None
    remedy: str
    is_essential: bool = False


def find_tools() -> list[Tool]:
    simulator = verilator.find()
    described = simulator and f"{simulator.version} from {simulator.source}: {simulator.program}"
    too_old = verilator.passed_over()
    get_verilator = f"{too_old}{too_old and '; '}run `lightpace doctor --install`"
    get_extra = "install Lightpace with its `synth` extra"
    return [
        Tool("verilator", "--engine rtl, make sim", described, get_verilator, is_essential=True),
        Tool("cxx", "--engine rtl, make sim", find_compiler(), "install g++", is_essential=True),
        Tool("yosys", "synth, proofs", find_tool("yosys"), get_extra),
        Tool("nextpnr", "synth --target ecp5", find_tool("nextpnr-ecp5"), get_extra),
        Tool("tshark", "some tests", shutil.which("tshark"), "install tshark"),
        Tool("iverilog", "some tests", shutil.which("iverilog"), "install iverilog"),
    ]
