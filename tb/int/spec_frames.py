"""The examples of INT v2.1, Telemetry Report v2.0 and RFC 9197, as whole frames.

The specs fix the telemetry's bytes; addresses, IDs and queue values are our choice. Scapy makes
the other headers and every checksum, so nothing here comes from our own packet code.
"""

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.layers.vxlan import VXLAN

from tb.int.frames import PAYLOAD, ether, ipv4, ipv6

INT_PORT, INT_TOS, COLLECTOR_PORT = 5000, 0x17 << 2, 32766
_h = bytes.fromhex

# Node ID and queue occupancy from two hops, with six hops left (INT 6.1, 6.3 and 6.5).
_TWO_HOPS = "20000206 90000000 00000000  00000002 01000020  00000001 01000010"
_MX = "20000000 90000000 00000000"


def _tcp():
    return TCP(sport=1234, dport=80, seq=1, flags="PA")


def _over_udp(content, dport=INT_PORT):
    return bytes(ipv4(flags="DF") / UDP(sport=1234, dport=dport) / (_h(content) + PAYLOAD))


def _over_tcp(content, tos=INT_TOS):
    return bytes(ipv4(flags="DF", tos=tos) / _tcp() / (_h(content) + PAYLOAD))


def _encapsulated(content):
    udp = UDP(sport=1234, dport=INT_PORT, chksum=0)
    return bytes(ipv4(flags="DF", tos=0x28) / udp / (_h(content) + _over_tcp("")[34:]))


def _with_complement():
    """The complement leaves the UDP checksum as it was without INT."""
    content = "14051e61 20000207 80010000 00000000  00000001 0000"
    before, after = (
        Ether(f)[UDP].chksum for f in (_over_udp("", 7777), _over_udp(content + "0000"))
    )
    return _over_udp(f"{content}{(after - before) % 0xFFFF:04x}")


INT_FRAMES = {
    "udp_plain": _over_udp("", 7777),
    "tcp_plain": _over_tcp("", 0x28),
    "npt0": _over_tcp("10070028" + _TWO_HOPS),
    "npt1": _over_udp("14071e61" + _TWO_HOPS),
    "npt2": _encapsulated("18070006" + _TWO_HOPS),
    "mx0": _over_tcp("30030028" + _MX),
    "mx": _over_udp("34031e61" + _MX),
    "mx2": _encapsulated("38030006" + _MX),
    "cc": _with_complement(),
    "allbits": _over_udp(
        "14101e61 26000d00 ff810000 00000000" + "".join(f"{n:08x}" for n in range(1, 14))
    ),
    "rsvbit": _over_udp("14051e61 20000207 80400000 00000000  00000001 ffffffff"),
    # 6.16 and 6.17, which have data of the domains 0xABCD and 0x5453.
    "source_inserted": _encapsulated("38050006 20000000 9000abcd c0000000 0000000f 12345678"),
    "source_only": _over_udp(
        "14081e61 20000105 80005453 80004000  00000003 00000002 00000001  a61af6b1 647d0000"
    ),
}


_THREE_HOPS = "20000205 90000000 00000000  00000003 01000030" + _TWO_HOPS[26:]


def gpe(stack=_THREE_HOPS):
    """INT 6.12."""
    return _over_udp("0c000082 00000700  10090003" + stack, 4790)


def geneve(option_words=10, before="", stack=_THREE_HOPS):
    """INT 6.14, which prints an option length of 9."""
    return _over_udp(f"{option_words:02x}006558 00000700 {before} 01030109 {stack}", 6081)


def datagram(*reports, node_id=3, outer=ipv4):
    """A group header with sequence number 1, and ``reports`` given as bytes or hex."""
    parts = (_h(report) if isinstance(report, str) else report for report in reports)
    payload = _h("20000001") + node_id.to_bytes(4) + b"".join(parts)
    return bytes(outer() / UDP(sport=49152, dport=COLLECTOR_PORT) / payload)


IPV4_AND_TCP = INT_FRAMES["tcp_plain"][14:54]


def report_1():
    """Baseline metadata and a truncated IPv4 packet."""
    return _h("140e0220 50000000 00000000  00050006 00000030") + IPV4_AND_TCP


def report_2(metadata_words=2):
    """Domain metadata and two TLVs. The spec prints an MD Length of 2 over three words."""
    metadata = _h(f"1113{metadata_words:02x}20 5000abcd 80000000  00050006 00000030 11223344")
    return metadata + _h("00020001 55555555 66666666  200a0000") + IPV4_AND_TCP


def report_3():
    """The sink's queue, and the packet of INT 6.3 up to the end of its TCP header."""
    return _h("14170120 10000000 00000000  00000030") + INT_FRAMES["npt2"][14:94]


def report_4(shim_length=9):
    """Inner only: three hops over VXLAN. The spec prints a shim length of 7, which is two."""
    content = _h(
        f"14{shim_length:02x}12b5 20000205 c0000000 00000000"
        "00000003 00050006  00000002 00030004  00000001 00010002"
    )
    tunnelled = VXLAN(vni=7) / ether() / IP(src="10.10.1.1", dst="10.10.2.2") / _tcp() / PAYLOAD
    outer = IP(src="192.168.1.1", dst="192.168.2.2") / UDP(sport=56789, dport=INT_PORT, chksum=0)
    # Its 33 words count Ethernet's 14 bytes as 16, so the report ends inside its last word.
    return _h("04210020") + bytes(outer / (content + bytes(tunnelled)))[: 4 * 33 - 2]


def traced(options, hop_limit=63):
    """UDP behind a hop-by-hop header with these ``options``, given in hex."""
    plain = bytes(ipv6(hlim=hop_limit) / UDP(sport=1234, dport=7777) / PAYLOAD)
    if not options:
        return plain
    extension = bytes([plain[20], len(_h(options)) // 8]) + _h(options)
    header = IPv6(src="fd00::1", dst="fd00::2", hlim=hop_limit, nh=0)
    return bytes(ether() / header / (extension + plain[54:]))
