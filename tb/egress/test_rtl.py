"""The generated port among peers that keep to the line rate."""

import random
import subprocess
from dataclasses import replace
from itertools import pairwise

import pytest

from lightpace.defs.egress import wire
from lightpace.defs.egress.settings import EgressSettings
from lightpace.defs.errors import InputError
from lightpace.files.captures.pcap import PcapWriter
from lightpace.hdl.egress.egress import Egress
from lightpace.hdl.egress.pfc_receiver import PfcReceiver
from lightpace.sim.bench.egress import experiments
from lightpace.sim.models.egress.buffer import admits, marks, next_utilisation, wants_pause
from lightpace.sim.models.egress.frames import marked, pfc_frame, read_pfc
from lightpace.sim.rigs.egress.testbed import Peer, Testbed
from lightpace.sim.rigs.egress.traffic import ipv4_frame
from lightpace.sim.rtl.axis import to_beats
from lightpace.sim.rtl.pump import pump
from tb.egress.order import sending_order
from tb.egress.suite import NARROW
from tb.lib.tools import require

DEFAULT = EgressSettings()
BOTH = pytest.mark.parametrize("built", [NARROW, DEFAULT], ids=["narrow", "default"])


def bed_with(**changes):
    return Testbed(replace(NARROW, **changes), NARROW)


def is_marked(crossing):
    return crossing.data[15] & 3 == 3


@BOTH
def test_idle_latency_is_four_cycles_for_any_size(built):
    lengths = [*range(60, 130), 1500, built.mtu]
    assert set(experiments.idle_latencies(built, lengths)) == {Egress.LATENCY} == {4}


