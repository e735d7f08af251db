"""What one frame says of the hops that a packet crossed, as rows of a table."""

import functools
import ipaddress
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from ....defs.int import ioam, wire
from ....defs.int.settings import IntSettings
from ....defs.int.wire import Mode
from ..lockstep.primitives import size_of, text_of
from .collector import Report, unpack_reports
from .layers import Layers, Transport, find_ip, find_layers
from .packet import Packet
from .stack import HEADERS_BYTES, Header, count_records, unpack_records
from .trace import Trace, ioam_options, unpack_trace
from .tunnels import carried_frame, tunnelled_stack

Row = dict[str, Any]

_CONGESTED = 0x40
_INT_FLAGS = {"D": wire.FLAG_DISCARD, "E": wire.FLAG_EXHAUSTED, "M": wire.FLAG_MTU}
_TRACE_FLAGS = {"O": ioam.FLAG_OVERFLOW, "L": ioam.FLAG_LOOPBACK, "A": ioam.FLAG_ACTIVE}
_REPORT_FLAGS = {"D": 0x80, "Q": _CONGESTED, "F": wire.REPORT_TRACKED_FLOW, "I": 0x10}
_PROTOCOLS = {wire.TCP: "tcp", wire.UDP: "udp"}
_PROBE_MARKER_BYTES = 8
_MAX_TUNNELS = 8


