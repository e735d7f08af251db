from lightpace.defs.nic.settings import NicSettings
from lightpace.hdl.export.cores.nic import CORE
from tb.lib.regression import Bench

SMALL = NicSettings.from_mapping(CORE.small)
"""The export tests' own, so that the Verilog is generated once."""

BENCHES = [Bench("nic", "tb.nic.bench_nic", SMALL)]
