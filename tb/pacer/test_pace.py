"""``lightpace pace``."""

from collections import defaultdict

import numpy as np
import pytest

from lightpace.files.captures import PcapWriter, read_packets
from lightpace.files.captures.flows import FlowClassifier
from lightpace.sim.rigs.pacer import rtl
from tb.lib.command import lightpace
from tb.lib.data import data_path

EPOCH_NS = 1_798_000_000_123_456_789


def frame(flow, length=100, number=0):
    return (flow.to_bytes(12) + b"\x88\xb5" + number.to_bytes(4)).ljust(length, b"\xee")


@pytest.fixture
def pace(tmp_path):
    def run(packets, *options):
        with (tmp_path / "in.pcap").open("wb") as file:
            writer = PcapWriter(file)
            for offset_ns, *rest in packets:
                writer.write(EPOCH_NS + offset_ns, *rest)
        return lightpace("pace", tmp_path / "in.pcap", "-o", tmp_path / "out.pcap", *options)

    return run


def by_flow(path):
    flows, classifier = defaultdict(list), FlowClassifier()
    for packet in read_packets(path):
        flows[classifier.key(packet.data)].append(packet)
    return flows


@pytest.mark.parametrize("engine", ["both", "model"])
def test_a_real_capture_is_paced_to_two_cycles(tmp_path, engine):
    source, output = data_path("captures/three_http_streams.pcap"), tmp_path / "out.pcap"
    options = ["--rate", "1M", "--backlog", "--set", "pacer.burst=0", "--engine", engine]
    result = lightpace("pace", source, "-o", output, *options, "--json").json
    assert (result["packets"], result["flows"], result.get("mismatches", 0)) == (28, 6, 0)
    assert [flow["achieved_bps"] for flow in result["per_flow"]] == pytest.approx([1e6] * 6)
    for key, packets in by_flow(output).items():
        assert [p.data for p in packets] == [p.data for p in by_flow(source)[key]]
        ideal_ns = [(max(packet.length, 60) + 24) * 8000 for packet in packets[:-1]]
        assert np.abs(np.diff([packet.time_ns for packet in packets]) - ideal_ns).max() <= 8


def test_an_hour_of_conforming_traffic_is_only_delayed(pace, tmp_path):
    packets = [(second * 10**9, frame(second % 3)) for second in range(3600)]
    result = pace(packets, "--rate", "1M", "--json").json
    assert result["mismatches"] == 0 and result["cycles_evaluated"] < 100 * len(packets)
    times = [packet.time_ns - EPOCH_NS for packet in read_packets(tmp_path / "out.pcap")]
    assert times == [time + 100 for time, _ in packets]


def test_a_large_backlog_is_refused_offered_again_and_kept_in_order(pace, tmp_path):
    packets = [(0, frame(number % 2, number=number)) for number in range(20_000)]
    result = pace(packets, "--rate", "10G", "--backlog", "--json").json
    assert result["refused"] > 0 and result["mismatches"] == 0
    flows = by_flow(tmp_path / "out.pcap").values()
    assert [p.data for flow in flows for p in flow] == [d for _, d in packets[::2] + packets[1::2]]


def test_the_line_rate_bounds_all_flows_together(pace, tmp_path):
    packets = [(0, frame(number % 4, 1226)) for number in range(40)]
    assert pace(packets, "--rate", "0", "--line-rate", "10M", "--backlog").status == 0
    assert set(np.diff([p.time_ns for p in read_packets(tmp_path / "out.pcap")])) == {10**6}


def test_rates_override_and_the_table_shows_them(pace, tmp_path):
    (tmp_path / "rates.csv").write_bytes(b"\xef\xbb\xbfFlow;Rate\r\n1;2,5 Gb/s\r\n7;1G\r\n")
    packets = [(0, frame(number % 2)) for number in range(10)]
    done = pace(
        packets, "--rate", "1G", "--rates", tmp_path / "rates.csv", "--set", "pacer.burst=0"
    )
    assert done.status == 0 and "2.5 Gb/s" in done.stdout and "1 Gb/s" in done.stdout
    assert "line 3: no flow matches" in done.stderr


def test_the_output_may_not_be_an_input(pace, tmp_path):
    (rates := tmp_path / "out.pcap").write_text("flow,rate\n0,1G\n")
    done = pace([(0, frame(0))], "--rate", "1G", "--rates", rates)
    assert done.status == 2 and rates.read_text() == "flow,rate\n0,1G\n"
    assert "would overwrite" in pace([], "--rate", "1G", "-o", tmp_path / "in.pcap").stderr


def test_cut_frames_are_paced_by_their_original_length(pace, tmp_path):
    pace([(0, frame(0, 64), 1476)] * 2, "--rate", "1G", "--set", "pacer.burst=0")
    first, second = read_packets(tmp_path / "out.pcap")
    assert (second.time_ns - first.time_ns, second.length, len(second.data)) == (12_000, 1476, 64)


