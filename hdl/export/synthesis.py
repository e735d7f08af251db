"""Area from Yosys and, on ECP5, timing from nextpnr: estimates, not a vendor's timing closure."""

import json
import re
import shutil
import subprocess
import sysconfig
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...defs.errors import ToolError, unknown_name
from ...files.cache import cache_root, cached, locked
from .ram_styles import with_styles_enforced
from .verilog import Design

TARGETS = {"xcup": "UltraScale+", "ecp5": "LFE5U-85F-8 CABGA381, out of context"}

PLACERS = {"heap": "", "static": " --placer static", "floorplan": " --placer static"}
"""nextpnr's default packs tightly, which is faster where it routes and hopeless where it jams.
``floorplan`` is ``static`` around block RAMs and multipliers that have been given their sites."""

_CHOOSE_RAMS = (
    "memory_libmap -lib +/xilinx/lutrams_xcu.txt -lib +/xilinx/brams_xc4v.txt "
    "-lib +/xilinx/urams.txt -D HAS_SIZE_36 -D HAS_MIXWIDTH_SDP -D HAS_ADDRCE"
)
_SYNTHESIS = {
    "xcup": "synth_xilinx -family xcup -flatten -noiopad -noclkbuf -uram -top {top}",
    "ecp5": "synth_ecp5 -nowidelut -top {top} -json netlist.json",
}
_PLACE_AND_ROUTE = (
    "--85k --speed 8 --package CABGA381 --out-of-context --json netlist.json "
    "--freq 250 --timing-allow-fail --report timing.json"
)
# How much of each resource one cell takes. Distributed RAM and shift registers are LUTs too.
_RESOURCES: Mapping[str, Mapping[str, Mapping[str, float]]] = {
    "xcup": {
        "luts": {f"LUT{inputs}": 1 for inputs in range(1, 7)}
        | {"SRL16E": 1, "SRLC32E": 1, "RAM32X1D": 2, "RAM64X1D": 2, "RAM32X1S": 1, "RAM64X1S": 1}
        | {"RAM32M": 4, "RAM64M": 4, "RAM128X1D": 4, "RAM128X1S": 2, "RAM256X1S": 4}
        | {"RAM32M16": 8, "RAM64M8": 8, "RAM256X1D": 8, "RAM512X1S": 8}
        | {"RAM32X16DR8": 8, "RAM64X8SW": 8},
        "ffs": {"FDRE": 1, "FDSE": 1, "FDCE": 1, "FDPE": 1},
        "block_rams": {"RAMB36E2": 1, "RAMB18E2": 0.5, "URAM288": 1},
        "urams": {"URAM288": 1},
        "dsps": {"DSP48E2": 1},
    },
    "ecp5": {
        "luts": {"LUT4": 1, "CCU2C": 2, "TRELLIS_DPR16X4": 6},
        "ffs": {"TRELLIS_FF": 1},
        "block_rams": {"DP16KD": 1, "PDPW16KD": 1},
        "dsps": {"MULT18X18D": 1},
    },
}


class _Placement(NamedTuple):
    placer: str
    seed: int


def find_tool(name: str) -> str | None:
    """A native build on PATH, else the WebAssembly one of the ``synth`` extra."""
    beside_python = shutil.which(f"yowasp-{name}", path=sysconfig.get_path("scripts"))
    return shutil.which(name) or beside_python or shutil.which(f"yowasp-{name}")


def synthesise(
    design: Design,
    target: str,
    *,
    route: bool = True,
    seed: int = 1,
    placer: str = "heap",
    keep: Path | None = None,
) -> dict[str, Any]:
    """Cell counts and, with ``route`` on ECP5, Fmax.

    The tools are deterministic, so figures are reused for the same Verilog, options and tool
    versions. With ``keep`` the tools always run, and leave their logs and reports there.
    """
    if target not in TARGETS:
        raise unknown_name("target", target, TARGETS)
    if placer not in PLACERS:
        raise unknown_name("placer", placer, PLACERS)
    route = route and target == "ecp5"
    placement = _Placement(placer, seed) if route else None
    tools = [tool_version(tool) for tool in ("yosys", "nextpnr-ecp5")[: 1 + route]]
    options = [_SYNTHESIS[target], repr(_RESOURCES), repr(placement), _PLACE_AND_ROUTE * route]
    fresh = keep and _measure(design, target, placement, keep)

    def make(folder: Path) -> None:
        figures = fresh or _measure(design, target, placement, None)
        (folder / "figures.json").write_text(json.dumps(figures))

    saved = cached(f"synth-{design.top}", [design.verilog, *tools, *options], make)
    return fresh or json.loads((saved / "figures.json").read_text())


