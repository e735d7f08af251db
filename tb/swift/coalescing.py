"""What a core with ``swift.coalesce`` owes, once it has said which ACKs it coalesced."""

from collections import defaultdict

import numpy as np

from lightpace.defs.swift.events import Event, EventKind
from lightpace.defs.swift.records import widths_of
from lightpace.sim.rtl.pump import pump
from lightpace.sim.runs.swift.compare import ModelTable
from lightpace.sim.runs.swift.port import EVENT_COLUMNS, RtlPort

MOST = {name: 2 ** widths_of(Event)[name] - 1 for name in ("acked", "marked", "bytes")}
SHOWN = ("cwnd", "gap", "rto", "srtt", "congested")


class CoalescingTable:
    def __init__(self, rule, params):
        self.table = ModelTable(rule, params)
        self._carried, self._latest, self._stored = defaultdict(list), {}, {}

    def respond(self, flow, event, is_coalesced):
        table = self.table
        if is_coalesced:
            assert event.kind == EventKind.ACK
            self._carried[flow].append(event)
            _, own = table.rule.update(table.params, self._stored[flow], event)
            return self._latest[flow]._replace(congested=own.congested, timer=0)
        if event.kind == EventKind.ACK:
            acks = [event, *self._carried.pop(flow, [])]
            totals = {name: sum(getattr(ack, name) for ack in acks) for name in MOST}
            event = event._replace(**{name: min(totals[name], MOST[name]) for name in MOST})
        if event.kind == EventKind.OPEN:
            self._carried.pop(flow, None)
        self._stored[flow] = table.states[flow]
        self._latest[flow] = table.respond(flow, event)
        return self._latest[flow]


def run_checked(settings, rule, rows):
    """The Verilog's responses, which must be the model's, then its rates and its counters."""
    port = RtlPort(settings, rule, coalesce=True, hostile_ram=True)
    columns = dict(zip(EVENT_COLUMNS, rows.T, strict=True))
    given = {name: c for name, c in columns.items() if f"s_event_{name}" in port.sim.widths}
    _, responses, rates = pump(port.sim, {"s_event": given}, ["m_response", "m_rate"]).values()
    model = CoalescingTable(rule, rule.params_for(settings))
    cases = zip(rows.tolist(), responses.fields["coalesced"], strict=True)
    wanted = np.array([model.respond(row[0], Event(*row[1:]), passes) for row, passes in cases])
    assert np.array_equal(responses.fields["flow"], columns["flow"])
    for column, name in enumerate(SHOWN):
        assert np.array_equal(responses.fields[name], wanted[:, column]), name
    return responses, rates, port.driver.counters()
