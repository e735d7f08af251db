from lightpace.defs.ocs.settings import OcsSettings
from tb.lib.regression import Bench

BENCHES = [Bench("ocs-ctrl", "tb.ocs.bench_loop", OcsSettings(ports=3, clock=25e6))]
