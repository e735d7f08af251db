"""What one frame says of the hops that a packet crossed, as rows of a table."""

import ipaddress
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ....defs.int import ioam, wire
from ....defs.int.settings import IntSettings
from ....defs.int.wire import Mode
from ...models.int.collector import Report, unpack_reports
from ...models.int.packet import Packet
from ...models.int.stack import (
    HEADERS_BYTES,
    Header,
    count_records,
    find_header,
    is_marked,
    unpack_records,
)
from ...models.int.trace import Trace, extension_bytes, ioam_options, unpack_trace
from ...models.int.tunnels import tunnelled_stack

Row = dict[str, Any]

_INT_FLAGS = {"D": wire.FLAG_DISCARD, "E": wire.FLAG_EXHAUSTED, "M": wire.FLAG_MTU}
_TRACE_FLAGS = {"O": ioam.FLAG_OVERFLOW, "L": ioam.FLAG_LOOPBACK, "A": ioam.FLAG_ACTIVE}
_REPORT_FLAGS = {"D": 0x80, "Q": 0x40, "F": wire.REPORT_TRACKED_FLOW, "I": 0x10}
_PROTOCOLS = {wire.TCP: "tcp", wire.UDP: "udp"}
_OPTION_HEADERS = (ioam.HOP_BY_HOP, 43, 60)
"""Hop-by-hop, routing and destination options: each gives the next header, and its length."""
_FRAGMENT_HEADER = 44


class _Flow(NamedTuple):
    """A packet's transport as it was before any INT."""

    protocol: int
    ports: tuple[int, int] | tuple[None, None]
    udp_payload: int


class RowReader:
    """``counts`` and the reasons in ``unread`` grow with each frame."""

    def __init__(self, settings: IntSettings, source_only_bytes: int) -> None:
        self._settings, self._source_only_bytes = settings, source_only_bytes
        self.counts, self.unread = Counter[str](), Counter[str]()

    def journeys(self, frame: bytes) -> Iterator[list[Row]]:
        """The rows of each stack, trace or report in ``frame``, first hop first."""
        if (packet := Packet.find(frame)) is None:
            return
        flow, journeys = self._embedded(packet)
        yield from journeys
        if flow.protocol == wire.UDP and flow.ports[1] == self._settings.collector_port:
            payload, unread = frame[flow.udp_payload : packet.end], list[str]()
            for report in unpack_reports(payload, packet.end - flow.udp_payload, unread):
                yield from self._reported(report)
            if _has_more_fragments(packet):
                unread.append("the later fragments of a datagram of reports")
            self.unread.update(unread)

    def _reported(self, report: Report) -> Iterator[list[Row]]:
        self.counts.update(reports=1, domain_extensions=report.extensions)
        journeys: list[list[Row]] = []
        for frame in report.frames:
            if packet := Packet.find(frame):
                flow, found = self._embedded(packet)
                journeys += found or [[_flow_columns(packet, flow)]]
            else:
                self.unread["a reported packet that has no whole IP header"] += 1
        rows = journeys.pop() if journeys else [{}]
        last = rows[-1]
        if report.own or ("hop" not in last and report.flags & ~wire.REPORT_TRACKED_FLOW):
            # A report about one hop alone does not say how far along the path that is.
            hop = last["hop"] + 1 if "hop" in last else None
            shared = {key: last[key] for key in last if key in _SHARED}
            own = shared | {"hop": hop, "node_id": report.node_id} | report.own
            rows = [*rows, own] if hop else [own]
        about = {
            "reporter": report.node_id,
            "sequence": report.sequence,
            "report_flags": _letters(_REPORT_FLAGS, report.flags),
        }
        for journey in (*journeys, rows):
            yield [row | about for row in journey]

    def _embedded(self, packet: Packet) -> tuple[_Flow, list[list[Row]]]:
        flow = _find_flow(packet)
        if packet.has_hop_by_hop:
            traces = (self._trace(packet, flow, at) for at in ioam_options(packet))
            journeys = list(filter(None, traces))
            self.counts["ioam_packets"] += bool(journeys)
            return flow, journeys
        marks = (Mode.UDP_PORT, Mode.DSCP) if packet.has_l4 else ()
        modes = [mode for mode in marks if is_marked(packet, self._settings, mode)]
        headers = (find_header(packet, mode) for mode in modes if packet.can_carry_int)
        if (header := next(filter(None, headers), None)) is None:
            stack = tunnelled_stack(packet) or b""
            if len(stack) >= HEADERS_BYTES and Header.unpack(stack).is_sound:
                return flow, [self._stack(packet, flow, stack)]
            if modes or stack:
                self.unread["a packet with INT's mark but no sound INT header"] += 1
            return flow, []

        behind = packet.payload + header.total_bytes
        if header.next_protocol == Mode.UDP_ENCAP:
            flow = _flow_at(packet, header.saved & 0xFF, behind)
        else:
            port = header.saved if header.next_protocol == Mode.UDP_PORT else packet.ports[1]
            flow = _Flow(packet.protocol, (packet.ports[0], port), behind)
        return flow, [self._stack(packet, flow, bytes(packet.data[packet.payload : behind]))]

    def _stack(self, packet: Packet, flow: _Flow, stack: bytes) -> list[Row]:
        header = Header.unpack(stack)
        has_domain_data = header.has_domain_data
        self.counts.update(
            int_packets=1,
            cut_short=len(stack) < header.total_bytes,
            with_domain_data=has_domain_data,
        )
        if not header.has_whole_records:
            self.unread["the bottom of a stack that makes no whole record"] += 1
        source_only = self._source_only_bytes * has_domain_data
        records = unpack_records(stack, source_only)
        shared = _flow_columns(packet, flow) | {
            "hops_left": header.hops if header.kind == wire.TYPE_MD else None,
            "flags": _letters(_INT_FLAGS, header.flags),
        }
        first_hop = count_records(header, source_only) - len(records) + 1
        rows = [shared | {"hop": hop} | record for hop, record in enumerate(records, first_hop)]
        return rows or [shared]  # the flags may say why there is no record

    def _trace(self, packet: Packet, flow: _Flow, at: int) -> list[Row]:
        option = bytes(packet.data[at : packet.l4 + extension_bytes(packet)])
        if (trace := Trace.unpack(option, 0)) is None:
            self.unread["an IOAM option that is cut short or is no pre-allocated trace"] += 1
            return []
        is_inside = at + trace.total_bytes <= packet.l4 + extension_bytes(packet)
        if not is_inside or (records := unpack_trace(option[: trace.total_bytes])) is None:
            self.unread["an IOAM trace whose lengths disagree"] += 1
            return []
        has_snapshots = ioam.asks_for(trace.trace_type, ioam.SNAPSHOT_BIT)
        self.counts.update(cut_short=None in records, domain_extensions=has_snapshots)
        shared = _flow_columns(packet, flow) | {
            "hops_left": trace.free_words // (trace.record_words + has_snapshots),
            "flags": _letters(_TRACE_FLAGS, trace.flags),
            "namespace": trace.namespace,
        }
        rows = [shared | {"hop": hop} | record for hop, record in enumerate(records, 1) if record]
        for row in rows:
            row.pop("checksum_complement", None)
            if "wide_node_id" in row and row.get("node_id") is None:
                row["node_id"] = row["wide_node_id"]
        return rows or [shared]


