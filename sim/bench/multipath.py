"""``lightpace bench multipath``: consistency, evenness and speed of the Verilog."""

import dataclasses
from typing import Any

import numpy as np

from ...defs.config import Config
from ...defs.multipath.settings import MultipathBenchSettings, MultipathSettings
from ..rigs.multipath import Pair, soak

HASH_SEEDS = 64
SPRAYED_PACKETS = 200_000


def paths_of_flows(pair: Pair, settings: MultipathSettings) -> Any:
    """The path of every flow under each of many seeds, as of that many NICs."""
    paths = []
    for seed in range(HASH_SEEDS):
        pair.tune(dataclasses.replace(settings, mode="ecmp", seed=seed))
        paths.append(pair.run({"flow": np.arange(min(settings.flows, 1024))})["path"])
    return np.concatenate(paths)


def needless_moves(pair: Pair, settings: MultipathSettings) -> list[float]:
    """For each path withdrawn alone, the share of all flows that moved from another path."""
    pair.set_weights([1] * settings.paths)
    before, shares = paths_of_flows(pair, settings), []
    for withdrawn in range(settings.paths):
        pair.set_weights([int(path != withdrawn) for path in range(settings.paths)])
        after = paths_of_flows(pair, settings)
        shares.append(float(((after != before) & (before != withdrawn)).mean()))
    return shares


def measure(config: Config) -> dict[str, Any]:
    settings, bench = config[MultipathSettings], config[MultipathBenchSettings]
    pair = Pair(settings)
    moves = needless_moves(pair, settings)

    weights = np.arange(settings.paths) % 4 + 1
    pair.set_weights(weights.tolist())
    pair.tune(dataclasses.replace(settings, mode="spray"))
    sprayed = pair.run({"flow": np.zeros(SPRAYED_PACKETS, np.int64)})
    shares = np.bincount(sprayed["path"].astype(np.int64)) / SPRAYED_PACKETS
    soaked = soak(settings, bench.events, bench.seed)
    figures = {
        "paths": settings.paths,
        "slots": settings.slots,
        "needless_moves_mean_percent": 100 * float(np.mean(moves)),
        "needless_moves_worst_percent": 100 * max(moves),
        "spray_share_error_percent": 100 * float(abs(shares * weights.sum() / weights - 1).max()),
        "latency_cycles": int((sprayed["left"] - sprayed["entered"]).max()),
        "single_flow_packets_per_cycle": SPRAYED_PACKETS / int(np.ptp(sprayed["left"]) + 1),
        "random_events": bench.events,
        "mismatches": pair.mismatches + soaked.mismatches,
    }
    if first := pair.first_mismatch or soaked.first_mismatch:
        figures["first_mismatch"] = first
    return figures
