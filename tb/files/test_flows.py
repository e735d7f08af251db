import shutil
import subprocess
from contextlib import suppress
from ipaddress import ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_Router_Alert, fragment
from scapy.layers.inet6 import (
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
    fragment6,
)
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether

from lightpace.defs.errors import InputError
from lightpace.files.captures import PcapWriter, read_packets
from lightpace.files.captures.flows import REMEMBERED_DATAGRAMS, FlowClassifier, FlowNumbers
from lightpace.files.captures.packet import Batch, Packet
from tb.lib.data import data_path

MACS = {"src": "02:00:00:00:00:01", "dst": "02:00:00:00:00:02"}
ETHER = Ether(**MACS)
V4, V6 = {"src": "10.0.0.1", "dst": "10.0.0.2"}, {"src": "fd00::1", "dst": "fd00::2"}
PORTS = {"sport": 80, "dport": 5000}
TCP4, UDP6 = "tcp 10.0.0.1:80 > 10.0.0.2:5000", "udp [fd00::1]:80 > [fd00::2]:5000"
BETWEEN_MACS = "02:00:00:00:00:01 > 02:00:00:00:00:02"
EXTENSIONS = IPv6ExtHdrHopByHop() / IPv6ExtHdrRouting(addresses=["fd00::3"]) / IPv6ExtHdrDestOpt()
AUTHENTICATION = bytes([17, 4]) + bytes(22)
CASES = [
    (ETHER / IP(**V4) / TCP(**PORTS), TCP4),
    (ETHER / Dot1Q() / IP(**V4, options=[IPOption_Router_Alert()]) / TCP(**PORTS), TCP4),
    (ETHER / Dot1AD() / Dot1Q() / IP(**V4, len=0) / TCP(**PORTS), TCP4),
    (ETHER / Dot1Q() / Dot1Q() / Dot1Q() / IP(**V4), f"0x8100 {BETWEEN_MACS}"),
    (ETHER / IP(**V4) / ICMP(), "icmp 10.0.0.1 > 10.0.0.2"),
    (ETHER / IP(**V4, proto=253), "ip-253 10.0.0.1 > 10.0.0.2"),
    (ETHER / IP(**V4, proto=6) / b"\0\1", "tcp 10.0.0.1 > 10.0.0.2"),
    (ETHER / IP(**V4, ihl=4), f"0x0800 {BETWEEN_MACS}"),
    (ETHER / IPv6(**V6) / UDP(**PORTS), UDP6),
    (ETHER / IPv6(**V6) / EXTENSIONS / UDP(**PORTS), UDP6),
    (ETHER / IPv6(**V6, nh=51) / (AUTHENTICATION + bytes(UDP(**PORTS, chksum=0))), UDP6),
    (Ether(**MACS, type=0x0806), f"arp {BETWEEN_MACS}"),
    (Ether(**MACS, type=46), f"llc {BETWEEN_MACS}"),
]


def names(frames):
    classifier = FlowClassifier()
    return [classifier.key(bytes(frame)).name for frame in frames]


@pytest.mark.parametrize(("frame", "name"), CASES, ids=[name for _, name in CASES])
def test_names(frame, name):
    assert names([frame]) == [name]


@pytest.mark.parametrize("batch_frames", [37, 10_000])
def test_batches_are_numbered_as_single_frames_are(batch_frames):
    frames = []
    for whole in (bytes(frame) + bytes(8) for frame, _ in CASES):
        for at in range(min(len(whole), 64)):
            for flip in (0x01, 0x20):
                frames.append(whole[:at] + bytes([whole[at] ^ flip]) + whole[at + 1 :])
            frames += [whole[:at], whole[at:]]  # a cut frame has its rest right behind it
    for identity in (7, 8):  # only a first fragment that was really classified gives its ports
        frames += map(bytes, fragment(ETHER / IP(**V4, id=identity) / TCP() / bytes(64), 32))
    key, flows, numbers, found = FlowClassifier().key, {}, FlowNumbers(), []
    for first in range(0, len(frames), batch_frames):
        batch = Batch.of([Packet(0, frame, 0) for frame in frames[first : first + batch_frames]])
        found += numbers.of(batch).tolist()
    assert found == [flows.setdefault(key(frame), len(flows)) for frame in frames]
    assert numbers.flows == flows


