"""Holds the departures that a cocotb bench saw to the pacer's golden model."""

import numpy as np

from lightpace.defs.ethernet import wire_bytes
from lightpace.sim.models.pacer.audit import Fault, audit
from tb.lib.dut import note_error


def check_departures(packets, departures, *, rates, line_rate, burst, clock):
    """``packets`` are (earliest cycle, flow, length), and ``departures`` (packet, cycle)."""
    earliest, flows, lengths = map(np.array, zip(*packets, strict=True))
    order, cycles = map(np.array, zip(*departures, strict=True))
    sizes = np.array([wire_bytes(length) for length in lengths])
    *costs, line_cost = (rate and 8 * clock / rate for rate in [*rates, line_rate])
    found = audit(
        order, cycles, earliest, earliest, flows, sizes, np.array(costs), burst, line_cost
    )
    packet, cycle = departures[found.first_position]
    assert not found.mismatches, (
        f"{Fault(found.first_fault).name}: packet {packet} of flow {flows[packet]} left in cycle "
        f"{cycle}, but the model has cycle {cycle - found.first_error_cycles:.2f}"
    )
    note_error(found.worst_error_cycles, "cycles")
