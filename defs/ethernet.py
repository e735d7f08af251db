"""Ethernet's header, and what a frame costs on the wire.

Lengths everywhere leave out the frame check sequence.
"""

ETHERTYPE_AT = 12
ETHERTYPE_IPV4 = 0x0800
ETHERTYPE_IPV6 = 0x86DD
VLAN_BYTES = 4

MIN_FRAME_BYTES = 60
OVERHEAD_BYTES = 24
"""Frame check sequence (4), preamble (8) and inter-frame gap (12)."""


def wire_bytes(length: int) -> int:
    return max(length, MIN_FRAME_BYTES) + OVERHEAD_BYTES
