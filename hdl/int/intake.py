"""Takes frames in: their beats go to a ``Replay``, and their first bytes to the parser."""

from collections.abc import Iterable
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream

from ..lib.lanes import big_endian, swap_bytes
from ..lib.logic import named, registered
from ..lib.streams import fired, kept_bytes
from ..lib.timeline import Timeline
from .lanes import Bus, fit
from .replay import Replay

HEADER_BYTES = 158
"""Ethernet with two tags (22), IPv4 and TCP with full options (60 each), shim and INT header."""
_SKEW_BYTES = 64
_KNOWN_AGE = 3
_REFILL_BEATS = 3
"""How far the backlog sinks after a stall before the input flows again."""


def wait_cycles(bus: Bus, cue_age: int) -> int:
    """From taking a beat to playing it, if nothing stalls."""
    final = bus.beats(HEADER_BYTES) - 1
    return final - _skew(bus, final) + cue_age + 2


def _skew(bus: Bus, beat: int) -> int:
    return beat * bus.bytes // max(bus.bytes, _SKEW_BYTES)


class Intake:
    """Feeds ``stages``, a pipeline that takes one frame a cycle.

    Stage 0 can read a frame's first 64 bytes, stage 1 its first 128 and stage 2 the rest, so
    parsing overlaps the arrival of the headers. The stages work on whatever the window holds; when
    the last header beat comes, ``valid`` is set on the one item that saw the right bytes in each.
    From stage 3 on they have ``valid`` and ``seen``, the frame's length up to ``HEADER_BYTES``.

    Every beat waits as long as the longest headers take, which is why a long frame can follow a
    short one with no idle cycle. The role gives the cue in stage ``cue_age``.
    """

    def __init__(self, m: Module, bus: Bus, port: stream.Interface, cue_age: int) -> None:
        self._m, self._bus = m, bus
        self.stages = Timeline(m, "header")
        wait = wait_cycles(bus, cue_age)
        self.replay = Replay(m, bus, "waiting", backlog=wait + _REFILL_BEATS)
        beat: Any = port.payload
        m.d.comb += port.ready.eq(self.replay.room)
        taken = named(m, fired(port), "taken")
        side = Cat(beat[key] for key in ("tuser", "tid", "tdest") if key in bus.layout.members)
        self.replay.put_beats(taken, beat.tdata, side)

        slots = bus.beats(HEADER_BYTES)
        awaited = Signal(slots, init=1)  # one-hot, and all zero past the headers
        with m.If(taken):
            m.d.sync += awaited.eq(Mux(beat.tlast, 1, awaited << 1))
        self._awaited, self._arriving = awaited, beat.tdata
        self.starts = named(m, taken & awaited[0], "starts")
        for slot in range(slots):
            held = self._held(beat.tdata, awaited[slot], f"slot{slot}")
            self.stages[_skew(bus, slot)].has(**{f"slot{slot}": held})

        arrived = Timeline(m, "arrived")
        arrived[0].has(valid=taken, last=beat.tlast, lanes=beat.tkeep, slot=awaited)
        s = arrived[1]
        s.keep(count=Mux(s.last, kept_bytes(m, s.lanes), bus.bytes))
        s.keep(closes=s.slot & Mux(s.last, (1 << slots) - 1, 1 << slots - 1))
        s = arrived[wait - 1]
        self.replay.put_marks(s.valid, s.last, s.count)
        self._validate(arrived, slots)

    def _held(self, value: Any, load: Any, name: str) -> Signal:
        held = Signal.like(value, name=name, reset_less=True)
        with self._m.If(load):
            self._m.d.sync += held.eq(value)
        return held

    def _validate(self, arrived: Timeline, slots: int) -> None:
        m, bus, s = self._m, self._bus, arrived[2]
        start = Cat(
            Cat(s.closes[slot] for slot in range(slots) if slot * bus.bytes >> bit & 1).any()
            for bit in range(8)
        )
        length = named(m, fit(start + s.count, 9), "length")
        valid, seen = Value.cast(0), length
        for age in range(1, _KNOWN_AGE + 1):
            here = (s.closes[slot] for slot in range(slots) if _skew(bus, slot) == age - 1)
            enters = named(m, s.valid & Cat(here).any(), f"enters_{age}")
            valid, seen = valid | enters, Mux(enters, length, seen)
            if age < _KNOWN_AGE:
                valid = registered(m, valid, f"valid_{age + 1}")
                seen = registered(m, seen, f"seen_{age + 1}", reset=False)
        self.stages[_KNOWN_AGE].has(valid=valid, seen=seen)

    def sample(self, **values: Any) -> None:
        """Give stage 0 the values that inputs had when the frame's first beat was taken."""
        held = {key: self._held(value, self._awaited[0], key) for key, value in values.items()}
        self.stages[0].has(**held)

    def is_among(self, at: int, kinds: Iterable[int], name: str) -> Signal:
        """In stage 0, whether the two bytes ``at`` are one of ``kinds``: tested as they arrive."""
        slot, lane = divmod(at, self._bus.bytes)
        found = big_endian(self._arriving, lane, 2)
        return self._held(Cat(found == kind for kind in kinds).any(), self._awaited[slot], name)

    def word(self, age: int, word: int) -> Value:
        """A big-endian word of the frame, as stage ``age`` sees it."""
        places = (divmod(4 * word + half, self._bus.bytes) for half in (2, 4))
        stage = self.stages[age]
        return swap_bytes(Cat(stage[f"slot{slot}"][8 * at : 8 * at + 16] for slot, at in places))
