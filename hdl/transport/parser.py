"""Sorts arriving frames into data, answers and rubbish, once their last beat is in."""

from itertools import groupby
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream

from ...defs.ethernet import ETHERTYPE_IPV4, ETHERTYPE_IPV6
from ...defs.transport import wire
from ...defs.transport.wire import NackCode, PacketType
from ..lib.logic import named
from ..lib.ports import Component, In, Out
from ..lib.streams import fired
from ..lib.timeline import Timeline
from .bits import assign, copied, count_ones, lowest_set, saturated
from .integrity import check_crc, check_ip_header, check_peer
from .layouts import Layouts
from .packing import unpack
from .ports import flags

_ETHERNET_BYTES = wire.size_of(wire.ETHERNET)
_UDP_BYTES = wire.size_of(wire.UDP)
_JUDGED, _SORTED = 6, 7
_REGISTERS = ("mac", "ipv4", "ipv6", "udp_port")
_FATES = (
    *("bad_frames", "bad_ip_headers", "foreign_frames"),
    *("malformed", "bad_crcs", "unknown_connection"),
)


class Parser(Component):
    """Checks each frame, and hands on those that are whole, undamaged and ours. No output waits.

    Ports:
        frames: the core's ``s_axis``. It is ready a cycle after ``room``.
        openings: a connection's new peer.
        packets, answers: the headers of data, and of ACKs and NACKs. ``is_peer`` says that one
            comes from its connection's peer.
        beats, verdicts: the placer's ``beats`` and ``frames``.
        ticks, config, counts: the time, and the registers and counters of their fields' names.

    Latency: seven cycles from a frame's last beat, which is stage 0. Throughput: a beat a cycle.
    """

    def __init__(self, layouts: Layouts) -> None:
        self.layouts = layouts
        self._eack = wire.eack(layouts.settings.window)
        self.frames = In(stream.Signature(layouts.frames_in))
        self.room = In(1)
        self.openings = In(stream.Signature(layouts.opening))
        self.packets = Out(stream.Signature(layouts.data_in))
        self.answers = Out(stream.Signature(layouts.answer_in))
        self.beats = Out(stream.Signature(layouts.frame_beat))
        self.verdicts = Out(stream.Signature(1))
        self.ticks = In(32)
        self.config = In(layouts.registers(*_REGISTERS))
        self.counts = Out(flags(*_FATES))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.d.sync += self.frames.ready.eq(self.room)
        t = Timeline(m)
        header = self._collect(m, t)
        self._open_envelope(m, t, header)
        self._gather(m, t)
        self._store(m, t)
        self._check(m, t)
        self._judge(m, t)
        self._hand_on(m, t)
        return m

    def _collect(self, m: Module, t: Timeline) -> Any:
        """The Ethernet and IP headers, whole during stage 1. Bytes that it lacks are stale."""
        beat, width = self.frames.payload, self.layouts.settings.width
        beats = -(-8 * (wire.envelope_bytes(True) + wire.size_of(self._eack)) // width)
        outer = -(-8 * wire.size_of(wire.ETHERNET, wire.IPV6) // width)
        parts = [Signal(width, name=f"header_{n}", reset_less=True) for n in range(outer)]
        place = Signal(beats, init=1)
        count = Signal(self.layouts.beats + 1)
        for flag, part in zip(place, parts, strict=False):
            with m.If(flag):
                m.d.sync += part.eq(beat.tdata)
        with m.If(fired(self.frames)):
            m.d.sync += place.eq(Mux(beat.tlast, 1, place << 1))
            m.d.sync += count.eq(Mux(beat.tlast, 0, count + ~count[-1]))
        t.put(0, reset=True, moved=fired(self.frames), ended=fired(self.frames) & beat.tlast)
        t.put(0, tdata=beat.tdata, tkeep=beat.tkeep, count=count, place=place, is_bad=beat.tuser[0])
        if self.layouts.settings.telemetry_bits:
            t.put(0, telemetry=beat.tuser[1:])
        t.put(_JUDGED, arrived_at=self.ticks)
        before = t.at(3, "count") << self.layouts.lane_bits
        t.put(3, frame_bytes=before + count_ones(m, t.at(1, "tkeep"), "last_bytes"))
        return named(m, Cat(parts), "header")

    def _open_envelope(self, m: Module, t: Timeline, header: Any) -> None:
        config = self.config
        ethernet = unpack(m, wire.ETHERNET, header)
        v4, v6 = (unpack(m, ip, header[8 * _ETHERNET_BYTES :]) for ip in (wire.IPV4, wire.IPV6))
        # Of the two types that pass, only IPv6 has the top bit.
        is_v6 = named(m, ethernet["ethertype"][-1], "is_v6")
        v4_checks = [
            ethernet["ethertype"] == ETHERTYPE_IPV4,
            v4["version"] == 4,
            v4["header_words"] == wire.size_of(wire.IPV4) // 4,
            v4["fragment"] == 0,
            v4["protocol"] == wire.PROTOCOL_UDP,
            v4["destination"] == config.ipv4,
        ]
        v6_checks = [
            ethernet["ethertype"] == ETHERTYPE_IPV6,
            v6["version"] == 6,
            v6["protocol"] == wire.PROTOCOL_UDP,
            v6["destination"] == config.ipv6,
        ]
        t.put(1, ipv6=is_v6, is_our_mac=ethernet["destination"] == config.mac)
        t.put(1, is_our_v4=Cat(v4_checks).all(), is_our_v6=Cat(v6_checks).all())
        length, ttl, ecn = (Mux(is_v6, v6[name], v4[name]) for name in ("length", "ttl", "ecn"))
        t.put(1, length=length, ttl=ttl, ecn=ecn)
        t.put(1, source=Cat(Mux(is_v6, v6["source"][:32], v4["source"]), v6["source"][32:]))
        t.put(1, has_checksum=Cat(v4_checks[0], v4_checks[2]).all())
        t.put(5, has_good_checksum=check_ip_header(m, header[8 * _ETHERNET_BYTES :]))
        outside = Mux(is_v6, wire.size_of(wire.ETHERNET, wire.IPV6), _ETHERNET_BYTES)
        beat = {name: t.at(1, name) for name in ("moved", "ended", "tdata", "count", "ipv6")}
        t.put(_JUDGED, has_good_crc=check_crc(m, self.layouts, length + outside, **beat))
        t.put(2, hops=saturated((wire.INITIAL_TTL - t.at(2, "ttl"))[:8], 4))

    def _gather(self, m: Module, t: Timeline) -> None:
        """The headers from UDP on, whole during stage 2. IPv6's are moved to where IPv4's lie."""
        size, is_v6 = self.layouts.settings.bus_bytes, t.at(1, "ipv6")
        place, tdata = t.at(1, "place"), t.at(1, "tdata")
        first = wire.envelope_bytes(False) - _UDP_BYTES
        later = wire.envelope_bytes(True) - wire.envelope_bytes(False)
        lanes = named(m, Mux(is_v6, tdata.rotate_right(8 * later), tdata), "lanes")
        positions, pieces = range(first, first + wire.size_of(wire.UDP, self._eack)), []
        for (v4, v6), run in groupby(positions, lambda at: (at // size, (at + later) // size)):
            given = Cat(lanes.word_select(position % size, 8) for position in run)
            pieces.append(Signal(len(given), name=f"udp_{len(pieces)}", reset_less=True))
            with m.If(Mux(is_v6, place[v6], place[v4])):
                m.d.sync += pieces[-1].eq(given)
        t.put(2, udp=named(m, Cat(pieces), "udp"))

    def _store(self, m: Module, t: Timeline) -> None:
        """Keep the beats that may hold payload, and the last one whatever it holds."""
        size, count, beats = self.layouts.settings.bus_bytes, t.at(1, "count"), self.beats

        def holds_payload(ipv6: bool) -> Any:
            first = wire.payload_offset(ipv6) // size
            is_early = count < first + self.layouts.most_beats
            return is_early & (count >= first) if first else is_early

        is_wanted = Mux(t.at(1, "ipv6"), holds_payload(True), holds_payload(False))
        t.put(1, reset=True, stores=t.at(1, "ended") | t.at(1, "moved") & is_wanted)
        m.d.comb += beats.valid.eq(t.at(2, "stores"))
        m.d.comb += assign(beats.payload, data=t.at(2, "tdata"), last=t.at(2, "ended"))

    def _check(self, m: Module, t: Timeline) -> None:
        layouts, udp = self.layouts, unpack(m, wire.UDP, t.at(2, "udp"))
        push, is_v6 = unpack(m, wire.PUSH_DATA, t.at(2, "udp")[8 * _UDP_BYTES :]), t.at(2, "ipv6")
        is_ours = t.at(2, "is_our_mac") & (t.at(2, "is_our_v4") | t.at(2, "is_our_v6"))
        t.put(2, is_ours=is_ours & (udp["destination"] == self.config.udp_port))
        t.put(2, is_known=push["connection"][layouts.connection :] == 0)
        kinds = {
            PacketType.BACK: wire.BACK,
            PacketType.EACK: self._eack,
            PacketType.NACK: wire.NACK,
        }
        is_answer = Cat(
            (push["type"] == kind)
            & (udp["length"] == wire.size_of(wire.UDP, layout) + wire.CRC_BYTES)
            for kind, layout in kinds.items()
        ).any()
        is_push = push["type"] == PacketType.PUSH_DATA
        if layouts.verbs:
            is_push |= push["type"].matches(*wire.VerbType)
        is_push &= push["length"] <= layouts.settings.mtu
        t.put(2, is_answer=is_answer, is_push=is_push, has_version=push["version"] == wire.VERSION)
        t.put(
            2,
            udp_bytes=udp["length"],
            push_bytes=push["length"] + (wire.size_of(wire.UDP, wire.PUSH_DATA) + wire.CRC_BYTES),
        )
        t.put(2, ip_bytes=udp["length"] + Mux(is_v6, 0, wire.size_of(wire.IPV4)))
        envelope = Mux(is_v6, *(wire.envelope_bytes(v6) - _UDP_BYTES for v6 in (True, False)))
        t.put(2, needed=udp["length"] + envelope)

        is_data = t.at(3, "is_push") & (t.at(3, "push_bytes") == t.at(3, "udp_bytes"))
        agrees = t.at(3, "has_version") & (t.at(3, "ip_bytes") == t.at(3, "length"))
        t.put(3, is_sound=agrees & (is_data | t.at(3, "is_answer")))

        claims = {name: push[name] for name in ("connection", "incarnation")}
        claims |= {"origin": push["source"], "is_data": is_push}
        claims |= {"address": t.at(2, "source"), "ipv6": is_v6}
        t.put(_JUDGED, is_peer=check_peer(m, layouts, self.openings, **claims))

    def _judge(self, m: Module, t: Timeline) -> None:
        envelope = Mux(t.at(4, "ipv6"), *map(wire.envelope_bytes, (True, False)))
        t.put(4, has_envelope=t.at(4, "frame_bytes") >= envelope)
        t.put(4, is_whole=t.at(4, "is_sound") & (t.at(4, "frame_bytes") >= t.at(4, "needed")))
        is_checked = t.at(5, "has_envelope") & t.at(5, "is_our_mac") & t.at(5, "has_checksum")
        t.put(5, is_damaged=is_checked & ~t.at(5, "has_good_checksum"))

        def at(name: str) -> Any:
            return t.at(_JUDGED, name)

        tests = (~at("is_bad"), ~at("is_damaged"), at("is_ours") & at("has_envelope"))
        tests += (at("is_whole"), at("has_good_crc"), at("is_known"))
        passes = at("ended")
        for name, is_passed in zip(_FATES, tests, strict=True):
            t.put(_JUDGED, reset=True, **{name: passes & ~is_passed})
            m.d.comb += self.counts[name].eq(t.at(_SORTED, name))
            passes = named(m, passes & is_passed, "passes")
        t.put(_JUDGED, reset=True, gives_packet=passes & at("is_push"))
        t.put(_JUDGED, reset=True, gives_answer=passes & ~at("is_push"))

    def _hand_on(self, m: Module, t: Timeline) -> None:
        def at(name: str) -> Any:
            return t.at(_SORTED, name)

        window, body = self.layouts.settings.window, t.at(2, "udp")[8 * _UDP_BYTES :]
        # On a narrow bus the next frame takes some beats to reach these bytes.
        lasts_until = 2 + wire.envelope_bytes(False) // self.layouts.settings.bus_bytes
        t.put(min(lasts_until, _SORTED), body=body)
        early = unpack(m, self._eack, body)
        is_extended = named(m, early["type"] == PacketType.EACK, "is_extended")
        t.put(2, is_nack=early["type"] == PacketType.NACK)
        t.put(2, bitmap=Mux(is_extended, early["received"][:window], 0))
        t.put(2, failed=Mux(is_extended, early["failed"][: self.layouts.settings.messages], 0))
        t.put(5, ones=count_ones(m, t.at(3, "bitmap"), "ones"))
        t.put(
            5, span=(window - lowest_set(m, t.at(3, "bitmap")[::-1], "top"))[: self.layouts.count]
        )
        push, ack, nack = (
            unpack(m, layout, at("body")) for layout in (wire.VERB_DATA, wire.BACK, wire.NACK)
        )
        named_alike = ("connection", "incarnation", "psn", "rsn", "slot", "offset", "length")
        data, answer = self.packets.payload, self.answers.payload
        telemetry = at("telemetry") if self.layouts.settings.telemetry_bits else Const(0)
        m.d.comb += [
            self.packets.valid.eq(at("gives_packet")),
            self.answers.valid.eq(at("gives_answer")),
            self.verdicts.valid.eq(at("ended")),
            self.verdicts.payload.eq(self.packets.valid),
            *assign(data, **copied(push, *named_alike, "last", "abort", "ack_request")),
            *(each.is_peer.eq(at("is_peer")) for each in (data, answer)),
            *assign(data, ipv6=at("ipv6"), is_marked=at("ecn") == wire.ECN_MARKED),
            *assign(data.echo, t1=push["timestamp"], t2=at("arrived_at"), hops=at("hops")),
            *assign(data.echo, path=push["path"], telemetry=telemetry),
            *(answer[name].eq(ack[name]) for name in ("connection", "incarnation", "marks")),
            *(
                answer.echo[name].eq(ack[name])
                for name in ("t1", "t2", "hops", "path", "telemetry")
            ),
            *assign(answer, out_of_window=ack["out_of_window"].any()),
            *assign(answer, **{name: at(name) for name in ("bitmap", "ones", "span", "failed")}),
            *assign(answer, t3=ack["timestamp"], t4=at("arrived_at")),
            *assign(
                answer, is_nack=at("is_nack"), psn=Mux(at("is_nack"), nack["psn"], ack["data_base"])
            ),
            *assign(
                answer,
                not_ready=~nack["code"].matches(NackCode.BAD_REQUEST, NackCode.ABORTED),
                aborted=nack["code"] == NackCode.ABORTED,
                rnr_timeout=nack["rnr_timeout"],
            ),
        ]
        if self.layouts.verbs:
            has_immediate, is_write = Mux(push["type"] == PacketType.PUSH_DATA, 0, push["type"])[:2]
            m.d.comb += assign(data.verb, has_immediate=has_immediate, is_write=is_write)
            m.d.comb += assign(data.verb, **copied(push, "key", "immediate"))
            m.d.comb += data.verb.address.eq(Cat(push["address_low"], push["address_high"]))
