"""Which flow an Ethernet frame belongs to."""

from collections import OrderedDict
from ipaddress import ip_address
from itertools import repeat
from struct import Struct
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...defs.ethernet import ETHERTYPE_IPV4, ETHERTYPE_IPV6
from .packet import Batch

__all__ = ["FlowClassifier", "FlowKey"]

IP_PROTOCOLS = {
    "icmp": 1,
    "igmp": 2,
    "tcp": 6,
    "udp": 17,
    "dccp": 33,
    "gre": 47,
    "esp": 50,
    "icmpv6": 58,
    "ospf": 89,
    "sctp": 132,
    "udplite": 136,
}
ETHER_TYPES = {
    "llc": 0,  # every 802.3 frame, whose type field is a length
    "arp": 0x0806,
    "mac-control": 0x8808,
    "mpls": 0x8847,
    "pppoe": 0x8864,
    "lldp": 0x88CC,
    "ptp": 0x88F7,
    "roce": 0x8915,
}
MAC_BYTES = 6
MAX_VLAN_TAGS = 2
REMEMBERED_DATAGRAMS = 8192

_IP_PROTOCOL_NAMES = {number: name for name, number in IP_PROTOCOLS.items()}
_ETHER_TYPE_NAMES = {number: name for name, number in ETHER_TYPES.items()}
_WITH_PORTS = {IP_PROTOCOLS[name] for name in ("tcp", "udp", "dccp", "sctp", "udplite")}
_VLAN_TYPES = {0x8100, 0x88A8, 0x9100}
_FIRST_ETHER_TYPE = 0x0600
_FRAGMENT_HEADER, _AUTHENTICATION_HEADER = 44, 51
_IPV6_EXTENSIONS = {0, 43, _FRAGMENT_HEADER, _AUTHENTICATION_HEADER, 60}
_MORE_FRAGMENTS, _FRAGMENT_OFFSET = 0x2000, 0x1FFF

_IPV4_HEADER = Struct("!B3xHHxB2x4s4s")
_IPV6_HEADER = Struct("!B5xBx16s16s")
_IPV6_FRAGMENT = Struct("!2xHI")
_PORTS = Struct("!HH")

# From the EtherType on, the bits that decide a key if the ports come straight after the IP header.
_IPV4_KEY_BITS = bytes.fromhex("ffff 0000 0000 0000 0000 00ff 0000" + "ff" * 12 + "00" * 20)
_IPV6_KEY_BITS = bytes.fromhex("ffff 0000 0000 0000 ff00" + "ff" * 36)
_NO_SIGNATURE = bytes(len(_IPV6_KEY_BITS))
_KEY_BITS = np.array([*map(list, (_NO_SIGNATURE, _IPV4_KEY_BITS, _IPV6_KEY_BITS))], np.uint8)
_HAS_PORTS = np.isin(range(256), list(_WITH_PORTS))


class FlowKey(NamedTuple):
    """One direction of a 5-tuple; for a frame that is not IP, MAC addresses and EtherType.

    Addresses are packed, so their length tells which they are. VLAN tags are no part of a key.
    """

    src: bytes
    dst: bytes
    protocol: int
    src_port: int | None = None
    dst_port: int | None = None

    @property
    def is_ip(self) -> bool:
        return len(self.src) != MAC_BYTES

    @property
    def protocol_name(self) -> str:
        if self.is_ip:
            return _IP_PROTOCOL_NAMES.get(self.protocol, f"ip-{self.protocol}")
        return _ETHER_TYPE_NAMES.get(self.protocol, f"0x{self.protocol:04x}")

    @property
    def name(self) -> str:
        """Such as `tcp 10.0.0.1:80 > 10.0.0.2:5000`. No two keys share a name."""
        src, dst = _endpoint(self.src, self.src_port), _endpoint(self.dst, self.dst_port)
        return f"{self.protocol_name} {src} > {dst}"

    def __str__(self) -> str:
        return self.name