def test_times_that_go_back_keep_file_order(pace, tmp_path):
    packets = [(time, frame(0, number=time)) for time in (0, 9000, 4000)]
    assert "1 packets go back in time" in pace(packets, "--rate", "1G").stderr
    assert [p.data for p in read_packets(tmp_path / "out.pcap")] == [data for _, data in packets]


@pytest.mark.parametrize("engine", ["both", "model"])
def test_an_empty_capture_gives_an_empty_one(pace, tmp_path, engine):
    assert pace([], "--rate", "1G", "--engine", engine, "--json").json["packets"] == 0
    assert not list(read_packets(tmp_path / "out.pcap"))


@pytest.mark.parametrize(
    ("packets", "options", "complaint"),
    [
        ([(0, frame(n)) for n in range(17)], ["--set", "pacer.flows=16"], "packet 17: more flows"),
        ([(0, frame(0), 2**20 + 1)], [], "packet 1: a frame of 1048577 bytes"),
        ([], ["--line-rate", "900G"], "line rate 900 Gb/s is out of range"),
        ([], ["--set", "pacer.flow=4"], "did you mean 'pacer.flows'"),
    ],
)
def test_bad_input_is_named_and_keeps_earlier_output(pace, tmp_path, packets, options, complaint):
    (tmp_path / "out.pcap").write_bytes(b"earlier")
    done = pace(packets, "--rate", "1G", *options)
    assert done.status == 2 and complaint in done.stderr
    assert (tmp_path / "out.pcap").read_bytes() == b"earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"in.pcap", "out.pcap"}


def test_a_pacer_that_runs_fast_fails_the_comparison(pace, monkeypatch):
    honest = rtl.PacerDriver.set_default_rate
    monkeypatch.setattr(
        rtl.PacerDriver, "set_default_rate", lambda d, r: honest(d, 1.01 * r) / 1.01
    )
    done = pace([(0, frame(0))] * 3, "--rate", "1G", "--set", "pacer.burst=0", "--json")
    assert done.status == 1 and done.json["first_mismatch"].startswith("early: packet 1 of flow 0")


@pytest.mark.parametrize("engine", ["both", "model"])
def test_a_flow_of_small_packets_gets_its_share_beside_bulk(pace, tmp_path, engine):
    (tmp_path / "rates.csv").write_text("flow,rate\n0,20G\n")
    packets = [(0, frame(0, 64))] * 4000 + [(0, frame(1 + n % 40, 64), 4096) for n in range(4000)]
    options = ["--rate", "0", "--rates", tmp_path / "rates.csv", "--backlog", "--engine", engine]
    result = pace(packets, *options, "--json").json
    assert not result.get("mismatches")
    assert result["per_flow"][0]["achieved_bps"] == pytest.approx(100e9 / 41, rel=0.05)


@pytest.mark.parametrize("engine", ["both", "model"])
def test_the_table_gives_priorities_and_weights(pace, tmp_path, engine):
    (tmp_path / "rates.csv").write_text("flow,priority,weight\n0,,3\n2,7,\n")
    packets = [(0, frame(n % 3, 64), 1500) for n in range(1800)]
    options = ["--rate", "0", "--rates", tmp_path / "rates.csv", "--backlog", "--engine", engine]
    heavy, _, urgent = pace(packets, *options, "--json").json["per_flow"]
    assert (heavy["weight"], urgent["priority"]) == (3, 7)
    flows = [packet.data[11] for packet in read_packets(tmp_path / "out.pcap")]
    assert flows[:604].count(2) == 600
    assert flows[604:1204].count(0) == pytest.approx(450, abs=12)


def test_the_pacer_grows_to_the_capture(pace):
    packets = [(0, frame(flow)) for flow in range(1025)]
    result = pace(packets, "--rate", "1G", "--engine", "model", "--json").json
    assert (result["flows"], result["pacer_flows"]) == (1025, 2048)


def test_a_frame_too_long_for_a_descriptor_has_its_whole_gap(pace, tmp_path):
    packets = [(0, frame(0), length) for length in (65_549, 200_000, 100)]
    result = pace(packets, "--rate", "1G", "--set", "pacer.burst=0", "--json").json
    left = list(read_packets(tmp_path / "out.pcap"))
    assert (result["packets"], result["mismatches"]) == (3, 0)
    assert [(p.length, p.data) for p in left] == [(length, data) for _, data, length in packets]
    assert list(np.diff([p.time_ns for p in left])) == [8 * 65_573, 8 * 200_024]
    assert result["per_flow"][0]["achieved_bps"] == pytest.approx(1e9)


def test_no_flow_is_said_to_beat_the_line(pace):
    (flow,) = pace([(0, frame(0, 60))] * 3, "--rate", "10M", "--json").json["per_flow"]
    assert flow["achieved_bps"] == 100e9


def test_the_report_draws_each_flow(pace, tmp_path):
    packets = [(1000 * n, frame(n % 2)) for n in range(60)] + [(10**5, frame(2))]
    assert pace(packets, "--rate", "10M", "--report", tmp_path / "r.html").status == 0
    page = (tmp_path / "r.html").read_text()
    assert page.count("<img") == 4 and page.count(": gaps") >= 2 and "10 Mb/s" in page
