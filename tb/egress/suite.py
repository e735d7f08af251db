from lightpace.defs.egress.settings import EgressSettings
from tb.lib.regression import Bench

NARROW = EgressSettings(
    inputs=3,
    width=256,
    mtu=1536,
    rate=25e9,
    cable=10,
    lossless="3,4",
    lossless_buffer=16 << 10,
    lossy_buffer=8 << 10,
    window=64,
)

BENCHES = [Bench("egress", "tb.egress.bench_egress", NARROW, hostile_ram=True)]
