"""Opens a gap of whole words in each frame, fills it with ones, and lays patches on top."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import and_
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream

from ..lib.lanes import lowest_lanes
from ..lib.logic import any_of, named
from ..lib.timeline import Stage
from .buffers import Outlet
from .fields import in_bytes
from .intake import Intake, wait_cycles
from .lanes import Bus, among_ones, choose, fit, lanes_before, rotate_words
from .overlay import Group, is_sparse, overlay, stamp

_LAG = 3


def latency(bus: Bus, cue_age: int) -> int:
    return wait_cycles(bus, cue_age) + _LAG + 1


def insert(
    m: Module,
    bus: Bus,
    intake: Intake,
    cue: Mapping[str, Any],
    patches: Callable[[Stage], Sequence[Group]],
    port: stream.Interface,
    length_change: Signal,
) -> None:
    """Play ``intake``'s frames on ``port``, each with the cue's ``words`` more at its ``start``.

    The gap ends at the cue's ``stop``; with no words to add, what lies up to there is overwritten.
    ``patches`` is given the stage that has the frame's plan. If that has ``ones_from``, the gap is
    zero before it.

    The tail of a frame moves by whole beats and a rest. The beat in which the gap opens is played
    once more for each whole beat. The rest is a rotation, and the lanes that wrap around wait for
    the next beat.
    """
    replay, bits = intake.replay, bus.word_bits
    words = fit(cue["words"], max(len(cue["words"]), bits + 1))
    start = fit(cue["start"], max(len(cue["start"]), bits + 1))
    head = replay.put_cue(
        cue["valid"],
        words=words,
        start=start,
        stop=cue["stop"],
        tail_beat=start[bits:] + words[bits:],
        spare_words=fit(bus.words - words[:bits], bits + 1),
    )
    outlet = Outlet(m, bus, port, _LAG, "leaving", length_change)
    repeat = (replay.index >= head.start[bits:]) & (replay.index < head.tail_beat)
    s = replay.play(outlet.room, repeat, in_bytes(head.spare_words))

    rotated = named(m, rotate_words(s[0], s[1].data, s[0].cue.words[:bits], "rotated"), "rotated")
    beat = _merge(s[2], bus, rotated, patches(s[2]))
    change = fit(in_bytes(s[3].cue.words), len(length_change))
    outlet.put(s[3].valid, beat, s[3].count, s[3].last, s[3].side, change)


def _merge(s: Stage, bus: Bus, rotated: Any, groups: Sequence[Group]) -> Signal:
    """The beat of the stage after ``s``.

    Head, tail and sparse patches are each registered with ones in the lanes that are not theirs.
    One LUT then joins six of them, where it could choose among only four.
    """
    m, plan, early, halves = s.m, s.plan, s - 1, 2 * bus.words

    def before(stage: Stage, word: Any) -> Any:
        return lanes_before(m, Cat(Const(1, 1), word), stage.index, halves)

    def ahead(mask: Any, name: str) -> Any:
        """Held inverted, so that a flip-flop drives the set inputs directly."""
        return ~early.delay(~mask, name)

    in_head = early.delay(before(early, early.cue.start), "in_head")
    in_tail = ~before(early, early.cue.stop)
    wraps = lowest_lanes(Cat(Const(0, 1), early.cue.words[: bus.word_bits]), halves)
    stamps = [stamp(s, bus, group) for group in groups if is_sparse(group)]
    kept = Cat(half.replicate(2) for half in in_head) & ~any_of(mask for mask, _ in stamps)
    head = s.delay(among_ones(m, kept, s.data), "head")
    tail = s.delay(among_ones(m, ahead(in_tail & ~wraps, "not_tail"), rotated), "tail")
    wrapped = Signal.like(rotated, name="wrapped", reset_less=True)
    latest = named(m, Mux((s + 1).valid, s.delay(rotated, "rotated"), wrapped), "latest")
    in_wrapped = ahead(Mux(early.valid, in_tail & wraps, -1)[:halves], "not_wrapped")
    m.d.sync += wrapped.eq(among_ones(m, in_wrapped, latest))
    under = reduce(and_, [head, tail, wrapped, *(lanes for _, lanes in stamps)])
    if "ones_from" in plan.shape().members:
        is_zero = s.delay(before(s, plan.ones_from) & ~in_head, "is_zero")
        under = choose(m, is_zero, Const(0, len(under)), named(m, under, "joined"))
    return overlay(
        s, bus, [group for group in groups if not is_sparse(group)], named(m, under, "under")
    )
