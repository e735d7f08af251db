from lightpace.defs.pacer_axis.settings import PacerAxisSettings
from tb.lib.regression import Bench

# 64 cells of 32 bytes, so that every cell is reused and every limit is reached in a short run.
SMALL = PacerAxisSettings(
    flows=16, width=64, user_bits=17, id_bits=12, dest_bits=5, buffer=2048, max_frame=250
)

BENCHES = [Bench("pacer-axis", "tb.pacer_axis.bench_frames", SMALL, hostile_ram=True)]
