from lightpace.defs.pacer.settings import PacerSettings
from tb.lib.regression import Bench

# Small enough that the cap, the pool and every tier of the scheduler are reached in a short run.
SMALL = PacerSettings(flows=16, descriptors=128, flow_cap=40)
TIMED = PacerSettings(flows=16, timed=True)

BENCHES = [
    Bench("pacer", "tb.pacer.bench_traffic", SMALL, hostile_ram=True),
    Bench("pacer", "tb.pacer.bench_commands", SMALL, hostile_ram=True),
    Bench("pacer", "tb.pacer.bench_time", SMALL, hostile_ram=True),
    Bench("pacer", "tb.pacer.bench_waits", SMALL, hostile_ram=True),
    Bench("pacer", "tb.pacer.bench_timed", TIMED, hostile_ram=True),
    Bench("pacer", "tb.pacer.bench_sharing", PacerSettings()),
    Bench("pacer", "tb.pacer.bench_traffic", PacerSettings(), label="default", tests="random"),
]
