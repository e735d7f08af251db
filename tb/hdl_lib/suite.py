from tb.hdl_lib.fixture import FIXTURE, FixtureSettings
from tb.lib.regression import Bench

BENCHES = [Bench(FIXTURE, "tb.hdl_lib.bench_lib", FixtureSettings(), hostile_ram=True)]
