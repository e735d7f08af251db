"""The mirror's equation, solved for the drive."""

from typing import Any, ClassVar

from amaranth import Module, signed
from amaranth.lib import wiring

from ...defs.ocs.formats import (
    ANGLE_BITS,
    AXES_PER_PORT,
    COEFFICIENT_FRACTION,
    DRIVE_BITS,
    DRIVE_MAX,
    SQUARE_FRACTION,
    TRIM_FRACTION,
    Region,
)
from ..lib.logic import delayed, named
from ..lib.ports import Component, In, Out
from .memories import row_port
from .records import ANGLE, bounded


def point_signature(ports: int) -> wiring.Signature:
    """``push`` is extra torque, as the angle through which it would turn the spring."""
    axis, push = range(AXES_PER_PORT * ports), signed(ANGLE_BITS + 2)
    return wiring.Signature(
        {
            "valid": wiring.Out(1),
            "axis": wiring.Out(axis),
            "angle": wiring.Out(ANGLE),
            "push": wiring.Out(push),
        }
    )


class MirrorInverse(Component):
    """``drive = slope(angle) * angle + effort(angle) * (push + trim * angle)``, saturated.

    Latency: ``LATENCY`` cycles. Throughput: an axis a cycle. No intermediate value can wrap.
    """

    LATENCY: ClassVar[int] = 5

    def __init__(self, ports: int, tuning: Any) -> None:
        self.tuning = tuning
        self.point = In(point_signature(ports))
        """Where an axis is to be, from the trajectory."""
        self.trims = Out(row_port(Region.TRIM, ports))
        """Reads that axis's trim."""
        self.valid = Out(1)
        """``drive`` is that of ``axis``."""
        self.axis = Out(range(AXES_PER_PORT * ports))
        self.drive = Out(signed(DRIVE_BITS))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        point = self.point

        def later(value: Any, name: str, cycles: int = 1) -> Any:
            return delayed(m, value, cycles, name, reset=False)

        def term(name: str) -> Any:
            return self.tuning[name].as_signed()

        def scaled(factor: Any, square: Any) -> Any:
            return (factor * square).shift_right(SQUARE_FRACTION)

        m.d.comb += [self.trims.read.eq(point.valid), self.trims.row.eq(point.axis)]
        angle_1 = later(point.angle, "angle")
        square_1 = later((point.angle * point.angle)[SQUARE_FRACTION:][:SQUARE_FRACTION], "square")

        angle_2, square_2 = later(angle_1, "angle_again"), later(square_1, "square_again")
        trim_2 = later(self.trims.read_data.as_signed(), "trim")
        bend_2 = later(term("slope_2") + scaled(term("slope_4"), square_1), "bend")

        slope_3 = later(term("slope_0") + scaled(bend_2, square_2), "slope")
        effort_3 = later(term("effort_0") + scaled(term("effort_2"), square_2), "effort")
        weakness = (trim_2 * angle_2).shift_right(TRIM_FRACTION)
        torque_3 = later(later(point.push, "push", 2) + weakness, "torque")

        holding_4 = later(slope_3 * later(angle_2, "angle_last"), "holding")
        extra_4 = later(effort_3 * torque_3, "extra")

        total = named(m, (holding_4 + extra_4).shift_right(COEFFICIENT_FRACTION), "total")
        m.d.sync += self.drive.eq(bounded(total, DRIVE_MAX))
        m.d.comb += [
            self.valid.eq(delayed(m, point.valid, self.LATENCY, "valid")),
            self.axis.eq(later(point.axis, "axis", self.LATENCY)),
        ]
        return m
