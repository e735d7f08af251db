"""The INT sink."""

from ....defs.int import ioam, wire
from ....defs.int.settings import IntSettings
from ....defs.int.wire import Hop, Mode
from .packet import Packet, Result
from .report import Reporter
from .stack import find_marked, find_own_header
from .trace import OPTION_AT, Trace, extension_bytes, find_trace, is_usable, record_spaces


class Sink:
    """With both telemetry ports on, and neither ever stalled."""

    def __init__(self, settings: IntSettings) -> None:
        self.settings = settings
        self._reporter = Reporter(settings)
        self.is_stateless = False  # its reports are numbered

    def process(self, frame: bytes, hop: Hop) -> Result:
        found = find_trace(frame, self.settings)
        if found and _can_remove(*found):
            return self._remove_header(frame, hop, found[0])
        if spaces := record_spaces(frame, self.settings):
            erased = bytearray(frame)
            for space in spaces:
                erased[space.start : space.stop] = bytes(len(space))
            return Result(bytes(erased), ("erased",))
        if found:
            return Result(frame, ("malformed",))
        packet = find_marked(frame, self.settings, self.settings.marking)
        if packet is None:
            return Result(frame, ("other",))
        header, shim = find_own_header(packet, self.settings), packet.payload
        if not (header and header.has_whole_records):
            return Result(frame, ("malformed",))
        if len(frame) < (stop := shim + header.total_bytes):
            return Result(frame, ("malformed",))

        before, reported = packet.l4_sum(), stop + -stop % 4
        if header.next_protocol == Mode.UDP_ENCAP:
            packet.replace(packet.l4, stop)
            packet.edit_ip(grow=packet.l4 - stop, protocol=header.saved & 0xFF)
            reported += wire.REPORT_INNER_L4_BYTES
        elif header.next_protocol == Mode.UDP_PORT:
            packet.splice(shim, stop, b"")
            packet.put(packet.l4 + 2, header.saved)
            packet.restore_l4_sum(before)
        else:
            packet.splice(shim, stop, b"", dscp=header.saved >> 2 & 0x3F)
            packet.restore_l4_sum(before)
        is_dropped = header.flags & wire.FLAG_DISCARD
        return Result(
            None if is_dropped else packet.data,
            ("discarded" if is_dropped else "stripped", *packet.shortfall, "records", "reports"),
            records=frame[shim:stop],
            report=self._reporter.report(frame[:reported], hop),
        )

    def _remove_header(self, frame: bytes, hop: Hop, packet: Packet) -> Result:
        start, stop = packet.l4, packet.l4 + extension_bytes(packet)
        packet.replace(start, stop)
        packet.edit_ip(grow=start - stop, protocol=frame[start])
        reported = stop + -stop % 4 + wire.REPORT_INNER_L4_BYTES
        return Result(
            packet.data,
            ("stripped", *packet.shortfall, "records", "reports"),
            records=frame[start:stop],
            report=self._reporter.report(frame[:reported], hop),
        )


def _can_remove(packet: Packet, trace: Trace) -> bool:
    """The whole hop-by-hop header goes, so it must hold no other option."""
    stop = packet.l4 + extension_bytes(packet)
    rest = packet.data[packet.l4 + OPTION_AT + trace.total_bytes : stop]
    is_alone = not rest or (len(rest), *rest[:2]) == (4, ioam.PAD_N, 2)
    return is_usable(packet, trace) and is_alone and len(packet.data) >= stop
