"""Ethernet captures: pcap and pcapng in, nanosecond pcap out, one packet at a time."""

from .packet import MAX_CAPTURED_BYTES, Packet
from .pcap import PcapWriter
from .reader import Capture, open_capture, read_packets

__all__ = ["MAX_CAPTURED_BYTES", "Capture", "Packet", "PcapWriter", "open_capture", "read_packets"]
