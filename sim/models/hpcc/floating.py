"""One ACK of HPCC's equations, with windows as shares of the path and times in seconds."""

from typing import NamedTuple

from ....defs.hpcc.settings import HpccSettings


class Flow(NamedTuple):
    reference: float
    stage: int
    load: float


def acknowledge(
    settings: HpccSettings, flow: Flow, utilisation: float, queued_bytes: float, interval_s: float
) -> tuple[float, Flow]:
    """The new window, and the flow as it is if this ACK also renews the reference window."""
    sample = utilisation + queued_bytes / settings.bdp_bytes
    load = flow.load + (sample - flow.load) * min(interval_s / settings.base_rtt, 1.0)
    scales = load >= settings.eta or flow.stage >= settings.max_stage
    window = flow.reference * settings.eta / max(load, 1e-9) if scales else flow.reference
    window = min(window + settings.ai, 1.0)
    return window, Flow(window, 0 if scales else flow.stage + 1, load)
