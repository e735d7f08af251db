"""``int decode`` on other makers' reports and traces, and its HTML report."""

import re
from random import Random

import pytest
from scapy.layers.inet import UDP, fragment
from scapy.layers.l2 import Ether

from lightpace.defs.int.settings import IntSettings
from lightpace.defs.int.wire import Hop
from lightpace.sim.models.int import Sink, Source, Transit
from lightpace.sim.models.int.rows import RowReader
from lightpace.sim.rigs.int.traffic import random_frame
from tb.int import spec_frames as spec
from tb.int.frames import every_shape, ipv4, ipv6
from tb.int.spec_frames import INT_FRAMES, IPV4_AND_TCP, datagram, traced
from tb.lib.captures import write_capture
from tb.lib.command import lightpace
from tb.lib.data import data_path

TWO_HOPS = INT_FRAMES["npt1"][:76]
LATENCY = "20000000 00000000 0000012c"


@pytest.fixture
def decode(tmp_path):
    def run(*frames, snap_length=None, options=()):
        capture = write_capture(tmp_path / "in.pcap", frames, snap_length)
        done = lightpace("int", "decode", capture, "--json", *options)
        assert done.status == 0, done.stderr
        return done.json | {"stderr": done.stderr}

    return run


def columns(result, *keys):
    return [tuple(row.get(key) for key in keys) for row in result["records"]]


