"""Makes Ethernet frames of packets that were captured without that header."""

from collections.abc import Callable

from .packet import ETHERNET, FormatError, Packet

_NO_ADDRESS = bytes(6)
_IPV4, _IPV6 = b"\x08\x00", b"\x86\xdd"
_LEAST_ETHER_TYPE = b"\x06\x00"

# By link type: the header's bytes, and where it has the protocol, an address's length and that
# address. Linux "cooked" headers are what `tcpdump -i any` writes.
_COOKED = {113: (16, 14, 5, 6), 276: (20, 0, 11, 12)}
_BYTES_BEFORE_IP = {0: 4, 108: 4, 12: 0, 101: 0, 228: 0, 229: 0}  # BSD loopback, and raw IP
_REFUSED = {
    9: "PPP",
    105: "802.11",
    127: "802.11 radiotap",
    197: "ERF",
    247: "InfiniBand",
    253: "netlink",
}


def framer(link_type: int) -> Callable[[Packet], Packet] | None:
    """What turns a packet of this link into an Ethernet frame; None if it is one."""
    if link_type in _COOKED:
        return lambda packet: _from_cooked(packet, *_COOKED[link_type])
    if link_type in _BYTES_BEFORE_IP:
        return lambda packet: _from_ip(packet, _BYTES_BEFORE_IP[link_type])
    if link_type != ETHERNET:
        name = f" ({_REFUSED[link_type]})" if link_type in _REFUSED else ""
        raise FormatError(
            f"link type {link_type}{name} is not Ethernet: capture on an Ethernet interface"
        )


def _from_cooked(packet: Packet, size: int, type_at: int, length_at: int, source_at: int) -> Packet:
    header = packet.data[:size]
    if len(header) < size:
        raise FormatError("it is cut short inside its link header: capture more of each packet")
    source = header[source_at : source_at + 6] if header[length_at] == 6 else _NO_ADDRESS
    ether_type = header[type_at : type_at + 2]
    if ether_type < _LEAST_ETHER_TYPE:  # Linux's own numbers, for frames that have a length here
        ether_type = min(packet.length - size, 1500).to_bytes(2)
    return _framed(packet, size, source, ether_type)


def _from_ip(packet: Packet, size: int) -> Packet:
    is_ipv6 = packet.data[size : size + 1] >= b"\x60"
    return _framed(packet, size, _NO_ADDRESS, _IPV6 if is_ipv6 else _IPV4)


def _framed(packet: Packet, size: int, source: bytes, ether_type: bytes) -> Packet:
    header = _NO_ADDRESS + source + ether_type
    length = len(header) + max(packet.length - size, 0)
    return Packet(packet.time_ns, header + packet.data[size:], length)
