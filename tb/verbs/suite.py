from lightpace.defs.nic.settings import NicSettings
from tb.lib.parts import HOST_INTERFACE
from tb.lib.regression import REGISTER_BENCH, Bench

SMALL = NicSettings(host=True, connections=16, regions=16, messages=4)

BENCHES = [
    Bench(HOST_INTERFACE, module, SMALL, hostile_ram=True, by_name=True)
    for module in (
        *(f"tb.verbs.bench_{n}" for n in ("interface", "limits", "checks")),
        REGISTER_BENCH,
    )
]
