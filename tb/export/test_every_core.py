"""Outside tools accept what is exported. Any core under ``hdl/export/cores`` is tested here."""

import json
import re
import sys
from pathlib import Path

import pytest
from systemrdl import RDLCompiler

from lightpace.hdl.export.core import core_names, find_core
from lightpace.hdl.export.package import package
from lightpace.hdl.export.synthesis import tables_outside_block_ram
from lightpace.sim.rtl.designs import cached_design
from tb.lib.tools import require, run, verilator_on_path

CYCLES_AFTER_RESET = 1200


def small(name):
    core = find_core(name)
    return core, core.settings.from_mapping(core.small)


def cores(*slow):
    marked = [
        pytest.param(name, marks=[pytest.mark.slow] * (name in slow)) for name in core_names()
    ]
    return pytest.mark.parametrize("name", marked)


@cores("nic")
def test_the_files_serve_their_tools(name, tmp_path):
    core, settings = small(name)
    exported = package(core, settings)
    exported.write(tmp_path)
    top, registers = exported.top, list(core.registers(settings))
    assert not re.search(r"\b(True|False|With 0)\b", exported.files[f"{top}.md"].split("\n## ")[0])
    assert top == f"lightpace_{name.replace('-', '_')}"
    assert json.loads(exported.files["manifest.json"])["settings_hash"] == registers[2].reset

    verilog = exported.files[f"{top}.v"]
    assert all(module.startswith(top) for module in re.findall(r"^module (\S+)", verilog, re.M))
    assert ".py" not in verilog and str(Path.cwd()) not in verilog
    fusesoc = [Path(sys.executable).with_name("fusesoc"), "--cores-root", ".", "run"]
    environment = verilator_on_path(tmp_path)
    run(*fusesoc, "--target", "lint", f"lightpace:cores:{top}", cwd=tmp_path, env=environment)

    checks = [f"{top.upper()}_{r.name.upper()}_OFFSET == {r.offset}" for r in registers]
    source = f'#include "{top}.h"\ntypedef char offsets_agree[{" && ".join(checks)} ? 1 : -1];\n'
    (tmp_path / "user.c").write_text(source)
    for language in ("c", "c++"):
        strict = ["-Wall", "-Werror", "-pedantic", "-fsyntax-only"]
        run("g++", "-x", language, *strict, "user.c", cwd=tmp_path)

    compiler = RDLCompiler()
    compiler.compile_file(str(tmp_path / f"{top}.rdl"))
    addresses = [word.absolute_address for word in compiler.elaborate().top.registers()]
    assert addresses == [offset for r in registers for offset in range(r.offset, r.end, 4)]


@cores()
def test_no_output_is_unknown_after_reset(name, tmp_path):
    require("iverilog")
    design = cached_design(*small(name))
    outputs = [port for port in design.ports if not port.is_input]
    inputs = [f".{port.name}({port.width}'d0)" for port in design.ports if port.is_input]
    wires = "\n".join(f"wire [{port.width - 1}:0] {port.name};" for port in outputs)
    checks = "\n".join(f'if (^{p.name} === 1\'bx) $display("X on {p.name}");' for p in outputs)
    connections = ", ".join([*inputs, *(f".{port.name}({port.name})" for port in outputs)])
    (tmp_path / "core.v").write_text(design.verilog)
    (tmp_path / "bench.v").write_text(f"""`timescale 1ns / 1ps
        module bench;
        reg clk = 0, rst = 1;
        {wires}
        {design.top} core (.clk(clk), .rst(rst), {connections});
        always #2 clk = ~clk;
        always @(posedge clk) if (!rst) begin {checks} end
        initial begin #16 rst = 0; #{4 * CYCLES_AFTER_RESET} $display("done"); $finish; end
        endmodule""")
    run("iverilog", "-g2005", "-o", "bench", "core.v", cwd=tmp_path)
    run("iverilog", "-g2012", "-o", "bench", "core.v", "bench.v", cwd=tmp_path)  # as cocotb does
    printed = run("vvp", "bench", cwd=tmp_path)
    assert set(re.findall("X on .*|done", printed)) == {"done"}


@cores("int-sink", "int-source", "nic", "ocs-ctrl", "pacer", "pacer-axis", "swift", "transport")
def test_tables_stay_in_block_ram(name):
    assert tables_outside_block_ram(cached_design(*small(name))) == []
