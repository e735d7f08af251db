"""``lightpace int`` on the generated Verilog, with tshark as the outside judge."""

import csv
import io

import pytest

from lightpace.defs.int.settings import MODES
from lightpace.files.captures import PcapWriter, read_packets
from tb.int.frames import after_three_hops, every_shape
from tb.lib.captures import read_frames, tshark, write_capture
from tb.lib.command import lightpace
from tb.lib.data import data_path

STATUSES = ["ip.checksum.status", "tcp.checksum.status", "udp.checksum.status"]
GOOD, ABSENT = "1", "3"


def chain(folder, capture, *settings):
    """The capture, then what source, transit, transit and sink make of it."""
    paths = [capture]
    for node, role in enumerate(["source", "transit", "transit", "sink"], 1):
        paths.append(folder / f"{node}.pcap")
        options = [f"--set={text}" for text in (*settings, f"int.node_id={node}")]
        options += ["--reports", folder / "reports.pcap"] if role == "sink" else []
        done = lightpace("int", role, paths[-2], "-o", paths[-1], "--json", *options)
        assert (done.status, done.json["mismatches"]) == (0, 0), done.stderr
    return paths


def check_chain(folder, capture, mode):
    paths = chain(folder, capture, f"int.mode={mode}", "int.instructions=0xFF80")
    assert list(read_packets(paths[-1])) == list(read_packets(capture))
    assert read_frames(paths[2]) != read_frames(capture)

    def verdicts(path):
        rows = tshark(path, STATUSES, "-Eoccurrence=f", "-oip.defragment:FALSE")
        return [(row[STATUSES[0]], row[STATUSES[1]] or row[STATUSES[2]]) for row in rows]

    before = verdicts(capture)
    assert (GOOD, GOOD) in before
    for path in paths[1:-1]:
        for (old_ip, old_l4), (new_ip, new_l4) in zip(before, verdicts(path), strict=True):
            assert new_ip == old_ip
            assert new_l4 == old_l4 or (mode, bool(new_ip), new_l4) == ("udp-encap", True, ABSENT)


@pytest.mark.parametrize("mode", MODES)
def test_generated_frames_come_back_with_good_checksums_on_the_way(tmp_path, mode):
    check_chain(tmp_path, write_capture(tmp_path / "in.pcap", every_shape()), mode)


@pytest.mark.parametrize("mode", MODES)
def test_public_captures_come_back_with_their_checksums_intact(tmp_path, mode):
    not_ethernet = ("microsecs_big_endian.pcap", "one_ipv6_http_stream.pcap")
    paths = [p for p in sorted(data_path("captures").glob("*.pcap*")) if p.name not in not_ethernet]
    with (tmp_path / "in.pcap").open("wb") as file:
        writer = PcapWriter(file)
        for packet in (packet for path in paths for packet in read_packets(path)):
            writer.write(*packet)
    check_chain(tmp_path, tmp_path / "in.pcap", mode)


