from dataclasses import replace

from lightpace.defs.transport.settings import TransportSettings
from tb.lib.regression import Bench

NARROW = TransportSettings(
    connections=16, window=32, messages=4, mtu=1024, width=128, address_bits=21, telemetry_bits=20
)
# The endpoints' tests cover 512 bits.
WIDTHS = {"": NARROW, "64": replace(NARROW, width=64), "256": replace(NARROW, width=256, window=64)}
LANE_TESTS = "every_length|shuffled|acks_become_events|a_flip"
BENCHES = [
    Bench(
        "transport",
        f"tb.transport.bench_{half}",
        settings,
        label=label,
        tests=label and LANE_TESTS,
        hostile_ram=True,
    )
    for label, settings in WIDTHS.items()
    for half in ("sender", "receiver", "failures")
    if half != "failures" or not label
] + [
    Bench("transport", f"tb.transport.bench_{topic}", NARROW, hostile_ram=True, by_name=True)
    for topic in ("timers", "fields")
]
