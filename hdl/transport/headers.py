"""Picks the next packet to leave, and builds its headers."""

from typing import Any

from amaranth import Cat, Elaboratable, Module, Mux, Signal
from amaranth.lib import stream

from ...defs.ethernet import ETHERTYPE_IPV4, ETHERTYPE_IPV6
from ...defs.transport import wire
from ...defs.transport.wire import NackCode, PacketType
from ..lib.logic import named, registered
from ..lib.ram import Ram
from ..lib.registers import RegisterFile
from .layouts import Layouts
from .packing import folded, pack, unpack

CHECKSUM_BYTE = wire.size_of(wire.ETHERNET) + 10
_UDP_BYTES = wire.size_of(wire.UDP, wire.PUSH_DATA)
_IPV4_BYTES = _UDP_BYTES + wire.size_of(wire.IPV4)
"""The lengths of an empty data packet. What any packet has beyond them is its excess."""
_IP = {"ttl": wire.INITIAL_TTL, "protocol": wire.PROTOCOL_UDP}
_IPV4 = _IP | {"version": 4, "header_words": wire.size_of(wire.IPV4) // 4, "dont_fragment": 1}
_SUM_BITS = slice(32, 48)


def _address_sum(m: Module, address: Any, name: str) -> Any:
    """An IPv4 address's share of the header checksum, two cycles later."""
    halves = registered(m, address[:16] + address[16:32], f"{name}_halves")
    return registered(m, folded(halves)[:16], name)


def stored_ip(m: Module, address: Any, is_v6: Any) -> Any:
    """As the table of peers has it: an IPv4 address keeps its sum in bits that it leaves free."""
    middle = Mux(is_v6, address[_SUM_BITS], _address_sum(m, address, "peer_sum"))
    return Cat(address[: _SUM_BITS.start], middle, address[_SUM_BITS.stop :])


class Addresser(Elaboratable):
    """While ``is_free`` it ``starts`` one of ``answers``, or else of ``packets`` if data may go.

    From the next cycle until one after it is free again, the other members describe that packet.
    Throughput: a packet in three cycles.
    """

    def __init__(
        self,
        layouts: Layouts,
        registers: RegisterFile,
        ticks: Signal,
        *,
        mirrors_paths: bool = False,
    ) -> None:
        self.layouts, self.registers, self.ticks = layouts, registers, ticks
        self.mirrors_paths = mirrors_paths
        self.peers = Ram(layouts.peer, layouts.settings.connections)
        self.packets: Any = stream.Signature(layouts.data_out).create()
        self.answers: Any = stream.Signature(layouts.answer_out).create()
        self.is_free, self.data_may_go, self.starts = Signal(), Signal(), Signal()
        self.is_answer, self.is_nack, self.has_holes = Signal(), Signal(), Signal()
        self.ipv6 = Signal()
        self.is_stale = Signal()
        """Its connection has been opened again, perhaps to another peer."""
        self.length = Signal(layouts.size)
        """Of a data packet's payload."""
        longest = wire.size_of(wire.eack(layouts.settings.window))
        self.headers = {v6: Signal(8 * (wire.envelope_bytes(v6) + longest)) for v6 in (False, True)}
        """By ``ipv6``. They are as long as an EACK's; the other kinds use the start."""
        self.checksum = Signal(16, reset_less=True)
        """IPv4's, which ``headers`` lack as it comes a cycle later."""

    def elaborate(self, platform: Any) -> Module:
        m, registers, peers = Module(), self.registers, self.peers
        m.submodules.peers = peers
        packet, answer = self.packets.payload, self.answers.payload

        # The look-up runs freely on whichever is first, and is good after two cycles.
        def asked(of_answer: Any, of_packet: Any, name: str) -> Any:
            return registered(m, Mux(self.answers.valid, of_answer, of_packet), name, reset=False)

        m.d.comb += peers.read_address.eq(asked(answer.connection, packet.connection, "asked_for"))
        waiting = Cat(self.answers.valid, self.packets.valid & ~self.answers.valid)
        is_asked = registered(m, Mux(self.starts, 0, waiting), "is_asked")
        is_spoilt = self.starts | peers.write_enable
        has_answer, has_packet = registered(m, Mux(is_spoilt, 0, is_asked), "is_found")
        m.d.comb += [
            self.answers.ready.eq(self.is_free & has_answer),
            self.packets.ready.eq(self.is_free & has_packet & self.data_may_go),
            self.starts.eq(self.answers.ready | self.packets.ready),
        ]
        excess = asked(self._excess(answer), packet.length, "excess")
        ack_class = registers["ack_dscp"] << 2
        traffic_class = asked(ack_class, registers["data_dscp"] << 2 | wire.ECN_CAPABLE, "class")
        own_sum = registered(m, excess + traffic_class + self._steady_sum(m), "own_sum")
        excess, traffic_class = (registered(m, v, "found") for v in (excess, traffic_class))

        def held(value: Any, name: str) -> Any:
            register = Signal.like(value, name=name, reset_less=True)
            with m.If(self.is_free):
                m.d.sync += register.eq(value)
            return register

        peer = held(peers.read_data, "peer")
        is_nack, has_holes = (registered(m, answer[n], n) for n in ("is_nack", "has_holes"))
        data_body, answer_body = self._data_body(m), self._answer_body(m, is_nack, has_holes)
        shared = len(data_body)
        body = Cat(Mux(has_answer, answer_body[:shared], data_body), answer_body[shared:])
        body = held(body, "body")
        m.d.comb += [
            self.is_answer.eq(held(has_answer, "is_answer")),
            self.is_nack.eq(held(is_nack, "is_nack")),
            self.has_holes.eq(held(has_holes, "has_holes")),
            self.length.eq(held(excess, "length")),
            self.ipv6.eq(peer.ipv6),
            self.is_stale.eq(unpack(m, wire.PUSH_DATA, body)["incarnation"] != peer.incarnation),
        ]
        answer_label = answer.echo.path if self.mirrors_paths else 0
        envelopes = self._envelopes(
            m,
            peer,
            label=held(Mux(has_answer, answer_label, packet.label), "label") ^ peer.label,
            traffic_class=held(traffic_class, "traffic_class"),
            udp_bytes=held(excess + _UDP_BYTES, "udp_bytes"),
            ipv4_bytes=held(excess + _IPV4_BYTES, "ipv4_bytes"),
        )
        m.d.comb += [self.headers[v6].eq(Cat(text, body)) for v6, text in envelopes.items()]

        # Both outcomes of the end-around carry are added at once.
        ours, theirs = held(folded(own_sum)[:16], "our_sum"), peer.ip[_SUM_BITS]
        plain, carried = named(m, ours + theirs, "plain"), (Cat(1, ours) + Cat(1, theirs))[1:]
        m.d.sync += self.checksum.eq(~Mux(plain[16], carried, plain))
        return m

    def _excess(self, answer: Any) -> Any:
        nack, eack, back = (
            wire.size_of(layout) - wire.size_of(wire.PUSH_DATA)
            for layout in (wire.NACK, wire.eack(self.layouts.settings.window), wire.BACK)
        )
        return Mux(answer.is_nack, nack, Mux(answer.has_holes, eack, back))

    def _steady_sum(self, m: Module) -> Any:
        """All of the IPv4 checksum but the peer's address, the traffic class and the excess."""
        header = pack(m, wire.IPV4, **_IPV4, length=_IPV4_BYTES)
        words = [Cat(header[low + 8 : low + 16], header[low : low + 8]) for low in range(0, 80, 16)]
        fixed: Any = sum(words)  # few and small enough for 16 bits
        total = fixed[:16] + _address_sum(m, self.registers["ipv4"], "source_sum")
        return registered(m, folded(registered(m, total, "steady"))[:16], "steady_sum")

    def _envelopes(
        self, m: Module, peer: Any, label: Any, traffic_class: Any, udp_bytes: Any, ipv4_bytes: Any
    ) -> dict[bool, Any]:
        """Ethernet, IP and UDP, by whether they are for IPv6."""
        registers = self.registers
        ports = {
            "source": wire.FIRST_SOURCE_PORT | label[:14],
            "destination": registers["udp_port"],
        }
        udp = pack(m, wire.UDP, **ports, length=udp_bytes)
        macs = {"destination": peer.mac, "source": registers["mac"]}
        ip = {"destination": peer.ip, "dscp": traffic_class[2:], "ecn": traffic_class[:2]}
        v4 = pack(m, wire.IPV4, **ip, **_IPV4, source=registers["ipv4"], length=ipv4_bytes)
        ip |= _IP | {"version": 6, "label": label}
        v6 = pack(m, wire.IPV6, **ip, source=registers["ipv6"], length=udp_bytes)
        return {
            False: Cat(pack(m, wire.ETHERNET, **macs, ethertype=ETHERTYPE_IPV4), v4, udp),
            True: Cat(pack(m, wire.ETHERNET, **macs, ethertype=ETHERTYPE_IPV6), v6, udp),
        }

    def _data_body(self, m: Module) -> Any:
        packet = self.packets.payload
        plain = ("incarnation", "last", "path", "offset", "ack_request", "psn", "rsn", "length")
        return pack(
            m,
            wire.PUSH_DATA,
            **{name: packet[name] for name in plain},
            timestamp=packet.t1,
            version=wire.VERSION,
            connection=self.peers.read_data.connection,
            protocol=wire.PROTOCOL_RDMA,
            type=PacketType.PUSH_DATA,
        )

    def _answer_body(self, m: Module, is_nack: Any, has_holes: Any) -> Any:
        answer = self.answers.payload
        common = {name: answer.echo[name] for name in ("t1", "t2", "hops", "path", "telemetry")}
        common |= {"incarnation": answer.incarnation, "timestamp": self.ticks}
        common |= {"version": wire.VERSION, "connection": self.peers.read_data.connection}
        common |= {"data_base": answer.base, "marks": answer.marks}
        ack = pack(
            m,
            wire.eack(self.layouts.settings.window),
            **common,
            type=Mux(has_holes, PacketType.EACK, PacketType.BACK),
            out_of_window=Mux(answer.out_of_window, wire.DATA_OUT_OF_WINDOW, 0),
            acked=answer.detail,
            received=answer.detail,
        )
        nack = pack(
            m,
            wire.NACK,
            **common,
            type=PacketType.NACK,
            psn=answer.detail,
            code=Mux(answer.not_ready, NackCode.NOT_READY, NackCode.BAD_REQUEST),
            rnr_timeout=Mux(answer.not_ready, self.registers["not_ready_wait"], 0),
        )
        body = Cat(Mux(is_nack, nack, ack[: len(nack)]), ack[len(nack) :])
        return named(m, body, "answer_body")
