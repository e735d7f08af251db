"""Writes fields at positions that differ from frame to frame."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise, product
from typing import Any, NamedTuple

from amaranth import Cat, Const, Mux, Signal

from ..lib.lanes import swap_bytes
from ..lib.logic import any_of, named
from ..lib.one_hot import encode, indexed, pick
from ..lib.timeline import Stage
from .lanes import Bus, among_ones, fit

_COLUMNS = 4


@dataclass(frozen=True, eq=False)
class Patch:
    """If ``enable``, the big-endian ``value`` goes into word ``base + offset``, from ``byte``.

    If its whole group lies in four words, ``window`` may name the first of those. Then only the two
    lowest bits of ``base`` count, and there are fewer positions to compare.
    """

    enable: Any
    base: Any
    offset: int
    value: Any
    byte: int = 0
    window: Any = None

    def covers(self, byte: int) -> bool:
        return self.byte <= byte < self.byte + len(self.value) // 8

    def part(self, start: int, stop: int) -> Any:
        """Some bytes of the word, in bus order."""
        return swap_bytes(self.value)[8 * (start - self.byte) : 8 * (stop - self.byte)]


Group = Sequence[Patch]
"""Patches of which no two that share a byte can be a multiple of four words apart."""
Run = tuple[Patch, ...]
"""Those of a group that cover the same bytes of a word."""
Position = Callable[[int, int], Any]
"""From a word of a stage's beat, which may lie outside it, to its place in the frame. That is exact
in so many bits, and one more is set if it does not fit them."""


class _Offer(NamedTuple):
    """What some bytes of a word become if one of ``runs`` lands on it."""

    runs: tuple[Run, ...]
    value: Any


def overlay(stage: Stage, bus: Bus, groups: Sequence[Group], under: Any) -> Signal:
    """``under``, a beat of the stage after ``stage``, with the patches of ``stage`` on top.

    Letting each lane choose among all patches would take a multiplexer as wide as they are many.
    Instead each group is first sorted into four columns, by position modulo four, and a lane
    chooses among the groups' entries in its own column. No two patches may land on one byte.
    """
    m, position = stage.m, _positions(stage, bus)

    @cache
    def lands_on(run: Run, word: int) -> Any:
        """None if no patch of the run can."""
        if (window := run[0].window) is not None:
            here, behind = (position(word - back, len(window)) for back in (0, _COLUMNS))
            column, quad = here[:2], [window[2:] == here[2:], window[2:] == behind[2:]]
            is_used = Cat(any_of(_wanting(run, each)) for each in range(_COLUMNS))
            return named(
                m, is_used.bit_select(column, 1) & indexed([window[:2] > column], quad), "lands"
            )
        hits = _hits(bus, position, run, word)
        return named(m, any_of(hits), "lands") if hits else None

    @cache
    def chosen(*offers: tuple[Run, ...], word: int) -> Any:
        """In the next stage, which of ``offers``, from 1, lands on ``word``."""
        landings = (any_of(lands_on(run, word) for run in runs) for runs in offers)
        return stage.delay(encode(Cat(Const(0, 1), *landings)), "patched")

    # Word -1 of a beat is the one whose second half opens it.
    words = range(-1, bus.words)
    runs = [run for group in groups for run in _runs(group)]
    spans = list(pairwise(sorted({0, 4, *(edge for run in runs for edge in run[:2])})))
    offers: defaultdict[tuple[int, int], list[_Offer]] = defaultdict(list)
    for start, stop, patches in runs:
        columns = [_column(stage, patches, start, stop, column) for column in range(_COLUMNS)]
        for word in (word for word in words if lands_on(patches, word) is not None):
            value = columns[word % _COLUMNS]
            if bus.words < _COLUMNS:
                value = Mux((stage + 1).index[0], columns[(word + bus.words) % _COLUMNS], value)
            for low, high in (span for span in spans if start <= span[0] < stop):
                part = value[8 * (low - start) : 8 * (high - start)]
                offers[word, low].append(_Offer((patches,), part))

    padded, lanes = Cat(Const(0, 16), under, Const(0, 16)), []
    for word, (low, high) in product(words, spans):
        left = offers[word, low]
        while len(left) >= _COLUMNS:  # a LUT chooses among four, of which ``under`` will be one
            first = max(len(left) - _COLUMNS, _COLUMNS - 2)
            hits, values = zip(*left[first:], strict=True)
            left[first:] = [_Offer(sum(hits, ()), indexed(chosen(*hits[1:], word=word), values))]
        values = [padded[32 * (word + 1) :][8 * low : 8 * high], *(offer.value for offer in left)]
        number = chosen(*(offer.runs for offer in left), word=word) if left else ()
        lanes.append(indexed(number, values))
    return named(m, Cat(lanes)[16:-16], "overlaid")


def is_sparse(group: Group) -> bool:
    """Whether each byte of a word can take only one of its patches."""
    return all(len(patches) == 1 for _, _, patches in _runs(group))


def stamp(stage: Stage, bus: Bus, group: Group) -> tuple[Signal, Signal]:
    """The bytes that a sparse group lands on, and in the next stage its values, among ones.

    Every lane has flip-flops of its own, whose set input makes the ones, so nothing is chosen.
    """
    m, position = stage.m, _positions(stage, bus)
    mask, lanes = [], []
    for word in range(-1, bus.words):
        hits, parts = [Const(0, 1)] * 4, [Const(0xFF, 8)] * 4
        for start, stop, (patch,) in _runs(group):
            lands = named(m, any_of(_hits(bus, position, (patch,), word)), "lands")
            hits[start:stop] = [lands] * (stop - start)
            parts[start:stop] = [patch.part(byte, byte + 1) for byte in range(start, stop)]
        mask, lanes = mask + hits, lanes + parts
    landed = named(m, Cat(mask[2:-2]), "stamped")
    return landed, stage.delay(among_ones(m, landed, Cat(lanes[2:-2])), "stamp")


def _positions(stage: Stage, bus: Bus) -> Position:
    before = stage - 1

    @cache
    def beat_less(beats: int, bits: int) -> Any:
        beat = fit(before.index - beats, len(before.index) + 1)
        return before.delay(Cat(beat[:bits], beat[bits:].any()), f"index_less{beats}")

    def position(word: int, bits: int) -> Any:
        beats, lane = divmod(word, bus.words)
        return Cat(Const(lane, bus.word_bits), beat_less(-beats, max(bits - bus.word_bits, 0)))

    return position


def _hits(bus: Bus, position: Position, run: Run, word: int) -> list[Any]:
    """For each patch that can reach ``word``, whether it lands there."""
    near = [patch for patch in run if not (word - patch.offset) % bus.words >> len(patch.base)]
    return [p.enable & (p.base == position(word - p.offset, len(p.base))) for p in near]


def _runs(group: Group) -> list[tuple[int, int, Run]]:
    """The spans of a word's bytes that the same patches cover."""
    spans = groupby(range(4), lambda byte: tuple(patch for patch in group if patch.covers(byte)))
    listed = ((patches, list(span)) for patches, span in spans)
    return [(span[0], span[-1] + 1, patches) for patches, span in listed if patches]


def _wanting(patches: Group, column: int) -> list[Any]:
    return [p.enable & (p.base[:2] == (column - p.offset) % _COLUMNS) for p in patches]


def _column(stage: Stage, patches: Group, start: int, stop: int, column: int) -> Any:
    if len(patches) == 1:
        return stage.delay(patches[0].part(start, stop), "column")
    number = pick(_wanting(patches, column), range(len(patches)))
    number = named(stage.m, fit(number, (len(patches) - 1).bit_length()), "column_choice")
    return stage.delay(indexed(number, [patch.part(start, stop) for patch in patches]), "column")
