"""The parser's checks that a packet is undamaged, and comes from its connection's peer."""

from typing import Any

from amaranth import Cat, Module, Mux, Value

from ...defs.transport import wire
from ..lib.lanes import lowest_lanes
from ..lib.logic import delayed, registered, struct
from ..lib.ram import Ram
from .bits import assign, copied
from .crc import FrameCrc
from .layouts import Layouts
from .packing import folded

_BYTES_BEFORE_LENGTH = wire.size_of(wire.ETHERNET) + 2


def _kept(m: Module, value: Any, name: str, cycles: int = 1) -> Any:
    return delayed(m, value, cycles, name, reset=False)


def check_ip_header(m: Module, header: Any) -> Value:
    """Four cycles later, whether the checksum of an IPv4 header without options is right."""
    # A ones' complement sum does not mind the order of a word's bytes.
    sums = [header.word_select(n, 16) for n in range(wire.size_of(wire.IPV4) // 2)]
    while len(sums) > 2:
        sums = [_kept(m, sum(sums[n + 1 : n + 2], sums[n]), "sum") for n in range(0, len(sums), 2)]
    return folded(_kept(m, sums[0] + sums[1], "header_sum")) == 0xFFFF


def check_crc(
    m: Module, layouts: Layouts, end: Any, moved: Any, ended: Any, tdata: Any, count: Any, ipv6: Any
) -> Value:
    """Five cycles after a frame's last beat, whether the CRC that ends at byte ``end`` is right.

    ``count`` numbers the beat, and ``end`` is known from the one with the IP length.
    """
    size, lanes = layouts.settings.bus_bytes, layouts.lane_bits
    is_early = _kept(m, count < _BYTES_BEFORE_LENGTH // size, "is_early")
    end, count = _kept(m, end, "end"), _kept(m, count, "beat")
    is_inside = _kept(m, is_early | (count < end[lanes:]), "is_inside")
    is_edge = _kept(m, count == end[lanes:], "is_edge")
    edge = _kept(m, lowest_lanes(end[:lanes], size), "edge")
    m.submodules.crc = frame = FrameCrc(layouts.settings.width)
    m.d.comb += [
        frame.valid.eq(delayed(m, moved, 2, "counts")),
        frame.last.eq(_kept(m, ended, "ends", 2)),
        frame.data.eq(_kept(m, tdata, "checked", 2)),
        frame.keep.eq(Mux(is_inside, -1, Mux(is_edge, edge, 0))),
        frame.ipv6.eq(_kept(m, ipv6, "is_v6", 2)),
    ]
    return frame.crc == 0


def check_peer(
    m: Module,
    layouts: Layouts,
    openings: Any,
    *,
    connection: Any,
    incarnation: Any,
    address: Any,
    ipv6: Any,
    origin: Any,
    is_data: Any,
) -> Value:
    """Four cycles later, whether a packet is from the peer that its connection was opened to.

    Data also names the connection at its ``origin``. A connection that was never opened gives junk.
    """
    fields = {
        name: layouts.peer[name].shape for name in ("ip", "ipv6", "connection", "incarnation")
    }
    m.submodules.peers = peers = Ram(struct(**fields), layouts.settings.connections)
    m.d.comb += [
        peers.write_enable.eq(openings.valid),
        peers.write_address.eq(openings.payload.connection),
        *assign(peers.write_data, **copied(openings.payload.peer, *fields)),
        peers.read_address.eq(connection),
    ]
    collides = openings.valid & (peers.write_address == peers.read_address)
    peer = registered(m, peers.read_data, "peer", reset=False)
    address, ipv6 = _kept(m, address, "address", 2), _kept(m, ipv6, "is_v6", 2)
    agreements = Cat(
        ~_kept(m, collides, "collided", 2),
        # The packet may wait while the connection is opened again, to another peer.
        peer.incarnation == _kept(m, incarnation, "incarnation", 2),
        peer.ipv6 == ipv6,
        peer.ip[:32] == address[:32],
        *(~ipv6 | (peer.ip.word_select(n, 32) == address.word_select(n, 32)) for n in (1, 2, 3)),
        ~_kept(m, is_data, "is_data", 2) | (peer.connection == _kept(m, origin, "origin", 2)),
    )
    return _kept(m, _kept(m, agreements, "agreements").all(), "is_peer")
