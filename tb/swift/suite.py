from lightpace.defs.swift.settings import SwiftSettings
from tb.lib.regression import Bench

BENCHES = [Bench("swift", "tb.swift.bench_swift", SwiftSettings(), hostile_ram=True)]
