"""Long runs of two endpoints at the cocotb benches' small settings, where queues fill soonest."""

import pytest

from lightpace.defs.transport.work import Status
from lightpace.sim.bench.transport.soak import audited_episode, soak
from lightpace.sim.rigs.transport.audit import audit
from lightpace.sim.rigs.transport.endpoint import ENDPOINT
from lightpace.sim.rigs.transport.incidents import Incidents
from lightpace.sim.rigs.transport.pair import Opening, Pair
from lightpace.sim.rigs.transport.world import Conditions, Traffic
from lightpace.sim.rtl.simulation import Simulation
from tb.transport.suite import NARROW

pytestmark = pytest.mark.slow


@pytest.fixture
def narrow():
    return Simulation.of(ENDPOINT, NARROW, hostile_ram=True).design


@pytest.mark.parametrize("seed", range(1, 7))
def test_every_byte_arrives_once(narrow, seed):
    totals = soak(narrow, NARROW, 1000, seed)
    assert totals["retransmits"] and not totals["failures"] and not totals["out_of_bounds"]


@pytest.mark.parametrize("seed", range(1, 5))
def test_completions_stay_true_while_connections_fail(narrow, seed):
    totals = soak(narrow, NARROW, 1500, seed, is_fatal=True)
    assert totals[Status.OK.name] and any(totals[status.name] for status in Status if status)


@pytest.mark.parametrize("seed", range(1, 6))
def test_the_audit_finds_nothing(narrow, seed):
    findings = audit(audited_episode(narrow, NARROW, 1000, seed))
    assert findings.mismatches == [] and findings.worst_lag_ticks < 40


@pytest.mark.parametrize("most_bytes", [16, 10_000])
@pytest.mark.parametrize("connections", [2, 16])
def test_a_sound_link_loses_nothing_however_memory_stalls(narrow, connections, most_bytes):
    messages = (3000 if most_bytes < NARROW.mtu else 300) // connections // 2
    traffic = Traffic(
        connections=connections, messages=messages, most_bytes=most_bytes, both_ways=True
    )
    conditions = Conditions(bytes_per_cycle=0, delay=20, memory_latency=5)
    pair = Pair(narrow, NARROW, traffic, conditions, opening=Opening(cwnd=32, ipv6=bool))
    incidents = Incidents(pair, conditions)
    for step in range(12):
        pair.run(700)
        incidents.stall_memory(step % 2, 50 * step)
    pair.finish()
    assert pair.completions() == ({Status.OK: 2 * connections * messages},) * 2
    counters = pair.counters()
    assert not any(counters[name] for name in ("timeouts", "bad_crcs", "bad_frames")), counters
    assert counters["retransmits"] == counters["duplicates"] + counters["not_ready"], counters
