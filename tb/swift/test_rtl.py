"""The generated Verilog in long runs, through its driver, and against Isekai."""

import numpy as np
import pytest

from lightpace.defs.config import Config
from lightpace.defs.errors import InputError
from lightpace.defs.swift.events import Event
from lightpace.defs.swift.settings import SwiftSettings
from lightpace.hdl.swift.core import Swift
from lightpace.host.swift import SwiftDriver
from lightpace.sim.bench import swift as benchmark
from lightpace.sim.bench.swift import soak
from lightpace.sim.bench.swift.rounding import isekai_error
from lightpace.sim.models.swift import integer
from lightpace.sim.runs.engine import Engine
from lightpace.sim.runs.swift.compare import ModelTable
from lightpace.sim.runs.swift.port import RtlPort, exchange
from lightpace.sim.runs.swift.stimulus import random_events
from tb.lib.data import data_path


@pytest.mark.parametrize("engine", [Engine.RTL, Engine.MODEL, Engine.FLOAT])
def test_every_row_of_isekai_is_matched(engine):
    rows, error = isekai_error(data_path("swift/isekai_acks.csv"), engine)
    assert rows == 500
    assert error < 0.004


def test_the_benchmark_finds_the_stated_rates_and_no_mismatch(monkeypatch):
    monkeypatch.setattr(benchmark, "RATE_EVENTS", 4000)
    monkeypatch.setattr(benchmark, "ROUNDING_ACKS", 100)
    monkeypatch.setattr(soak, "BATCH_EVENTS", 5000)
    figures = benchmark.measure(Config({"swift_bench": {"events": 1_000_000}}))
    stated = Swift(SwiftSettings())
    assert (figures["random_events"], figures["mismatches"]) == (1_000_000, 0), figures
    assert (figures["latency_cycles"], figures["events_per_cycle"]) == (stated.latency, 1)
    assert round(1 / figures["single_flow_events_per_cycle"]) == stated.same_flow_interval


def test_the_soak_notices_one_wrong_bit_in_a_register(monkeypatch):
    write = SwiftDriver.write_params
    monkeypatch.setattr(
        SwiftDriver, "write_params", lambda self, p: write(self, p._replace(beta=p.beta ^ 1))
    )
    result = soak.soak(SwiftSettings(), 20_000, seed=1)
    assert result.mismatches
    assert "in the RTL and" in result.first_mismatch


def test_single_events_share_their_state_with_batches():
    settings, rng = SwiftSettings(ai=0.1), np.random.default_rng(1)
    port, model = RtlPort(settings), ModelTable(integer, settings.params())
    for _ in range(3):
        batch, singles = (random_events(rng, rng.integers(4, size=50)) for _ in range(2))
        assert np.array_equal(port.run(batch), model.run(batch))
        for flow, *fields in singles.tolist():
            event = Event(*fields)
            assert exchange(*port.arguments, flow, event) == model.respond(flow, event)


def test_the_driver_writes_all_parameters_or_none():
    settings = SwiftSettings(ai=2, one_way=True, base_target="7us")
    driver = RtlPort(settings).driver
    assert (driver.flows, driver.read_params()) == (1024, settings.params())
    with pytest.raises(InputError, match="one_way"):
        driver.write_params(settings.params()._replace(ai=5, one_way=2))
    assert driver.read_params() == settings.params()
