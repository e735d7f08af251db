"""The engine against what arithmetic says of links, queues and paths."""

import heapq
import random

import numpy as np
import pytest

from lightpace.defs.errors import InputError
from lightpace.sim.fabric.engine.agenda import schedule, take_first
from lightpace.sim.fabric.engine.events import RELEASE
from lightpace.sim.fabric.engine.paths import host_port, steer
from lightpace.sim.fabric.engine.state import NONE
from lightpace.sim.fabric.statistics import completion_times_ps, flow_rates_gbps, summarise
from lightpace.sim.fabric.world import new_agenda, with_entries
from lightpace.sim.models.recovery.policy import NEVER
from tb.fabric.support import (
    ACK,
    PACKET,
    US,
    flow_file,
    observed,
    simulation,
    summary,
    written,
)
from tb.lib.data import EXAMPLES


def test_the_agenda_gives_events_by_time_and_then_in_the_order_of_their_coming():
    chance, agenda, expected, now = random.Random(1), with_entries(new_agenda(), 3000), [], 0
    world = simulation("workload.incast=1 workload.size=1").world._replace(agenda=agenda)
    for subject in range(3000):
        at = now + chance.getrandbits(chance.choice((0, 1, 8, 14, 26, 40, 61)))
        schedule(agenda, at, RELEASE, subject)
        heapq.heappush(expected, (at, subject))
        if chance.random() < 0.2:
            now += chance.getrandbits(chance.choice((1, 13, 25, 38)))
            while (number := take_first(world, now)) != NONE:
                entry = agenda.entries[number]
                assert (entry.at, entry.subject) == heapq.heappop(expected)
                assert entry.at < now
            assert not expected or expected[0][0] >= now
    assert 0 < agenda.cursor[0].entries_used == len(expected) < 1000


@pytest.mark.parametrize("gbps", [10, 25, 40, 100, 400, 800])
@pytest.mark.parametrize(("topology", "links"), [("star", 2), ("leaf-spine", 4), ("fat-tree", 6)])
def test_a_lone_flow_takes_exactly_its_wire_time(tmp_path, gbps, topology, links):
    seen = observed(
        f"{flow_file(tmp_path, (0, 15, 4096 * 500 + 1, 0))} fabric.topology={topology} "
        f"fabric.rate={gbps}G run.cc=none recovery.window=512 swift.max_cwnd=512"
    )
    wire_bytes = 500 * PACKET + 115 + (links - 1) * PACKET + links * ACK
    expected_ps = wire_bytes * 8000 // gbps + 2 * links * US
    assert completion_times_ps(seen)[0] == expected_ps
    assert seen.flows["ideal"][0] == expected_ps


def test_a_files_rates_and_switch_latencies_add_up(tmp_path):
    topology = EXAMPLES / "workloads" / "two-pods.topo"
    seen = observed(f"{flow_file(tmp_path, (0, 15, 4096, 0))} fabric.topology={topology}")
    one_way_ns = 2 * 500 + 4 * 1000 + 5 * 300
    assert completion_times_ps(seen)[0] == 2000 * one_way_ns + (PACKET + ACK) * (2 * 80 + 4 * 40)


def test_a_13_gb_flow_overflows_nothing():
    result = summary("workload.incast=1 workload.size=13GB")
    assert result["delivered_bytes"] == 13 * 10**9
    assert result["simulated_us"] == pytest.approx(1.04e6 * PACKET / 4096, rel=0.001)


def test_timestamps_that_wrap_change_nothing(tmp_path):
    def times(start_s):
        flows = flow_file(tmp_path, *((src, 0, 2_000_000, start_s) for src in range(1, 9)))
        return completion_times_ps(observed(flows)).tolist()

    assert times(f"{(2**32 - 50_000) * 8192}e-12") == times(0)


def test_a_full_queue_delays_by_its_depth():
    result = summary("workload.incast=4 run.cc=none run.duration=5ms run.warmup=1ms")
    assert result["rtt_mean_us"] == pytest.approx(4 * 128 * PACKET * 8 / 1e5, rel=0.001)
    assert result["rtt_p99_us"] == pytest.approx(result["rtt_mean_us"], rel=0.005)
    assert result["throughput_gbps"] == pytest.approx(100, rel=0.001)


