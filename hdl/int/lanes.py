"""Where bytes lie on the bus.

Every header after Ethernet's starts two bytes past a multiple of four. So positions are counted in
*words*: word ``w`` is bytes ``4w + 2`` to ``4w + 5``, and an untagged IP header starts at word 3.
"""

from dataclasses import dataclass
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data

from ...defs.int.settings import IntSettings
from ..lib.lanes import lowest_lanes, merged
from ..lib.logic import named
from ..lib.one_hot import indexed
from ..lib.streams import axis_layout
from ..lib.timeline import Stage

REACH_BYTES = 2048
"""Nothing this far into a frame is ever examined."""


@dataclass(frozen=True)
class Bus:
    bytes: int
    user_bits: int = 0
    id_bits: int = 0
    dest_bits: int = 0

    @classmethod
    def of(cls, settings: IntSettings) -> "Bus":
        return cls(settings.width // 8, settings.user_bits, settings.id_bits, settings.dest_bits)

    @property
    def words(self) -> int:
        return self.bytes // 4

    @property
    def byte_bits(self) -> int:
        """The bits of a byte offset that name its lane; the rest name its beat."""
        return self.bytes.bit_length() - 1

    @property
    def word_bits(self) -> int:
        return self.byte_bits - 2

    @property
    def layout(self) -> data.StructLayout:
        whole = axis_layout(
            8 * self.bytes, user_bits=self.user_bits, id_bits=self.id_bits, dest_bits=self.dest_bits
        )
        # An empty field would leave a `wire [-1:0]` in the Verilog.
        return data.StructLayout({key: bits for key, bits in whole.members.items() if bits})

    def beats(self, size_bytes: int) -> int:
        return -(-size_bytes // self.bytes)


def byte_offset(word: Any) -> Value:
    return Cat(Const(2, 2), word)


def fit(value: Any, bits: int) -> Value:
    """``value`` cut or zero-extended to ``bits``."""
    return Cat(value, Const(0, bits))[:bits]


def lanes_before(m: Module, position: Any, beat: Any, lanes: int) -> Value:
    """The lanes of beat number ``beat`` that precede lane ``position`` of the frame."""
    bits = lanes.bit_length() - 1
    position = fit(position, max(len(position), bits + 1))
    partial = Mux(beat == position[bits:], lowest_lanes(position[:bits], lanes), 0)
    return named(m, Mux(beat < position[bits:], (1 << lanes) - 1, partial), "lanes_before")


def choose(m: Module, mask: Any, chosen: Any, otherwise: Any, name: str = "merged") -> Signal:
    """Lane by lane, ``chosen`` where ``mask`` has a one."""
    return named(m, merged(named(m, mask, f"{name}_mask"), chosen, otherwise), name)


def among_ones(m: Module, mask: Any, value: Any) -> Signal:
    """``value`` in the lanes of ``mask``. Before a register, the set input makes the ones."""
    return choose(m, mask, value, Const(-1, len(value)), "among_ones")


def rotate_words(stage: Stage, value: Any, words: Any, name: str) -> Any:
    """``value``, of the next stage, rotated toward later lanes by ``words``, one stage later still.

    It comes from logic, for the caller to register.
    """
    half, lanes = (len(words) + 1) // 2, len(value) // 32
    for low, high in ((0, half), (half, len(words))):
        if low:
            words, stage = stage.delay(words, f"{name}_words"), stage + 1
            value = stage.delay(value, name)
        amount = words[low:high]
        if high > low:
            # Lanes that could share their first multiplexers each get a LUT of their own instead,
            # which is smaller, by reading different flip-flops.
            copies = stage.delay(amount, f"{name}_by"), ~stage.delay(~amount, f"{name}_by_not")
            given = [named(stage.m, value[32 * n : 32 * n + 32], name) for n in range(lanes)]
            value = Cat(
                indexed(
                    copies[lane >> low + 1 & 1],
                    [given[(lane - (step << low)) % lanes] for step in range(1 << high - low)],
                )
                for lane in range(lanes)
            )
    return value
