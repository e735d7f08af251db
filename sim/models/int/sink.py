"""The INT sink."""

from ....defs.int import wire
from ....defs.int.settings import IntSettings
from ....defs.int.wire import Hop, Mode
from .packet import Result
from .report import Reporter
from .stack import find_header, find_marked


class Sink:
    """With both telemetry ports on, and neither ever stalled."""

    def __init__(self, settings: IntSettings) -> None:
        self.settings = settings
        self._reporter = Reporter(settings)

    def process(self, frame: bytes, hop: Hop) -> Result:
        packet = find_marked(frame, self.settings, self.settings.marking)
        if packet is None:
            return Result(frame, ("other",))
        header, shim = find_header(packet, self.settings.marking), packet.payload
        if header is None or len(frame) < (stop := shim + header.total_bytes):
            return Result(frame, ("malformed",))

        before, reported = packet.l4_sum(), stop + -stop % 4
        if header.next_protocol == Mode.UDP_ENCAP:
            del packet.data[packet.l4 : stop]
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
            None if is_dropped else bytes(packet.data),
            ("discarded" if is_dropped else "stripped", *packet.shortfall, "records", "reports"),
            records=frame[shim:stop],
            report=self._reporter.report(frame[:reported], hop),
        )
