"""Builds the headers of data packets and of answers."""

from collections.abc import Callable
from typing import Any

from amaranth import Cat, Elaboratable, Module, Mux, Signal
from amaranth.lib import data, stream

from ...defs.transport import wire
from ...defs.transport.wire import NackCode, PacketType
from ..lib.logic import named, registered
from ..lib.ram import Ram
from ..lib.registers import RegisterFile
from .bits import folded, pack
from .layouts import Layouts

_UDP_BYTES = wire.size_of(wire.UDP)
_IPV4_BYTES = wire.size_of(wire.IPV4)


def address_sum(m: Module, address: Any, name: str) -> Any:
    """An IPv4 address's share of the header checksum, two cycles later."""
    return registered(
        m, folded(registered(m, address[:16] + address[16:32], f"{name}_halves")), name
    )


class Addresser(Elaboratable):
    """Looks up the peer of each packet of ``i``. While ``valid``, shows ``packet`` and its headers.

    Data and answers have one each, so that no answer waits for a payload. ``body_bytes`` gives a
    packet's length from the shim on.
    """

    def __init__(
        self,
        layouts: Layouts,
        registers: RegisterFile,
        packet: data.StructLayout,
        body_bytes: Callable[[Any], Any],
        *,
        is_data: bool,
    ) -> None:
        self.registers, self.body_bytes = registers, body_bytes
        self.is_data = is_data
        self.peers = Ram(layouts.peer, layouts.settings.connections)
        self.i: Any = stream.Signature(packet).create()
        self.valid, self.done = Signal(), Signal()
        self.is_coming, self.ipv6_is_coming = Signal(), Signal()
        """What ``valid`` and ``peer.ipv6`` will be in the next cycle, unless ``done``."""
        self.packet: Any = Signal(packet, reset_less=True)
        self.peer: Any = Signal(layouts.peer, reset_less=True)
        self.envelopes = {v6: Signal(8 * wire.envelope_bytes(v6)) for v6 in (False, True)}
        """Ethernet, IP and UDP, by whether they are for IPv6."""

    def elaborate(self, platform: Any) -> Module:
        m, registers, peers = Module(), self.registers, self.peers
        m.submodules.peers = peers
        dscp = registers["data_dscp" if self.is_data else "ack_dscp"]
        ecn = wire.ECN_CAPABLE if self.is_data else 0
        common = {"dscp": dscp, "ecn": ecn, "ttl": wire.INITIAL_TTL, "protocol": wire.PROTOCOL_UDP}
        ipv4 = common | {"version": 4, "header_words": _IPV4_BYTES // 4, "dont_fragment": 1}
        steady_sum = self._steady_sum(m, ipv4)

        advance = ~self.valid
        m.d.comb += [self.i.ready.eq(advance), peers.read_enable.eq(advance)]
        m.d.comb += peers.read_address.eq(self.i.payload.connection)

        def advanced(value: Any, name: str, *, reset: bool = False) -> Any:
            register = Signal.like(value, name=name, reset_less=not reset)
            with m.If(advance):
                m.d.sync += register.eq(value)
            return register

        looked_up = advanced(self.i.payload, "looked_up")
        peer, packet = advanced(peers.read_data, "peer"), advanced(looked_up, "packet")
        udp_bytes = advanced(self.body_bytes(looked_up) + _UDP_BYTES, "udp_bytes")
        partial = advanced(steady_sum + self.body_bytes(looked_up), "partial")
        total = advanced(folded(named(m, partial + peer.ip_sum, "unfolded")), "total")
        ip_bytes, udp_bytes = (
            advanced(udp_bytes + _IPV4_BYTES, "ip_bytes"),
            advanced(udp_bytes, "length"),
        )
        is_found = advanced(advanced(self.i.valid, "is_asked", reset=True), "is_found", reset=True)
        with m.If(advance):
            m.d.sync += [self.valid.eq(is_found), self.packet.eq(packet), self.peer.eq(peer)]
            if self.is_data:
                m.d.sync += self.peer.label.eq(peer.label ^ packet.label)
        with m.Elif(self.done):
            m.d.sync += self.valid.eq(0)

        m.d.comb += self.is_coming.eq(self.valid | is_found)
        m.d.comb += self.ipv6_is_coming.eq(Mux(self.valid, self.peer.ipv6, peer.ipv6))

        shown = self.peer
        checksum = ~folded(total)
        ports = {
            "source": wire.FIRST_SOURCE_PORT | shown.label[:14],
            "destination": registers["udp_port"],
        }
        udp = pack(m, wire.UDP, **ports, length=udp_bytes)
        ipv4 |= {"source": registers["ipv4"], "length": ip_bytes, "checksum": checksum}
        ipv6 = common | {"version": 6, "source": registers["ipv6"], "label": shown.label}
        for is_v6, ethertype, ip in (
            (False, wire.ETHERTYPE_IPV4, pack(m, wire.IPV4, **ipv4, destination=shown.ip)),
            (
                True,
                wire.ETHERTYPE_IPV6,
                pack(m, wire.IPV6, **ipv6, destination=shown.ip, length=udp_bytes),
            ),
        ):
            macs = {"destination": shown.mac, "source": registers["mac"]}
            ethernet = pack(m, wire.ETHERNET, **macs, ethertype=ethertype)
            m.d.comb += self.envelopes[is_v6].eq(Cat(ethernet, ip, udp))
        return m

    def _steady_sum(self, m: Module, ipv4: dict[str, Any]) -> Any:
        """All of the IPv4 checksum but the peer's address and the length from the shim on."""
        header = pack(m, wire.IPV4, **ipv4, length=_IPV4_BYTES + _UDP_BYTES)
        words = [Cat(header[low + 8 : low + 16], header[low : low + 8]) for low in range(0, 80, 16)]
        total = registered(
            m, sum(words, address_sum(m, self.registers["ipv4"], "own_sum")), "steady"
        )
        return registered(m, folded(named(m, folded(total), "steady_folded")), "steady_sum")


def data_bytes(packet: Any) -> Any:
    return packet.length + wire.size_of(wire.PUSH_DATA)


def answer_bytes(layouts: Layouts, answer: Any) -> Any:
    nack, eack, back = (
        wire.size_of(layout)
        for layout in (wire.NACK, wire.eack(layouts.settings.window), wire.BACK)
    )
    return Mux(answer.is_nack, nack, Mux(answer.has_holes, eack, back))


def data_body(m: Module, shown: Addresser) -> Any:
    packet = shown.packet
    plain = ("incarnation", "last", "path", "offset", "ack_request", "psn", "rsn", "length")
    return pack(
        m,
        wire.PUSH_DATA,
        **{name: packet[name] for name in plain},
        timestamp=packet.t1,
        version=wire.VERSION,
        connection=shown.peer.connection,
        protocol=wire.PROTOCOL_RDMA,
        type=PacketType.PUSH_DATA,
    )


def answer_body(m: Module, layouts: Layouts, shown: Addresser, t3: Any) -> Any:
    """As long as an EACK; the other kinds use the start of it."""
    answer = shown.packet
    common = {name: answer.echo[name] for name in ("t1", "t2", "hops", "path", "telemetry")}
    common |= {"incarnation": answer.incarnation, "timestamp": t3, "version": wire.VERSION}
    common |= {"connection": shown.peer.connection, "data_base": answer.base, "marks": answer.marks}
    ack = pack(
        m,
        wire.eack(layouts.settings.window),
        **common,
        type=Mux(answer.has_holes, PacketType.EACK, PacketType.BACK),
        out_of_window=Mux(answer.out_of_window, wire.DATA_OUT_OF_WINDOW, 0),
        acked=answer.bitmap,
        received=answer.bitmap,
    )
    nack = pack(
        m,
        wire.NACK,
        **common,
        type=PacketType.NACK,
        psn=answer.psn,
        code=Mux(answer.not_ready, NackCode.NOT_READY, NackCode.BAD_REQUEST),
        rnr_timeout=Mux(answer.not_ready, shown.registers["not_ready_wait"], 0),
    )
    body = Cat(Mux(answer.is_nack, nack, ack[: len(nack)]), ack[len(nack) :])
    return named(m, body, "answer_body")
