"""``int decode`` reads telemetry wherever a frame carries it, or counts it and says why not."""

import pytest
from scapy.layers.inet import IP, TCP, UDP, fragment
from scapy.layers.inet6 import IPv6ExtHdrDestOpt, IPv6ExtHdrFragment
from scapy.layers.l2 import GRE, Dot1Q
from scapy.layers.vxlan import VXLAN

from lightpace.defs.int.settings import IntSettings
from lightpace.sim.models.int.rows import RowReader
from tb.int import spec_frames as spec
from tb.int.frames import ether, ipv4, ipv6
from tb.int.spec_frames import INT_FRAMES, INT_TOS, datagram, traced

_h = bytes.fromhex
HOPS = _h("20000206 90000000 00000000  00000002 01000020  00000001 01000010")
STACK, PROBE_MARKER = _h("10070000") + HOPS, _h("aaaaaaaa bbbbbbbb")
FRAME = INT_FRAMES["npt0"]
PACKET = FRAME[14:]
TRACE = traced("0100 31120000 007b0800 80000000 3f000002 3f000001")
UDP_80 = UDP(sport=1234, dport=80)


def read(frame):
    reader = RowReader(IntSettings(), 0)
    rows = [row for rows in reader.journeys(bytes(frame)) for row in rows]
    return rows, list(reader.unread.elements())


def in_gre(shim="18070800", **fields):
    """INT 6.8. No protocol type was ever assigned."""
    return ipv4() / GRE(proto=0x88B5, **fields) / (_h(shim) + HOPS + INT_FRAMES["tcp_plain"][14:])


def nested(times):
    packet = IP(PACKET)
    for _ in range(times):
        packet = IP(src="10.1.0.1", dst="10.1.0.2") / packet
    return ether() / packet


READ = {
    "gre": in_gre(),
    "gre with options": in_gre(chksum_present=1, key_present=1, seqnum_present=1),
    "probe marker": ipv4() / UDP_80 / (PROBE_MARKER + STACK),
    "probe marker and dscp": ipv6(tc=INT_TOS) / TCP() / (PROBE_MARKER + STACK),
    "extension header": ipv6(tc=INT_TOS) / IPv6ExtHdrDestOpt() / UDP_80 / STACK,
    "first fragment": fragment(ipv4(tos=INT_TOS) / UDP_80 / (STACK + bytes(99)), 64)[0],
    "first ipv6 fragment": ipv6(tc=INT_TOS) / IPv6ExtHdrFragment(m=1) / TCP() / STACK,
    "offloaded segment": ipv4(tos=INT_TOS, len=0) / TCP() / STACK,
    "three tags": ether() / Dot1Q() / Dot1Q() / Dot1Q() / IP(PACKET),
    "mpls": FRAME[:12] + _h("8847 00010040 00020140") + PACKET,
    "ip in ip": nested(2),
    "ipv6 in ip": bytes(ipv4(proto=41) / TRACE[14:]),
    "in gre": ipv4() / GRE(proto=0x0800, key_present=1) / PACKET,
    "in gre with ethernet": ipv4() / GRE(proto=0x6558) / FRAME,
    "erspan 1": ipv4() / GRE(proto=0x88BE) / FRAME,
    "erspan 2": ipv4() / GRE(proto=0x88BE, seqnum_present=1) / (_h("10000001 00000000") + FRAME),
    "erspan 3": ipv4() / GRE(proto=0x22EB) / (_h("20000001 00000000 00000001") + bytes(8) + FRAME),
    "in vxlan": ipv6() / UDP(dport=4789) / VXLAN(flags=8) / FRAME,
    "in gpe": ipv4() / UDP(dport=4790) / (_h("0c000001 00000700") + PACKET),
    "in geneve": ipv4() / UDP(dport=6081) / (_h("01006558 00000700 01020000") + TRACE),
    "destination options": TRACE[:20] + b"\x3c" + TRACE[21:],
}


@pytest.mark.parametrize("name", READ)
def test_both_hops_are_read(name):
    rows, unread = read(READ[name])
    assert ([row["node_id"] for row in rows], unread) == ([1, 2], [])


@pytest.mark.parametrize("name", READ)
def test_no_cut_or_changed_byte_raises(name):
    frame = bytes(READ[name])
    for at in range(len(frame)):
        for damaged in (frame[:at], *(frame[:at] + b + frame[at + 1 :] for b in (b"\0", b"\xff"))):
            assert all("source" in row for row in read(damaged)[0])


@pytest.mark.parametrize(("name", "hop"), [("gre", 3), ("in vxlan", None)])
def test_a_reporter_is_a_hop_of_the_outermost_packet_alone(name, hop):
    rows, unread = read(datagram(_h("13ff0120 20000000 00000000 0000012c") + bytes(READ[name])))
    assert [(row["hop"], row["node_id"]) for row in rows] == [(1, 1), (2, 2), (hop, 3)]
    assert not unread


def test_a_mirrored_report_is_read():
    rows, unread = read(ipv4() / GRE(proto=0x88BE) / datagram(spec.report_3()))
    assert ([row["node_id"] for row in rows], unread) == ([1, 2, 3], [])


def test_a_trace_and_a_stack_in_one_packet_are_both_read():
    rows, unread = read(ipv6(tc=INT_TOS, nh=0) / (TRACE[54:78] + bytes(UDP_80 / STACK)))
    assert ([row.get("namespace") for row in rows], unread) == ([123, 123, None, None], [])


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (ipv4(tos=0x80) / TCP() / STACK, "int.dscp=0x20"),
        (ipv4() / UDP(dport=555) / (_h("14070050") + HOPS), "int.udp_port=555"),
        (ipv4() / UDP_80 / (PROBE_MARKER + STACK[:10] + _h("5453 8000") + STACK[14:]), "probe"),
        (bytes(in_gre())[:50], "no sound INT header"),
        (traced("0100 110a0004 00000000 80000000"), "no pre-allocated trace"),
        (nested(20), "tunnels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_telemetry_that_is_not_read_is_counted(frame, reason):
    rows, unread = read(frame)
    assert not rows and len(unread) == 1 and reason in unread[0]


@pytest.mark.parametrize(
    "frame",
    [
        ipv4() / GRE(proto=0x0800) / INT_FRAMES["tcp_plain"][14:],
        ipv4() / GRE(proto=0x6558) / (STACK[:12] + INT_FRAMES["tcp_plain"][12:]),
        ipv4() / UDP(dport=4789) / VXLAN(flags=8) / INT_FRAMES["udp_plain"],
        fragment(ipv4(tos=INT_TOS) / UDP_80 / (bytes(64) + STACK), 64)[1],
    ],
    ids=["gre", "a mac address like a shim", "vxlan", "later fragment"],
)
def test_other_traffic_is_neither_read_nor_counted(frame):
    assert read(frame) == ([], [])