def test_fragments_follow_their_first_and_no_other():
    ours = fragment(ETHER / IP(**V4, id=1) / TCP(**PORTS) / bytes(100), 48)
    other = fragment(ETHER / IP(**V4, id=2) / TCP(sport=1, dport=2) / bytes(100), 48)
    assert names([ours[1], ours[0], other[0], ours[2], ours[1]]) == [
        *("tcp 10.0.0.1 > 10.0.0.2", TCP4, "tcp 10.0.0.1:1 > 10.0.0.2:2", TCP4, TCP4)
    ]


def test_ipv6_fragments_follow_their_first():
    whole = IPv6(**V6) / IPv6ExtHdrFragment(id=7) / UDP(**PORTS) / bytes(300)
    first, second, third = (ETHER / piece for piece in fragment6(whole, 160))
    assert names([third, first, second]) == ["udp fd00::1 > fd00::2", UDP6, UDP6]


def test_the_memory_of_fragments_is_bounded():
    first, later = map(bytes, fragment(ETHER / IP(**V4, id=0) / TCP(**PORTS) / bytes(40), 48))
    firsts = [first[:18] + n.to_bytes(2) + first[20:] for n in range(REMEMBERED_DATAGRAMS + 1)]
    assert names([*firsts[:-1], later, firsts[-1], later])[-3:] == [
        *(TCP4, TCP4, "tcp 10.0.0.1 > 10.0.0.2")
    ]


@settings(max_examples=300)
@given(st.sampled_from([bytes(frame) for frame, _ in CASES]), st.integers(0, 110), st.binary())
def test_any_bytes_get_a_key(frame, cut, tail):
    assert " > " in names([frame[:cut] + tail])[0]


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
def test_tshark_agrees_on_every_real_capture(tmp_path):
    frames = []
    for path in sorted(data_path("captures").glob("*.pcap*")):
        with suppress(InputError):  # two samples are not Ethernet
            frames += [packet.data for packet in read_packets(path)]
    with (joined := tmp_path / "all.pcap").open("wb") as file:
        writer = PcapWriter(file)
        for frame in frames:
            writer.write(0, frame)
    fields = [f"{layer}.{end}" for layer in ("eth", "ip", "ipv6") for end in ("src", "dst")]
    fields += [f"{layer}.{end}port" for layer in ("tcp", "udp") for end in ("src", "dst")]
    fields.append("ip.cur_rt")  # the header's destination, where a source route hides it
    command = ["tshark", "-nr", joined, "-T", "fields", "-E", "occurrence=f"]
    command += ["-o", "ip.defragment:false", "-o", "ipv6.defragment:false"]
    command += [f"--disable-protocol={name}" for name in ("pppoes", "icmp", "icmpv6")]
    lines = subprocess.check_output(command + [f"-e{field}" for field in fields], text=True)

    classifier, with_ports = FlowClassifier(), 0
    for frame, line in zip(frames, lines.splitlines(), strict=True):
        key = classifier.key(frame)
        *cells, next_hop = line.split("\t")
        cells[3] = next_hop or cells[3]
        if addresses := [cell for cell in cells[2:6] if cell]:
            assert [key.src, key.dst] == [ip_address(cell).packed for cell in addresses[:2]]
        else:
            assert [key.src.hex(":"), key.dst.hex(":")] == cells[:2]
        if ports := [int(cell) for cell in cells[6:] if cell]:
            assert [key.src_port, key.dst_port] == ports
            with_ports += 1
    assert with_ports > 20
