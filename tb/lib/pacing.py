"""Holds the departures that a cocotb bench saw to the pacer's golden model."""

import numpy as np

from lightpace.defs.ethernet import wire_bytes
from lightpace.sim.models.pacer.audit import Fault, audit
from lightpace.sim.models.pacer.ideal import link_packets
from lightpace.sim.models.pacer.service import check_service
from tb.lib.dut import note_error


def check_departures(
    packets, departures, *, rates, line_rate, burst, clock, priorities=0, weights=1, changes=()
):
    """``packets`` are (earliest cycle, flow, length), ``departures`` (packet, cycle), and
    ``changes`` (cycle, flow, rate)."""
    earliest, flows, lengths = map(np.array, zip(*packets, strict=True))
    left = tuple(map(np.array, zip(*departures, strict=True)))
    sizes = np.array([wire_bytes(length) for length in lengths])

    def costs(rates):
        return np.array([rate and 8 * clock / rate for rate in rates], float)

    when, who, what = ([change[n] for change in changes] for n in range(3))
    rest = ((when, who, costs(what)), burst, costs([line_rate])[0])
    found = audit(left, (earliest, earliest, flows, sizes), costs(rates), *rest)
    packet, cycle = departures[found.first_position]
    assert not found.mismatches, (
        f"{Fault(found.first_fault).name}: packet {packet} of flow {flows[packet]} left in cycle "
        f"{cycle}, but the model has cycle {cycle - found.first_error_cycles:.2f}"
    )
    note_error(found.worst_error_cycles, "cycles")

    following, first = np.empty_like(flows), np.full(len(rates), len(flows))
    link_packets(flows, following, first)
    shares = (np.broadcast_to(each, len(rates)) for each in (weights, priorities))
    packets = (earliest, flows, sizes, following)
    short = check_service(left, packets, (first, costs(rates), *shares), *rest)
    assert not short.flows, (
        f"flow {short.first_flow} is {short.first_bytes:.0f} bytes below its share in cycle "
        f"{departures[short.first_position][1]}"
    )
