"""The golden models against published frames, the spec's rules and scapy's checksums."""

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6ExtHdrFragment, IPv6ExtHdrHopByHop
from scapy.layers.l2 import ARP, LLC, Dot1Q, Dot3, Ether

from lightpace.defs.int.settings import MODES, IntSettings
from lightpace.defs.int.wire import Hop
from lightpace.sim.models.int import MODELS
from lightpace.sim.models.int.stack import unpack_records
from tb.int.frames import PAYLOAD, ether, every_shape, ipv4, ipv6, udp
from tb.int.spec_frames import INT_FRAMES
from tb.lib.data import data_path

SHIM = 42  # of IPv4 and UDP
PLAIN = bytes(ipv4() / udp())
INT_TOS = 0x17 << 2
HOP = Hop(*range(2, 14))


def run(role, frame, hop=HOP, **settings):
    return MODELS[role](IntSettings(**settings)).process(bytes(frame), hop)


def marked(content):
    return bytes(ipv4(tos=INT_TOS) / UDP(sport=1234, dport=7777) / bytes.fromhex(content))


def with_fresh_checksums(frame):
    packet = Ether(frame)
    for layer in (IP, TCP, UDP):
        if layer in packet and (layer is not UDP or packet[UDP].chksum):
            del packet[layer].chksum
    return bytes(packet)


def test_our_frames_equal_those_worked_out_elsewhere():
    lines = data_path("int/frames.txt").read_text().splitlines()
    theirs = {line.split()[0]: bytes.fromhex(line.split()[1]) for line in lines if line[0] != "#"}
    shared = theirs.keys() & INT_FRAMES.keys()
    assert len(shared) == 9 and all(theirs[name] == INT_FRAMES[name] for name in shared)


@pytest.mark.parametrize(
    ("mode", "plain", "name"),
    [
        ("dscp", "tcp_plain", "npt0"),
        ("udp-port", "udp_plain", "npt1"),
        ("udp-encap", "tcp_plain", "npt2"),
    ],
)
def test_reference_frames(mode, plain, name):
    first, second = (Hop(queue_id=1, queue_depth=depth) for depth in (0x10, 0x20))
    frame = run("source", INT_FRAMES[plain], first, mode=mode, instructions=0x9000).frame
    assert run("transit", frame, second, mode=mode, node_id=2).frame == INT_FRAMES[name]
    assert run("sink", INT_FRAMES[name], mode=mode).frame == INT_FRAMES[plain]


@pytest.mark.parametrize(("name", "instructions"), [("cc", 0x8001), ("rsvbit", 0x8040)])
def test_reference_complement_and_reserved_bit(name, instructions):
    result = run("source", INT_FRAMES["udp_plain"], mode="udp-port", instructions=instructions)
    assert result.frame == INT_FRAMES[name]


@pytest.mark.parametrize(
    ("mode", "plain", "name", "domain_id"),
    [
        ("dscp", "tcp_plain", "mx0", 0),
        ("udp-port", "udp_plain", "mx", 0),
        ("udp-encap", "tcp_plain", "mx2", 0),
        ("udp-encap", "tcp_plain", "source_inserted", 0xABCD),
    ],
)
def test_reference_mx_crosses_transit_and_is_stripped(mode, plain, name, domain_id):
    frame, settings = INT_FRAMES[name], {"mode": mode, "domain_id": domain_id}
    assert run("transit", frame, **settings)[:2] == (frame, ("mx",))
    assert run("sink", frame, **settings).frame == INT_FRAMES[plain]


@pytest.mark.parametrize("name", ["npt1", "cc", "allbits", "rsvbit"])
def test_the_sink_restores_reference_frames(name):
    assert run("sink", INT_FRAMES[name], mode="udp-port").frame == INT_FRAMES["udp_plain"]


@pytest.mark.parametrize("instructions", [0xB000, 0xFF81, 0x007E])
@pytest.mark.parametrize("mode", MODES)
def test_every_shape_keeps_good_checksums_and_is_restored(mode, instructions):
    for original in every_shape():
        frame = run("source", original, mode=mode, instructions=instructions).frame
        assert (frame == original) == (mode == "udp-port" and TCP in Ether(original))
        for role in ("transit", "transit", "sink"):
            assert frame == with_fresh_checksums(frame)
            frame = run(role, frame, mode=mode).frame
        assert frame == original


