"""Flat, conventionally named Verilog ports for the members of a component.

A member ``a.b`` becomes ``a_b``. A stream ``s`` has ``s_valid``, ``s_ready`` and a port for each
field of its payload, or ``s_data`` if that has none. If the payload has ``tdata`` the handshake is
``s_tvalid`` and ``s_tready``, which makes it AXI-Stream.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from amaranth import Shape
from amaranth.lib import data, wiring

_AXI_STREAM = "xilinx.com:interface:axis:1.0"
_AXI_LITE = "xilinx.com:interface:aximm:1.0"


@dataclass(frozen=True)
class Port:
    name: str
    width: int
    is_input: bool
    group: str
    """The interface that it belongs to, or an empty string."""
    inner: str
    """The port of the Amaranth module that it is part of. Parts are listed from bit 0 up."""
    standard: str
    """Vivado's name for the group's bus standard, or an empty string."""


def ports_of(component: wiring.Component) -> list[Port]:
    members = list(component.signature.flatten(component))
    standards = {path[:-1]: _AXI_LITE for path, _, _ in members if path[-1] == "awaddr"}
    for path, member, _ in members:
        if isinstance(member.shape, data.StructLayout) and "tdata" in member.shape.members:
            standards[path[:-1]] = _AXI_STREAM

    ports: list[Port] = []
    for path, member, _ in members:
        *parents, leaf = (str(step) for step in path)
        standard = standards.get(path[:-1], "")
        if leaf == "payload":
            stem = parents if isinstance(member.shape, data.Layout) else [*parents, "data"]
        else:
            stem = [*parents, f"t{leaf}" if standard == _AXI_STREAM else leaf]
        ports += (
            Port(
                name=name,
                width=width,
                is_input=member.flow == wiring.In,
                group="_".join(parents),
                inner="__".join([*parents, leaf]),
                standard=standard,
            )
            for name, width in _fields("_".join(stem), member.shape)
            if width
        )
    return ports


def _fields(name: str, shape: Any) -> Iterator[tuple[str, int]]:
    if isinstance(shape, data.StructLayout | data.ArrayLayout):
        for key, field in shape:
            yield from _fields(f"{name}_{key}", field.shape)
    else:
        yield name, Shape.cast(shape).width
