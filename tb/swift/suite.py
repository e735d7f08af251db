from lightpace.defs.swift.settings import SwiftSettings
from tb.lib.regression import Bench
from tb.swift.paced import PACED_SWIFT

# A small fast network, so that flows converge within the cycles that cocotb can afford.
SMALL_FABRIC = SwiftSettings(
    flows=128,
    tick="4ns",
    base_target="2us",
    per_hop="100ns",
    fs_range="4us",
    fs_max=32,
    initial_rtt="2us",
)

BENCHES = [
    Bench("swift", "tb.swift.bench_swift", SwiftSettings(), hostile_ram=True),
    Bench(PACED_SWIFT, "tb.swift.bench_loop", SMALL_FABRIC),
]
