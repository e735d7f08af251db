"""Per-flow tables, each filled by one stage's ``write`` and read by another.

Every reader gets the entry of ``flow`` from flip-flops, two cycles later unless it asks for more.
"""

from typing import Any

from amaranth import Module, Mux, Signal, Value

from ..lib.logic import registered
from ..lib.ram import ForwardingRam, Ram

_NARROW_BITS = 36
"""Such an entry would fill no more than half of a URAM's word."""


def _table(
    m: Module, kind: type[Ram | ForwardingRam], name: str, write: Any, flow: Any, **options: Any
) -> Any:
    is_narrow = len(Value.cast(write.entry)) <= _NARROW_BITS
    table = kind(write.entry.shape(), 1 << len(flow), no_uram=is_narrow, **options)
    m.submodules[name] = table
    m.d.comb += [
        table.write_enable.eq(write.valid),
        table.write_address.eq(write.flow),
        table.write_data.eq(write.entry),
        table.read_address.eq(flow),
    ]
    return table.read_data


def read_fresh(m: Module, name: str, write: Any, flow: Any, latency: int = 2) -> Any:
    """Sees every write of an earlier cycle than that in which the entry appears."""
    return _table(m, ForwardingRam, name, write, flow, latency=latency)


def read_fresh_written_late(m: Module, name: str, write: Any, flow: Any, flow_then: Any) -> Any:
    """As ``read_fresh`` with a latency of 4, for a ``write`` too slow to reach a RAM in its cycle.

    ``flow_then`` is ``flow``, three cycles later.
    """
    late = registered(m, write, f"{name}_write")
    entry = read_fresh(m, name, late, flow, latency=3)
    for newer in (late, write):
        entry = Mux(newer.valid & (newer.flow == flow_then), newer.entry, entry)
    register = Signal.like(write.entry, name=f"{name}_entry", reset_less=True)
    m.d.sync += register.eq(entry)
    return register


def read_lagging(m: Module, name: str, write: Any, flow: Any) -> Any:
    """Sees every write up to the cycle of the read, through one multiplexer fewer."""
    stored = _table(m, Ram, name, write, flow)
    collided = registered(m, write.valid & (write.flow == flow), f"{name}_collided")
    written = registered(m, write.entry, f"{name}_written", reset=False)
    entry = Signal.like(stored, name=f"{name}_entry", reset_less=True)
    m.d.sync += entry.eq(Mux(collided, written, stored))
    return entry


def read_unwritten(m: Module, name: str, write: Any, flow: Any) -> Any:
    """For a caller that knows that the entry is not being written."""
    return registered(m, _table(m, Ram, name, write, flow), f"{name}_entry", reset=False)
