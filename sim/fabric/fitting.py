"""HPCC must be told its path. Take what the user has not said from the fabric."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from ...defs.config import Config
from ...defs.fabric.limits import PS_PER_SECOND
from ...defs.fabric.settings import FabricSettings, RunSettings
from ...defs.hpcc.settings import HpccSettings
from ...files.workloads.workload import Workload
from .engine.paths import host_port, walk_path
from .engine.state import NONE, RATE_FRACTION, Setup
from .network import Network
from .setup import ack_bytes

SAMPLED_FLOWS = 256


def fit_hpcc(config: Config, network: Network, workload: Workload) -> Config:
    """``rate`` is the fastest sender's, and ``base_rtt`` the longest of a sample of the flows."""
    if config[RunSettings].cc != "hpcc":
        return config
    fabric = config[FabricSettings]
    packet, ack = fabric.mtu + fabric.header, ack_bytes(fabric)
    setup = Setup(switches=network.switches, cut_through=fabric.cut_through)
    routed: Any = SimpleNamespace(setup=[setup], **vars(network))
    flows = np.random.default_rng(0).permutation(len(workload.flows))[:SAMPLED_FLOWS]
    ends = (network.host_rows(workload.flows[end][flows]).tolist() for end in ("src", "dst"))
    round_trips_ps, rates_bps = [], []
    for label, (src, dst) in enumerate(zip(*ends, strict=True)):
        out, back = host_port(routed, src, dst, label), host_port(routed, dst, src, label)
        if out == NONE:
            return config  # the run will name the flow
        there, home = (
            walk_path(routed, out, dst, label, packet),
            walk_path(routed, back, src, label, ack),
        )
        round_trips_ps.append(int(there[0] + home[0]))
        rates_bps.append((8 * PS_PER_SECOND << RATE_FRACTION) / int(network.ports[out].ps_per_byte))
    fitted = {
        "rate": round(max(rates_bps), -5),
        "base_rtt": max(round_trips_ps) / PS_PER_SECOND + fabric.receiver_delay,
        "packet": max(packet, int(HpccSettings.rules()["packet"].low or 0)),
    }
    return config.updated({"hpcc": fitted | config.given.get("hpcc", {})})
