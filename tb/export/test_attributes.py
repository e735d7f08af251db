"""The attributes by which Vivado groups ports into buses, read as text."""

import re

import pytest

from lightpace.hdl.export.core import core_names
from lightpace.sim.rtl.designs import cached_design
from tb.export.test_every_core import small


@pytest.mark.parametrize("name", core_names())
def test_every_bus_is_declared_with_its_clock_and_reset(name):
    design = cached_design(*small(name))
    wrapper = design.verilog.partition("endmodule")[0]
    declared = re.findall(r'X_INTERFACE_INFO = "\S+:(?:axis|aximm):1.0 (\w+) (\w+)"', wrapper)
    anchors = [re.fullmatch(r"(\w+)_(tdata|awaddr)", port.name) for port in design.ports]
    buses = {anchor[1] for anchor in anchors if anchor}
    wanted = [port.name for port in design.ports if port.name.rpartition("_")[0] in buses]
    assert [f"{bus}_{signal.lower()}" for bus, signal in declared] == wanted
    clocked = re.search(r"ASSOCIATED_BUSIF ([\w:]+), ASSOCIATED_RESET rst", wrapper)
    assert set(clocked[1].split(":")) == buses and "POLARITY ACTIVE_HIGH" in wrapper
