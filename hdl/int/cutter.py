"""Takes a run of bytes out of each frame and closes the gap."""

from typing import Any

from amaranth import Mux, Signal

from ..lib.lanes import lowest_lanes
from ..lib.timeline import Stage
from .buffers import Outlet
from .lanes import Bus, choose, fit, rotate_words

CUT_CYCLES = 5
"""From ``cut``'s first stage until a beat is put, or at most until its successor comes."""


def cut(
    s: Stage,
    bus: Bus,
    outlet: Outlet,
    *,
    valid: Any,
    start: Any,
    stop: Any,
    words: Any,
    lanes: Any,
    side: Any,
) -> None:
    """Put the beats of stage ``s`` in ``outlet``, without bytes ``start`` to ``stop``.

    Those are ``words`` words, and the frame must hold them all.
    ``lanes`` and ``side`` are of the stage two later, and ``side`` ends with the outlet's extra.

    Each output beat is gathered in a register, and leaves when bytes arrive that do not fit, or in
    the cycle after its frame's end. The next frame's first beat never pushes one out, so the input
    need not wait.
    """
    m, bits, halves = s.m, bus.byte_bits + 1, 2 * bus.words

    def within_beat(offset: Any) -> Any:
        offset = fit(offset, max(len(offset), bits))
        lane, beat = offset[: bus.byte_bits], offset[bus.byte_bits :]
        return Mux(s.index < beat, bus.bytes, Mux(s.index == beat, lane, 0))

    s.keep(head=within_beat(start), tail=within_beat(stop), back=fit(-words, bus.word_bits))
    valid = s.delay(valid, "valid")
    s += 1
    s.keep(kept=fit(s.count + s.head - s.tail, bits))
    valid = s.delay(valid, "valid")

    s += 1
    filled = Signal(bits)
    gathered = filled + s.kept
    s.has(overflows=valid & (gathered > bus.bytes))
    after = fit(Mux(s.overflows, gathered - bus.bytes, gathered), bits)
    with m.If(valid):
        m.d.sync += filled.eq(Mux(s.last, 0, after))
    s.keep(filled=filled, after=after, renews=valid & (s.last | s.overflows | (filled == 0)))
    rotated = (s + 1).delay(rotate_words(s - 1, lanes, (s - 1).back, "closed"), "closed")
    s.has(cut_lanes=lanes, cut_side=side)
    valid = s.delay(valid, "valid")

    s += 1
    is_final = Signal()  # the register holds a frame's last beat
    m.d.sync += is_final.eq(valid & s.last)
    old = lowest_lanes(s.filled[1:], halves)
    s.keep(
        shown=Mux(is_final, (1 << halves) - 1, old),
        stays=Mux(valid, Mux(s.overflows, 0, old), (1 << halves) - 1),
        in_head=Mux(valid, lowest_lanes(s.head[1:], halves), 0),
        is_final=is_final,
        final_count=Mux(is_final, (s + 1).after, bus.bytes),
    )
    leaves = s.delay(is_final | valid & s.overflows, "valid")

    s += 1
    held = Signal.like(rotated, name="held")
    held_side = Signal(len(side), reset_less=True)
    arriving = choose(m, s.in_head, s.cut_lanes, rotated, "arriving")
    m.d.sync += held.eq(choose(m, s.stays, held, arriving, "gathered"))
    with m.If(s.renews):
        m.d.sync += held_side.eq(s.cut_side)
    beat = choose(m, s.shown, held, rotated, "closed_up")
    outlet.put(leaves, beat, s.final_count, s.is_final, held_side)