@pytest.fixture(scope="module")
def hops(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hops")
    capture = write_capture(folder / "in.pcap", every_shape()[:3])
    chain(folder, capture, "int.mode=udp-encap", "int_hop.queue_depth=77", "int_hop.latency=2us")
    return folder


def test_decode_gives_the_same_records_in_each_form(hops):
    result = lightpace("int", "decode", hops / "3.pcap", "--json").json
    assert (result["packets"], result["int_packets"], result["hop_records"]) == (3, 3, 9)
    assert [record["node_id"] for record in result["records"]] == [1, 2, 3] * 3
    wanted = {"protocol": "tcp", "destination_port": 7777, "latency": 2000, "queue_depth": 77}
    assert result["records"][-1].items() >= (wanted | {"hops_left": 5, "hop": 3}).items()

    text = lightpace("int", "decode", hops / "3.pcap", "--csv").stdout
    rows = [{k: v for k, v in row.items() if v} for row in csv.DictReader(io.StringIO(text))]
    assert rows == [{k: str(v) for k, v in row.items() if v != ""} for row in result["records"]]
    assert lightpace("int", "decode", hops / "3.pcap", "-o", hops / "hops.csv").status == 0
    assert (hops / "hops.csv").read_text() == text
    assert lightpace("int", "decode", hops / "3.pcap").stdout.count(" 2000 ") == 9


def test_decode_reads_reports_with_the_sink_as_last_hop(hops):
    records = lightpace("int", "decode", hops / "reports.pcap", "--json").json["records"]
    assert [record["node_id"] for record in records] == [1, 2, 3, 4] * 3
    times = [packet.time_ns for packet in read_packets(hops / "in.pcap")]
    assert [(r["ingress_time"], r["time_ns"]) for r in records[3::4]] == [(t, t) for t in times]
    assert {record["destination_port"] for record in records} == {7777}


@pytest.mark.parametrize("engine", ["rtl", "model"])
def test_cut_records_and_discards_keep_the_other_packets_times(tmp_path, hops, engine):
    frame, plain = read_frames(hops / "1.pcap")[0], every_shape()[0]
    discard = frame[:46] + b"\x28" + frame[47:]
    given = [(discard, 0), (frame[:80], len(frame)), (frame, 0), (discard, 0), (b"", 0), (frame, 0)]
    with (tmp_path / "in.pcap").open("wb") as file:
        writer = PcapWriter(file)
        for time_ns, (data, length) in enumerate(given):
            writer.write(time_ns, data, length)
    options = ["--engine", engine, "--set", "int.mode=udp-encap", "--json"]
    result = lightpace("int", "sink", tmp_path / "in.pcap", "-o", tmp_path / "out.pcap", *options)
    assert result.json.items() >= {"packets": 6, "bypassed": 2, "discarded": 2}.items()
    assert result.json["engine"] == engine
    assert list(read_packets(tmp_path / "out.pcap")) == [
        (1, frame[:80], len(frame)),
        (2, plain, len(plain)),
        (4, b"", 0),
        (5, plain, len(plain)),
    ]


def test_a_mismatch_is_located_and_exits_with_1(tmp_path, hops, monkeypatch):
    monkeypatch.setattr("lightpace.sim.models.int.source.pack_record", lambda *_: bytes(12))
    done = lightpace("int", "source", hops / "in.pcap", "-o", tmp_path / "out.pcap", "--json")
    assert (done.status, done.json["mismatches"]) == (1, 3)
    assert "frames[0] byte 4" in done.json["first_mismatch"]
    assert done.json["first_mismatch"] in done.stderr


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("int.width=32", "a power of two from 64 to 2048"),
        ("int.width=4096", "a power of two from 64 to 2048"),
        ("int.mode=gre", "one of dscp, udp-port, udp-encap"),
        ("int.dscp=0", "must differ from int.dscp"),
        ("int.instructions=0", "int.instructions"),
        ("int.watch=udp dprt 1", "did you mean 'dport'"),
        ("int.watch=dport 9-1", "rising range"),
        ("int.watch=src", "needs an address"),
        ("int.watch=tcp udp", "repeats a condition"),
        ("int.watch=ipv6 src 10.0.0.1", "mixes IPv4 and IPv6"),
        ("int.watch=tcp;tcp;tcp;tcp;tcp", "int.watch has 5 rules"),
        ("int.collector_ip=::1", "must be an IPv4 address"),
        ("int.collector_mac=02:00", "int.collector_mac"),
    ],
)
def test_bad_settings_are_refused_by_name(tmp_path, hops, setting, message):
    done = lightpace("int", "source", hops / "in.pcap", "-o", tmp_path / "out", "--set", setting)
    assert done.status == 2 and message in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_failed_run_leaves_earlier_output(tmp_path, hops):
    (tmp_path / "cut.pcap").write_bytes((hops / "1.pcap").read_bytes()[:-5])
    outputs = [tmp_path / "out.pcap", tmp_path / "reports.pcap"]
    for path in outputs:
        path.write_text("earlier")
    done = lightpace(
        "int", "sink", tmp_path / "cut.pcap", "-o", outputs[0], "--reports", outputs[1]
    )
    assert done.status == 2 and "cut.pcap" in done.stderr
    assert [path.read_text() for path in outputs] == ["earlier"] * 2
    done = lightpace("int", "sink", hops / "1.pcap", "-o", outputs[0], "--reports", outputs[0])
    assert done.status == 2 and "would overwrite" in done.stderr
    outputs[0].write_bytes(capture := (hops / "1.pcap").read_bytes())
    assert "would overwrite" in lightpace("int", "sink", outputs[0], "-o", outputs[0]).stderr
    assert outputs[0].read_bytes() == capture


def test_decode_shows_a_packet_that_has_no_record(tmp_path):
    capture, marked = write_capture(tmp_path / "in.pcap", every_shape()[:1]), tmp_path / "out.pcap"
    lightpace("int", "source", capture, "-o", marked, "--set", "int.hops=0", "--engine", "model")
    result = lightpace("int", "decode", marked, "--json").json
    assert result["hop_records"] == 0 and [row["hops_left"] for row in result["records"]] == [0]


@pytest.mark.parametrize(("lost", "hops"), [(0, [1, 2, 3]), (1, [2, 3]), (24, [3]), (30, [])])
def test_decode_keeps_the_whole_records_of_a_stack_that_the_capture_cut(tmp_path, lost, hops):
    frame, end = after_three_hops()
    capture = write_capture(tmp_path / "in.pcap", [frame], end - lost)
    done = lightpace("int", "decode", capture, "--json")
    rows = done.json["records"]
    assert [(row["hop"], row["node_id"]) for row in rows if hops] == [(n, n) for n in hops]
    assert (done.json["cut_short"], rows[0]["hops_left"]) == (bool(lost), 5)
    assert ("cut short" in done.stderr) == bool(lost)


def test_decode_warns_of_source_only_data_and_skips_it_when_told_its_length(tmp_path):
    frames = [after_three_hops(domain=domain)[0] for domain in (True, False)]
    capture = write_capture(tmp_path / "in.pcap", frames)
    assert "--source-only" in lightpace("int", "decode", capture).stderr
    done = lightpace("int", "decode", capture, "--json", "--source-only", 12)
    hops = [(row["hop"], row["node_id"]) for row in done.json["records"]]
    assert hops == [(1, 2), (2, 3), (1, 1), (2, 2), (3, 3)] and not done.stderr
    assert lightpace("int", "decode", capture, "--source-only", 5).status == 2


def test_a_frame_of_no_bytes_is_whole_and_not_ip(tmp_path):
    capture = write_capture(tmp_path / "in.pcap", [b"", every_shape()[0]])
    done = lightpace("int", "source", capture, "-o", tmp_path / "out.pcap", "--json")
    assert [done.json[key] for key in ("cut_short", "other", "bypassed", "pushed")] == [0, 1, 1, 1]
    assert (read_frames(tmp_path / "out.pcap")[0], done.stderr) == (b"", "")
