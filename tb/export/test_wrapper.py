"""The wrapper's options, synthesis, and an installed wheel."""

import json
import os
import shutil
import sys

import pytest
from amaranth import Module
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from lightpace.defs.export.settings import ExportSettings
from lightpace.hdl.export.package import package
from lightpace.hdl.export.synthesis import synthesise, tables_outside_block_ram
from lightpace.hdl.export.verilog import export, wrap
from tb.hdl_lib.fixture import FIXTURE, FixtureSettings
from tb.lib.command import lightpace
from tb.lib.data import ROOT
from tb.lib.tools import require, run


class Table(wiring.Component):
    def __init__(self, read_domain):
        self.read_domain = read_domain
        super().__init__({"now": In(16), "read": In(10), "stamp": Out(16)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.cells = cells = memory.Memory(shape=16, depth=1024, init=[])
        write, read = cells.write_port(), cells.read_port(domain=self.read_domain)
        m.d.comb += [write.en.eq(1), write.addr.eq(self.now), write.data.eq(self.now)]
        m.d.comb += [read.addr.eq(self.read), self.stamp.eq(read.data)]
        return m


def test_a_table_that_cannot_be_block_ram_is_noticed():
    assert tables_outside_block_ram(wrap(Table("comb"), "top")) == ["top.core.cells"]


@pytest.mark.parametrize("placer", ["heap", pytest.param("floorplan", marks=pytest.mark.slow)])
def test_synthesis_counts_cells_and_routes(placer):
    design = wrap(Table("sync"), "top", options=ExportSettings(time="counter"))
    figures = synthesise(design, "ecp5", placer=placer)
    assert figures["block_rams"] == 1 and figures["ffs"] >= 16 and 100 < figures["fmax_mhz"] < 900


def test_the_wrapper_can_count_time_under_an_active_low_reset(tmp_path):
    require("iverilog")
    design = wrap(Table("sync"), "top", options=ExportSettings(time="counter", reset="low"))
    (tmp_path / "all.v").write_text(f"""{design.verilog}
        module bench;
        reg clk = 0, aresetn = 0;
        wire [15:0] stamp;
        top core (.clk(clk), .aresetn(aresetn), .read(10'd7), .stamp(stamp));
        always #2 clk = ~clk;
        initial begin #80 $display(stamp); aresetn = 1; #80 $display(stamp); $finish; end
        endmodule""")
    run("iverilog", "-g2005", "-o", "bench", "all.v", cwd=tmp_path)
    assert run("vvp", "bench", cwd=tmp_path).split()[:2] == ["0", "7"]


def test_two_configurations_compile_together(tmp_path):
    require("iverilog")
    for suffix, depth in (("", 4), ("deep", 64)):
        design = export(FIXTURE, FixtureSettings(depth=depth), ExportSettings(suffix=suffix))
        (tmp_path / f"{design.top}.v").write_text(design.verilog)
    run("iverilog", "-g2005", "lightpace_lib.v", "lightpace_lib_deep.v", cwd=tmp_path)


def test_an_installed_wheel_generates_the_same_files_from_their_manifest(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    ignored = shutil.ignore_patterns(".*", "build", "__pycache__", "*.egg-info")
    shutil.copytree(ROOT, source, ignore=ignored)
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    run(*pip, "--no-index", "--no-compile", "--target", site, source, cwd=tmp_path)
    for path in source.glob("*/**/*"):
        name = path.relative_to(source)
        if path.is_file() and name.parts[0] in ("cli", "defs", "files", "hdl", "host", "sim"):
            assert (site / "lightpace" / name).exists()
    assert all((site / "lightpace" / name).exists() for name in ("__init__.py", "py.typed"))
    shutil.rmtree(source)

    here, there = tmp_path / "here", tmp_path / "there"
    assert lightpace("generate", "pacer", "-o", here, "--set", "pacer.flows=16").status == 0
    environment = os.environ | {"PYTHONPATH": str(site), "PATH": "", "PYTHONHASHSEED": "7"}
    where = "import lightpace.hdl.export as e; print(e.__file__)"
    assert str(site) in run(sys.executable, "-c", where, cwd=tmp_path, env=environment)
    command = ["generate", "pacer", "-o", there, "--config", here / "manifest.json"]
    run(sys.executable, "-m", "lightpace.cli", *command, cwd=tmp_path, env=environment)
    assert {p.name: p.read_bytes() for p in there.iterdir()} == {
        p.name: p.read_bytes() for p in here.iterdir()
    }


def test_a_second_core_in_a_folder_keeps_the_first_ones_manifest(tmp_path):
    for suffix, depth in (("a", 8), ("a", 2), ("b", 4)):
        options = ExportSettings(suffix=suffix)
        package(FIXTURE, FixtureSettings(depth=depth), options).write(tmp_path)
    depths = {
        path.name: json.loads(path.read_text())["settings"]["fixture"]["depth"]
        for path in tmp_path.glob("*.json")
    }
    assert depths == {"lightpace_lib_a.manifest.json": 2, "manifest.json": 4}
