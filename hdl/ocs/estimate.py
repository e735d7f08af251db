"""One axis of every circuit: where its peak is believed to be, and the correction under way."""

from typing import Any

from amaranth import Module, Mux, Signal, signed
from amaranth.lib import data, wiring

from ...defs.ocs.formats import (
    ANGLE_MAX,
    LEVEL_BITS,
    PATTERN_PROBES,
    PORT_BITS,
    TABLE_SHIFT,
    WEIGHT_FRACTION,
)
from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram
from .records import ANGLE, bounded

PROBE = data.StructLayout({"offset": signed(16), "weight": signed(16)})
_CORRECTION = signed(16 + LEVEL_BITS + (PATTERN_PROBES - 1).bit_length())
_RECORD = data.StructLayout({"centre": ANGLE, "correction": _CORRECTION})

CONTROLS = wiring.Signature(
    {
        "port": wiring.Out(PORT_BITS),
        "load": wiring.Out(1),  # take the record of `port`, which was set a cycle before
        "take_probe": wiring.Out(1),
        "take_entry": wiring.Out(1),  # centre on the table's entry
        "rise": wiring.Out(signed(LEVEL_BITS + 1)),  # the level, less the round's first
        "first": wiring.Out(1),
        "weigh": wiring.Out(1),  # a cycle after `rise` and the probe are there
        "correct": wiring.Out(1),
        "limit": wiring.Out(14),
        "adopt": wiring.Out(1),  # centre on the probe
        "holding": wiring.Out(1),  # aim at the centre, not at a probe
        "store": wiring.Out(1),
    }
)


class AxisEstimate(Component):
    """Does as the sequencer's ``controls`` say. ``target`` follows ``probe`` by a cycle.

    ``correct`` and ``adopt`` take two cycles to show in ``centre``.
    """

    def __init__(self, ports: int) -> None:
        self.ports = ports
        self.controls = In(CONTROLS)
        self.probe = In(PROBE)
        self.entry = In(signed(16))
        """The calibration table's angle, read with ``take_entry``."""
        self.centre = Out(ANGLE)
        self.target = Out(ANGLE)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        do, centre = self.controls, self.centre
        m.submodules.records = records = Ram(_RECORD, self.ports)
        correction = Signal(_CORRECTION, reset_less=True)
        probe = Signal(PROBE, reset_less=True)
        product = Signal(signed(17 + LEVEL_BITS), reset_less=True)
        m.d.comb += [
            records.read_address.eq(do.port),
            records.write_address.eq(do.port),
            records.write_enable.eq(do.store),
            records.write_data.centre.eq(centre),
            records.write_data.correction.eq(correction),
        ]
        m.d.sync += product.eq(probe.weight * do.rise)

        half = 1 << WEIGHT_FRACTION - 1
        way = named(m, (correction + half).shift_right(WEIGHT_FRACTION), "way")
        step = Signal(signed(16), reset_less=True)
        m.d.sync += step.eq(Mux(do.adopt, probe.offset, bounded(way, do.limit)))
        moved = named(m, centre + step, "moved")
        with m.If(do.load):
            m.d.sync += centre.eq(records.read_data.centre)
            m.d.sync += correction.eq(records.read_data.correction)
        with m.If(do.take_probe):
            m.d.sync += probe.eq(self.probe)
        with m.If(do.take_entry):
            m.d.sync += centre.eq(self.entry.shift_left(TABLE_SHIFT))
        with m.If(do.weigh):
            m.d.sync += correction.eq(Mux(do.first, 0, correction + product))
        with m.If(registered(m, do.correct | do.adopt, "stepping")):
            m.d.sync += centre.eq(bounded(moved, ANGLE_MAX))

        aimed = named(m, centre + Mux(do.holding, 0, self.probe.offset), "aimed")
        m.d.sync += self.target.eq(bounded(aimed, ANGLE_MAX))
        return m
