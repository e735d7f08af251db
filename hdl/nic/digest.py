"""Reduces each INT stack to its deepest queue and its highest utilisation."""

from collections.abc import Callable, Sequence
from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import stream

from ...defs.egress.wire import DEPTH_BITS, UTILISATION_BITS
from ...defs.hpcc.telemetry import TELEMETRY_BITS
from ...defs.int import wire
from ...defs.nic.parts import DEPTH_INSTRUCTION, UTILISATION_INSTRUCTION
from ..int.fields import asked, words_before
from ..lib.lanes import big_endian
from ..lib.logic import named, registered, struct
from ..lib.ports import Component, In, Out
from ..lib.timeline import Timeline

NUMBER_BITS = 8
DIGEST = struct(number=NUMBER_BITS, telemetry=TELEMETRY_BITS)

_HEADERS_WORDS = 1 + wire.HEADER_WORDS
_HOP_WORDS_BITS = 5
_MASKED = 6
"""The stage in which all words but the wanted ones are zero."""


class Digest(Component):
    """Takes the INT sink's records, and gives the telemetry of each packet that the sink delivers.

    Interface: ``i`` is always ready and ``o`` does not wait. ``number`` is the records' ``tuser``.
    Values that a hop marks unavailable count as 0, as does a stack whose header makes no sense.
    Latency: ``latency`` cycles from the last beat. Throughput: a beat a cycle.
    """

    def __init__(self, records: Any) -> None:
        self.lanes = records["tdata"].width // 32
        self.latency = _MASKED + self.lanes.bit_length()
        self.i = In(stream.Signature(records))
        self.o = Out(stream.Signature(DIGEST))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m, beat = Module(), self.i.payload
        t, first = Timeline(m), Signal(init=1)
        m.d.comb += self.i.ready.eq(1)
        with m.If(self.i.valid):
            m.d.sync += first.eq(beat.tlast)
        t.put(0, reset=True, valid=self.i.valid)
        t.put(0, data=beat.tdata, first=first, last=beat.tlast, number=beat.tuser[:NUMBER_BITS])
        self._read_header(m, t)

        words = [big_endian(t.at(1, "data"), 4 * lane, 4) for lane in range(self.lanes)]
        t.put(1, low=Cat(word[:DEPTH_BITS] for word in words))
        t.put(1, is_known=Cat(~word.all() for word in words))
        t.put(1, overflows=Cat(word[UTILISATION_BITS:].any() for word in words))
        low, overflows = t.at(_MASKED - 1, "low"), t.at(_MASKED - 1, "overflows")
        depths = [low.word_select(lane, DEPTH_BITS) for lane in range(self.lanes)]
        # The overflow bit on top makes such a value the largest.
        loads = [Cat(d[:UTILISATION_BITS], bit) for d, bit in zip(depths, overflows, strict=True)]
        depth = self._largest(m, t, "depth", DEPTH_INSTRUCTION, depths)
        load = self._largest(m, t, "load", UTILISATION_INSTRUCTION, loads)

        end, is_discarded = self.latency, Signal()
        with m.If(t.at(end - 1, "valid") & t.at(end - 1, "first")):
            m.d.sync += is_discarded.eq(t.at(end - 1, "discards"))
        m.d.comb += [
            self.o.valid.eq(t.at(end, "valid") & t.at(end, "last") & ~is_discarded),
            self.o.payload.number.eq(t.at(end, "number")),
            self.o.payload.telemetry.eq(Cat(depth, Mux(load[-1], -1, load[:-1]))),
        ]
        return m

    def _read_header(self, m: Module, t: Timeline) -> None:
        """What is put here means something on a first beat only."""
        data = t.at(1, "data")
        hop_words = named(m, big_endian(data, 6)[:_HOP_WORDS_BITS], "hop_words")

        def by_hop_words(rule: Callable[[int], int], bits: int) -> Any:
            values = (Const(rule(max(words, 1)), bits) for words in range(1 << _HOP_WORDS_BITS))
            return Array(values)[hop_words].as_value()

        t.put(1, hop_words=hop_words, instructions=named(m, big_endian(data, 8, 2), "instructions"))
        t.put(1, is_md=big_endian(data, 0)[4:] == wire.TYPE_MD)
        t.put(1, discards=(big_endian(data, 4) & wire.FLAG_DISCARD).any())
        t.put(1, asked_words=words_before(t.at(1, "instructions"), 16))
        t.put(1, last_record=big_endian(data, 1) + 1 - hop_words)
        t.put(1, first_phase=by_hop_words(lambda words: _HEADERS_WORDS % words, 3))
        t.put(1, step=by_hop_words(lambda words: -self.lanes % words, _HOP_WORDS_BITS))
        comb = by_hop_words(lambda w: sum(1 << n for n in range(0, self.lanes, w)), self.lanes)
        t.put(1, comb=comb)
        t.put(2, is_sound=t.at(2, "is_md") & (t.at(2, "asked_words") <= t.at(2, "hop_words")))

    def _select(self, m: Module, t: Timeline, name: str, bit: int) -> Any:
        """In stage 4, the lanes that hold the word of instruction ``bit`` of a whole record.

        They recur every ``hop_words``, from lane ``phase`` up to lane ``reach``.
        """
        instructions = t.at(1, "instructions")
        offset = registered(m, words_before(instructions, bit), f"{name}_offset", reset=False)
        is_asked = registered(m, asked(instructions, bit), f"{name}_is_asked", reset=False)
        start = registered(m, t.at(2, "first_phase") + offset, f"{name}_start", reset=False)
        limit = Mux(is_asked & t.at(2, "is_sound"), t.at(2, "last_record") + offset, -1)
        limit = registered(m, limit, f"{name}_limit", reset=False)

        held = {key: Signal.like(t.at(3, key), name=key) for key in ("hop_words", "step", "comb")}
        phase, reach = Signal(_HOP_WORDS_BITS), Signal(signed(10))

        def wrapped(value: Any, hop_words: Any) -> Any:
            return Mux(value >= hop_words, value - hop_words, value)

        with m.If(t.at(3, "valid") & t.at(3, "first")):
            m.d.sync += [register.eq(t.at(3, key)) for key, register in held.items()]
            m.d.sync += [phase.eq(wrapped(start, t.at(3, "hop_words"))), reach.eq(limit)]
        with m.Elif(t.at(3, "valid")):
            m.d.sync += phase.eq(wrapped(phase + held["step"], held["hop_words"]))
            m.d.sync += reach.eq(reach - self.lanes)
        inside = Cat(reach >= lane for lane in range(self.lanes))
        headers = Mux(t.at(4, "first"), (1 << _HEADERS_WORDS) - 1, Const(0, self.lanes))
        return (held["comb"] << phase)[: self.lanes] & inside & ~headers & t.at(4, "is_known")

    def _largest(self, m: Module, t: Timeline, name: str, bit: int, values: Sequence[Any]) -> Any:
        """Of a stack's words for instruction ``bit``; ``values`` are of stage 5."""

        def kept(value: Any) -> Any:
            return registered(m, value, name, reset=False)

        lanes = kept(self._select(m, t, name, bit))
        level = [kept(Mux(on, value, 0)) for on, value in zip(lanes, values, strict=True)]
        while len(level) > 1:
            level = [kept(Mux(a > b, a, b)) for a, b in zip(level[::2], level[1::2], strict=True)]
        largest, stage = Signal.like(level[0], name=f"largest_{name}"), self.latency - 1
        with m.If(t.at(stage, "valid") & (t.at(stage, "first") | (level[0] > largest))):
            m.d.sync += largest.eq(level[0])
        return largest
