"""HPCC's records as a ``Rule``. ``hdl.swift.hpcc`` has its pipeline, ``sim.models`` its model."""

from typing import Any

from ..swift.rule import Rule
from ..swift.settings import LinkSettings, SwiftSettings
from .formats import Params, State
from .settings import HpccSettings
from .telemetry import TELEMETRY_BITS


def _params(swift: SwiftSettings, _link: LinkSettings, own: Any) -> Params:
    return own.params(swift)


HPCC = Rule(
    name="hpcc",
    Params=Params,
    State=State,
    params=_params,
    own=HpccSettings(),
    telemetry_bits=TELEMETRY_BITS,
    counts_full_packets=True,
)
