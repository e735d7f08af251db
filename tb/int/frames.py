"""Frames built by scapy, so that the tests do not lean on our own packet code."""

import itertools
from dataclasses import replace

from scapy.layers.inet import IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether

from lightpace.defs.int.settings import IntSettings
from lightpace.defs.int.wire import Hop
from lightpace.sim.models.int import Source, Transit
from lightpace.sim.models.int.packet import Packet

PAYLOAD = b"0123456789abcdefghi"


def ether():
    return Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")


def ipv4(**fields):
    return ether() / IP(src="10.0.0.1", dst="10.0.0.2", **fields)


def ipv6(**fields):
    return ether() / IPv6(src="fd00::1", dst="fd00::2", **fields)


def udp(**fields):
    return UDP(**{"sport": 1234, "dport": 7777} | fields) / PAYLOAD


def every_shape():
    """Each mix of tags, IP version and options, and L4 protocol and options."""
    tags = [ether(), ether() / Dot1Q(vlan=5), ether() / Dot1AD(vlan=6) / Dot1Q(vlan=5)]
    networks = [
        IP(src="10.0.0.1", dst="10.0.0.2", tos=0x2A),
        IP(src="10.0.0.1", dst="10.0.0.2", options=[IPOption_NOP()] * 40),
        IPv6(src="fd00::1", dst="fd00::2", tc=0xB9, fl=0xFFFFF),
    ]
    transports = [udp(), TCP(dport=7777), TCP(dport=7777, options=[("NOP", None)] * 40) / PAYLOAD]
    return [bytes(a / b / c) for a, b, c in itertools.product(tags, networks, transports)]


def after_three_hops(*, domain=False):
    """Records of 12 bytes from nodes 1 to 3, and where the stack ends."""
    frame, settings = every_shape()[0], IntSettings()
    for node, role in enumerate((Source, Transit, Transit), 1):
        frame = role(replace(settings, node_id=node)).process(frame, Hop()).frame
    shim = Packet.find(frame).payload
    if domain:
        frame = frame[: shim + 10] + bytes.fromhex("5453 8000") + frame[shim + 14 :]
    return frame, shim + 16 + 3 * 12
