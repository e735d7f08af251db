"""DCQCN's core in long batches: many parameters, long recoveries, and timers to the tick."""

import numpy as np
import pytest

from lightpace.defs.swift.events import TIME_BITS, TIME_MASK, Event, EventKind, Response
from lightpace.hdl.swift.timers import SHORTEST_LAP
from lightpace.host.swift import SwiftDriver
from lightpace.sim.rtl.pump import pump
from lightpace.sim.rtl.simulation import Simulation
from lightpace.sim.runs.swift.port import EVENT_COLUMNS
from lightpace.sim.runs.swift.stimulus import random_events, random_params
from tb.lib.parts import COMPILED_RULE, DCQCN
from tb.rules.suite import COALESCING
from tb.swift.coalescing import CoalescingTable

pytestmark = pytest.mark.slow
KIND, MARKED = map(EVENT_COLUMNS.index, ("kind", "marked"))


class Pair:
    def __init__(self, seed):
        self.sim = Simulation.of(COMPILED_RULE, COALESCING, seed=seed, hostile_ram=True)
        self.driver = SwiftDriver(self.sim, DCQCN)
        self.model = CoalescingTable(DCQCN, DCQCN.params_for(COALESCING))
        self.deadlines = {}

    def is_due(self, flow):
        return not (self.sim["ticks"] - self.deadlines[flow]) >> TIME_BITS - 1 & 1

    def run(self, rows, **chances):
        """``ticks`` stands still meanwhile, and every timer that is due by then must ring."""
        columns = zip(EVENT_COLUMNS, rows.T, strict=True)
        given = {name: values for name, values in columns if name not in ("telemetry", "trimmed")}
        sinks, quiet_cycles = ["m_response", "m_rate"], 2 * SHORTEST_LAP
        moved = pump(self.sim, {"s_event": given}, sinks, quiet_cycles=quiet_cycles, **chances)
        names, waiting = ("flow", "by_timer", "coalesced", *Response._fields), iter(rows.tolist())
        responses = zip(*(moved["m_response"][name].tolist() for name in names), strict=True)
        rung = [EventKind.TIMER, 0, 0, 0, self.sim["ticks"], 0, 0, 0, 0, 0]
        for flow, by_timer, coalesced, *seen in responses:
            own, *fields = [flow, *rung] if by_timer else next(waiting)
            assert own == flow and (not by_timer or self.is_due(flow))
            response = self.model.respond(flow, event := Event(*fields), coalesced)
            assert tuple(seen) == response, event
            if response.timer:
                self.deadlines[flow] = event.t4 + response.timer & TIME_MASK
            elif event.kind in (EventKind.OPEN, EventKind.TIMER):
                self.deadlines.pop(flow, None)
        assert next(waiting, None) is None and not any(map(self.is_due, self.deadlines))
        return moved["m_response"]


@pytest.mark.parametrize("batches", [2, 8, 30, 100])  # most mutants die in a short run
def test_responses_and_timers_follow_the_rule(batches):
    rng, pair = np.random.default_rng(batches), Pair(seed=batches)
    usual = pair.model.table.params
    for batch in range(batches):
        pair.model.table.params = random_params(rng, usual, (0.3, 1.0, 0.1, 0.6)[batch % 4])
        pair.driver.write_params(pair.model.table.params)
        among = rng.choice([1, 3, 12, COALESCING.flows])
        flows = rng.choice(rng.permutation(COALESCING.flows)[:among], 500)
        rows = random_events(rng, flows, timers=True)
        if rng.random() < 0.5:  # a recovery that nothing interrupts
            late = rows[40:]
            late[:, MARKED], late[late[:, KIND] == EventKind.OPEN, KIND] = 0, EventKind.ACK
        offer, ready = rng.choice([0.05, 0.5, 1]), rng.choice([0.5, 1])
        pair.run(rows, offer_chance=offer, ready_chance=ready, seed=batch)
        for deadline in list(pair.deadlines.values())[-2:]:
            for early in (1 << int(rng.integers(TIME_BITS - 1)), 1, 0):
                pair.sim["ticks"] = deadline - early & TIME_MASK
                pair.run(random_events(rng, flows[:1]))


def test_an_ack_is_coalesced_only_while_its_flow_is_in_the_rule():
    rng, pair = np.random.default_rng(1), Pair(seed=1)
    interval = COMPILED_RULE.build(COALESCING).same_flow_interval
    for among in (1, 3, interval - 2, interval, interval + 1, COALESCING.flows):
        rows = random_events(rng, np.resize(rng.permutation(COALESCING.flows)[:among], 300))
        rows[:, KIND], rows[:, MARKED] = EventKind.ACK, 0
        responses = pair.run(rows)
        assert responses["coalesced"].any() == (among < interval)
        assert np.diff(responses.cycles).max() <= 1 + (among < interval)
