"""Writes ``examples/sample.pcap.gz``: four flows, each sending one burst at 100G."""

import gzip
import io

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether

from lightpace.defs.ethernet import wire_bytes
from lightpace.files.captures import PcapWriter
from tb.lib.data import EXAMPLES

PATH = EXAMPLES / "sample.pcap.gz"

_ETHER = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
# Headers, and the payload bytes of each frame.
_FLOWS = [
    (_ETHER / IP(src="192.0.2.1", dst="192.0.2.2") / UDP(sport=40000, dport=9000), 700),
    (_ETHER / IP(src="192.0.2.1", dst="192.0.2.3") / TCP(sport=80, dport=40001, flags="A"), 1460),
    (
        _ETHER / Dot1Q(vlan=7) / IP(src="10.0.0.1", dst="10.0.0.2") / UDP(sport=49152, dport=4791),
        1024,
    ),
    (
        _ETHER
        / IPv6(src="2001:db8::1", dst="2001:db8::2")
        / TCP(sport=40002, dport=9001, flags="A"),
        500,
    ),
]
_BURST_FRAMES = 120
_FIRST_NS = 1_767_225_600 * 10**9
_BURST_PERIOD_NS = 50_000


def capture():
    file = io.BytesIO()
    writer = PcapWriter(file)
    for number, (headers, payload_bytes) in enumerate(_FLOWS):
        time_ns = _FIRST_NS + number * _BURST_PERIOD_NS
        for index in range(_BURST_FRAMES):
            packet = headers / bytes(payload_bytes)
            if TCP in packet:
                packet[TCP].seq = index * payload_bytes
            writer.write(time_ns, bytes(packet))
            time_ns += wire_bytes(len(packet)) * 8 // 100
    return file.getvalue()


if __name__ == "__main__":
    PATH.write_bytes(gzip.compress(capture(), mtime=0))
