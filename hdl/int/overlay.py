"""Writes fields at positions that differ from frame to frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise
from typing import Any

from amaranth import Cat, Const, Mux, Signal

from ..lib.lanes import swap_bytes
from ..lib.logic import any_of, named
from ..lib.one_hot import pick
from ..lib.timeline import Stage
from .lanes import Bus, fit

_COLUMNS = 4


@dataclass(frozen=True, eq=False)
class Patch:
    """If ``enable``, the big-endian ``value`` goes into word ``base + offset``, from ``byte``."""

    enable: Any
    base: Any
    offset: int
    value: Any
    byte: int = 0

    def covers(self, byte: int) -> bool:
        return self.byte <= byte < self.byte + len(self.value) // 8

    def part(self, start: int, stop: int) -> Any:
        """Some bytes of the word, in bus order."""
        return swap_bytes(self.value)[8 * (start - self.byte) : 8 * (stop - self.byte)]


Group = Sequence[Patch]
"""Patches of which no two that share a byte can be a multiple of four words apart."""


def overlay(stage: Stage, bus: Bus, groups: Sequence[Group], under: Any) -> Signal:
    """``under``, a beat of the stage after ``stage``, with the patches of ``stage`` on top.

    Letting each lane choose among all patches would take a multiplexer as wide as they are many.
    Instead each group is first sorted into four columns, by position modulo four, and a lane
    chooses among the groups' entries in its own column.
    """
    m, before = stage.m, stage - 1

    @cache
    def beat_less(beats: int) -> Any:
        return before.delay(fit(before.index - beats, len(before.index) + 1), f"index_less{beats}")

    @cache
    def lands_on(patch: Patch, word: int) -> Any:
        beats, lane = divmod(word - patch.offset, bus.words)
        if lane >> len(patch.base):
            return None
        position = Cat(Const(lane, bus.word_bits), beat_less(-beats))
        return named(m, patch.enable & (patch.base == position), "lands")

    # Word -1 of a beat is the one whose second half opens it.
    words = range(-1, bus.words)
    padded = Cat(Const(0, 16), under, Const(0, 16))
    lanes: dict[tuple[int, int], Any] = {}
    runs = [list(_runs(group)) for group in groups]
    edges = {edge for group in runs for start, stop, _ in group for edge in (start, stop)}
    spans = list(pairwise(sorted({0, 4, *edges})))
    for word in words:
        for start, stop in spans:
            low = 32 * (word + 1)
            lanes[word, start] = padded[low + 8 * start : low + 8 * stop]
    for group in runs:
        for start, stop, patches in group:
            columns = [_column(stage, patches, start, stop, column) for column in range(_COLUMNS)]
            for word in words:
                hits = [hit for patch in patches if (hit := lands_on(patch, word)) is not None]
                if not hits:
                    continue
                hit = stage.delay(any_of(hits), "patched")
                value = columns[word % _COLUMNS]
                if bus.words < _COLUMNS:
                    value = Mux((stage + 1).index[0], columns[(word + bus.words) % _COLUMNS], value)
                for low, high in spans:
                    if start <= low < stop:
                        part = value[8 * (low - start) : 8 * (high - start)]
                        lanes[word, low] = Mux(hit, part, lanes[word, low])
    return named(m, Cat(lanes.values())[16:-16], "overlaid")


def _runs(group: Group) -> list[tuple[int, int, tuple[Patch, ...]]]:
    """The spans of a word's bytes that the same patches cover."""
    spans = groupby(range(4), lambda byte: tuple(patch for patch in group if patch.covers(byte)))
    listed = ((patches, list(span)) for patches, span in spans)
    return [(span[0], span[-1] + 1, patches) for patches, span in listed if patches]


def _column(stage: Stage, patches: Group, start: int, stop: int, column: int) -> Any:
    if len(patches) == 1:
        return stage.delay(patches[0].part(start, stop), "column")
    wanted = [
        (patch.enable & (patch.base[:2] == (column - patch.offset) % _COLUMNS)) for patch in patches
    ]
    # Encoded, the choice among four is one LUT for each bit.
    number = pick(wanted, range(len(wanted)))
    number = named(stage.m, fit(number, (len(patches) - 1).bit_length()), "column_choice")
    level = [patch.part(start, stop) for patch in patches]
    for bit in number:
        pairs = [Mux(bit, odd, even) for even, odd in zip(level[::2], level[1::2], strict=False)]
        level = pairs + level[2 * len(pairs) :]
    return stage.delay(level[0], "column")
