"""``swift.coalesce`` on the Verilog: no ACK waits for its flow, and the rule misses no count."""

from typing import Annotated, NamedTuple

import numpy as np
import pytest

from lightpace.defs.swift.events import EventKind, Response
from lightpace.defs.swift.records import Bits
from lightpace.defs.swift.rule import Rule
from lightpace.defs.swift.settings import SwiftSettings
from lightpace.hdl.swift.core import Swift
from lightpace.sim.rules import rule_for
from lightpace.sim.runs.swift.port import EVENT_COLUMNS
from lightpace.sim.runs.swift.stimulus import random_events
from tb.swift.coalescing import run_checked

SETTINGS = SwiftSettings(flows=16, coalesce=True)


class Tally(NamedTuple):
    mixed: Annotated[int, Bits(20)]


def tally(params, state, event):
    """Shows the counts that it hears, and the state. Its product makes it take some cycles."""
    mixed = (state.mixed + event.t1 & 0xFFFFF) * params.mixed & 0xFFFFF
    congested = (state.mixed ^ event.marked) & 1
    return Tally(mixed), Response(event.bytes, event.acked, event.marked, mixed, congested)


TALLY = Rule(name="tally", Params=Tally, State=Tally, params=lambda _: (77777,), update=tally)
RULES = pytest.mark.parametrize(
    "rule", [TALLY, pytest.param(rule_for("swift"), marks=pytest.mark.slow)], ids=["tally", "swift"]
)


@RULES
def test_the_rule_hears_every_count_and_each_ack_gets_its_own_verdict(rule):
    rng = np.random.default_rng(1)
    flows = np.concatenate([rng.integers(among, size=3000) for among in (1, 2, 5, 16)])
    rows = random_events(rng, flows)
    rows[rng.random(len(rows)) < 0.7, EVENT_COLUMNS.index("kind")] = EventKind.ACK
    responses, rates, counters = run_checked(SETTINGS, rule, rows)
    passed = responses.fields["coalesced"].astype(bool)
    assert np.array_equal(rates.fields["flow"], flows[~passed])
    assert (counters["events"], counters["coalesced"]) == (len(rows), passed.sum())
    assert 3000 < passed.sum() < len(rows) - 500


@RULES
@pytest.mark.parametrize("flows", [1, 3])
def test_an_ack_waits_a_cycle_at_most_and_the_rule_runs_as_often_as_it_can(rule, flows):
    rows = random_events(np.random.default_rng(1), np.arange(2000) % flows)
    rows[:, EVENT_COLUMNS.index("kind")] = EventKind.ACK
    responses, *_ = run_checked(SETTINGS, rule, rows)
    interval = Swift(SETTINGS, rule).same_flow_interval
    heard = (responses.fields["coalesced"] == 0) & (responses.fields["flow"] == 0)
    between = np.diff(responses.cycles[heard])
    assert interval <= between.min() <= between.max() < interval + flows
    assert np.diff(responses.cycles).max() <= 2
    assert np.ptp(responses.cycles) <= len(rows) * interval / (interval - 1)
