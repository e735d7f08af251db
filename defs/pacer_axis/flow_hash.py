"""The flow number of a packet, where a shell gives no queue number and headers are hashed."""

import ipaddress
import struct
import zlib

from ..errors import InputError

KEY_BYTES = 37
"""Source and destination address (16 each; IPv4 is followed by zeros), protocol, and both ports."""
OTHER_FLOW = 0
"""Every frame that is not IP, and nothing else."""


def hashed_flow(
    flows: int, source: str, destination: str, protocol: int, ports: tuple[int, int] = (0, 0)
) -> int:
    """``flows`` is the core's register of that name. Leave out ``ports`` but for TCP and UDP."""
    try:
        addresses = [ipaddress.ip_address(text).packed for text in (source, destination)]
        key = struct.pack(">16s16sBHH", *addresses, protocol, *ports)
    except (ValueError, struct.error) as error:
        raise InputError(f"not the addresses, protocol and ports of a flow: {error}") from None
    return zlib.crc32(key) % flows or OTHER_FLOW + 1
