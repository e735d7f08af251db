"""Picks the next packet to leave, and builds its headers."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream

from ...defs.ethernet import ETHERTYPE_IPV4, ETHERTYPE_IPV6
from ...defs.transport import wire
from ...defs.transport.wire import NackCode, PacketType
from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram
from .layouts import Layouts
from .packing import folded, pack, unpack

CHECKSUM_BYTE = wire.size_of(wire.ETHERNET) + 10
_UDP_BYTES = wire.size_of(wire.UDP, wire.PUSH_DATA) + wire.CRC_BYTES
_IPV4_BYTES = _UDP_BYTES + wire.size_of(wire.IPV4)
"""The lengths of an empty data packet. What any packet has beyond them is its excess."""
_IP = {"ttl": wire.INITIAL_TTL, "protocol": wire.PROTOCOL_UDP}
_IPV4 = _IP | {"version": 4, "header_words": wire.size_of(wire.IPV4) // 4, "dont_fragment": 1}
_SUM_BITS = slice(32, 48)
HEADER_REGISTERS = ("mac", "ipv4", "ipv6", "udp_port", "data_dscp", "ack_dscp", "not_ready_wait")


def _address_sum(m: Module, address: Any, name: str) -> Any:
    """An IPv4 address's share of the header checksum, two cycles later."""
    halves = registered(m, address[:16] + address[16:32], f"{name}_halves")
    return registered(m, folded(halves)[:16], name)


def stored_ip(m: Module, address: Any, is_v6: Any) -> Any:
    """As the table of peers has it: an IPv4 address keeps its sum in bits that it leaves free."""
    middle = Mux(is_v6, address[_SUM_BITS], _address_sum(m, address, "peer_sum"))
    return Cat(address[: _SUM_BITS.start], middle, address[_SUM_BITS.stop :])


