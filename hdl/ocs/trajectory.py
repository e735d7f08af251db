"""Leads every axis along its shaped path, a point a tick."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data

from ...defs.ocs.formats import (
    ANGLE_MAX,
    AXES_PER_PORT,
    PARK_FRACTION,
    SHAPE_FRACTION,
    TIMER_BITS,
    Region,
)
from ...defs.ocs.geometry import park_steps
from ..lib.logic import delayed, named, registered
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram
from .inverse import point_signature
from .memories import row_port
from .records import ANGLE, ORDER, POST, bounded, by_port

_PATH = data.StructLayout(
    {"start": ANGLE, "target": ANGLE, "elapsed": TIMER_BITS, "is_move": 1, "active": 1}
)


class Trajectory(Component):
    """After ``start``, gives the next ``point`` of every axis, one a cycle.

    Orders may be posted at any other time; the last for a mirror wins, and its path sets out from
    where the mirror is. While ``lagging``, output mirrors leave orders to move in their boxes.
    Unless ``running``, every axis is put at rest.
    """

    def __init__(self, ports: int, tuning: Any) -> None:
        self.ports, self.tuning = ports, tuning
        self.start = In(1)
        self.running = In(1)
        self.lagging = In(1)
        self.posts = In(POST).array(2)
        """Orders for an input mirror and for an output mirror."""
        self.shapes = Out(row_port(Region.SHAPES, ports))
        """Reads the host's table of how far along its path a mirror is at each tick."""
        self.point = Out(point_signature(ports))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        axes = AXES_PER_PORT * self.ports
        m.submodules.paths = paths = Ram(_PATH, axes)
        m.submodules.positions = positions = Ram(ANGLE, axes)

        def later(value: Any, name: str, cycles: int = 1) -> Any:
            return delayed(m, value, cycles, name, reset=False)

        sweeping, axis = Signal(), Signal(range(axes))
        with m.If(self.start):
            m.d.sync += sweeping.eq(1)
        with m.If(sweeping):
            m.d.sync += axis.eq(axis + 1)
            with m.If(axis == axes - 1):
                m.d.sync += [axis.eq(0), sweeping.eq(0)]
        m.d.comb += [paths.read_address.eq(axis), positions.read_address.eq(axis)]

        # Take up a new order.
        read_valid, read_axis = registered(m, sweeping, "read_valid"), later(axis, "read_axis")
        order = self._orders(m, axis, read_valid, read_axis)
        steps = later(by_port(park_steps(self.ports), axis[2:]), "park_steps")
        scaled = named(m, (steps * self.tuning["park_angle"]).shift_right(PARK_FRACTION), "park_x")
        path = Signal(_PATH, reset_less=True)
        with m.If(~self.running):
            m.d.sync += path.eq(0)
        with m.Elif(order.valid):
            target = Mux(
                read_axis[0], order.y, Mux(order.park, bounded(scaled, ANGLE_MAX), order.x)
            )
            m.d.sync += [path.start.eq(positions.read_data), path.target.eq(target)]
            m.d.sync += [path.elapsed.eq(0), path.is_move.eq(order.is_move), path.active.eq(1)]
        with m.Else():
            m.d.sync += path.eq(paths.read_data)

        # Advance the path, and look up its shape.
        valid, path_axis = registered(m, read_valid, "path_valid"), later(read_axis, "path_axis")
        length = Mux(path.is_move, self.tuning["move_ticks"], self.tuning["step_ticks"])
        going = named(m, path.active & (path.elapsed + 1 < length), "going")
        m.d.comb += [
            paths.write_enable.eq(valid),
            paths.write_address.eq(path_axis),
            paths.write_data.eq(path),
            paths.write_data.elapsed.eq(path.elapsed + 1),
            paths.write_data.active.eq(going),
            self.shapes.read.eq(valid),
            self.shapes.row.eq(Cat(path_axis[0], path.is_move, path.elapsed)),
        ]
        span = later(Mux(going, path.target - path.start, 0), "span", 2)
        origin = later(Mux(going, path.start, path.target), "origin", 3)
        shape = later(self.shapes.read_data, "shape")
        travelled = later((span * shape[:16]).shift_right(SHAPE_FRACTION), "travelled")
        push = later((span * shape[16:].as_signed()).shift_right(SHAPE_FRACTION), "push")

        reached = named(m, origin + travelled, "reached")
        m.d.sync += [
            self.point.valid.eq(delayed(m, valid, 3, "point_valid")),
            self.point.axis.eq(later(path_axis, "point_axis", 3)),
            self.point.angle.eq(bounded(reached, ANGLE_MAX)),
            self.point.push.eq(push),
        ]
        m.d.comb += [
            positions.write_enable.eq(self.point.valid),
            positions.write_address.eq(self.point.axis),
            positions.write_data.eq(self.point.angle),
        ]
        return m

    def _orders(self, m: Module, axis: Signal, read_valid: Any, read_axis: Any) -> Any:
        """The order for ``axis``'s mirror, a cycle later. It is erased once both axes have it."""
        boxes = [Ram(ORDER, self.ports) for _ in self.posts]
        held = named(m, read_axis[1] & self.lagging & boxes[1].read_data.is_move, "held")
        for side, (box, post) in enumerate(zip(boxes, self.posts, strict=True)):
            m.submodules[f"orders_{side}"] = box
            taken = read_valid & (read_axis[:2] == 2 * side + 1) & ~held
            m.d.comb += [
                box.read_address.eq(axis[2:]),
                box.write_enable.eq(post.order.valid | taken),
                box.write_address.eq(Mux(read_valid, read_axis[2:], post.port)),
                box.write_data.eq(post.order),
            ]
        order = Signal(ORDER)
        m.d.comb += order.eq(Mux(read_axis[1], boxes[1].read_data, boxes[0].read_data))
        with m.If(held):
            m.d.comb += order.valid.eq(0)
        return order
