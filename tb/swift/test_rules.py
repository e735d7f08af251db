"""Other rules behind the same table, ports and driver."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Annotated, NamedTuple

import numpy as np
import pytest

from lightpace.defs.errors import DeviceError, InputError
from lightpace.defs.pacer.commands import PaceOp
from lightpace.defs.swift.events import Response
from lightpace.defs.swift.records import Bits
from lightpace.defs.swift.rule import Rule
from lightpace.defs.swift.settings import SwiftSettings
from lightpace.files.rules import load_rule
from lightpace.hdl.export.cores.swift import core_for
from lightpace.hdl.swift.core import Swift
from lightpace.host.swift import SwiftDriver
from lightpace.sim.runs.swift.compare import ModelTable, first_divergence
from lightpace.sim.runs.swift.port import RtlPort
from lightpace.sim.runs.swift.stimulus import random_events, random_flows, random_params
from tb.lib.data import EXAMPLES

EXAMPLE = EXAMPLES / "aimd_rule.py"


class Offset(NamedTuple):
    offset: Annotated[int, Bits(40)]


class Total(NamedTuple):
    total: int


def add_up(params, state, event):
    """Serves as both model and pipeline, and has no register at all."""
    total = (state.total + (event.telemetry >> 16) + (params.offset >> 20)) & 0xFFFFFFFF
    return Total(total), Response(total, event.hops + 1, 7, event.marked, 0)


SUMMING = Rule(
    name="summing",
    Params=Offset,
    State=Total,
    params=lambda settings: Offset(5 << 35),
    update=add_up,
    pipeline=lambda p, *arguments: add_up(*arguments),
    telemetry_bits=48,
)


def inert(p, params, state, event):
    return state, (1, 0, 0, 0, 0)


def check_against_model(rule, flows, batches):
    settings, rng = SwiftSettings(flows=flows), np.random.default_rng(1)
    port = RtlPort(settings, rule, hostile_ram=True)
    model = ModelTable(rule, rule.params(settings))
    for batch in batches:
        events = random_events(rng, batch(rng), rule.telemetry_bits)
        assert first_divergence(port.run(events), model.run(events)) is None
        model.params = random_params(rng, rule.params(settings), 0.3)
        port.driver.write_params(model.params)
    return port


def test_the_examples_gateware_equals_its_model():
    rule = load_rule(EXAMPLE)
    port = check_against_model(rule, 1024, [lambda rng: random_flows(rng, 64, 2000)] * 20)
    with pytest.raises(DeviceError, match="expected a core of type SWFT"):
        SwiftDriver(port.sim)


@pytest.mark.parametrize("flows", [2, 65536])
def test_the_smallest_and_largest_tables_serve_a_rule_without_latency(flows):
    batches = [lambda rng: random_flows(rng, flows, 2 * flows + 500)]
    batches += [lambda rng: flows - 1 - rng.integers(min(flows, 6), size=2000)]
    sim = check_against_model(SUMMING, flows, batches).sim
    assert (sim["m_rate_op"], sim["m_rate_value"]) == (PaceOp.GAP, sim["m_response_gap"])
    assert sim["m_rate_value"]


def test_a_changed_pipeline_is_a_different_build():
    changed = replace(SUMMING, pipeline=inert)
    assert core_for(changed).variant != core_for(SUMMING).variant == core_for(SUMMING).variant


class Clashing(NamedTuple):
    events: int


class TooWide(NamedTuple):
    total: Annotated[int, Bits(64)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pipeline": None, "update": None}, "has no gateware"),
        ({"pipeline": lambda p, params, state, event: max(event.t1, 5)}, "no truth value"),
        (
            {"pipeline": lambda p, params, state, event: (state, (1, 2))},
            r"test_rules.py.*TypeError",
        ),
        ({"params": lambda settings: settings.typo}, r"params\(\) of rule summing"),
        ({"params": lambda settings: Offset(1 << 40)}, "does not fit its 40 bits"),
        ({"Params": Clashing, "params": lambda _: Clashing(1), "pipeline": inert}, "rename"),
        ({"State": TooWide}, "TooWide.total is 64 bits"),
        ({"State": dict}, "must be a NamedTuple"),
        ({"telemetry_bits": 64}, "TELEMETRY_BITS"),
        ({"pace_by_hold": True}, "needs cycles_per_tick"),
        ({"pace_by_hold": True, "counts_full_packets": True}, "excludes PACE_BY_HOLD"),
    ],
)
def test_a_faulty_rule_is_refused_with_its_fault(changes, message):
    with pytest.raises(InputError, match=message):
        core = core_for(replace(SUMMING, **changes))
        core.registers(SwiftSettings())


def test_a_file_without_the_names_of_a_rule_is_refused():
    with pytest.raises(InputError, match="does not define params, update"):
        Rule.from_module(SimpleNamespace(Params=Offset, State=Total), "mine")


def test_latency_follows_from_the_rule():
    core = Swift(SwiftSettings(), SUMMING)
    assert (core.latency, core.same_flow_interval) == (8, 4)
