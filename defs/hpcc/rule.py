"""HPCC's records as a ``Rule``. ``hdl.swift.hpcc`` adds the pipeline, ``sim.models`` the model."""

from ..swift.rule import Rule
from .formats import Params, State
from .settings import HpccSettings
from .telemetry import TELEMETRY_BITS


def hpcc_records(settings: HpccSettings) -> Rule:
    """Enough for ``SwiftDriver(bus, rule)``."""
    return Rule(
        name="hpcc",
        Params=Params,
        State=State,
        params=settings.params,
        telemetry_bits=TELEMETRY_BITS,
    )
