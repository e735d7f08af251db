"""What the capture formats share: the packet, its limits, and the refusals."""

from typing import NamedTuple

MAX_CAPTURED_BYTES = 262_144  # libpcap's and Wireshark's own limit for Ethernet
MAX_ORIGINAL_BYTES = 1 << 24
NS_PER_SECOND = 1_000_000_000
ETHERNET = 1


class Packet(NamedTuple):
    """An Ethernet frame without its FCS. `data` is shorter than `length` if the capture cut it."""

    time_ns: int
    data: bytes
    length: int


class FormatError(Exception):
    """What is wrong with a capture. The reader adds the file and the packet's number."""


def cut_off() -> FormatError:
    return FormatError("the file is cut off; `editcap IN OUT` keeps the packets that are whole")


def absurd_length(captured: int, original: int) -> FormatError:
    return FormatError(
        f"claims {captured:,} captured bytes of {original:,}, and the limits are "
        f"{MAX_CAPTURED_BYTES:,} and {MAX_ORIGINAL_BYTES:,}: the file is probably damaged"
    )


def without_fcs(packet: Packet, fcs_bytes: int) -> Packet:
    length = max(packet.length - fcs_bytes, 0)
    return Packet(packet.time_ns, packet.data[:length], length)
