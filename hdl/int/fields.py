"""The edits that the roles share: to the IP header, to the L4 header, and the hop's own record."""

from typing import Any

from amaranth import Cat, Const, Mux, Value
from amaranth.lib import data

from ...defs.int import wire
from ..lib.timeline import Stage
from .buffers import record
from .checksum import NEGATIVE_ZERO, finish, fold, halves, minus, total
from .intake import Intake
from .lanes import fit
from .overlay import Group, Patch
from .parser import IP_WORD

HOP_LAYOUT = data.StructLayout({name: wire.FIELD_BITS[name] for name in wire.Hop._fields})
POSITION_BITS = 7
INNER_L4_WORDS = wire.REPORT_INNER_L4_BYTES // 4
_KNOWN_BITS = range(len(wire.METADATA))
_RECORD = [(bit, n) for bit in _KNOWN_BITS for n in range(wire.INSTRUCTION_WORDS[bit])]
"""Each word that a hop can fill, as its instruction bit and its place in that field."""
COMPLEMENT = len(_RECORD)


def in_bytes(words: Any) -> Value:
    return Cat(Const(0, 2), words)


def plan_ip(
    s: Stage, words: Any, *, shrink: bool = False, dscp: Any = None, protocol: Any = None
) -> None:
    """Three stages on there is ``new_ip``, the header of a packet ``words`` longer or shorter."""
    change = in_bytes(words)
    terms = [minus(s.ip_checksum), minus(change) if shrink else change, NEGATIVE_ZERO]
    fields = {"length": fit(s.ip_length - change if shrink else s.ip_length + change, 16)}
    marks = Value.cast(0)
    if dscp is not None:
        old = s.ip_class
        fields["head"] = Mux(s.v6, Cat(old[:6], dscp, old[12:]), Cat(old[:2], dscp, old[8:]))
        fields["protocol"] = protocol
        marks = total([minus(in_bytes(s.dscp)), in_bytes(dscp), minus(s.protocol), protocol])
    kept = {key: (s + 1).delay(s.delay(value, key), key) for key, value in fields.items()}
    s.keep(ip_sum=total(terms), ip_marks=marks)
    s += 1
    s.keep(ip_folded=fold(s.ip_sum) if dscp is None else fold(s.ip_sum + s.ip_marks))
    s += 1
    s.keep(new_ip=record(s.m, "new_ip", checksum=finish(s.ip_folded), v6=s.v6, tags=s.tags, **kept))


def ip_patches(ip: Any, enable: Any) -> Group:
    v4, v6 = enable & ~ip.v6, enable & ip.v6
    patches = [
        Patch(v4, ip.tags, IP_WORD, ip.length, byte=2),
        Patch(v4, ip.tags, IP_WORD + 2, ip.checksum, byte=2),
        Patch(v6, ip.tags, IP_WORD + 1, ip.length),
    ]
    if "protocol" in ip.shape().members:
        patches += [
            Patch(enable, ip.tags, IP_WORD, ip.head),
            Patch(v4, ip.tags, IP_WORD + 2, ip.protocol, byte=1),
            Patch(v6, ip.tags, IP_WORD + 1, ip.protocol, byte=2),
        ]
    return patches


def checksum_patches(l4: Any, is_udp: Any, enable: Any, checksum: Any) -> list[Patch]:
    return [
        Patch(enable & is_udp, l4, 1, checksum, byte=2),
        Patch(enable & ~is_udp, l4, 4, checksum),
    ]


def asked(instructions: Any, bit: int) -> Value:
    return instructions[15 - bit]


def words_before(instructions: Any, bit: int) -> Value:
    """The length of a record up to what instruction ``bit`` asks for."""
    sizes = wire.INSTRUCTION_WORDS
    terms = (
        Cat(Const(0, sizes[earlier] - 1), asked(instructions, earlier)) for earlier in range(bit)
    )
    return fit(total([Const(0, 0), *terms]), max(sum(sizes[:bit]).bit_length(), 1))


def sample_hop(intake: Intake, hop: Any, node_id: Any) -> None:
    """Give the replay's stage 2 ``hop``, and the header's stage 2 a sum for each instruction."""
    values = {
        f"bit{bit}": Cat(node_id if name == "node_id" else hop[name] for name in reversed(fields))
        for bit, fields in enumerate(wire.METADATA)
    }
    intake.replay.put_plan(intake.starts, "hop", **values)
    intake.sample(**values)
    s = intake.stages[1]
    s.keep(**{f"sum_{key}": total(halves(s[key])) for key in values})


def record_sums(s: Stage) -> list[Value]:
    """The record's share of the checksum, as three terms in the next stage. Ones add nothing."""
    terms = [Mux(asked(s.instructions, bit), s[f"sum_bit{bit}"], 0) for bit in _KNOWN_BITS]
    return [s.delay(total(terms[first : first + 3]), "record_sum") for first in (0, 3, 6)]


def plan_record(s: Stage, pushes: Any) -> dict[str, Any]:
    """For each word of the record, whether the hop ``writes`` it and at which ``place``.

    Four words share a ``window``. The last, if ``is_neutral``, is the complement that takes the
    checksum's place.
    """
    early, late, plan = s - 2, s - 1, {}
    for word, (bit, n) in enumerate(_RECORD):
        offset = early.delay(words_before(early.instructions, bit) + n, f"offset{word}")
        place = late.delay(fit(late.top + offset, 6), f"place{word}")
        plan |= {f"place{word}": place[:2]} | ({} if word % 4 else {f"window{word // 4}": place})
        plan[f"writes{word}"] = pushes & asked(s.instructions, bit)
    last = late.delay(fit(late.top + late.hop_words - 1, POSITION_BITS), "last_place")
    return plan | {f"place{COMPLEMENT}": last, f"writes{COMPLEMENT}": s.is_neutral}


def cue(s: Stage) -> dict[str, Any]:
    """For the inserter, from the stage's ``start`` and ``words``."""
    stop = fit(s.start + s.words, POSITION_BITS)
    return {"valid": s.valid, "start": s.start, "words": s.words, "stop": stop}


def record_values(s: Stage) -> list[Any]:
    """The words that ``plan_record`` places, in the stage that has the plan."""
    lows = (32 * (wire.INSTRUCTION_WORDS[bit] - 1 - n) for bit, n in _RECORD)
    known = [s.hop[f"bit{b}"][low : low + 32] for (b, _), low in zip(_RECORD, lows, strict=True)]
    return [*known, fit(s.plan.checksum, 32)]


def record_patches(plan: Any, values: list[Any]) -> list[Group]:
    windows = [plan[f"window{n // 4}"] if n < COMPLEMENT else None for n in range(len(values))]
    patches = [
        Patch(plan[f"writes{n}"], plan[f"place{n}"], 0, value, window=windows[n])
        for n, value in enumerate(values)
    ]
    return [patches[first : first + 4] for first in range(0, len(patches), 4)]
