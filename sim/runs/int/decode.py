"""The hop records in a capture of INT packets, or of Telemetry Reports about them."""

import ipaddress
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ....defs.int import wire
from ....defs.int.settings import IntSettings
from ....defs.int.wire import Mode
from ....files.captures import read_packets
from ....files.tables import TableWriter
from ...models.int.packet import Packet
from ...models.int.report import unpack_report
from ...models.int.stack import Header, find_header, is_marked, unpack_records

COLUMNS = (
    *("packet", "time_ns", "source", "destination", "protocol", "source_port", "destination_port"),
    *("hops_left", "flags", "hop", *wire.FIELD_BITS),
)
_FLAGS = {"D": wire.FLAG_DISCARD, "E": wire.FLAG_EXHAUSTED, "M": wire.FLAG_MTU}
_PROTOCOLS = {wire.TCP: "tcp", wire.UDP: "udp"}


class Decoder:
    """Iterate for a row for each record; ``counts`` is complete afterwards.

    Both marks are recognised, whatever ``int.mode`` is. Packets and hops count from 1, the source
    being hop 1. A field that was not asked for is absent, and one that was unavailable is None.
    """

    def __init__(self, path: Path, settings: IntSettings) -> None:
        self._path, self._settings = path, settings
        self.counts = {"packets": 0, "int_packets": 0, "unreadable": 0, "hop_records": 0}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for number, (time_ns, frame, _) in enumerate(read_packets(self._path), 1):
            rows = self._rows(frame)
            self.counts["packets"] = number
            self.counts["hop_records"] += sum("hop" in row for row in rows)
            yield from ({"packet": number, "time_ns": time_ns} | row for row in rows)

    def write_csv(self, file: IO[str]) -> None:
        TableWriter(file, COLUMNS).write_all([row.get(key) for key in COLUMNS] for row in self)

    def _rows(self, frame: bytes) -> list[dict[str, Any]]:
        report = unpack_report(frame, self._settings.collector_port)
        packet = Packet.find(report.inner if report else frame)
        if packet is None or not packet.can_carry_int:
            return []
        modes = [m for m in (Mode.UDP_PORT, Mode.DSCP) if is_marked(packet, self._settings, m)]
        header = next(filter(None, (find_header(packet, mode) for mode in modes)), None)
        if header is None or len(packet.data) < packet.payload + header.total_bytes:
            self.counts["unreadable"] += bool(modes)
            return []
        self.counts["int_packets"] += 1
        records = unpack_records(bytes(packet.data[packet.payload :]))
        shared = _original_flow(packet, header) | {
            "hops_left": header.hops if header.kind == wire.TYPE_MD else None,
            "flags": "".join(name for name, mask in _FLAGS.items() if header.flags & mask),
        }
        records += [report.own] if report else []
        rows = [shared | {"hop": hop} | record for hop, record in enumerate(records, 1)]
        return rows or [shared]  # the flags may say why there is no record


def _original_flow(packet: Packet, header: Header) -> dict[str, Any]:
    protocol, ports = packet.protocol, packet.ports
    if header.next_protocol == Mode.UDP_PORT:
        ports = ports[0], header.saved
    elif header.next_protocol == Mode.UDP_ENCAP:
        protocol, inner = header.saved & 0xFF, packet.payload + header.total_bytes
        has_ports = protocol in _PROTOCOLS and len(packet.data) >= inner + 4
        ports = (packet.get(inner), packet.get(inner + 2)) if has_ports else (None, None)
    source, destination = (str(ipaddress.ip_address(address)) for address in packet.addresses)
    return {
        "source": source,
        "destination": destination,
        "protocol": _PROTOCOLS.get(protocol, str(protocol)),
        "source_port": ports[0],
        "destination_port": ports[1],
    }
