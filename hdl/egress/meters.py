"""Queue depth, its growth and the output's utilisation: for ECN and for telemetry."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data

from ...defs.egress import wire
from ...defs.egress.settings import EgressSettings
from ...defs.ethernet import OVERHEAD_BYTES
from ..lib.logic import registered
from ..lib.ports import Component, In, Out


class Meters(Component):
    """Windows end where ``now`` is a multiple of ``settings.window``.

    Interface: ``stored`` has each input's class of an arriving cell, and ``freed`` the class of one
    that leaves. ``depths`` and ``total_depth`` are in bytes of buffer, over all inputs.
    ``marking`` has the classes whose frames should now be marked.
    Latency: two cycles from a cell to ``depths``, and one more to ``marking``.
    """

    def __init__(self, settings: EgressSettings) -> None:
        self.settings = settings
        self.now = In(wire.TIME_BITS)
        self.stored = In(data.ArrayLayout(wire.CLASSES, settings.inputs))
        self.freed = In(wire.CLASSES)
        self.sent_bytes = In(range(settings.cell_bytes + 1))
        """Of the cell that left; ``sent_frame`` if it was the last of its frame."""
        self.sent_frame = In(1)
        self.ecn_classes = In(wire.CLASSES)
        """The register of that name, as are ``ecn_depth``, ``ecn_growth`` and so on."""
        self.ecn_depth = In(wire.DEPTH_BITS)
        self.ecn_growth = In(wire.DEPTH_BITS)
        self.utilisation_scale = In(wire.SCALE_BITS)
        """From a window's wire bytes to ``utilisation``, their smoothed share of the line."""
        self.depths = Out(data.ArrayLayout(wire.DEPTH_BITS, wire.CLASSES))
        self.total_depth = Out(wire.DEPTH_BITS)
        self.marking = Out(wire.CLASSES)
        self.utilisation = Out(wire.UTILISATION_BITS)
        self.idle = Out(1)
        """Every level and average has fallen to 0."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        settings = self.settings
        shift = settings.cell_bytes.bit_length() - 1
        tick = registered(m, self.now[: settings.window.bit_length() - 1].all(), "tick")

        def level(arrivals: list[Any], leaves: Any, most_bytes: int, name: str) -> Signal:
            cells = Signal(
                range(settings.inputs * most_bytes // settings.cell_bytes + 1), name=name
            )
            m.d.sync += cells.eq(cells + registered(m, sum(arrivals) - leaves, f"{name}_change"))
            return cells

        arrivals = [classes.any() for classes in self.stored]
        total = level(arrivals, self.freed.any(), sum(settings.buffer_bytes), "total_cells")
        too_deep = total[wire.DEPTH_BITS - shift :].any()
        m.d.comb += self.total_depth.eq(Mux(too_deep, -1, total.shift_left(shift)))

        remembered = [total]
        watches_growth = registered(m, self.ecn_growth.any(), "watches_growth")
        for number, size in enumerate(settings.buffer_bytes):
            arrivals = [classes[number] for classes in self.stored]
            cells = level(arrivals, self.freed[number], size, f"cells{number}")
            before = Signal.like(cells, name=f"cells_before{number}")
            growth = Signal((cells - before).shape(), name=f"growth{number}")
            with m.If(tick):
                m.d.sync += [before.eq(cells), growth.eq(cells - before)]
            remembered += [before, growth]
            is_deep = cells > self.ecn_depth[shift:]
            is_growing = watches_growth & ~growth[-1] & (growth[:-1] > self.ecn_growth[shift:])
            m.d.sync += self.marking[number].eq(self.ecn_classes[number] & (is_deep | is_growing))
            m.d.comb += self.depths[number].eq(cells.shift_left(shift))

        is_busy = Cat(*remembered, self._meter_output(m, tick), self.utilisation).any()
        m.d.sync += self.idle.eq(~is_busy)
        return m

    def _meter_output(self, m: Module, tick: Any) -> Any:
        """Drives ``utilisation``, and returns what is on its way there."""
        most_bytes = self.settings.window * (self.settings.cell_bytes + OVERHEAD_BYTES)
        so_far, counted = (Signal(range(most_bytes + 1), name=n) for n in ("so_far", "counted"))
        step = registered(m, self.sent_bytes + Mux(self.sent_frame, OVERHEAD_BYTES, 0), "step")
        m.d.sync += so_far.eq(Mux(tick, 0, so_far) + step)
        with m.If(tick):
            m.d.sync += counted.eq(so_far)
        scale = registered(m, self.utilisation_scale, "scale", reset=False)
        product = registered(m, registered(m, counted, "factor") * scale, "product")
        share = registered(m, product, "share")[wire.SCALE_FRACTION :]
        bits = wire.UTILISATION_BITS
        sample = registered(m, Mux(share[bits:].any(), Const(-1, bits), share[:bits]), "sample")
        move = registered(m, (sample - self.utilisation) >> wire.SMOOTHING_SHIFT, "move")
        ticks = Signal(6)  # one for each register from `counted` to `move`
        m.d.sync += ticks.eq(Cat(tick, ticks))
        with m.If(ticks[-1]):
            m.d.sync += self.utilisation.eq(self.utilisation + move)
        return Cat(step, so_far, counted)
