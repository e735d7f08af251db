"""IOAM in the models, the Verilog and the commands. ``test_linux`` has the kernel as peer."""

from dataclasses import replace

import pytest

from lightpace.defs.config import Config
from lightpace.defs.errors import InputError
from lightpace.defs.int.settings import IntSettings
from lightpace.defs.int.wire import Hop
from lightpace.defs.nic.parts import parts_of
from lightpace.defs.nic.settings import NicSettings
from lightpace.files.captures import read_packets
from lightpace.sim.bench.int.checks import Pair, with_int
from lightpace.sim.models.int import MODELS
from lightpace.sim.rigs.int.engines import RtlRole
from lightpace.sim.runs.ctl import open_card
from tb.int.frames import every_shape
from tb.int.spec_frames import INT_FRAMES, traced
from tb.int.test_commands import chain
from tb.lib.captures import write_capture
from tb.lib.command import lightpace

HOP = Hop(3, 4, *range(4, 14))
PLAIN = traced("")
ROUTER_ALERT = "05020000"


def run(role, frame, hop=HOP, **settings):
    given = {"ioam": True, "ioam_namespace": 123, "ioam_trace_type": 0xC00000} | settings
    return MODELS[role](IntSettings(**given)).process(frame, hop)


def two_slots(sizes, second="00000000 00000000"):
    return f"0100 311a0000 007b{sizes} c0000000 {second} 3f000001 00010002"


def test_two_hops_fill_a_trace_and_a_third_sets_overflow():
    frame = run("source", PLAIN, Hop(1, 2), hops=2).frame
    assert frame == traced(two_slots("1002"))
    frame = run("transit", frame, node_id=2).frame
    assert frame == traced(two_slots("1000", "3f000002 00030004"))
    full = traced(two_slots("1400", "3f000002 00030004"))
    assert run("transit", frame)[:2] == run("transit", full)[:2] == (full, ("exhausted",))
    result = run("sink", full)
    assert (result.frame, result.records) == (PLAIN, full[54:86])


def test_a_record_has_the_fields_in_bit_order_and_ones_for_the_rest():
    hop = HOP._replace(ingress_time=0xA_0000000B, buffer_depth=0xFFFFFF)
    frame = traced("0100 31520000 00008012 fff80200" + "00" * 72)
    assert run("transit", frame, hop, node_id=9).frame[62:142].hex(" ", 4) == (
        "00008001 fff80200 00000000 3f000009 00030004 0000000a 0000000b 00000004 ffffffff 00000006 "
        "ffffffff 3f000000 00000009 00000009 0000000a ffffffff ffffffff ffffffff ffffffff 00ffffff"
    )


@pytest.mark.parametrize(("spare", "outcome"), [(31, "no_room"), (32, "pushed")])
def test_the_source_keeps_to_the_mtu(spare, outcome):
    assert run("source", PLAIN, hops=2, mtu=len(PLAIN) - 14 + spare).counted == (outcome,)


@pytest.mark.parametrize(
    ("options", "transit", "sink"),
    [
        ("0100 310e0000 007b0801 80000000 00000000 01020000", "pushed", "stripped"),
        ("0000 310e0000 00000801 80000000 00000000 01020000", "pushed", "stripped"),
        ("0100 310e0000 007b0801 80000000 00000000" + ROUTER_ALERT, "pushed", "erased"),
        (ROUTER_ALERT + "0100 310e0000 007b0801 80000000 00000000", "other", "erased"),
        ("0100 310e0000 007c0801 80000000 00000000 01020000", "other", "other"),  # namespace
        ("0100 310e0001 007b0801 80000000 00000000 01020000", "other", "erased"),  # incremental
        ("0100 310e0002 007b0801 80000000 00000000 01020000", "other", "other"),  # proof of transit
        ("0100 310e0000 007b0802 80000000 00000000 01020000", "malformed", "erased"),
        ("0100 310e0000 007b0801 c0000000 00000000 01020000", "malformed", "erased"),
        ("0100 31160000 007b0801 80000000 00000000 01020000", "malformed", "erased"),
    ],
)
def test_other_makers_headers(options, transit, sink):
    frame = traced(options)
    for role, outcome in {"transit": transit, "sink": sink}.items():
        result = run(role, frame)
        assert result.counted[0] == outcome
        if outcome != "erased":
            assert (result.frame == frame) == (outcome in ("other", "malformed"))
        assert not Pair(role, IntSettings(ioam=True, ioam_namespace=123)).compare([frame])
    assert (result.frame == PLAIN) == (sink == "stripped")


def trace_of(records, namespace="007b", kind="00"):
    return f"31{10 + len(records) // 2:02x}00{kind} {namespace}0800 80000000 {records}"


LOOKALIKE = "310e0000 00000000 ffffffff ffffffff".replace(" ", "")
"""As records: hop limit 49, node 0x0e0000, and an empty queue."""
FILLER = "1efe" + "ab" * 254
KEPT_HEADERS = {
    "behind a router alert": f"{ROUTER_ALERT} 0100 {{2}} 01020000",
    "before a router alert": f"0100 {{1}} {ROUTER_ALERT}",
    "before four Pad1": "0100 {1} 00000000",
    "behind an option of two bytes": "1e00 {2}",
    "two, with a router alert between": f"0100 {{3}} {ROUTER_ALERT} {{61}} 01020000",
    "behind a foreign one": f"0100 {trace_of(LOOKALIKE, '007c')} {{1}}",
    "at the end of the longest header": f"0100 {FILLER * 7} {{60}}",
}


