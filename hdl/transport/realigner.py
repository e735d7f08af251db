"""Moves a payload from the byte lanes that it has to those that it needs."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream

from ..lib.lanes import lanes_from, merged
from ..lib.logic import named, registered, struct
from ..lib.ports import Component, In, Out
from ..lib.streams import Fifo, SkidBuffer
from .bits import assign, copied
from .layouts import Layouts
from .ports import forward

PLAN_CYCLES = 2


def move_layout(layouts: Layouts) -> data.StructLayout:
    return struct(
        rotation=layouts.lane_bits,
        primes=1,  # the first beat in gives none out
        beats_in=layouts.beats,
        beats_out=layouts.beats,
        first_lane=layouts.lane_bits,
        last_lane=layouts.lane_bits,
        page_beat=layouts.page_bits,
    )


def plan_move(m: Module, layouts: Layouts, origin: Any, target: Any, length: Any) -> Any:
    """The move of ``length`` bytes between two byte addresses, ``PLAN_CYCLES`` later."""
    lanes, last_lane = layouts.lane_bits, layouts.settings.bus_bytes - 1

    def stage(value: Any, name: str) -> Any:
        return registered(m, value, name, reset=False)

    source_lane, target_lane = origin[:lanes], target[:lanes]
    source_end = stage(length + source_lane + last_lane, "source_end")
    target_end = stage(length + target_lane + last_lane, "target_end")
    has_bytes = stage(length.any(), "has_bytes")
    early = stage(target[: lanes + layouts.page_bits], "target")
    move = Signal(move_layout(layouts), reset_less=True)
    m.d.sync += assign(
        move,
        rotation=stage((target_lane - source_lane)[:lanes], "rotation"),
        primes=stage(source_lane > target_lane, "primes") & has_bytes,
        beats_in=Mux(has_bytes, source_end[lanes:], 0),
        beats_out=target_end[lanes:],
        first_lane=early[:lanes],
        last_lane=target_end[:lanes],
        page_beat=early[lanes:],
    )
    return move


class Realigner(Component):
    """Shifts payloads across the byte lanes, one move after another.

    Ports:
        moves: what ``plan_move`` gave for each payload. ``depth`` may wait.
        i: each move's ``beats_in`` beats.
        o: its ``beats_out`` beats. ``is_faulty`` stays set from a faulty beat to the end of the
            move, and ``ends_burst`` marks the last beat of the move or of a memory page.

    Throughput: a beat a cycle, in or out.
    """

    def __init__(self, layouts: Layouts, depth: int) -> None:
        self.layouts, self.depth = layouts, depth
        self.moves = In(stream.Signature(move_layout(layouts)))
        self.i = In(stream.Signature(layouts.beat))
        self.o = Out(stream.Signature(layouts.placed_beat))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, size = Module(), self.layouts.settings.bus_bytes
        m.submodules.moves = moves = Fifo(move_layout(self.layouts), self.depth)
        m.submodules.outlet = buffer = SkidBuffer(self.layouts.placed_beat)
        # Taking a move is decided too late in the cycle for the queue's counters.
        m.submodules.front = front = SkidBuffer(move_layout(self.layouts))
        forward(m, self.moves, moves.i)
        forward(m, moves.o, front.i)
        forward(m, buffer.o, self.o)
        outlet = buffer.i
        step, lanes = self._step(m, front.o, outlet.ready), self.i.payload.data

        def advanced(value: Any, name: str, *, reset: bool = False) -> Any:
            register = Signal.like(value, name=name, reset_less=not reset)
            with m.If(outlet.ready):
                m.d.sync += register.eq(value)
            return register

        # Two bits of the rotation at a time make four-way multiplexers.
        before = step
        for low in range(0, self.layouts.lane_bits, 2):
            for bit in range(low, min(low + 2, self.layouts.lane_bits)):
                turned = Mux(step.rotation[bit], lanes.rotate_left(8 << bit), lanes)
                lanes = named(m, turned, f"turned_{bit}")
            before, step = step, advanced(step, f"step_{low}", reset=True)
            lanes = advanced(lanes, f"lanes_{low}")

        earlier = Signal.like(lanes, reset_less=True)
        with m.If(outlet.ready & step.happens):
            m.d.sync += earlier.eq(lanes)
        is_fresh = advanced(lanes_from(before.rotation, size), "is_fresh")
        keep = lanes_from(before.first_lane, size) & ~(lanes_from(before.last_lane, size) << 1)
        m.d.comb += outlet.valid.eq(step.gives)
        m.d.comb += assign(
            outlet.payload,
            data=merged(is_fresh, lanes, earlier),
            keep=advanced(keep[:size], "keep"),
            **copied(step, "last", "ends_burst", "is_faulty"),
        )
        return m

    def _step(self, m: Module, moves: Any, advance: Any) -> Any:
        """Counts a move off. What it returns describes the beat now on ``i``."""
        layouts = self.layouts
        move: Any = Signal(move_layout(layouts), reset_less=True)
        is_busy, is_faulty = Signal(), Signal()
        # With no move, it acts as on a last beat that takes nothing, which keeps ``ready`` shallow.
        takes, is_last = Signal(), Signal(init=1)
        has_beat = named(m, self.i.valid | ~takes, "has_beat")
        happens = named(m, is_busy & has_beat, "happens")
        m.d.comb += self.i.ready.eq(advance & takes)
        m.d.comb += moves.ready.eq(advance & has_beat & is_last)

        lane = layouts.lane_bits
        flags = dict.fromkeys(("happens", "gives", "last", "ends_burst", "is_faulty"), 1)
        step: Any = Signal(struct(**flags, rotation=lane, first_lane=lane, last_lane=lane))
        m.d.comb += assign(
            step,
            happens=happens,
            gives=happens & ~move.primes,
            last=is_last,
            ends_burst=is_last | move.page_beat.all(),
            is_faulty=is_faulty | takes & self.i.payload.is_faulty,
            rotation=move.rotation,
            first_lane=move.first_lane,
            last_lane=Mux(is_last, move.last_lane, layouts.settings.bus_bytes - 1),
        )
        with m.If(moves.ready):
            given = moves.payload
            m.d.sync += [move.eq(given), is_busy.eq(moves.valid), is_faulty.eq(0)]
            m.d.sync += takes.eq(moves.valid & given.beats_in.any())
            m.d.sync += is_last.eq(~moves.valid | ~given.primes & (given.beats_out == 1))
        with m.Elif(advance & has_beat):
            m.d.sync += [move.beats_in.eq(move.beats_in - 1), move.primes.eq(0)]
            m.d.sync += [takes.eq(takes & (move.beats_in != 1)), is_faulty.eq(step.is_faulty)]
            m.d.sync += is_last.eq(move.beats_out == Mux(move.primes, 1, 2))
            with m.If(~move.primes):
                m.d.sync += assign(move, beats_out=move.beats_out - 1, first_lane=0)
                m.d.sync += move.page_beat.eq(move.page_beat + 1)
        return step
