"""Zeroes the records of our IOAM traces in a hop-by-hop header that the sink cannot remove.

Following the chain of options would take a cycle for each. But a trace starts on a word, so all
the words of a beat are tried at once.
"""

from typing import Any

from amaranth import Cat, Const, Mux, Signal

from ...defs.int import ioam
from ..lib.lanes import big_endian, lowest_lanes
from ..lib.logic import any_of, named
from ..lib.registers import RegisterFile
from ..lib.timeline import Stage, Timeline
from .lanes import REACH_BYTES, Bus, choose, fit, lanes_before

_LENGTH_WORDS = 64
"""One more than an option's length can count."""
_FIXED_WORDS = 2
"""The trace's header."""


def plan_search(stages: Timeline, registers: RegisterFile, age: int) -> dict[str, Any]:
    """The words in which a trace's header may start, and its records lie."""
    stages[2].keep(searches=registers["ioam", "enable"] & stages[2].has_hop_by_hop)
    s = stages[3]
    skipped = Mux(s.opens_trace & ~s.is_our_trace, s.option_words, 1)
    s.keep(
        search_start=fit(s.l4 + 1 + skipped, 7),
        search_stop=Mux(s.enabled & s.searches, fit(s.l4 + s.extension_words, 10), 0),
    )
    return {key: stages[age][key] for key in ("search_start", "search_stop")}


def erase(s: Stage, bus: Bus, namespace: Any, lanes: Any) -> Signal:
    """``lanes``, of the stage after ``s``, without the records.

    Two stages after ``s``, ``is_erased`` says whether the frame has had such a trace so far.
    """
    m, early, late = s.m, s - 1, s + 1
    # The header can end beyond where the replay's index stops.
    index = Signal(range(2 * REACH_BYTES // bus.bytes + 1), name="searched_beats")
    with m.If(early.valid):
        m.d.sync += index.eq(Mux(early.last, 0, index + ~index[-1]))
    start, stop = (
        lanes_before(m, early.plan[f"search_{end}"], index, bus.words) for end in ("start", "stop")
    )
    early.keep(searched=Mux(early.cue.strips, 0, stop & ~start))

    previous = Signal(32, name="searched_before", reset_less=True)
    with m.If(s.valid):
        m.d.sync += previous.eq(s.data[-32:])
    window, found, lengths = named(m, Cat(previous, s.data), "searched_window"), [], []
    for word in range(bus.words):
        option, length, _, kind = (big_endian(window, 4 * word + 2 + n) for n in range(4))
        given = big_endian(window, 4 * word + 6, 2)
        is_trace = (option == ioam.OPTION) & (kind[1:] == 0)
        is_ours = (given == namespace) | (given == 0)
        found.append(is_trace & is_ours & s.searched[word] & s.present[4 * word + 3])
        lengths.append(s.delay(length, "trace_length"))
    s.keep(found=Cat(found))

    # The length counts two bytes before the trace's header, so these words start with that.
    spaces = [
        named(m, Mux(hit, _space(length), 0), "trace_space")
        for hit, length in zip(late.found, lengths, strict=True)
    ]
    pending, straddles = Signal(_LENGTH_WORDS, name="erasing"), Signal(name="erasing_half")
    covered = any_of([pending, *(space << word for word, space in enumerate(spaces))])
    covered = named(m, covered, "covered")
    words = named(m, covered[: bus.words] & late.searched, "erased_words")
    is_erased, has_space = Signal(name="is_erased"), Cat(space[_FIXED_WORDS] for space in spaces)
    with m.If(late.valid):
        m.d.sync += Cat(straddles, pending).eq(
            Mux(late.last, 0, Cat(words[-1], covered[bus.words :]))
        )
        m.d.sync += is_erased.eq(is_erased & ~late.first | has_space.any())
    (late + 1).has(is_erased=is_erased)
    halves = Cat(straddles, *(word.replicate(2) for word in words))[:-1]
    return choose(m, halves, Const(0, len(lanes)), lanes, "erased")


def _space(length: Any) -> Any:
    """Counted from a trace's header, the words for records in an option of ``length`` bytes."""
    lengths = (ioam.OPTION_FIXED_BYTES + 4 * n for n in range(1, _LENGTH_WORDS - _FIXED_WORDS))
    shorter = lowest_lanes(length[1:], 2 * _LENGTH_WORDS)
    return Cat(Const(0, _FIXED_WORDS), *(shorter[least // 2 - 1] for least in lengths))
