from lightpace.defs.nic.settings import NicSettings
from lightpace.hdl.export.cores.nic import CORE, mac_crossing
from lightpace.hdl.export.verilog import Design
from tb.lib.regression import Bench

SMALL = NicSettings.from_mapping(CORE.small)
"""The export tests' own, so that the Verilog is generated once."""
TIMED = NicSettings.from_mapping(CORE.small | {"timed": True, "connections": 128, "messages": 8})


class CrossingBench(Bench):
    def design(self):
        text = mac_crossing(self.settings, "nic")["nic_mac_crossing.v"]
        return Design("nic_mac_crossing", text.replace("DEPTH_BITS = 9", "DEPTH_BITS = 4"), ())


BENCHES = [
    Bench("nic", "tb.nic.bench_nic", SMALL),
    *(Bench("nic", f"tb.nic.bench_{name}", SMALL, by_name=True) for name in ("port", "buffer")),
    Bench("nic", "tb.nic.bench_line", SMALL),
    CrossingBench("nic", "tb.nic.bench_crossing", SMALL),
    Bench("nic", "tb.nic.bench_timed", TIMED, by_name=True),
]