class RowReader:
    """``counts`` and the reasons in ``unread`` grow with each frame."""

    def __init__(self, settings: IntSettings, source_only_bytes: int) -> None:
        self._settings, self._source_only_bytes = settings, source_only_bytes
        self.counts, self.unread = Counter[str](), Counter[str]()

    def journeys(self, frame: bytes) -> Iterator[list[Row]]:
        """The rows of each stack, trace or report in ``frame``, first hop first."""
        for packet, layers, flow, journeys in self._packets(frame):
            yield from journeys
            if flow.udp_port == self._settings.collector_port:
                payload, unread = packet.data[flow.payload : flow.end], list[str]()
                for report in unpack_reports(payload, flow.end - flow.payload, unread):
                    yield from self._reported(report)
                if layers.has_more_fragments:
                    unread.append("the later fragments of a datagram of reports")
                self.unread.update(unread)

    def _packets(self, frame: bytes) -> Iterator[tuple[Packet, Layers, Transport, list[list[Row]]]]:
        """The outermost first, each with its transport as it was before any INT, and its rows."""
        for _ in range(1 + _MAX_TUNNELS):
            if (packet := find_ip(frame)) is None:
                return
            layers = find_layers(packet)
            flow, stack = self._find_stack(packet, layers)
            options = (
                at for header in layers.option_headers for at in ioam_options(packet, header)
            )
            journeys = list(filter(None, (self._trace(packet, flow, at) for at in options)))
            self.counts["ioam_packets"] += bool(journeys)
            if stack:
                journeys.append(self._stack(packet, flow, stack))
            yield packet, layers, flow, journeys
            frame = carried_frame(packet, flow)
        if frame:
            self.unread[f"a packet inside more than {_MAX_TUNNELS} tunnels"] += 1

    def _reported(self, report: Report) -> Iterator[list[Row]]:
        self.counts.update(reports=1, domain_extensions=report.extensions)
        journeys: list[list[Row]] = []
        for frame in report.frames:
            if packets := list(self._packets(frame)):
                # The reporter forwarded the outermost packet, so its own record goes with that.
                (packet, _, flow, found), *inner = packets
                journeys += [rows for *_, inside in inner for rows in inside]
                journeys += found or [[_flow_columns(packet, flow)]]
            else:
                self.unread["a reported packet that has no whole IP header"] += 1
        rows = journeys.pop() if journeys else [{}]
        last = rows[-1]
        is_unlisted = last.get("node_id", report.node_id) != report.node_id
        telling = _CONGESTED * is_unlisted if "hop" in last else ~wire.REPORT_TRACKED_FLOW
        if report.own or report.flags & telling:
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

    def _find_stack(self, packet: Packet, layers: Layers) -> tuple[Transport, bytes | None]:
        """The transport as it was before any INT, and all from the shim to the stack's end."""
        flow, settings = layers.transport, self._settings
        if layers.is_later_fragment:
            return flow, None
        has_dscp = flow.protocol in _PROTOCOLS and packet.dscp == settings.dscp
        has_port = flow.udp_port == settings.udp_port
        at, header = flow.payload, _header_at(packet, layers, flow.payload)
        if header is None:
            at += _PROBE_MARKER_BYTES
            header = _header_at(packet, layers, at)
            if header and header.next_protocol == Mode.DSCP:
                # Any 8 bytes may be the marker, so only lengths that agree show that this is INT.
                if header.has_whole_records and not header.has_domain_data:
                    return _unstacked(packet, flow, header, at)
                self.unread["INT behind a probe marker, whose lengths cannot be checked"] += 1
                return flow, None
        elif has_dscp if header.next_protocol == Mode.DSCP else has_port:
            return _unstacked(packet, flow, header, at)
        elif header.next_protocol == Mode.DSCP or flow.udp_port is not None:
            mark = f"udp_port={flow.udp_port}" if header.next_protocol else f"dscp={packet.dscp:#x}"
            self.unread[f"INT with another mark, which needs --set int.{mark}"] += 1
            return flow, None
        stack = tunnelled_stack(packet, flow) or b""
        if size_of(stack) >= HEADERS_BYTES and Header.unpack(stack).is_sound:
            return flow, stack
        if has_dscp or has_port or stack:
            self.unread["a packet with INT's mark but no sound INT header"] += 1
        return flow, None

    def _stack(self, packet: Packet, flow: Transport, stack: bytes) -> list[Row]:
        header = Header.unpack(stack)
        has_domain_data = header.has_domain_data
        self.counts.update(
            int_packets=1,
            cut_short=size_of(stack) < header.total_bytes,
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

    def _trace(self, packet: Packet, flow: Transport, room: range) -> list[Row]:
        option = packet.data[room.start : room.stop]
        if (trace := Trace.unpack(option, 0)) is None:
            self.unread["an IOAM option that is cut short or is no pre-allocated trace"] += 1
            return []
        is_inside = trace.total_bytes <= len(room)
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


def _header_at(packet: Packet, layers: Layers, at: int) -> Header | None:
    """A sound shim and INT header in a TCP or UDP payload."""
    if layers.transport.protocol not in _PROTOCOLS or size_of(packet.data) < at + HEADERS_BYTES:
        return None
    # One question rules out most payloads. Each further one would split a lock-step group again.
    kind, version = packet.data[at] >> 4, packet.data[at + 4] >> 4
    if not ((kind == wire.TYPE_MD) | (kind == wire.TYPE_MX)) & (version == wire.VERSION):
        return None
    header = Header.unpack(packet.data, at)
    is_inside = layers.has_more_fragments or at + header.total_bytes <= layers.transport.end
    return header if is_inside and header.next_protocol <= max(Mode) and header.is_sound else None


def _unstacked(packet: Packet, flow: Transport, header: Header, at: int) -> tuple[Transport, bytes]:
    behind = at + header.total_bytes
    if header.next_protocol == Mode.UDP_ENCAP:
        flow = Transport.at(packet, header.saved & 0xFF, behind, flow.end)
    elif header.next_protocol == Mode.UDP_PORT:
        flow = flow._replace(ports=(flow.ports[0], header.saved), payload=behind)
    else:
        flow = flow._replace(payload=behind)
    return flow, packet.data[at : min(behind, flow.end)]


@functools.lru_cache(1 << 16)
def _dotted(address: bytes) -> str:
    return str(ipaddress.ip_address(address))


def _flow_columns(packet: Packet, flow: Transport) -> Row:
    addresses = (text_of(address, _dotted) for address in packet.addresses)
    protocol = _PROTOCOLS.get(flow.protocol, str(flow.protocol))
    return dict(zip(FLOW_COLUMNS, (*addresses, protocol, *flow.ports), strict=True))
