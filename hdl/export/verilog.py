"""Verilog-2005 for a core: Amaranth's output, tidied, under a readable wrapper."""

import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import Any
from unittest.mock import patch

from amaranth.back import rtlil, verilog  # pyright: ignore[reportAttributeAccessIssue]
from amaranth.hdl import _ir
from amaranth.lib import wiring

from ...defs.export.settings import ExportSettings
from .core import Core, S
from .names import name_instances, name_ports, name_signals
from .ports import Port, ports_of
from .ram_styles import with_ram_styles
from .render import render
from .tracer import tuple_names

_EMITTER: Any = rtlil.ModuleEmitter
_EMIT_CONTENTS = _EMITTER.emit_memory
_NETLISTER: Any = _ir
_COMPUTE_PORTS = _NETLISTER._compute_ports
_OWN_RESET = (
    '  (* keep = "true" *) reg rst_here = 0; (* keep *) always @(posedge clk) rst_here <= rst;\n'
)
_GATING_RESET = re.compile(r"^(.* = (?:.*[ (])?)rst\b", re.MULTILINE)
_UNFILLED_MEMORY = re.compile(
    r"^  reg (?:\[\d+:0\] )?(?P<memory>\S+ ?) \[(?P<last>\d+):0\];\n(?!  initial begin)",
    re.MULTILINE,
)
_CONSTANT_BLOCK = re.compile(r"^  always @\*\n(    .* = \d+'h[0-9a-f]+;)$", re.MULTILINE)
# Yosys and Vivado define SYNTHESIS. The fill only keeps X out of four-state simulations.
_SIMULATION_FILL = """\
`ifndef SYNTHESIS
`ifndef LIGHTPACE_RANDOM_RAM
  initial begin : fill_{offset}
    integer word;
    for (word = 0; word < {depth}; word = word + 1) {memory}[word] = 0;
  end
`endif
`endif
"""
_FOUR_STATE_ONLY = r"\g<0> `ifndef SYNTHESIS `ifndef VERILATOR initial {} `endif `endif"
# SystemVerilog assigns initial values before time 0, so they wake no `always @*` and its outputs
# stay unknown. Each change keeps to its line, as Yosys names cells by line number.
_FOUR_STATE_STARTS = (
    # The variable through which Yosys wakes its blocks.
    (r"^  reg (\\\$auto\$verilog_backend\S+ ) = 0;", r"  reg \1; initial \1 = 0;"),
    # Blocks of one assignment, which do not mention that variable.
    (r"^  always @\*\n    (.*;)$", _FOUR_STATE_ONLY.format(r"\1")),
    # A RAM's read register, which a queue may show before its first read.
    (r"^  reg (?:\[\d+:0\] )?(_\d+_);$", _FOUR_STATE_ONLY.format(r"\1 = 0;")),
)


@dataclass(frozen=True)
class Design:
    """One Verilog file. ``ports`` leaves out the clock and the reset."""

    top: str
    verilog: str
    ports: tuple[Port, ...]


def export(
    core: Core[S], settings: S, options: ExportSettings | None = None, platform: Any = None
) -> Design:
    options = options or ExportSettings()
    with _without_garbage_collection(), tuple_names():
        return wrap(core.build(settings), top_name(core, options), core.summary, options, platform)


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Elaboration makes millions of objects that all live on. Scanning them takes up to 40%."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def top_name(core: Core[Any], options: ExportSettings) -> str:
    return "_".join(filter(None, ["lightpace", core.name.replace("-", "_"), options.suffix]))


def wrap(
    component: wiring.Component,
    top: str,
    summary: str = "",
    options: ExportSettings | None = None,
    platform: Any = None,
) -> Design:
    """Any component as a module ``top`` with flat ports."""
    options = options or ExportSettings()
    every_port = ports_of(component)
    is_counted = options.time == "counter"
    counted = [port for port in every_port if is_counted and port.name == "now" and port.is_input]
    ports = [port for port in every_port if port not in counted]
    held = [p.name for p in ports if not p.is_input and p.name.endswith(("valid", "ready"))]
    wrapper = render(
        "wrapper.v",
        top=top,
        summary=summary,
        reset="rst" if options.reset == "high" else "aresetn",
        counted=counted,
        ports=ports,
        held=held,
        buses=list(dict.fromkeys(port.group for port in ports if port.standard)),
        connections={
            inner: [port.name + "_inside" * (port.name in held) for port in parts][::-1]
            for inner, parts in groupby(every_port, lambda port: port.inner)
        },
    )
    return Design(top, wrapper + _convert(component, f"{top}__core", platform), tuple(ports))


def _convert(component: wiring.Component, name: str, platform: Any) -> str:
    # A Yosys from PATH would make the text depend on the machine.
    os.environ["AMARANTH_USE_YOSYS"] = "builtin"
    with (
        patch.object(_EMITTER, "emit_memory", _emit_contents_unless_zero),
        patch.object(_NETLISTER, "_compute_ports", _compute_named_ports),
        tuple_names(),
    ):
        text = verilog.convert(
            component, name=name, platform=platform, emit_src=False, strip_internal_attrs=True
        )
    text = re.sub(r"\A/\* Generated by Yosys.*\n", "", text)
    text = re.sub(rf"\\({name}\.\S+) ", lambda found: re.sub(r"\W", "__", found[1]), text)
    for change in (_with_constant_blocks_woken, _with_own_reset, with_ram_styles):
        text = "endmodule".join(map(change, text.split("endmodule")))
    for pattern, replacement in _FOUR_STATE_STARTS:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return _UNFILLED_MEMORY.sub(_with_simulation_fill, text)


def _compute_named_ports(netlist: Any) -> None:
    name_instances(netlist)
    _COMPUTE_PORTS(netlist)
    name_ports(netlist)
    name_signals(netlist)


def _with_own_reset(module: str) -> str:
    """Each module registers the reset for itself, so that no wire has to reach far in a cycle."""
    # What the reset gates directly, such as a supply's enable, stays shut until the logic is reset.
    changed = _GATING_RESET.sub(r"\1(rst | rst_here)", module.replace("if (rst)", "if (rst_here)"))
    if changed == module:
        return module
    return changed.replace("  wire rst;\n", "  wire rst;\n" + _OWN_RESET, 1)


def _with_constant_blocks_woken(module: str) -> str:
    """An ``always @*`` that reads nothing never runs. Let it read what Yosys's other blocks do."""
    if not (waker := re.search(r"^  reg (\\\$auto\$verilog_backend\S+ )", module, re.MULTILINE)):
        return module
    woken = f"  always @* begin if ({waker[1]}) begin end\n"
    return _CONSTANT_BLOCK.sub(lambda found: f"{woken}{found[1]} end", module)


def _emit_contents_unless_zero(emitter: Any, index: int, memory: Any) -> None:
    """Amaranth spells out a RAM's contents bit by bit, which takes minutes for deep tables."""
    if any(memory.init):
        _EMIT_CONTENTS(emitter, index, memory)


def _with_simulation_fill(found: re.Match[str]) -> str:
    depth, memory = int(found["last"]) + 1, found["memory"]
    return found[0] + _SIMULATION_FILL.format(offset=found.start(), depth=depth, memory=memory)
