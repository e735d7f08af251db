"""The hop records in a capture of INT packets, or of Telemetry Reports about them."""

import ipaddress
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ....defs.errors import InputError
from ....defs.int import wire
from ....defs.int.settings import IntSettings
from ....defs.int.wire import Mode
from ....files.atomic import atomic_text_file, refuse_overwrite
from ....files.captures import read_packets
from ....files.table_writer import TableWriter
from ...models.int.packet import Packet
from ...models.int.report import unpack_report
from ...models.int.stack import (
    Header,
    count_records,
    find_header,
    has_domain_data,
    is_marked,
    unpack_records,
)

COLUMNS = (
    *("packet", "time_ns", "source", "destination", "protocol", "source_port", "destination_port"),
    *("hops_left", "flags", "hop", *wire.FIELD_BITS),
)
_COUNTS = ("packets", "int_packets", "unreadable", "hop_records", "cut_short", "with_domain_data")
_FLAGS = {"D": wire.FLAG_DISCARD, "E": wire.FLAG_EXHAUSTED, "M": wire.FLAG_MTU}
_PROTOCOLS = {wire.TCP: "tcp", wire.UDP: "udp"}


class Decoder:
    """Iterate for a row for each record; ``counts`` is complete afterwards.

    Both marks are recognised, whatever ``int.mode`` is. Packets and hops count from 1, the source
    being hop 1. A field that was not asked for is absent, and one that was unavailable is None.

    The wire does not say how much source-only data a domain puts below the records.
    ``source_only_bytes`` does, for the packets that ask for domain data.
    """

    def __init__(
        self, path: Path, settings: IntSettings, source_only_bytes: int | None = None
    ) -> None:
        if source_only_bytes is not None and (source_only_bytes < 0 or source_only_bytes % 4):
            raise InputError(f"--source-only {source_only_bytes}: must be 0, 4, 8, ... bytes")
        self._path, self._settings, self._source_only_bytes = path, settings, source_only_bytes
        self.counts: dict[str, int] = dict.fromkeys(_COUNTS, 0)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for number, (time_ns, frame, _) in enumerate(read_packets(self._path), 1):
            rows = self._rows(frame)
            self.counts["packets"] = number
            self.counts["hop_records"] += sum("hop" in row for row in rows)
            yield from ({"packet": number, "time_ns": time_ns} | row for row in rows)

    def write_csv(self, file: IO[str]) -> None:
        TableWriter(file, COLUMNS).write_all([row.get(key) for key in COLUMNS] for row in self)

    def save_csv(self, path: Path) -> None:
        refuse_overwrite("-o", path, self._path)
        with atomic_text_file(path) as file:
            self.write_csv(file)

    @property
    def warnings(self) -> list[str]:
        """What may make the rows incomplete or wrong."""
        found = []
        if count := self.counts["cut_short"]:
            found.append(f"{count} stacks were cut short, so their first hops may be missing")
        if (count := self.counts["with_domain_data"]) and self._source_only_bytes is None:
            found.append(
                f"{count} packets carry a domain's own data. Any that only the source adds may "
                "show as a first hop: give its length, or 0, with --source-only BYTES"
            )
        return found

    def _rows(self, frame: bytes) -> list[dict[str, Any]]:
        report = unpack_report(frame, self._settings.collector_port)
        packet = Packet.find(report.inner if report else frame)
        if packet is None or not packet.can_carry_int:
            return []
        modes = [m for m in (Mode.UDP_PORT, Mode.DSCP) if is_marked(packet, self._settings, m)]
        header = next(filter(None, (find_header(packet, mode) for mode in modes)), None)
        if header is None:
            self.counts["unreadable"] += bool(modes)
            return []
        stack = bytes(packet.data[packet.payload : packet.payload + header.total_bytes])
        self.counts["int_packets"] += 1
        self.counts["cut_short"] += len(stack) < header.total_bytes
        self.counts["with_domain_data"] += has_domain_data(stack)
        source_only = (self._source_only_bytes or 0) * has_domain_data(stack)
        records = unpack_records(stack, source_only)
        first_hop = count_records(header, source_only) - len(records) + 1
        shared = _original_flow(packet, header) | {
            "hops_left": header.hops if header.kind == wire.TYPE_MD else None,
            "flags": "".join(name for name, mask in _FLAGS.items() if header.flags & mask),
        }
        records += [report.own] if report else []
        rows = [shared | {"hop": hop} | record for hop, record in enumerate(records, first_hop)]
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
