"""The sink's port for stacks. It has its own buffer, and drops what that has no room for."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream

from ...defs.int import wire
from ..lib.lanes import lowest_lanes
from ..lib.logic import named, registered, struct
from ..lib.ram import Ram
from ..lib.registers import RegisterFile
from ..lib.streams import Fifo
from ..lib.timeline import Stage
from .lanes import Bus, fit, rotate_words
from .role import count

FRAME_NUMBER_BITS = 16
_WORD_BITS = wire.MAX_SHIM_LENGTH.bit_length()
_SPARE_BEATS = 4
"""Three that ``room`` may not know of yet, and the one behind a stack, which gets junk."""
_BURST_BEATS = 16
_DEEPEST_LUT_RAM = 64


def send_records(s: Stage, bus: Bus, registers: RegisterFile, port: stream.Interface) -> None:
    """Shim, header and stack from byte 0, numbered by the frames delivered before theirs.

    Each lane has a RAM of its own. So the words of a rotated beat that wrap around can go into the
    row before the others, and the rows are the beats that leave.
    """
    m, bits = s.m, bus.word_bits
    most_beats = bus.beats(4 << _WORD_BITS)
    depth = 1 << (2 * most_beats + _BURST_BEATS + _SPARE_BEATS - 1).bit_length()
    head, tail = (Signal(range(depth), name=f"records_{end}") for end in ("head", "tail"))
    used = fit(tail - head, len(tail))
    room = registered(m, used < depth - most_beats - _SPARE_BEATS, "records_room")

    # With half a word of the beat before in front of it, a beat is whole words from word -1.
    s.keep(
        is_due=s.valid & s.first & s.cue.strips & registers["control", "records"],
        shim_place=fit(s.plan.shim + 1, max(len(s.plan.shim), bits) + 1),
        final_word=fit(s.plan.stop - s.plan.shim - 1, _WORD_BITS),
    )
    half = Signal(16, name="records_half", reset_less=True)
    with m.If((s + 1).valid):
        m.d.sync += half.eq((s + 1).padded[-16:])
    rotated = rotate_words(s, Cat(half, (s + 1).padded[:-16]), ~fit(s.plan.shim, bits), "records")
    rotated = (s + 2).delay(rotated, "records")

    s += 1
    is_due = s.valid & s.is_due
    count(m, registers, is_due, records=room, records_dropped=~room)
    is_admitted, row = Signal(name="records_admitted"), Signal.like(tail, name="records_row")
    with m.If(s.valid & s.first):
        m.d.sync += is_admitted.eq(is_due & room)
    with m.If(is_due & room):
        m.d.sync += tail.eq(tail + s.final_word[bits:] + 1)
    opens, final_beat = s.shim_place[bits:], s.plan.stop[bits:]
    s.keep(
        row_if_first=tail,
        is_within=(s.index >= opens) & (s.index <= final_beat),
        follows=s.index != opens,
        closes=s.index == final_beat,
        unwrapped=lowest_lanes(fit(bus.words - s.shim_place[:bits], bits + 1), bus.words),
    )

    s += 1
    copies = named(m, s.valid & is_admitted & s.is_within, "records_copies")
    current = named(m, Mux(s.first, s.row_if_first, row), "records_current")
    with m.If(s.valid):
        m.d.sync += row.eq(current + copies)
    rows = current, named(m, fit(current - 1, len(row)), "records_previous")
    rams = [Ram(32, depth) for _ in range(bus.words)]
    for lane, ram in enumerate(rams):
        m.submodules[f"records_lane{lane}"] = ram
        m.d.comb += [
            ram.write_enable.eq(s.delay(copies & (s.unwrapped[lane] | s.follows), "valid")),
            ram.write_address.eq(s.delay(Mux(s.unwrapped[lane], *rows), "records_address")),
            ram.write_data.eq(rotated.word_select(lane, 32)),
            ram.read_address.eq(head),
        ]
    is_stored = s.delay(copies & s.closes, "valid")

    s += 1
    stack = struct(final_word=_WORD_BITS, number=FRAME_NUMBER_BITS)
    m.submodules.records_stacks = stacks = Fifo(stack, depth, block_ram=depth > _DEEPEST_LUT_RAM)
    number: Any = Signal(FRAME_NUMBER_BITS)
    with m.If(s.valid & s.last & s.delivers):
        m.d.sync += number.eq(number + 1)
    m.d.comb += [stacks.i.valid.eq(is_stored), stacks.i.payload.eq(Cat(s.final_word, number))]
    _play(m, bus, stacks.o, rams, head, port)


def _play(m: Module, bus: Bus, stacks: Any, rams: list[Ram], head: Signal, port: Any) -> None:
    final_lane = stacks.payload.final_word[: bus.word_bits]
    index = Signal(_WORD_BITS - bus.word_bits, name="records_index")
    is_last = named(m, index == stacks.payload.final_word[bus.word_bits :], "records_last")
    kept, beat = Signal(bus.words, name="records_kept", reset_less=True), port.payload
    last, number = Signal(name="records_tlast"), Signal.like(beat.tuser, name="records_number")
    with m.If(port.ready | ~port.valid):
        m.d.sync += [port.valid.eq(stacks.valid), last.eq(is_last)]
        m.d.sync += kept.eq(Mux(is_last, Cat(Const(1), lowest_lanes(final_lane, bus.words)), -1))
        m.d.sync += number.eq(stacks.payload.number)
        m.d.comb += stacks.ready.eq(is_last)
        with m.If(stacks.valid):
            m.d.sync += [head.eq(head + 1), index.eq(Mux(is_last, 0, index + 1))]
    m.d.comb += [ram.read_enable.eq(stacks.valid & (port.ready | ~port.valid)) for ram in rams]
    m.d.comb += [beat.tlast.eq(last), beat.tuser.eq(number)]
    m.d.comb += beat.tdata.eq(Cat(ram.read_data for ram in rams))
    m.d.comb += beat.tkeep.eq(Cat(word.replicate(4) for word in kept))