@pytest.mark.parametrize(
    ("receivers", "alpha", "share"), [(1, 1, 1 / 2), (2, 1, 1 / 3), (1, 8, 8 / 9)]
)
def test_busy_queues_share_the_buffer_by_dynamic_thresholds(tmp_path, receivers, alpha, share):
    flows = flow_file(tmp_path, *((9 + n, n % receivers, 10**7, 0) for n in range(8)))
    sim = simulation(f"{flows} run.cc=none fabric.buffer=1MB fabric.buffer_alpha={alpha}")
    sim.advance(40 * US)
    assert sim.world.ports["queued_bytes"].max() == pytest.approx(share * 1e6, abs=2 * PACKET)


@pytest.mark.parametrize("mode", ["sack", "go-back-n"])
@pytest.mark.parametrize("cc", ["swift", "dctcp", "none"])
def test_under_loss_every_byte_arrives_once_and_every_packet_is_accounted_for(mode, cc):
    sim = simulation(
        "workload.collective=all-to-all workload.hosts=24 workload.size=2MB fabric.loss=0.003 "
        "workload.parallel=23 fabric.topology=leaf-spine fabric.buffer=300kB recovery.ack_every=4 "
        f"recovery.mode={mode} run.cc={cc}"
    )
    assert not sim.advance(NEVER)
    flows, progress = sim.world.flows, sim.progress
    assert (flows["delivered_bytes"] == flows["bytes"]).all()
    assert (flows["finished_at"] != NONE).all()
    needed = (-(-flows["bytes"] // 4096)).sum()
    assert progress.data_packets == needed + progress.retransmits
    progress.flows_left = 1  # let stragglers land
    sim.advance(NEVER)
    assert progress.buffer_drops and progress.link_drops
    assert progress.retransmits == progress.buffer_drops + progress.link_drops + progress.refused
    assert (sim.world.nodes["free_buffer"] == 300_000).all()


def test_selective_recovery_resends_little_more_than_was_lost_and_go_back_n_much_more():
    lossy = "workload.incast=1 workload.size=100MB fabric.loss=0.005 swift.cut_on_sack_loss=false"
    sack, back = summary(lossy), summary(f"{lossy} recovery.mode=go-back-n")
    assert sack["loss_rate"] == pytest.approx(0.01, rel=0.2)
    assert sack["retransmits"] <= 1.05 * sack["drops"]
    assert back["retransmits"] > 10 * back["drops"]
    assert sack["goodput_gbps"] > 93 > back["goodput_gbps"]


def test_flows_that_never_get_through_give_up_and_stay_in_the_percentiles():
    result = summary("workload.incast=3 workload.size=1MB fabric.loss=1")
    assert (result["flows_failed"], result["fct_p50_us"]) == (3, None)


def test_a_link_can_go_dark_and_come_back():
    sim = simulation("workload.incast=1 workload.size=10MB")
    sim.advance(100 * US)
    sim.set_loss(1, 2, 1)
    sim.advance(110 * US)
    delivered = sim.progress.payload_bytes
    sim.advance(400 * US)
    assert sim.progress.payload_bytes == delivered < 10**7
    sim.set_loss(2, 1, 0)
    sim.advance(NEVER)
    assert sim.progress.payload_bytes == 10**7


def test_ecmp_spreads_labels_evenly_over_every_shortest_path(tmp_path):
    world = simulation(f"{flow_file(tmp_path, (0, 53, 1, 0))} fabric.topology=fat-tree").world
    flow, cores = world.flows[0], []
    for label in range(1800):
        path = [world.ports[host_port(world, flow.src, flow.dst, label)].peer]
        while path[-1] != flow.dst:
            port, _ = steer(world, path[-1], flow.dst, label, 0, world.setup[0].paths)
            path.append(world.ports[port].peer)
        assert len(path) == 6
        cores.append(path[2])
    counts = np.unique(cores, return_counts=True)[1]
    assert len(counts) == 9
    assert 150 < counts.min() <= counts.max() < 250


def test_a_host_with_two_links_takes_the_nearer_and_hosts_forward_nothing(tmp_path):
    links = "".join(f"{a} {b} 100Gbps 1us 0\n" for a, b in ((0, 4), (1, 4), (1, 5), (2, 5), (2, 3)))
    topology = "fabric.topology=" + str(written(tmp_path, f"6 2 5\n4 5\n{links}"))
    flows = flow_file(tmp_path, (1, 0, 10**6, 0), (1, 2, 10**6, 0), (3, 2, 10**6, 0))
    assert summary(f"{topology} {flows}")["slowdown_p99"] < 1.01
    with pytest.raises(InputError, match="no path leads from host 0 to host 2"):
        summary(f"{topology} {flow_file(tmp_path, (0, 2, 1, 0), (1, 0, 1, 0))}")


def test_oversubscription_caps_what_leaves_a_leaf(tmp_path):
    flows = flow_file(tmp_path, *((n, 4 + n, 10**7, 0) for n in range(4)))
    fabric = "fabric.topology=leaf-spine fabric.hosts_per_leaf=4 fabric.oversubscription=4"
    assert 99 < summary(f"{flows} {fabric}")["throughput_gbps"] <= 100


def test_receiver_delay_is_no_fabric_delay():
    endless = "workload.incast=4 run.duration=20ms run.warmup=10ms"
    quick, slow = summary(endless), summary(f"{endless} fabric.receiver_delay=50us")
    assert slow["rtt_mean_us"] - quick["rtt_mean_us"] == pytest.approx(50, abs=4)
    assert slow["throughput_gbps"] > 99


def test_a_slow_receiver_is_held_at_the_endpoint_target():
    seen = observed("workload.incast=8 run.duration=20ms run.warmup=10ms fabric.receiver_rate=40G")
    assert summarise(seen)["rtt_mean_us"] == pytest.approx(100, rel=0.15)
    assert flow_rates_gbps(seen).sum() == pytest.approx(40 * 4096 / PACKET, rel=0.01)


@pytest.mark.parametrize("threshold_kb", [100, 400])
def test_dctcp_holds_the_queue_at_the_marking_threshold(threshold_kb):
    result = summary(
        "workload.incast=4 run.cc=dctcp run.duration=30ms run.warmup=15ms "
        f"fabric.ecn_depth={threshold_kb}kB"
    )
    assert result["rtt_mean_us"] == pytest.approx(4.7 + threshold_kb * 0.08, rel=0.12)
    assert result["throughput_gbps"] > 99.5
    assert result["jain"] > 0.95


def test_ecn_marks_in_proportion_on_its_ramp():
    result = summary(
        "workload.incast=2 run.cc=none run.duration=20ms fabric.ecn_depth=0 "
        "fabric.ecn_ramp=2MB fabric.ecn_chance=0.2"
    )
    expected = 0.2 * result["queue_peak_bytes"] / 2e6
    assert result["ecn_marks"] / result["data_packets"] == pytest.approx(expected, rel=0.06)


class NoRow:
    """It may be passed about, but has no field and is no number."""

    __slots__ = ()

    def __getitem__(self, _):
        return self


class FromTheStart(np.ndarray):
    """A table as the compiled engine has it, without rows counted from the end."""

    def __getitem__(self, index):
        return NoRow() if self._is_negative(index) else super().__getitem__(index)

    def __setitem__(self, index, value):
        assert not self._is_negative(index)
        super().__setitem__(index, value)

    @staticmethod
    def _is_negative(index):
        parts = index if isinstance(index, tuple) else (index,)
        return any(isinstance(part, int | np.integer) and part < 0 for part in parts)

    @classmethod
    def of(cls, value):
        if isinstance(value, tuple):
            return type(value)(*map(cls.of, value))
        return value.view(cls) if isinstance(value, np.ndarray) else value


@pytest.mark.parametrize(
    "variant",
    [
        "recovery.ack_every=3",
        "recovery.mode=go-back-n fabric.pfc=true fabric.pfc_alpha=0.001 fabric.buffer=1MB "
        "egress.watchdog=1us",
        "run.cc=hpcc fabric.pfc=true fabric.ecn=egress fabric.cut_through=true "
        "egress.headroom=126000 fabric.pfc_buffer=core multipath.mode=spray fabric.routing=path",
    ],
)
def test_the_compiled_engine_equals_the_interpreted(variant):
    settings = (
        "workload.collective=ring workload.hosts=4 workload.size=200kB fabric.topology=leaf-spine "
        f"fabric.loss=0.02 fabric.receiver_delay=1us {variant}"
    )
    compiled, plain = simulation(settings), simulation(settings, compiled=False)
    call = plain.loop.call
    plain.loop = plain.loop._replace(call=lambda world, *rest: call(FromTheStart.of(world), *rest))
    compiled.advance(NEVER), plain.advance(NEVER)
    assert plain.progress.retransmits > 10
    assert compiled.world.progress.tolist() == plain.world.progress.tolist()
    assert compiled.world.meters.tolist() == plain.world.meters.tolist()
    assert compiled.world.flows.tolist() == plain.world.flows.tolist()


def test_pausing_changes_nothing():
    settings = "workload.incast=300 workload.size=50kB fabric.loss=0.01"
    straight = simulation(settings)
    straight.advance(NEVER)
    assert observed(settings).flows.tolist() == straight.world.flows.tolist()