def require_tool(tool: str) -> str:
    program = find_tool(tool)
    if program is None:
        raise ToolError(f"{tool} was not found: install it, or Lightpace's `synth` extra")
    return program


def tool_version(tool: str) -> str:
    program = require_tool(tool)
    # A WebAssembly build compiles itself on first use and writes the result in place, which
    # kills any other copy that is running from that file.
    with locked(cache_root() / f"{tool}.lock"):
        done = subprocess.run([program, "--version"], capture_output=True, text=True)
    return (done.stdout or done.stderr).strip().rpartition("\n")[2]


def _measure(
    design: Design, target: str, placement: _Placement | None, keep: Path | None
) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        text = with_styles_enforced(design.verilog) if target == "xcup" else design.verilog
        (folder / "design.v").write_text(text)
        synthesis = _SYNTHESIS[target].format(top=design.top)
        run_tool(
            "yosys",
            ["-p", f"read_verilog design.v; {synthesis}; tee -o area.json stat -json"],
            folder,
        )
        area = json.loads((folder / "area.json").read_text())
        cells = Counter[str](area["design"]["num_cells_by_type"])
        figures: dict[str, Any] = {"top": design.top, "target": target, "part": TARGETS[target]}
        for resource, weights in _RESOURCES[target].items():
            figures[resource] = sum(cells[cell] * weight for cell, weight in weights.items())
        figures |= {"yosys": " ".join(area["creator"].split()[:2]), "cells": dict(cells)}
        if placement:
            figures |= _place_and_route(design, placement, folder)
    return figures


def _place_and_route(design: Design, placement: _Placement, folder: Path) -> dict[str, Any]:
    placer, seed = placement
    if placer == "floorplan":
        from .floorplan import pin_blocks  # SciPy is slow to import

        netlist = json.loads((folder / "netlist.json").read_text())
        pin_blocks(netlist["modules"][design.top]["cells"], seed)
        (folder / "netlist.json").write_text(json.dumps(netlist))
    run_tool("nextpnr-ecp5", f"{_PLACE_AND_ROUTE}{PLACERS[placer]} --seed {seed}".split(), folder)
    return _timing(json.loads((folder / "timing.json").read_text()))


def tables_outside_block_ram(design: Design) -> list[str]:
    """Writable memories of at least 512 x 8 bits that UltraScale+ synthesis puts in the fabric."""
    flow = _SYNTHESIS["xcup"].format(top=design.top)
    tables = "t:$mem_v2 r:SIZE>=512 %i r:WIDTH>=8 %i r:WR_PORTS>=1 %i"
    script = (
        # Of the flow, only the steps that decide where a memory goes.
        f"read_verilog design.v; hierarchy -top {design.top}; {flow} -run prepare:map_dsp; "
        f"{flow} -run coarse:map_memory; tee -o tables.txt select -list {tables}; {_CHOOSE_RAMS}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "design.v").write_text(with_styles_enforced(design.verilog))
        run_tool("yosys", ["-p", script], folder)
        log = (folder / "yosys.log").read_text()
        names = [line.replace("/", ".") for line in (folder / "tables.txt").read_text().split()]
    in_blocks = re.findall(r"mapping memory (\S+) via \$__XILINX_(?:BLOCKRAM|URAM)", log)
    return sorted(set(names) - set(in_blocks))


def _timing(report: dict[str, Any]) -> dict[str, Any]:
    clocked = [path for path in report["critical_paths"] if path["from"] == path["to"] != "<async>"]
    nets = [step["net"] for path in clocked for step in path["path"] if "net" in step]
    return {
        "fmax_mhz": round(min(clock["achieved"] for clock in report["fmax"].values()), 1),
        "critical_path": list(
            dict.fromkeys(
                net.split("_TRELLIS")[0].split("_LUT4")[0].split("_CCU2C")[0] for net in nets
            )
        ),
    }


def run_tool(tool: str, arguments: list[str], folder: Path) -> None:
    program = require_tool(tool)
    # The WebAssembly builds see only the working folder, so every path is relative.
    done = subprocess.run(
        [program, "-q", "-l", f"{tool}.log", *arguments], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        lines = (done.stdout + done.stderr).splitlines()
        errors = [line for line in lines if "ERROR" in line] or lines[-5:]
        cause = "\n".join(errors) or f"it printed nothing, and its status was {done.returncode}"
        raise ToolError(f"{tool} failed: {cause}")
