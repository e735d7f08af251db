"""Constants of P4.org INT v2.1 and Telemetry Report v2.0. A word is four bytes, big-endian."""

import enum
from typing import NamedTuple

VLAN_TYPES = (0x8100, 0x88A8, 0x9100)
MAX_VLAN_TAGS = 2
TCP = 6
UDP = 17
PTP_PORTS = (319, 320)

VERSION = 2
TYPE_MD = 1
TYPE_MX = 3
HEADER_WORDS = 3
"""Of the INT-MD or INT-MX header, which follows the one-word shim."""
MAX_SHIM_LENGTH = 255
FLAG_DISCARD = 0x08
FLAG_EXHAUSTED = 0x04
FLAG_MTU = 0x02


class Mode(enum.IntEnum):
    """How packets are marked. The value is the shim's Next Protocol Type."""

    DSCP = 0
    UDP_PORT = 1
    UDP_ENCAP = 2


class Hop(NamedTuple):
    """What a hop knows of one frame: a core's ``hop_*`` inputs. All ones means unavailable."""

    ingress_port: int = 0
    egress_port: int = 0
    latency: int = 0
    queue_id: int = 0
    queue_depth: int = 0
    ingress_time: int = 0
    egress_time: int = 0
    ingress_interface: int = 0
    egress_interface: int = 0
    utilisation: int = 0
    buffer_id: int = 0
    buffer_depth: int = 0


METADATA: tuple[dict[str, int], ...] = (
    {"node_id": 32},
    {"ingress_port": 16, "egress_port": 16},
    {"latency": 32},
    {"queue_id": 8, "queue_depth": 24},
    {"ingress_time": 64},
    {"egress_time": 64},
    {"ingress_interface": 32, "egress_interface": 32},
    {"utilisation": 32},
    {"buffer_id": 8, "buffer_depth": 24},
)
"""The fields, with their bits, that instruction bits 0 to 8 ask for."""
FIELD_BITS = {name: bits for fields in METADATA for name, bits in fields.items()}
INSTRUCTION_WORDS = (*(sum(fields.values()) // 32 for fields in METADATA), *[1] * 7)
"""By instruction bit: 9 to 14 are reserved, and 15 is the checksum complement."""
COMPLEMENT_BIT = 15


def asks_for(instructions: int, bit: int) -> bool:
    """Instruction bit 0 is the most significant."""
    return bool(instructions & 0x8000 >> bit)


def record_words(instructions: int) -> int:
    return sum(words for bit, words in enumerate(INSTRUCTION_WORDS) if asks_for(instructions, bit))


REPORT_VERSION = 2
REPORT_TYPE_INT = 1
REPORT_INNER_ETHERNET = 3
REPORT_TRACKED_FLOW = 0x20
REPORT_TTL = 64
REPORT_SEQUENCE_BITS = 22
REPORT_METADATA = 0x4800
"""The sink's own share of a report: its ports and the time of arrival."""
SINK_FIELDS = ("ingress_port", "egress_port", "ingress_time")
REPORT_INNER_L4_BYTES = 8
"""What a report keeps of the original L4 header behind an encapsulation: it has the ports."""
