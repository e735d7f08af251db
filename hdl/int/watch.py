"""The source's watch list and sampling."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, unsigned

from ...defs.int.settings import SAMPLE_BITS
from ..lib.logic import named
from ..lib.registers import RegisterFile
from ..lib.timeline import Stage
from .intake import Intake
from .parser import ip_word

_ADDRESS_BITS, _PIECE_BITS = 128, 16
# The first word of each address in an IPv4 and in an IPv6 header.
_ADDRESS_WORDS = {"source": (3, 2), "destination": (4, 6)}


def watch(intake: Intake, registers: RegisterFile, entries: int) -> None:
    """Stage 4 has ``is_watched``."""
    stages = intake.stages
    # Stage 0 has time to choose by the VLAN tags, but not by the IP version too.
    words = {n: stages[0].delay(ip_word(intake, n), f"ip_word{n}") for n in range(2, 10)}
    for side, (v4, v6) in _ADDRESS_WORDS.items():
        first = Mux(stages[1].v6, words[v6], words[v4])
        stages[1].has(**{side: Cat(words[v6 + 3], words[v6 + 2], words[v6 + 1], first)})
    matches = [_matches(intake, registers, f"watch{entry}") for entry in range(entries)]
    in_use = Cat(
        registers[f"watch{entry}_match", version]
        for entry in range(entries)
        for version in ("ipv4", "ipv6")
    )
    stages[3].keep(is_watched=Cat(matches).any() | ~in_use.any())


def _matches(intake: Intake, registers: RegisterFile, entry: str) -> Value:
    """In stage 3."""
    m, stages = intake.stages.m, intake.stages

    def takes(kind: str) -> Value:
        return registers[f"{entry}_match", kind]

    s, tests = stages[2], []
    tests.append(
        Mux(s.v6, takes("ipv6"), takes("ipv4")) & Mux(s.is_udp, takes("udp"), takes("tcp"))
    )
    for side in _ADDRESS_WORDS:
        mask = _prefix_mask(m, takes(f"{side}_bits"), f"{entry}_mask")
        wrong = named(m, (stages[1][side] ^ registers[f"{entry}_{side}"]) & mask, "wrong")
        parts = wrong[: _ADDRESS_BITS // 2] | wrong[_ADDRESS_BITS // 2 :]  # two bits fill a LUT
        tests.append(~stages[1].delay(parts, f"{entry}_{side}_differs").any())
        port, ports = s[f"{side}_port"], f"{entry}_{side}_ports"
        tests += [port >= registers[ports, "low"], port <= registers[ports, "high"]]
    return s.delay(Cat(tests), f"{entry}_tests").all()


def _prefix_mask(m: Module, length: Value, name: str) -> Value:
    """Ones in the top ``length`` bits, three cycles later at most.

    A LUT for each bit would be the watch list's largest part. Instead the pieces that are all ones
    load from one bus in one cycle, and the piece in which the prefix ends in the other.
    """
    shared, is_full = Signal(_PIECE_BITS, name=f"{name}_bus"), Signal(name=f"{name}_phase")
    whole, rest = length[4:], length[:4]
    m.d.sync += is_full.eq(~is_full)
    m.d.sync += shared.eq(Mux(is_full, ~(Const(-1, unsigned(_PIECE_BITS)) >> rest), -1))
    pieces = [
        Signal.like(shared, name=name, reset_less=True) for _ in range(_ADDRESS_BITS // _PIECE_BITS)
    ]
    for number, piece in enumerate(pieces):
        with m.If(whole < number if number else 0):  # a linter objects to "below zero"
            m.d.sync += piece.eq(0)
        with m.Elif((number == whole) != is_full):
            m.d.sync += piece.eq(shared)
    return Cat(reversed(pieces))


def sample(s: Stage, counts: Any, every: Value) -> Value:
    """Whether this packet's turn has come. ``counts`` moves on to the next turn."""
    turn = Signal(SAMPLE_BITS, init=1)
    is_due = Signal(init=1)
    with s.m.If(counts):
        wraps = turn >= every
        s.m.d.sync += [turn.eq(Mux(wraps, Const(1), turn + 1)), is_due.eq(wraps)]
    return is_due