class HeaderBuilder(Component):
    """Starts one of ``answers``, or else of ``packets``, whenever the framer is free.

    Ports:
        openings: a connection's new peer. It does not wait.
        packets, answers: what may leave. A packet starts only while ``data_may_go``.
        is_free, starts: the framer can take one, and is given one.
        ends: the framer is free from the next cycle.
        ticks, config: the time, and the registers of its fields' names.

    From the cycle after ``starts`` until one after the framer is free again, these describe it:
        ipv4_header, ipv6_header: all that comes before its payload or CRC; ``ipv6`` says which.
            They are as long as an EACK's, and the other kinds use the start.
        checksum: IPv4's, which ``ipv4_header`` lacks as it comes late in the cycle.
        is_answer, is_nack, is_extended: its kind. An extended ACK is an EACK.
        length: of a data packet's payload.
        is_stale: its connection has been opened again, perhaps to another peer.

    Throughput: a packet in three cycles.
    """

    def __init__(self, layouts: Layouts, *, mirrors_paths: bool = False) -> None:
        self.layouts, self.mirrors_paths = layouts, mirrors_paths
        longest = wire.size_of(wire.eack(layouts.settings.window))
        v4, v6 = (8 * (wire.envelope_bytes(ipv6) + longest) for ipv6 in (False, True))
        self.openings = In(stream.Signature(layouts.opening))
        self.packets = In(stream.Signature(layouts.data_out))
        self.answers = In(stream.Signature(layouts.answer_out))
        self.data_may_go = In(1)
        self.is_free = In(1)
        self.ends = In(1)
        self.starts = Out(1)
        self.ticks = In(32)
        self.config = In(layouts.registers(*HEADER_REGISTERS))
        self.ipv4_header = Out(v4)
        self.ipv6_header = Out(v6)
        self.ipv6 = Out(1)
        self.checksum = Out(16)
        self.is_answer = Out(1)
        self.is_nack = Out(1)
        self.is_extended = Out(1)
        self.length = Out(layouts.size)
        self.is_stale = Out(1)
        super().__init__()

    def header(self, ipv6: bool) -> Signal:
        return self.ipv6_header if ipv6 else self.ipv4_header

    def elaborate(self, platform: Any) -> Module:
        m, config, opening = Module(), self.config, self.openings.payload
        m.submodules.peers = peers = Ram(self.layouts.peer, self.layouts.settings.connections)
        m.d.comb += [
            peers.write_enable.eq(self.openings.valid),
            peers.write_address.eq(opening.connection),
            peers.write_data.eq(opening.peer),
        ]
        packet, answer = self.packets.payload, self.answers.payload.answer
        failures = self.answers.payload.failures

        # The look-up runs freely on whichever is first, and is good after two cycles.
        def asked(of_answer: Any, of_packet: Any, name: str) -> Any:
            return registered(m, Mux(self.answers.valid, of_answer, of_packet), name, reset=False)

        m.d.comb += peers.read_address.eq(asked(answer.connection, packet.connection, "asked_for"))
        waiting = Cat(self.answers.valid, self.packets.valid & ~self.answers.valid)
        is_asked = registered(m, Mux(self.starts, 0, waiting), "is_asked")
        is_spoilt = self.starts | peers.write_enable
        is_found = named(m, Mux(is_spoilt, 0, is_asked), "is_found")
        has_answer = registered(m, is_found[0], "has_answer")
        # Decided a cycle ahead, as the queues lie far away, by their block RAMs.
        is_due = registered(m, Mux(self.is_free | self.ends, is_found, 0), "is_due")
        m.d.comb += [
            self.answers.ready.eq(is_due[0]),
            self.packets.ready.eq(is_due[1] & self.data_may_go),
            self.starts.eq(self.answers.ready | self.packets.ready),
        ]
        excess = asked(self._excess(answer.is_nack, failures.is_extended), packet.length, "excess")
        ack_class = config.ack_dscp << 2
        traffic_class = asked(ack_class, config.data_dscp << 2 | wire.ECN_CAPABLE, "class")
        own_sum = registered(m, excess + traffic_class + self._steady_sum(m), "own_sum")
        excess, traffic_class = (registered(m, v, "found") for v in (excess, traffic_class))

        def held(value: Any, name: str) -> Any:
            register = Signal.like(value, name=name, reset_less=True)
            with m.If(self.is_free):
                m.d.sync += register.eq(value)
            return register

        peer = held(peers.read_data, "peer")
        is_nack = registered(m, answer.is_nack, "is_nack")
        is_extended = registered(m, failures.is_extended, "is_extended")
        data_body = self._data_body(m, peers.read_data.connection)
        answer_body = self._answer_body(m, peers.read_data.connection, is_nack, is_extended)
        shared = len(data_body)
        body = Cat(Mux(has_answer, answer_body[:shared], data_body), answer_body[shared:])
        body = held(body, "body")
        m.d.comb += [
            self.is_answer.eq(held(has_answer, "is_answer")),
            self.is_nack.eq(held(is_nack, "is_nack")),
            self.is_extended.eq(held(is_extended, "is_extended")),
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
        m.d.comb += [self.header(v6).eq(Cat(text, body)) for v6, text in envelopes.items()]

        # Both outcomes of the end-around carry are added at once.
        ours, theirs = held(folded(own_sum)[:16], "our_sum"), peer.ip[_SUM_BITS]
        plain, carried = named(m, ours + theirs, "plain"), (Cat(1, ours) + Cat(1, theirs))[1:]
        m.d.comb += self.checksum.eq(~Mux(plain[16], carried, plain)[:16])
        return m

    def _excess(self, is_nack: Any, is_extended: Any) -> Any:
        nack, eack, back = (
            wire.size_of(layout) - wire.size_of(wire.PUSH_DATA)
            for layout in (wire.NACK, wire.eack(self.layouts.settings.window), wire.BACK)
        )
        return Mux(is_nack, nack, Mux(is_extended, eack, back))

    def _steady_sum(self, m: Module) -> Any:
        """All of the IPv4 checksum but the peer's address, the traffic class and the excess."""
        header = pack(m, wire.IPV4, **_IPV4, length=_IPV4_BYTES)
        words = [Cat(header[low + 8 : low + 16], header[low : low + 8]) for low in range(0, 80, 16)]
        fixed: Any = sum(words)  # few and small enough for 16 bits
        total = fixed[:16] + _address_sum(m, self.config.ipv4, "source_sum")
        return registered(m, folded(registered(m, total, "steady"))[:16], "steady_sum")

    def _envelopes(
        self, m: Module, peer: Any, label: Any, traffic_class: Any, udp_bytes: Any, ipv4_bytes: Any
    ) -> dict[bool, Any]:
        """Ethernet, IP and UDP, by whether they are for IPv6."""
        config = self.config
        ports = {
            "source": wire.FIRST_SOURCE_PORT | label[:14],
            "destination": config.udp_port,
        }
        udp = pack(m, wire.UDP, **ports, length=udp_bytes)
        macs = {"destination": peer.mac, "source": config.mac}
        ip = {"destination": peer.ip, "dscp": traffic_class[2:], "ecn": traffic_class[:2]}
        v4 = pack(m, wire.IPV4, **ip, **_IPV4, source=config.ipv4, length=ipv4_bytes)
        ip |= _IP | {"version": 6, "label": label}
        v6 = pack(m, wire.IPV6, **ip, source=config.ipv6, length=udp_bytes)
        return {
            False: Cat(pack(m, wire.ETHERNET, **macs, ethertype=ETHERTYPE_IPV4), v4, udp),
            True: Cat(pack(m, wire.ETHERNET, **macs, ethertype=ETHERTYPE_IPV6), v6, udp),
        }

    def _data_body(self, m: Module, connection: Any) -> Any:
        packet = self.packets.payload
        plain = ("incarnation", "last", "path", "offset", "ack_request", "psn", "rsn", "length")
        kind: dict[str, Any] = {"type": PacketType.PUSH_DATA}
        if self.layouts.verbs:
            verb = packet.verb
            code = Cat(verb.has_immediate, verb.is_write)
            kind = {"type": Mux(code.any(), min(wire.VerbType) - 1 | code, PacketType.PUSH_DATA)}
            kind |= {"key": verb.key, "immediate": verb.immediate}
            kind |= {"address_low": verb.address[:32], "address_high": verb.address[32:]}
        return pack(
            m,
            wire.VERB_DATA,
            **{name: packet[name] for name in (*plain, "abort", "slot")},
            source=packet.connection,
            timestamp=packet.t1,
            version=wire.VERSION,
            connection=connection,
            protocol=wire.PROTOCOL_RDMA,
            **kind,
        )

    def _answer_body(self, m: Module, connection: Any, is_nack: Any, is_extended: Any) -> Any:
        answer = self.answers.payload.answer
        # These choose among constants, for which the queue's block RAM leaves no time.
        not_ready, aborted = (registered(m, answer[n], n) for n in ("not_ready", "aborted"))
        common = {name: answer.echo[name] for name in ("t1", "t2", "hops", "path", "telemetry")}
        common |= {"incarnation": answer.incarnation, "timestamp": self.ticks}
        common |= {"version": wire.VERSION, "connection": connection}
        common |= {"data_base": answer.base, "marks": answer.marks}
        ack = pack(
            m,
            wire.eack(self.layouts.settings.window),
            **common,
            type=Mux(is_extended, PacketType.EACK, PacketType.BACK),
            out_of_window=Mux(answer.out_of_window, wire.DATA_OUT_OF_WINDOW, 0),
            acked=answer.detail,
            received=answer.detail,
            failed=self.answers.payload.failures.failed,
        )
        fatal = Mux(aborted, NackCode.ABORTED, NackCode.BAD_REQUEST)
        nack = pack(
            m,
            wire.NACK,
            **common,
            type=PacketType.NACK,
            psn=answer.detail,
            code=Mux(not_ready, NackCode.NOT_READY, fatal),
            rnr_timeout=Mux(not_ready, self.config.not_ready_wait, 0),
        )
        body = Cat(Mux(is_nack, nack, ack[: len(nack)]), ack[len(nack) :])
        return named(m, body, "answer_body")
