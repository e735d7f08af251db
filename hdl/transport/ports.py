"""What the stages' ports have in common, and how they are joined."""

from typing import Any

from amaranth import Module
from amaranth.lib import data

from ..lib.registers import RegisterFile


def flags(*names: str) -> data.StructLayout:
    return data.StructLayout(dict.fromkeys(names, 1))


def forward(m: Module, origin: Any, target: Any) -> None:
    """Join two streams of one layout, whichever side of a component each is on."""
    m.d.comb += [target.valid.eq(origin.valid), target.payload.eq(origin.payload)]
    m.d.comb += origin.ready.eq(target.ready)


def attach(m: Module, stage: Any, registers: RegisterFile) -> None:
    """A stage's ``config`` shows the registers of its fields' names, and ``counts`` add to them."""
    members = stage.signature.members
    if "config" in members:
        m.d.comb += [stage.config[name].eq(registers[name]) for name, _ in stage.config.shape()]
    if "counts" in members:
        m.d.comb += [registers.count(name, stage.counts[name]) for name, _ in stage.counts.shape()]
