"""CPU seconds to write, read and classify a million small frames."""

import gzip
import struct
import tempfile
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ...defs.config import Config
from ...files.captures import PcapWriter, read_packets
from ...files.captures.flows import FlowClassifier

PACKETS = 1_000_000

_ETHERNET = bytes(12) + b"\x08\x00"
_IPV4_TCP = bytes.fromhex("4500003c 00000000 40060000 0a000001 0a000002")
_FRAME = _ETHERNET + _IPV4_TCP + bytes(40)


def _cpu_seconds(work: Iterable[object]) -> float:
    start = time.process_time()
    deque(work, maxlen=0)
    return round(time.process_time() - start, 2)


def _pcapng() -> bytes:
    def block(kind: int, body: bytes) -> bytes:
        body += bytes(-len(body) % 4)
        size = struct.pack("<I", len(body) + 12)
        return struct.pack("<I", kind) + size + body + size

    section = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
    interface = block(1, struct.pack("<HHI", 1, 0, 0))
    packet = block(6, struct.pack("<5I", 0, 400_000, 0, len(_FRAME), len(_FRAME)) + _FRAME)
    return section + interface + packet * PACKETS


def measure(config: Config) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        pcap, gzipped, pcapng = (Path(folder, name) for name in ("pcap", "gzipped", "pcapng"))
        with pcap.open("wb") as file:
            writer = PcapWriter(file)
            write_seconds = _cpu_seconds(writer.write(ns, _FRAME) for ns in range(PACKETS))
        gzipped.write_bytes(gzip.compress(pcap.read_bytes(), compresslevel=1))
        pcapng.write_bytes(_pcapng())
        classifier = FlowClassifier()
        return {
            "packets": PACKETS,
            "read_pcap_seconds": _cpu_seconds(read_packets(pcap)),
            "read_gzipped_pcap_seconds": _cpu_seconds(read_packets(gzipped)),
            "read_pcapng_seconds": _cpu_seconds(read_packets(pcapng)),
            "classify_seconds": _cpu_seconds(classifier.key(_FRAME) for _ in range(PACKETS)),
            "write_pcap_seconds": write_seconds,
        }
