"""A header between its named fields and its bytes on the bus."""

from typing import Any

from amaranth import Cat, Const, Module, Value

from ...defs.transport.wire import Layout
from ..lib.lanes import swap_bytes
from ..lib.logic import named


def folded(total: Any) -> Value:
    """The end-around carry of a ones' complement sum. That of two words then fits 16 bits."""
    return total[:16] + total[16:]


def unpack(m: Module, layout: Layout, wire_bytes: Any) -> dict[str, Any]:
    """The fields of a header that starts at the lowest byte of ``wire_bytes``."""
    top = sum(layout.values())
    number, fields = named(m, swap_bytes(wire_bytes[:top]), "header_number"), {}
    for name, bits in layout.items():
        fields[name] = number[top - bits : top]
        top -= bits
    return fields


def pack(m: Module, layout: Layout, **fields: Any) -> Any:
    """A header with its first byte lowest. Fields not given are zero."""
    if unknown := fields.keys() - layout.keys():
        raise ValueError(f"the header has no {sorted(unknown)}")
    parts = [
        Cat(Value.cast(fields.get(name, 0)), Const(0, bits))[:bits] for name, bits in layout.items()
    ]
    return named(m, swap_bytes(named(m, Cat(*reversed(parts)), "header_number")), "header_bytes")
