from lightpace.defs.multipath.settings import MultipathSettings
from tb.lib.regression import Bench

SMALL = MultipathSettings(flows=64, slots=128, plb_share=0.6)

BENCHES = [Bench("multipath", "tb.multipath.bench_multipath", SMALL, hostile_ram=True)]
