from lightpace.defs.int.settings import IntSettings
from tb.lib.regression import Bench

WIDTHS = {"source": 64, "transit": 256, "sink": 128}  # pytest has 512 and 2048

BENCHES = [
    Bench(
        f"int-{role}",
        "tb.int.bench_int",
        IntSettings(width=width, user_bits=17, id_bits=12, dest_bits=5, watch_entries=3, ioam=True),
        hostile_ram=True,
    )
    for role, width in WIDTHS.items()
]
