"""Per-flow tables, each read by one stage and written by another."""

from typing import Any

from amaranth import Module

from ..lib.logic import registered
from ..lib.ram import ForwardingRam, Ram

READ_CYCLES = ForwardingRam.LATENCY


def read_table(m: Module, name: str, write: Any, flow: Any, *, forward: bool = True) -> Any:
    """The entry of ``flow``, ``READ_CYCLES`` later, in a table that ``write`` fills.

    Without ``forward`` the caller must know that the entry is not being written.
    """
    kind = ForwardingRam if forward else Ram
    m.submodules[name] = table = kind(write.entry.shape(), 1 << len(flow))
    m.d.comb += [
        table.write_enable.eq(write.valid),
        table.write_address.eq(write.flow),
        table.write_data.eq(write.entry),
        table.read_address.eq(flow),
    ]
    if forward:
        return table.read_data
    return registered(m, table.read_data, f"{name}_entry", reset=False)
