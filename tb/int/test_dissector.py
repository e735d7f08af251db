"""The Wireshark dissector, through tshark."""

from dataclasses import replace
from random import Random

import pytest

from lightpace.defs.int.settings import MODES, IntSettings
from lightpace.defs.int.wire import Hop
from lightpace.sim.models.int import Sink, Source, Transit
from lightpace.sim.rigs.int.traffic import random_frame
from tb.int.frames import after_three_hops, every_shape
from tb.int.spec_frames import INT_FRAMES, datagram, report_3, report_4
from tb.lib.captures import tshark, write_capture
from tb.lib.command import lightpace

FIRST, SECOND = Hop(*range(10, 22)), Hop(*range(30, 42))


@pytest.fixture
def dissect(tmp_path):
    assert lightpace("wireshark", "-o", tmp_path).status == 0

    def run(frames, fields, *options, snap_length=None):
        capture = write_capture(tmp_path / "in.pcap", frames, snap_length)
        script = f"-Xlua_script:{tmp_path / 'lightpace_int.lua'}"
        rows = tshark(capture, [*fields, "_ws.lua.error"], script, *options)
        assert not any(row.pop("_ws.lua.error") for row in rows)
        return rows

    return run


def two_hops(settings):
    source, transit = Source(settings), Transit(replace(settings, node_id=2))
    frames = (source.process(frame, FIRST) for frame in every_shape())
    return [transit.process(r.frame, SECOND).frame for r in frames if r.counted == ("pushed",)]


@pytest.mark.parametrize("mode", MODES)
def test_every_field_of_every_shape(dissect, mode):
    wanted = {
        f"int.{name}": f"{b},{a}" for name, a, b in zip(Hop._fields, FIRST, SECOND, strict=True)
    }
    wanted |= {"int.node_id": "2,1", "int.hops_left": "6", "int.hop_words": "14"}
    wanted |= {"int.npt": str(MODES[mode].value), "int.reserved": "ffffffff,ffffffff"}
    frames = two_hops(IntSettings(mode=mode, instructions=0xFFC1))
    assert dissect(frames, list(wanted)) == [wanted] * len(frames)


def test_an_encapsulated_tcp_header_is_dissected_and_its_checksum_good(dissect):
    frame = two_hops(IntSettings(mode="udp-encap"))[2]
    wanted = {"int.original_protocol": "6", "tcp.dstport": "7777", "tcp.checksum.status": "1"}
    assert dissect([frame], list(wanted)) == [wanted]


def test_preferences_move_the_marks(dissect):
    frames = [
        two_hops(IntSettings(dscp=9))[0],
        two_hops(IntSettings(mode="udp-port", udp_port=99))[0],
    ]
    assert dissect(frames, ["int.node_id"]) == [{"int.node_id": ""}] * 2
    moved = dissect(frames, ["int.node_id"], "-oint.dscp:9", "-oint.udp_port:99")
    assert moved == [{"int.node_id": "2,1"}] * 2


@pytest.mark.parametrize("mode", MODES)
def test_reports(dissect, mode):
    sink = Sink(IntSettings(mode=mode, node_id=3))
    reports = [sink.process(frame, FIRST).report for frame in two_hops(IntSettings(mode=mode))]
    wanted = {"int_report.node_id": "3", "int.node_id": "2,1", "int.ingress_time": "15"}
    wanted |= {"ip.checksum.status": "1"}
    rows = dissect(reports, [*wanted, "int_report.sequence"])
    assert rows == [wanted | {"int_report.sequence": str(n)} for n in range(len(reports))]


def test_reference_frames(dissect):
    fields = ["int.type", "int.node_id", "int.complement"]
    rows = dict(zip(INT_FRAMES, dissect(INT_FRAMES.values(), fields), strict=True))
    assert {name: tuple(row.values()) for name, row in rows.items() if row["int.type"]} == {
        **dict.fromkeys(["npt0", "npt1", "npt2"], ("1", "2,1", "")),
        "cc": ("1", "1", "0x00003639"),
        "allbits": ("1", "1", "0x0000000d"),
        "rsvbit": ("1", "1", ""),
        "source_only": ("1", "3,2,1,2786784945,1685913600", ""),
        **dict.fromkeys(["mx", "mx0", "mx2", "source_inserted"], ("3", "", "")),
    }


def test_the_specs_reports_and_a_packet_in_a_tlv(dissect):
    tlvs = bytes.fromhex("01160020 00010000 55555555 10130000") + INT_FRAMES["npt1"][:76]
    rows = dissect([datagram(report_3(), tlvs, report_4())], ["int.node_id"])
    assert rows == [{"int.node_id": "2,1,2,1,3,2,1"}]


@pytest.mark.parametrize("mode", ["dscp", "udp-encap"])
def test_damaged_frames_raise_no_lua_error(dissect, mode):
    rng, settings = Random(1), IntSettings(mode=mode)
    frames = [random_frame(rng, settings, 0.9) for _ in range(2000)]
    report = Sink(settings).process(two_hops(settings)[0], FIRST).report
    frames += [report[:size] for size in range(42, len(report))]
    frames += [report[:at] + b"\xfe" + report[at + 1 :] for at in range(42, len(report))]
    assert any(row["int.malformed"] for row in dissect(frames, ["int.malformed"]))


def test_source_only_data_and_a_cut_stack(dissect):
    (foreign, end), (ours, _) = after_three_hops(domain=True), after_three_hops()
    rows = dissect([foreign, ours], ["int.node_id"], "-oint.source_only:12")
    assert [row["int.node_id"] for row in rows] == ["3,2", "3,2,1"]
    assert dissect([ours], ["int.node_id"], snap_length=end - 1) == [{"int.node_id": "3,2"}]