def report(types, main="", inner=b"", flags=0x20):
    body = bytes.fromhex(main) + inner
    metadata_words = max(len(bytes.fromhex(main)) // 4 - 2, 0)
    return bytes([types, len(body) // 4, metadata_words, flags]) + body


@pytest.mark.parametrize(
    ("given", "extensions"), [(spec.report_1(), 0), (spec.report_2(), 2), (spec.report_2(3), 2)]
)
def test_the_specs_first_two_examples(decode, given, extensions):
    result = decode(datagram(given))
    keys = "node_id", "ingress_port", "egress_port", "queue_depth", "protocol", "destination_port"
    assert columns(result, *keys, "hop") == [(3, 5, 6, 0x30, "tcp", 80, None)]
    assert (result["unreadable"], result["domain_extensions"]) == (0, extensions)
    assert ("only its own domain" in result["stderr"]) == bool(extensions)


def test_the_specs_third_example(decode):
    result = decode(datagram(spec.report_3()))
    wanted = [(hop, hop, 0x10 * hop, "tcp", 80) for hop in (1, 2, 3)]
    assert (
        columns(result, "hop", "node_id", "queue_depth", "protocol", "destination_port") == wanted
    )
    assert not result["stderr"]


@pytest.mark.parametrize(("shim_length", "nodes"), [(9, (1, 2, 3)), (7, (2, 3))])
def test_the_specs_fourth_example(decode, shim_length, nodes):
    result = decode(datagram(spec.report_4(shim_length)))
    wanted = [(node, 2 * node - 1, 2 * node, 4789) for node in nodes]
    assert columns(result, "node_id", "ingress_port", "egress_port", "destination_port") == wanted
    assert not result["stderr"]


@pytest.mark.parametrize("outer", [ipv4, ipv6])
def test_every_report_of_a_datagram_and_every_inner_type(decode, outer):
    trace = traced("0100 31120000 007b0800 80000000 3f000002 3f000001")[14:86]
    reports = [
        report(0x13, LATENCY, TWO_HOPS),
        report(0x03, inner=TWO_HOPS),
        report(0x15, LATENCY, trace),
        report(0x11, LATENCY, bytes.fromhex("10130000") + TWO_HOPS),
        report(0x01, inner=bytes.fromhex("30120000") + trace),
        report(0x10, LATENCY),
        report(0x12, LATENCY, b"abcd"),
        bytes([0x13, 0xFF]) + report(0x13, LATENCY, TWO_HOPS)[2:] + bytes(1100),
    ]
    result = decode(datagram(*reports, outer=outer))
    assert "".join(str(row["node_id"]) for row in result["records"]) == "123121231231233123"
    assert {row["latency"] for row in result["records"] if row["node_id"] == 3} == {300}
    assert (result["reports"], result["unreadable"], result["hop_records"]) == (8, 0, 18)


@pytest.mark.parametrize(
    "frame", [spec.gpe(), spec.geneve(), spec.geneve(9), spec.geneve(12, "01028001 00000000")]
)
def test_int_in_a_tunnel_alone_and_in_a_report(decode, frame):
    result = decode(frame, datagram(report(0x03, inner=frame[:-1] + bytes(-len(frame[1:]) % 4))))
    assert columns(result, "node_id", "queue_depth") == [(1, 0x10), (2, 0x20), (3, 0x30)] * 2
    assert not result["stderr"]


def test_a_drop_report(decode):
    dropped = report(0x14, "40410000 00000000 0005ffff ffffffff 07470000", IPV4_AND_TCP, 0x80)
    keys = "ingress_port", "egress_port", "queue_id", "drop_reason", "report_flags"
    assert columns(decode(datagram(dropped)), *keys) == [(5, None, 7, 0x47, "D")]


def test_a_report_that_itself_met_a_source(decode):
    for mode in ("dscp", "udp-port", "udp-encap"):
        frame = Source(IntSettings(mode=mode, node_id=9)).process(datagram(spec.report_1()), Hop())
        assert columns(decode(frame.frame), "node_id") == [(9,), (3,)]


@pytest.mark.parametrize(
    ("frame", "records", "reason"),
    [
        (datagram("13000020 00000000 00000000", TWO_HOPS), 0, "too short for its contents"),
        (datagram(report(0x23, inner=TWO_HOPS), spec.report_1()), 1, "type 2"),
        (datagram(report(0x19, LATENCY, b"abcd")), 1, "reserved type"),
        (datagram(report(0x11, LATENCY, bytes.fromhex("f0010000 00000001"))), 1, "reserved type"),
        (datagram(report(0x11, LATENCY, bytes.fromhex("200f0000") + IPV4_AND_TCP)), 1, "TLV"),
        (datagram(report(0x13, "70000000 00000000 00000001", TWO_HOPS)), 2, "its bitmap"),
        (datagram(report(0x14, LATENCY, IPV4_AND_TCP[:12])), 1, "no whole IP header"),
        (datagram(report(0x13, LATENCY, TWO_HOPS[:48])), 1, "no sound INT header"),
        (datagram(spec.report_1()[:-8]), 1, "longer than its datagram"),
        (datagram(spec.report_1(), "14"), 1, "cut short"),
        (bytes(ipv4() / UDP(dport=32766) / bytes.fromhex("14" * 20)), 0, "no Telemetry Report"),
        (bytes(fragment(Ether(datagram(*[spec.report_1()] * 3)), 136)[0]), 2, "later fragments"),
        (spec.gpe("10000205" + "00" * 32), 0, "no sound INT header"),
        (spec.geneve()[:60], 0, "no sound INT header"),
        (traced("0100 310a0002 007b0000 00000000"), 0, "no pre-allocated trace"),
        (traced("0100 31120000 007b1001 c0000000 00000000 00000000"), 0, "lengths disagree"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_read_is_counted_and_named(decode, frame, records, reason):
    result = decode(frame)
    assert (result["hop_records"], result["unreadable"]) == (records, 1)
    assert reason in result["stderr"]


def test_reports_that_the_capture_cut_off_are_counted(decode):
    result = decode(datagram(*[spec.report_1()] * 3), snap_length=50 + 60 + 30)
    assert result["hop_records"] == 2 and "cut short" in result["stderr"]


def test_a_capture_without_records_says_what_was_looked_for(decode):
    assert "int.collector_port 32766" in decode(INT_FRAMES["udp_plain"])["stderr"]


@pytest.mark.parametrize(
    ("name", "nodes", "unreadable"),
    [
        ("control", "123", 0),
        ("coalesced", "123123123", 0),
        ("inner-ipv4", "123", 0),
        ("inner-only", "12", 0),
        ("postcard", "3", 0),
        ("length-zero", "", 1),
    ],
)
def test_reports_from_the_field(name, nodes, unreadable):
    result = lightpace("int", "decode", data_path(f"field/report-{name}.pcap"), "--json").json
    assert columns(result, "node_id", "latency") == [(int(n), 100 * int(n)) for n in nodes]
    assert result["unreadable"] == unreadable


def test_each_unavailable_field_is_empty(decode):
    hop = Hop(1, 0xFFFF, queue_id=255, ingress_interface=2**32 - 1, buffer_depth=2**24 - 1)
    frame = Source(IntSettings(instructions=0x5280)).process(INT_FRAMES["udp_plain"], hop).frame
    row = decode(frame)["records"][0]
    empty = {key for key, value in row.items() if value is None}
    assert empty == {"egress_port", "ingress_interface", "buffer_depth"} and row["queue_id"] == 255


def test_a_trace_behind_another_option_with_snapshots_and_wide_ids(decode):
    second = "ffffffff 3e000000 00000002  01000007 aabbccdd"
    first = "00000009 3f000000 00000001  00ffffff"
    options = f"05020000 0100 31320000 007b1c01 02800200 00000000 {second} {first} 01020000"
    result = decode(traced(options))
    keys = "hop", "node_id", "hop_limit", "queue_depth", "namespace", "flags", "destination_port"
    assert columns(result, *keys) == [
        (1, 1, 63, 9, 123, "O", 7777),
        (2, 2, 62, None, 123, "O", 7777),
    ]
    assert (result["ioam_packets"], result["domain_extensions"]) == (1, 1)


def test_no_damaged_frame_raises():
    rng, settings = Random(1), IntSettings(ioam=True)
    frames = [random_frame(rng, settings, 0.9) for _ in range(1500)]
    reports = [datagram(spec.report_2(), spec.report_3(), spec.report_4())]
    reports += [spec.gpe(), spec.geneve()]
    reports += filter(None, (Sink(settings).process(frame, Hop()).report for frame in frames[:9]))
    for frame in reports:
        frames += [frame[:size] for size in range(len(frame))]
        frames += [frame[:at] + rng.randbytes(1) + frame[at + 1 :] for at in range(len(frame))]
    reader = RowReader(settings, 0)
    assert all(rows for frame in frames for rows in reader.journeys(frame))
    assert reader.counts["reports"] and reader.counts["ioam_packets"] and len(reader.unread) > 8


def crossing(*hops):
    """A packet after ``hops``, each a node ID, a latency and a queue depth."""
    frame = every_shape()[0]
    for index, (node_id, latency, depth) in enumerate(hops):
        role = (Transit if index else Source)(IntSettings(node_id=node_id))
        frame = role.process(frame, Hop(latency=latency, queue_depth=depth)).frame
    return frame


def postcard(node_id, depth, flags=0x20):
    main = f"10000000 00000000 {depth:08x}"
    return datagram(report(0x14, main, IPV4_AND_TCP, flags), node_id=node_id)


CALM = crossing((1, 500, 10), (2, 520, 12), (4, 510, 11))


@pytest.mark.parametrize(
    ("frames", "paths", "node"),
    [
        ([CALM] * 400 + [crossing((1, 500, 10), (3, 900, 9000), (4, 2000, 11))] * 9, 2, 3),
        ([CALM] * 90 + [crossing((1, 500, 10), (2, 520, 9000), (4, 510, 11))] * 9, 1, 2),
        ([crossing((1, 500, 0), (2, 500, 0), (4, 5000, 0))], 1, 4),
        ([CALM] * 5, 1, None),
        ([postcard(5, 10), postcard(6, 900), postcard(7, 10)], 1, 6),
        ([postcard(5, 10, 0x60), postcard(6, 900)], 1, 5),
        ([INT_FRAMES["udp_plain"]], 0, None),
    ],
)
def test_the_report_draws_each_path_and_names_the_congested_hop(
    decode, tmp_path, frames, paths, node
):
    result = decode(*frames, options=["--report", tmp_path / "paths.html"])
    assert (result["paths"], result["congested_node"]) == (paths, node)
    page = (tmp_path / "paths.html").read_text()
    assert page.count("<img") == 2 * paths
    assert re.findall(r"Congested: node (\d+)", page) == ([str(node)] if node else [])


def test_the_report_replaces_neither_the_capture_nor_an_earlier_one_on_failure(tmp_path):
    capture, page = write_capture(tmp_path / "<b>.pcap", [CALM]), tmp_path / "paths.html"
    assert lightpace("int", "decode", capture, "--report", capture).status == 2
    assert lightpace("int", "decode", capture, "--report", page, "-o", page).status == 2
    assert lightpace("int", "decode", capture, "--report", page, "--csv").status == 0
    assert "&lt;b&gt;" in (earlier := page.read_text())
    capture.write_bytes(b"no capture")
    assert lightpace("int", "decode", capture, "--report", page).status == 2
    assert page.read_text() == earlier


def test_a_node_that_sets_q_without_metadata_is_the_congested_one(decode, tmp_path):
    frame = datagram(report(0x03, inner=TWO_HOPS, flags=0x60))
    result = decode(frame, options=["--report", tmp_path / "paths.html"])
    assert (result["congested_node"], result["congested_hop"]) == (3, 3)


def test_a_lone_queue_is_not_compared_with_hops_that_gave_none(decode, tmp_path):
    frame = crossing((1, 500, 40), (2, 500, 2**24 - 1))
    decode(frame, options=["--report", tmp_path / "paths.html"])
    assert "no other hop of its path gives one" in (tmp_path / "paths.html").read_text()