@BOTH
@pytest.mark.parametrize("cut_through", [True, False])
@pytest.mark.parametrize("number", [3, 7], ids=["shared", "strict"])
def test_queued_frames_of_one_class_leave_no_gap(built, cut_through, number):
    bed, rng = Testbed(replace(built, cut_through=cut_through), built), random.Random(number)
    for peer in bed.peers:
        lengths = rng.choices([32, 32, 64, 65, 700], k=25)
        peer.frames.extend(ipv4_frame(max(length, 42), number)[:length] for length in lengths)
    bed.output = "stalled"
    bed.run_until(lambda: all(peer.is_done for peer in bed.peers))
    bed.run(10)
    bed.output = "free"
    bed.drain()
    assert len(bed.departures) == 25 * built.inputs
    for earlier, later in pairwise(bed.departures):
        assert later.cycle - earlier.cycle == -(-len(earlier.data) // built.cell_bytes)


@pytest.mark.parametrize("length", [64, 256])
@pytest.mark.parametrize("classes", [1, 3])
def test_a_backlog_of_small_frames_fills_the_line(length, classes):
    assert experiments.line_rate_share(DEFAULT, length, classes) == 1


@BOTH
def test_the_computed_headroom_drops_nothing_and_half_of_it_does(built):
    full, halved = (experiments.worst_burst(built, share) for share in (1, 0.5))
    assert (full.dropped, full.delivered) == (0, full.sent)
    assert full.peak_bytes - built.xoff_bytes > 0.85 * built.headroom_bytes
    assert 0 < halved.dropped == halved.sent - halved.delivered


@pytest.mark.parametrize("length", [60, 97, 1536])
def test_no_other_frame_size_drops_either(length):
    assert experiments.worst_burst(NARROW, 1, length).dropped == 0


def test_a_top_priority_frame_waits_for_one_frame_at_most():
    assert experiments.priority_waits(NARROW, 1500, probes=40, seed=1).most_frames == 1


@BOTH
@pytest.mark.parametrize("changes", [{}, {"trust": "dscp", "cut_through": False}])
def test_random_frames_leave_as_the_model_says_or_are_counted(built, changes):
    result = experiments.soak(replace(built, ecn_depth=1024, **changes), built, 6000, seed=2)
    assert result.mismatches == 0
    assert min(result.delivered, result.dropped, result.marked) > 0


@pytest.mark.slow
def test_a_frame_that_bypasses_finds_room_in_the_smallest_ring():
    tight = replace(NARROW, inputs=1, mtu=384, lossless="none", lossy_buffer=512)
    result = experiments.soak(tight, tight, 30_000, seed=1)
    assert result.mismatches == 0 < result.dropped


@BOTH
@pytest.mark.parametrize("seed", range(3))
def test_backlogs_of_short_frames_leave_in_the_models_order(built, seed):
    rng = random.Random(seed)
    weights = ",".join(str(rng.choice([0, 1, 1, 2])) for _ in range(8))
    bed = Testbed(replace(built, ecn="none", weights=weights), built)
    bed.driver.write("pfc_obey", 0xFF)
    bed.pause(dict.fromkeys(range(8), wire.MAX_QUANTA))
    bed.run(20)
    # On the default bus these are frames of one beat, and enough of them to end a turn.
    count, longest = (400, 96) if built is NARROW else (880, 64)
    backlog = [
        [ipv4_frame(rng.randint(42, longest), n % 8, n) for n in range(count)] for _ in bed.peers
    ]
    for peer, frames in zip(bed.peers, backlog, strict=True):
        peer.frames.extend(frames)
    bed.run_until(lambda: all(peer.is_done for peer in bed.peers))
    bed.output = "free"
    bed.pause(dict.fromkeys(range(8), 0))
    bed.drain()
    left = [(each.sidebands["hop_ingress_port"], each.data) for each in bed.departures]
    assert left == sending_order(bed.settings, backlog)


def test_weights_share_the_wire_whatever_the_frame_sizes():
    bed = bed_with(weights="1,1,1,3,1,1,0,0", hysteresis=0)
    for index in (0, 2):
        bed.peers[index].frames.extend([ipv4_frame(200, 3)] * 1000)
    bed.peers[1].frames.extend([ipv4_frame(1500, 4)] * 200)
    bed.run(20_000)
    sent = [
        sum(len(d.data) + 24 for d in bed.departures if d.sidebands["hop_queue_id"] == c)
        for c in (3, 4)
    ]
    assert sent[0] / sent[1] == pytest.approx(3, rel=0.05)


def test_admission_and_pauses_turn_at_the_models_levels():
    bed = bed_with()
    bed.pause({3: wire.MAX_QUANTA})
    bed.run(20)
    settings, held, paused = bed.settings, 0, False
    bed.peers[0].obeys = False
    for _ in range(settings.lossless_buffer // 64):
        bed.peers[0].frames.append(ipv4_frame(64, 3))
        bed.run(12)
        held += 64 * admits(held, settings.lossless_buffer, settings.mtu, settings.cell_bytes)
        paused = wants_pause(paused, held, settings.xoff_bytes, settings.xon_bytes)
        assert (bed.driver.held_bytes(0)[3], len(bed.peers[0].pauses)) == (held, paused)
    assert bed.driver.read("lossless_dropped_0") > 0


def test_a_lasting_pause_is_refreshed_before_it_runs_out():
    bed = bed_with(pause_quanta=200)
    bed.output = "stalled"
    bed.peers[0].frames.extend([ipv4_frame(1000, 3)] * 100)
    bed.run(6000)
    cycles = [pause.cycle for pause in bed.peers[0].pauses]
    gaps = [later - earlier for earlier, later in pairwise(cycles)]
    assert len(gaps) > 5
    assert max(gaps) < 0.6 * 200 / bed.settings.quanta_per_cycle
    assert bed.driver.totals()["dropped"] == 0


def test_a_pause_holds_its_class_alone_for_its_time():
    bed = bed_with()
    bed.pause({3: 100, 0: 100})  # class 0 is not lossless, so it takes no notice
    bed.run(10)
    for peer, number in zip(bed.peers, (3, 4, 0), strict=True):
        peer.frames.append(ipv4_frame(64, number))
    bed.run(100)
    assert bed.driver.paused_classes() == [3]
    bed.drain()
    assert [each.sidebands["hop_queue_id"] for each in bed.departures][-1] == 3
    late = bed.departures[-1].cycle - bed.downstream.sent[0].cycle
    assert 0 <= late - PfcReceiver.LATENCY - 100 / bed.settings.quanta_per_cycle < 12
    assert bed.departures[1].cycle - bed.downstream.sent[0].cycle < 40


@BOTH
def test_frames_that_only_resemble_pfc_pause_nothing(built):
    bed, good = Testbed(built), pfc_frame(1, {3: wire.MAX_QUANTA})
    plain_pause = good[:14] + b"\0\1" + good[16:]
    others = [plain_pause, b"\2" + good[1:], ipv4_frame(300, 3), *(good[:n] for n in range(1, 34))]
    assert not any(map(read_pfc, others))
    beats = to_beats([*others, good], bed.lanes, {"tuser": [0] * len(others) + [1]})
    pump(bed.sim, {"s_pause": beats}, ["m_axis"], offer_chance=0.5)
    assert (bed.driver.paused_classes(), bed.driver.read("peer_ignored")) == ([], len(others) + 1)
    pump(bed.sim, {"s_pause": to_beats([good + bytes(200)], bed.lanes)}, ["m_axis"])
    assert (bed.driver.paused_classes(), bed.driver.read("pauses_received")) == ([3], 1)


def test_the_watchdog_overrules_a_storm_until_it_has_passed():
    bed = bed_with(watchdog=2048 / NARROW.clock)
    bed.pause({3: wire.MAX_QUANTA})
    bed.run(10)
    bed.peers[0].frames.append(ipv4_frame(64, 3))
    bed.run(2000)
    assert (bed.departures, bed.driver.take_storms()) == ([], [])
    bed.run(400)
    assert (len(bed.departures), bed.driver.take_storms()) == (1, [3])
    bed.pause({3: 0})
    bed.run(1800)
    assert bed.driver.read("storms") == 1 << 3
    bed.run(600)
    bed.pause({3: wire.MAX_QUANTA})
    bed.run(20)
    assert (bed.driver.read("storms"), bed.driver.paused_classes()) == (0, [3])


def incast(bed, frames):
    for peer in bed.peers:
        peer.frames.extend(ipv4_frame(256, 3, serial) for serial in range(frames))
    bed.drain()


def test_frames_are_marked_while_the_queue_is_deep():
    bed = bed_with(ecn_depth=4096, ecn_growth=0)
    incast(bed, 20)
    judged = [each for each in bed.departures if abs(each.sidebands["hop_queue_depth"] - 4096) > 96]
    expected = [marks(each.sidebands["hop_queue_depth"], 0, 4096, 0) for each in judged]
    assert list(map(is_marked, judged)) == expected
    assert 0 < sum(expected) < len(expected)


def test_growth_marks_before_depth_would_and_not_while_the_queue_drains():
    bed = bed_with(ecn_depth=1 << 20, ecn_growth=1024)
    incast(bed, 20)
    depths = [each.sidebands["hop_queue_depth"] for each in bed.departures if is_marked(each)]
    assert 0 < depths[0] < 4096
    assert not any(map(is_marked, bed.departures[-25:]))
    bed.departures.clear()
    bed.peers[0].frames.extend([ipv4_frame(256, 3)] * 50)
    bed.drain()
    assert not any(map(is_marked, bed.departures))


def test_telemetry_describes_each_frames_stay_across_the_wrap_of_time():
    bed = bed_with()
    bed.output, bed.sim["now"] = "free", 2**32 - 40
    bed.pause({3: 60})
    bed.run(10)
    for index, peer in enumerate(bed.peers):
        peer.frames.append(ipv4_frame(300 + 32 * index, 3))
    bed.drain()
    held = 320 + 352 + 384
    for index, (left, peer) in enumerate(zip(bed.departures, bed.peers, strict=True)):
        assert left.sidebands["hop_ingress_port"] == index
        assert left.sidebands["hop_latency"] == left.cycle - peer.sent[0].cycle > 200
        assert left.sidebands["hop_egress_time"] == left.cycle % 2**32
        assert left.sidebands["hop_queue_depth"] == left.sidebands["hop_buffer_depth"] == held
        held -= 320 + 32 * index


def test_utilisation_follows_the_model():
    bed, expected = bed_with(), 0
    bed.run(-bed.sim["now"] % NARROW.window)
    for length in (100, 400, 700, 700, 0, 60):
        bed.peers[0].frames.extend([ipv4_frame(length, 0)] if length else [])
        bed.output = "free"
        bed.run(2 * NARROW.window)
        for sent in (length and length + 24, 0):
            expected = next_utilisation(expected, sent, NARROW.utilisation_scale)
    bed.run(10)
    bed.peers[0].frames.append(ipv4_frame(60, 0))
    bed.run(10)
    assert bed.departures[-1].sidebands["hop_utilisation"] == expected > 0
    bed.output = "line"
    incast(bed, 40)
    assert bed.departures[-1].sidebands["hop_utilisation"] / wire.FULL_UTILISATION == pytest.approx(
        1, abs=0.02
    )


def test_jumping_while_idle_equals_stepping():
    def second_burst(jumps):
        bed = bed_with(ecn_growth=1024)
        incast(bed, 10)
        if jumps:
            bed.sim["now"] += 1001
        else:
            bed.run(1001)
        incast(bed, 10)
        return bed.departures

    assert second_burst(jumps=True) == second_burst(jumps=False)


def test_an_oversize_frame_is_cut_short_with_an_error_and_the_next_passes():
    bed = bed_with()
    frames = [ipv4_frame(length, 0) for length in (1536, 1537, 60_000, 64)]
    bed.peers[0].frames.extend(frames)
    bed.drain()
    left = [(each.data, each.error) for each in bed.departures]
    assert left == [(frame[:1536], len(frame) > 1536) for frame in frames]
    assert bed.driver.read("truncated_0") == 2


def test_an_input_that_stalls_inside_a_frame_does_not_wedge_the_output():
    bed = bed_with()
    bed.peers[0].frames.append(ipv4_frame(500, 0))
    bed.run(5)
    stalled = bed.parts.pop(0)
    bed.parts.append(Peer(bed, "s_axis_0"))
    bed.peers[1].frames.append(ipv4_frame(64, 7))
    bed.run(wire.STALL_CYCLES + 40)
    assert [each.error for each in bed.departures] == [True, False]
    bed.parts[-1] = stalled
    stalled.frames.append(ipv4_frame(70, 0))
    bed.drain()
    assert [len(each.data) for each in bed.departures[1:]] == [64, 70]


@BOTH
def test_tshark_decodes_our_pauses_and_accepts_our_marks(built, tmp_path):
    require("tshark")
    bed = Testbed(replace(built, ecn_depth=0, pause_quanta=4321), built)
    bed.output = "stalled"
    bed.peers[0].frames.extend([ipv4_frame(1000, 3)] * (built.xoff_bytes // 1000 + 2))
    bed.run_until(lambda: bed.peers[0].pauses)
    bed.output = "line"
    bed.drain()
    assert bed.departures[2].data == marked(ipv4_frame(1000, 3))
    with (tmp_path / "out.pcap").open("wb") as file:
        writer = PcapWriter(file)
        for crossing in (*bed.peers[0].pauses, bed.departures[2]):
            writer.write(0, crossing.data)
    fields = ["eth.dst", "macc.opcode", "macc.cbfc.enbv", "macc.cbfc.pause_time.c3"]
    fields += ["ip.dsfield.ecn", "ip.checksum.status", "_ws.expert"]
    command = [
        "tshark",
        "-r",
        tmp_path / "out.pcap",
        "-o",
        "ip.check_checksum:TRUE",
        "-T",
        "fields",
    ]
    command += [word for field in fields for word in ("-e", field)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert [line.split() for line in lines] == [
        ["01:80:c2:00:00:01", "0x0101", "0x0008", "4321"],
        ["01:80:c2:00:00:01", "0x0101", "0x0008", "0"],
        ["02:00:00:00:00:02", "3", "1"],
    ]


def test_the_driver_sets_one_inputs_cable_and_refuses_other_sizes():
    driver = bed_with().driver
    short = replace(NARROW, cable=1)
    driver.configure(short, only_input=1)
    assert [driver.read(f"xoff_{n}") for n in (0, 1)] == [NARROW.xoff_bytes, short.xoff_bytes]
    assert short.xoff_bytes > NARROW.xoff_bytes
    with pytest.raises(InputError, match=r"egress\.lossless = 3: this core was generated with 3,4"):
        driver.configure(replace(NARROW, lossless="3"))
    with pytest.raises(InputError, match="input 3: must be from 0 to 2"):
        driver.held_bytes(3)