class FlowClassifier:
    """Gives each frame of one capture, in order, its `FlowKey`. Any bytes get a key.

    Only a datagram's first fragment has ports, so later ones take its key. A fragment that comes
    before its first, or a frame cut off before its ports, gets a key without ports.
    """

    def __init__(self) -> None:
        self._first_fragments: OrderedDict[tuple[object, ...], FlowKey] = OrderedDict()

    def key(self, frame: bytes) -> FlowKey:
        if len(frame) < 14:
            frame = frame.ljust(14, b"\0")
        ether_type, start = frame[12] << 8 | frame[13], 14
        while ether_type in _VLAN_TYPES and start + 4 <= min(len(frame), 14 + 4 * MAX_VLAN_TAGS):
            ether_type, start = frame[start + 2] << 8 | frame[start + 3], start + 4
        if ether_type == ETHERTYPE_IPV4 and (key := self._ipv4(frame, start)):
            return key
        if ether_type == ETHERTYPE_IPV6 and (key := self._ipv6(frame, start)):
            return key
        return FlowKey(frame[6:12], frame[:6], ether_type if ether_type >= _FIRST_ETHER_TYPE else 0)

    def _ipv4(self, frame: bytes, start: int) -> FlowKey | None:
        if len(frame) < start + _IPV4_HEADER.size:
            return None
        first_byte, identity, fragment, protocol, src, dst = _IPV4_HEADER.unpack_from(frame, start)
        if not 0x45 <= first_byte <= 0x4F:
            return None
        if fragment & _FRAGMENT_OFFSET:
            first = self._first_fragments.get((src, dst, identity, protocol))
            return first or FlowKey(src, dst, protocol)
        key = _with_ports(src, dst, protocol, frame, start + 4 * (first_byte & 0xF))
        if fragment & _MORE_FRAGMENTS:
            self._remember((src, dst, identity, protocol), key)
        return key

    def _ipv6(self, frame: bytes, start: int) -> FlowKey | None:
        if len(frame) < start + _IPV6_HEADER.size:
            return None
        first_byte, protocol, src, dst = _IPV6_HEADER.unpack_from(frame, start)
        if first_byte >> 4 != 6:
            return None
        start += _IPV6_HEADER.size
        datagram = None
        while protocol in _IPV6_EXTENSIONS and start + 8 <= len(frame):
            size = 8 * (frame[start + 1] + 1)
            if protocol == _AUTHENTICATION_HEADER:
                size = 4 * (frame[start + 1] + 2)
            elif protocol == _FRAGMENT_HEADER:
                fragment, identity = _IPV6_FRAGMENT.unpack_from(frame, start)
                size, datagram = 8, (src, dst, identity)
                if fragment >> 3:
                    return self._first_fragments.get(datagram) or FlowKey(src, dst, frame[start])
            protocol, start = frame[start], start + size
        key = _with_ports(src, dst, protocol, frame, start)
        if datagram:
            self._remember(datagram, key)
        return key

    def _remember(self, datagram: tuple[object, ...], key: FlowKey) -> None:
        self._first_fragments[datagram] = key
        self._first_fragments.move_to_end(datagram)
        if len(self._first_fragments) > REMEMBERED_DATAGRAMS:
            self._first_fragments.popitem(last=False)


class FlowNumbers:
    """Numbers the flows of one capture as they first appear. ``flows`` has those seen so far."""

    def __init__(self) -> None:
        self.flows: dict[FlowKey, int] = {}
        self._key = FlowClassifier().key
        self._by_signature: dict[bytes, int] = {}

    def of(self, batch: Batch) -> NDArray[np.int64]:
        """Each frame's. Of the frames that share a signature, only the first is classified."""
        signatures, known, flows = _signatures(batch), self._by_signature, self.flows
        numbers = np.fromiter(map(known.get, signatures, repeat(-1)), np.int64, len(batch))
        unknown = np.flatnonzero(numbers < 0)
        for index, frame in zip(unknown.tolist(), batch.only(numbers < 0).frames(), strict=True):
            if (number := known.get(signature := signatures[index])) is None:
                number = flows.setdefault(self._key(frame), len(flows))
                if signature != _NO_SIGNATURE:
                    known[signature] = number
            numbers[index] = number
        return numbers


def _signatures(batch: Batch) -> list[bytes]:
    """The bits of each frame's key, or zeros if it has options, fragments or no ports."""
    data, width = np.frombuffer(batch.data, np.uint8), len(_NO_SIGNATURE)
    if len(data) < width:
        return [_NO_SIGNATURE] * len(batch)
    windows, last = sliding_window_view(data, width), len(data) - width
    ether_types, at = windows[:, :2].view(">u2")[:, 0], batch.starts + 2 * MAC_BYTES
    for _ in range(MAX_VLAN_TAGS):
        at += 4 * np.isin(ether_types[at.clip(max=last)], list(_VLAN_TYPES))
    heads = windows[at.clip(max=last)]
    words, ip = heads.view(">u2"), heads[:, 2:]
    before_ports = np.where(at <= last, batch.stops - at - 2 - _PORTS.size, 0)
    is_ipv4 = (words[:, 0] == ETHERTYPE_IPV4) & (ip[:, 0] == 0x45) & _HAS_PORTS[ip[:, 9]]
    is_ipv4 &= (words[:, 4] & (_MORE_FRAGMENTS | _FRAGMENT_OFFSET)) == 0
    is_ipv4 &= before_ports >= _IPV4_HEADER.size
    is_ipv6 = (words[:, 0] == ETHERTYPE_IPV6) & (ip[:, 0] >> 4 == 6) & _HAS_PORTS[ip[:, 6]]
    is_ipv6 &= before_ports >= _IPV6_HEADER.size
    return (heads & _KEY_BITS[is_ipv4 + 2 * is_ipv6]).view(f"V{width}").ravel().tolist()


def _with_ports(src: bytes, dst: bytes, protocol: int, frame: bytes, start: int) -> FlowKey:
    if protocol in _WITH_PORTS and start + _PORTS.size <= len(frame):
        return FlowKey(src, dst, protocol, *_PORTS.unpack_from(frame, start))
    return FlowKey(src, dst, protocol)


def _endpoint(address: bytes, port: int | None) -> str:
    text = address.hex(":") if len(address) == MAC_BYTES else str(ip_address(address))
    if port is None:
        return text
    return f"[{text}]:{port}" if ":" in text else f"{text}:{port}"