@pytest.mark.parametrize("options", KEPT_HEADERS.values(), ids=KEPT_HEADERS)
@pytest.mark.parametrize(("namespace", "kind"), [("007b", "00"), ("0000", "01")])
def test_no_record_leaves_the_sink_in_a_header_that_stays(options, namespace, kind):
    def frame_with(record):
        traces = [trace_of(record * words, namespace, kind) for words in range(62)]
        return traced(options.format(*traces)) + bytes.fromhex(LOOKALIKE) * 150

    frame, settings = frame_with("3f5ec2e7"), IntSettings(ioam=True, ioam_namespace=123)
    assert run("sink", frame)[:2] == (frame_with("00000000"), ("erased",))
    tagged = [frame[:12] + bytes.fromhex("81000005") * tags + frame[12:] for tags in range(3)]
    cut = [frame[:size] for size in range(50, 130)]
    assert not Pair("sink", settings).compare([*tagged, *cut, PLAIN, *tagged], (0.7, 0.7))


@pytest.mark.parametrize("role", MODELS)
def test_frames_cut_at_every_byte(role):
    settings = IntSettings(ioam=True, ioam_trace_type=0xFFF000, hops=4)
    frames = every_shape()[6::9] if role == "source" else with_int(every_shape()[6::9], settings)
    cut = [frame[:size] for frame in frames for size in range(1, len(frame) + 1)]
    assert not Pair(role, settings).compare(cut)


def test_the_driver_switches_ioam_off_and_refuses_it_to_a_core_without():
    source = RtlRole("source", IntSettings(ioam=True))
    source.driver.configure(IntSettings())
    assert source.run([PLAIN], [Hop()]).frames == with_int([PLAIN], IntSettings())
    with pytest.raises(InputError, match="generated without IOAM"):
        RtlRole("source", IntSettings()).driver.configure(IntSettings(ioam=True))


def test_a_nic_can_share_a_settings_file_with_ioam_cores():
    assert not parts_of(NicSettings(), Config({"int": {"ioam": True}})).int.ioam


def test_the_commands_give_ipv6_a_trace_and_ipv4_int(tmp_path):
    capture = write_capture(tmp_path / "in.pcap", [PLAIN, INT_FRAMES["tcp_plain"]] * 2)
    settings = "int.ioam=true", "int.ioam_trace_type=0xBA0000", "int.instructions=0xB800"
    paths = chain(tmp_path, capture, *settings, "int_hop.queue_depth=77")
    assert list(read_packets(paths[-1])) == list(read_packets(capture))
    for path, hops in ((paths[3], 3), (tmp_path / "reports.pcap", 4)):
        result = lightpace("int", "decode", path, "--json").json
        assert (result["ioam_packets"], result["int_packets"], result["unreadable"]) == (2, 2, 0)
        assert [row["node_id"] for row in result["records"]] == [*range(1, hops + 1)] * 4
    rows = [row for row in result["records"] if row["hop"] == 3]
    assert (rows[2]["seconds"], rows[2]["fraction"], rows[2]["queue_depth"]) == (17 * 10**8, 2, 77)
    assert rows[3]["ingress_time"] == rows[3]["time_ns"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"ioam_trace_type": 0x800002}, "only the bits of 0xFFF000"),
        ({"hops": 21}, "at most 20"),
        ({"node_id": 1 << 24}, "24 bits"),
    ],
)
def test_what_a_trace_cannot_hold_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        IntSettings(ioam=True, **settings)


@pytest.mark.parametrize(
    ("before", "given", "after"),
    [(1, {}, 1), (0, {}, 0), (1, {"ioam": False}, 0), (0, {"ioam": True}, 1)],
)
def test_ctl_int_switches_ioam_only_when_told(before, given, after):
    with open_card(Config({"int": {"ioam": True}}), None, "int-transit", 0) as card:
        card.write(None, [f"ioam.enable={before}"])
        replace(card, config=Config({"int": given})).configure_int(None, True, False)
        assert card.read(None, ["ioam.enable"]) == {"ioam.enable": after}


@pytest.mark.parametrize(
    ("role", "is_on", "message"),
    [
        ("transit", "false", "3 of 4 packets have IOAM that passes unchanged: int.ioam is off"),
        ("sink", "false", "3 of 4 packets have IOAM that passes unchanged: int.ioam is off"),
        ("transit", "true", "2 of 4 packets have IOAM that passes unchanged: it is not"),
        ("sink", "true", "1 of 4 packets have IOAM that passes unchanged: it is not"),
        ("sink", "true", "1 of 4 packets had their trace's records erased"),
    ],
)
def test_the_commands_say_when_they_pass_a_trace_by(tmp_path, role, is_on, message):
    ours, foreign = (f"0100 31120000 {space}0802 80000000 {'00' * 8}" for space in ("0000", "007b"))
    frames = [PLAIN, traced(ours), traced(foreign), traced(f"{ROUTER_ALERT} {ours} 01020000")]
    capture = write_capture(tmp_path / "in.pcap", frames)
    options = "-o", tmp_path / "out.pcap", "--engine=model", f"--set=int.ioam={is_on}"
    assert message in lightpace("int", role, capture, *options).stderr
