"""For a rule that counts full packets, on a flow whose packets are a half, a quarter, ... of one.

Without this its window and its gap would give the flow that much less of the rate that it means.
"""

from typing import Any

from amaranth import Module, Mux

from ...defs.swift.events import WINDOW_BITS, EventKind
from ..lib.logic import delayed, named
from ..lib.ram import ForwardingRam


def to_own_packets(m: Module, table: Any, engine: Any, answer: Any) -> None:
    """Overrides ``answer`` by the ``halvings`` of its flow's last OPEN."""
    event, cycles = table.event, ForwardingRam.LATENCY
    m.submodules.halvings = sizes = ForwardingRam(len(event.halvings), table.flows)
    opens = delayed(m, table.issued & (event.kind == EventKind.OPEN), cycles, "sizes_flow")
    m.d.comb += [
        sizes.read_address.eq(event.flow),
        sizes.write_enable.eq(opens),
        sizes.write_address.eq(delayed(m, event.flow, cycles, "sized_flow", reset=False)),
        sizes.write_data.eq(delayed(m, event.halvings, cycles, "given_halvings", reset=False)),
    ]
    halvings = named(m, Mux(opens, sizes.write_data, sizes.read_data), "own_halvings")
    halvings = delayed(m, halvings, engine.response_latency - cycles, "halvings", reset=False)
    cwnd = named(m, engine.response.cwnd << halvings, "own_cwnd")
    m.d.comb += [
        answer.cwnd.eq(Mux(cwnd[WINDOW_BITS:].any(), (1 << WINDOW_BITS) - 1, cwnd)),
        answer.gap.eq(engine.response.gap >> halvings),
        answer.pace.eq(engine.pace >> halvings),
    ]
