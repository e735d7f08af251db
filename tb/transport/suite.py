from lightpace.defs.transport.settings import TransportSettings
from tb.lib.regression import Bench

NARROW = TransportSettings(
    connections=16, window=32, messages=4, mtu=1024, width=128, address_bits=20, telemetry_bits=20
)
BENCHES = [
    Bench("transport", f"tb.transport.bench_{half}", NARROW, hostile_ram=True)
    for half in ("sender", "receiver")
]