FLOW_COLUMNS = ("source", "destination", "protocol", "source_port", "destination_port")
_SHARED = (*FLOW_COLUMNS, "hops_left", "flags", "namespace")


def _letters(names: Mapping[str, int], flags: int) -> str:
    return "".join(name for name, mask in names.items() if flags & mask)


def _transport(packet: Packet) -> tuple[int, int, int]:
    """Its protocol and offset, and the packet's fragment offset above the More Fragments bit."""
    protocol, at, fragment = packet.protocol, packet.l4, 0
    if packet.version == 4:
        bits = packet.get(packet.ip + 6)
        return protocol, at, (bits & 0x1FFF) << 1 | bits >> 13 & 1
    while protocol in (*_OPTION_HEADERS, _FRAGMENT_HEADER) and at + 4 <= len(packet.data):
        if protocol == _FRAGMENT_HEADER:
            fragment = packet.get(at + 2) >> 3 << 1 | packet.get(at + 2) & 1
        protocol, at = packet.data[at], at + 8 + 8 * packet.data[at + 1]
    return protocol, at, fragment


def _has_more_fragments(packet: Packet) -> bool:
    return bool(_transport(packet)[2] & 1)


def _find_flow(packet: Packet) -> _Flow:
    protocol, at, fragment = _transport(packet)
    return _flow_at(packet, protocol, len(packet.data) if fragment >> 1 else at)


def _flow_at(packet: Packet, protocol: int, l4: int) -> _Flow:
    has_ports = protocol in _PROTOCOLS and len(packet.data) >= l4 + 4
    ports = (packet.get(l4), packet.get(l4 + 2)) if has_ports else (None, None)
    return _Flow(protocol, ports, l4 + 8)


def _flow_columns(packet: Packet, flow: _Flow) -> Row:
    addresses = (str(ipaddress.ip_address(address)) for address in packet.addresses)
    protocol = _PROTOCOLS.get(flow.protocol, str(flow.protocol))
    return dict(zip(FLOW_COLUMNS, (*addresses, protocol, *flow.ports), strict=True))
