"""What a receiving NIC echoes of the INT stack that a packet brings."""

from ...defs.hpcc.telemetry import with_hop
from .int.stack import unpack_records


def echo_of(records: bytes | None) -> int:
    """``records`` are the sink's, if the packet had INT. What a hop does not know counts as 0."""
    telemetry = 0
    for hop in unpack_records(records) if records else []:
        telemetry = with_hop(telemetry, hop.get("queue_depth") or 0, hop.get("utilisation") or 0)
    return telemetry