def test_record_has_the_fields_in_bit_order():
    frame = run("source", PLAIN, instructions=0xFFC0).frame
    assert frame[SHIM : -len(PAYLOAD)].hex(" ", 4) == (
        "10100000 20000d07 ffc00000 00000000 00000001 00020003 00000004 05000006 "
        "00000000 00000007 00000000 00000008 00000009 0000000a 0000000b 0c00000d ffffffff"
    )
    assert unpack_records(frame[SHIM:]) == [HOP._asdict() | {"node_id": 1}]


def test_complement_leaves_the_checksum_alone():
    frame = run("transit", run("source", PLAIN, instructions=0x8001).frame).frame
    assert Ether(frame)[UDP].chksum == Ether(PLAIN)[UDP].chksum
    assert frame == with_fresh_checksums(frame)


def test_hop_count_runs_out_then_e_is_set():
    frame = run("transit", run("source", PLAIN, hops=2).frame).frame
    assert (frame[SHIM + 4], frame[SHIM + 7]) == (0x20, 0)
    after = run("transit", frame, mtu=0).frame
    assert (len(after), after[SHIM + 4], after[SHIM + 7]) == (len(frame), 0x24, 0)


@pytest.mark.parametrize(
    ("spare", "grown", "first_byte"),
    [(15, 0, 0x30), (16, 16, 0x22), (27, 16, 0x22), (28, 28, 0x20)],
)
def test_source_at_the_mtu(spare, grown, first_byte):
    frame = run("source", PLAIN, mtu=len(PLAIN) - 14 + spare).frame
    assert (len(frame) - len(PLAIN), frame[SHIM + 4 * bool(grown)]) == (grown, first_byte)


@pytest.mark.parametrize(("spare", "grown", "header"), [(11, 0, "22000307"), (12, 12, "20000306")])
def test_transit_at_the_mtu(spare, grown, header):
    given = run("source", PLAIN).frame
    frame = run("transit", given, mtu=len(given) - 14 + spare).frame
    assert (len(frame) - len(given), frame[SHIM + 4 : SHIM + 8].hex()) == (grown, header)


@pytest.mark.parametrize(("length", "outcome"), [(253, "pushed"), (254, "over_mtu")])
def test_shim_length_cannot_overflow(length, outcome):
    frame = marked(f"10{length:02x}0000 20000208 90000000 00000000" + "00" * 4 * (length - 3))
    assert run("transit", frame).counted == (outcome,)


def test_transit_sizes_its_push_by_hop_ml():
    frame = run(
        "transit", marked("10030000 20000308 80001234 80000000"), node_id=7, domain_id=0x1234
    ).frame
    assert (
        frame[SHIM:].hex(" ", 4) == "10060000 20000307 80001234 80000000 00000007 ffffffff ffffffff"
    )


@pytest.mark.parametrize(
    "content",
    [
        "20030000 20000108 80000000 00000000",  # type 2
        "14030000 20000108 80000000 00000000",  # NPT 1 under a DSCP
        "10030000 10000108 80000000 00000000",  # version 1
        "10020000 20000108 80000000 00000000",  # shorter than its header
        "10040000 20000108 80000000 00000000",  # longer than the packet
        "10030000 20000108",
    ],
)
@pytest.mark.parametrize("role", ["transit", "sink"])
def test_malformed_int_passes_unchanged(role, content):
    assert run(role, marked(content))[:2] == (marked(content), ("malformed",))


def test_sink_reads_then_drops_a_packet_with_d():
    result = run("sink", marked("10040000 28000107 80000000 00000000 00000009"))
    assert result.frame is None
    assert unpack_records(result.records) == [{"node_id": 9}]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("checksum", [0, 0x1234])
def test_absent_stays_absent_and_bad_stays_bad(mode, checksum):
    original = bytes(ipv6() / udp(chksum=checksum))
    frame = run("transit", run("source", original, mode=mode).frame, mode=mode).frame
    assert (Ether(frame)[UDP].chksum == 0) == (checksum == 0)
    assert (frame == with_fresh_checksums(frame)) == (checksum == 0)
    assert run("sink", frame, mode=mode).frame == original


