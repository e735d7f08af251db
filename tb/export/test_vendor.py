"""What Vivado and a logic analyser need of the Verilog: names, RAM styles and a local reset."""

import re

import pytest

from lightpace.hdl.export.core import core_names
from lightpace.hdl.export.ram_styles import ram_style
from lightpace.hdl.export.verilog import export
from lightpace.sim.rtl.designs import cached_design
from lightpace.sim.rtl.simulation import Simulation
from tb.export.test_every_core import small
from tb.hdl_lib.fixture import FIXTURE, FixtureSettings


def names_in(verilog):
    """Of modules, instances, ports, RAMs and signals, but not of the steps of an expression."""
    declared = r"^(?:module|  (?:input|output|reg|wire|lightpace_\w+)) (?:\[\d+:0\] )?([^\s(;]+)"
    names = re.findall(declared, verilog, re.M)
    return sorted(name for name in names if not re.match(r"\\\$(\d|auto)|_\d+_", name))


@pytest.mark.parametrize("name", core_names())
def test_all_has_a_name_rams_a_style_and_flip_flops_a_local_reset(name):
    verilog = cached_design(*small(name)).verilog
    assert [name for name in names_in(verilog) if "$" in name] == []
    assert re.findall(r"^  reg .*(?:\b|__)(?:signal|like)(?:_\d+)?\b", verilog, re.M) == []
    assert verilog.count("ram_style") == verilog.count("initial begin : fill_") > 0
    assert "if (rst)" not in verilog and "if (rst_here)" in verilog


def test_names_do_not_move_with_a_size():
    first, second = (export(FIXTURE, FixtureSettings(depth=depth)).verilog for depth in (4, 64))
    assert names_in(first) == names_in(second)


def test_each_size_of_ram_has_its_place():
    sizes = [(16, 200), (1024, 40), (8192, 9), (8192, 64), (131072, 29)]
    assert [ram_style(*size) for size in sizes] == [
        "distributed",
        "block",
        "block",
        "ultra",
        "block",
    ]


@pytest.mark.parametrize("cycles", [1, 3])
def test_an_access_straight_after_any_reset_is_not_lost(cycles):
    sim = Simulation.of(FIXTURE, FixtureSettings())
    handshakes = [p.name for p in sim.design.ports if not p.is_input and "ready" in p.name]
    wanted = sim.read32(0)
    assert any(sim[name] for name in handshakes)
    sim["rst"] = 1
    sim.run(cycles)
    sim["rst"] = 0
    sim.run()
    assert not any(sim[name] for name in handshakes)
    assert sim.read32(0) == wanted
