"""INT in a Geneve option or behind VXLAN-GPE, which other makers send and the roles pass by."""

from ....defs.int import wire
from .packet import Packet

_GENEVE_PORT, _GENEVE_CLASS = 6081, 0x0103
_GPE_PORT, _GPE_NEXT_PROTOCOL = 4790, 0x82
_TUNNEL_HEADER_BYTES = 8


def tunnelled_stack(packet: Packet) -> bytes | None:
    """All from the INT header on, behind the TCP shim that says the same as the tunnel's."""
    if not (packet.can_carry_int and packet.protocol == wire.UDP):
        return None
    port, at = packet.ports[1], packet.payload + _TUNNEL_HEADER_BYTES

    def reshimmed(kind: int, words: int) -> bytes:
        return bytes([kind % 16 << 4, words, 0, 0]) + packet.data[at + 4 : packet.end]

    if port == _GPE_PORT and packet.get(packet.payload + 3, 1) == _GPE_NEXT_PROTOCOL:
        return reshimmed(packet.get(at, 1) >> 4, packet.get(at + 1, 1))
    options_end = at + 4 * (packet.get(packet.payload, 1) & 0x3F)
    while port == _GENEVE_PORT and at < options_end:
        words = packet.get(at + 3, 1) & 0x1F
        if packet.get(at) == _GENEVE_CLASS:
            return reshimmed(packet.get(at + 2, 1), words)
        at += 4 + 4 * words
    return None