def test_a_udp_checksum_that_comes_to_zero_is_sent_as_ones():
    checksum = Ether(run("source", PLAIN, node_id=0).frame)[UDP].chksum
    assert Ether(run("source", PLAIN, node_id=checksum).frame)[UDP].chksum == 0xFFFF


def test_padding_stays_behind_the_packet():
    frame = run("source", bytes(ipv4() / TCP()) + b"padpad").frame
    assert Ether(frame)[IP].len == 40 + 28
    assert frame.endswith(b"padpad") and frame == with_fresh_checksums(frame)


@pytest.mark.parametrize("mode", MODES)
def test_roce_icrc_is_valid_after_the_sink(mode):
    original = ipv4() / UDP(sport=49152, dport=4791) / BTH(opcode=4, dqpn=7) / bytes(20)
    restored = Ether(run("sink", run("source", original, mode=mode).frame, mode=mode).frame)
    icrc, restored[BTH].icrc = restored[BTH].icrc, None
    assert Ether(bytes(restored))[BTH].icrc == icrc


@pytest.mark.parametrize(
    "frame",
    [
        ether() / ARP(hwsrc="02:00:00:00:00:01", psrc="10.0.0.1"),
        Ether(bytes(ether())[:12] + b"\x88\xf7" + bytes(44)),
        ipv4() / udp(dport=319),
        ipv4() / ICMP(),
        Dot3(src="02:00:00:00:00:01") / LLC() / PAYLOAD,
        ipv4(flags="MF") / udp(),
        ipv4(frag=1) / udp(),
        ipv6() / IPv6ExtHdrFragment() / udp(),
        ipv6() / IPv6ExtHdrHopByHop() / udp(),
        ether() / Dot1Q() / Dot1Q() / Dot1Q() / ipv4().payload / udp(),
        ipv4() / udp(len=9),
        ipv4() / TCP(dataofs=4),
        ipv4(len=39) / TCP(),
        bytes(ipv4(tos=INT_TOS) / TCP())[:-1],
    ],
)
@pytest.mark.parametrize("role", MODELS)
def test_other_traffic_passes_unchanged(role, frame):
    assert run(role, frame)[:2] == (bytes(frame), ("other",))


def test_a_frame_short_of_its_ip_length_is_treated_as_whole():
    result = run("source", PLAIN[:SHIM])
    assert result.counted == ("pushed", "short")
    assert result.frame == run("source", PLAIN).frame[: -len(PAYLOAD)]


@pytest.mark.parametrize("inside", [udp(), ICMP()])
def test_a_foreign_dscp_is_replaced_unless_the_packet_gets_int(inside):
    result = run("source", ipv4(tos=INT_TOS | 1) / inside, watch="tcp", foreign_dscp=8)
    assert (result.frame, result.counted[-1]) == (bytes(ipv4(tos=8 << 2 | 1) / inside), "foreign")


@pytest.mark.parametrize("mode", MODES)
def test_a_foreign_lookalike_survives_the_domain(mode):
    original = run("source", PLAIN, mode=mode).frame
    watch = "" if mode == "dscp" else "tcp"
    frame = run("source", original, mode=mode, watch=watch).frame
    assert run("sink", frame, mode=mode).frame == original


def test_sampling_counts_watched_packets_only():
    source = MODELS["source"](
        IntSettings(watch="udp dst 10.0.0.0/30 dport 7000-7777", sample_every=3)
    )
    frames = [PLAIN, bytes(ipv4() / udp(dport=7778)), bytes(ipv6() / udp())] * 7
    chosen = [at for at, frame in enumerate(frames) if source.process(frame, HOP).frame != frame]
    assert chosen == [0, 9, 18]


def test_report_layout():
    frame = run("source", PLAIN).frame
    report = run("sink", frame, node_id=9, hardware_id=1).report
    assert report == with_fresh_checksums(report)
    assert Ether(report)[UDP].len == len(report) - 34
    assert report[42:74].hex(" ", 4) == (
        "20400000 00000009 13170320 48000000 00000000 00020003 00000000 00000007"
    )
    assert report[74:] == frame[: SHIM + 28 + 2]
