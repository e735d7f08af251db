"""The edits that the roles share: to the IP header, to the L4 header, and the hop's own record."""

from typing import Any

from amaranth import Cat, Const, Mux, Value
from amaranth.lib import data

from ...defs.int import wire
from .buffers import record
from .checksum import NEGATIVE_ZERO, finish, fold, halves, minus, total
from .intake import Intake
from .lanes import fit
from .overlay import Group, Patch
from .parser import IP_WORD
from .stages import Stage

HOP_LAYOUT = data.StructLayout({name: wire.FIELD_BITS[name] for name in wire.Hop._fields})
POSITION_BITS = 7
_KNOWN_BITS = range(len(wire.METADATA))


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
    """Give the replay's stage 2 ``hop``, and the header's stage 1 a sum for each instruction."""
    values = {
        f"bit{bit}": Cat(node_id if name == "node_id" else hop[name] for name in reversed(fields))
        for bit, fields in enumerate(wire.METADATA)
    }
    intake.replay.put_plan(intake.starts, "hop", **values)
    intake.sample(**values)
    s = intake.stages[0]
    s.keep(**{f"sum_{key}": total(halves(s[key])) for key in values})


def record_sums(s: Stage, instructions: Any) -> list[Value]:
    """The record's share of the checksum, as three terms in the next stage. Ones add nothing."""
    terms = [Mux(asked(instructions, bit), s[f"sum_bit{bit}"], 0) for bit in _KNOWN_BITS]
    return [s.delay(total(terms[first : first + 3]), "record_sum") for first in (0, 3, 6)]


def place_record(s: Stage, instructions: Any, top: Any) -> None:
    """Two stages on there is ``places``: where each field goes. ``top`` is of the next stage."""
    offsets = [s.delay(words_before(instructions, bit), f"offset{bit}") for bit in _KNOWN_BITS]
    places = {f"bit{bit}": fit(top + offset, 6) for bit, offset in enumerate(offsets)}
    (s + 1).keep(places=record(s.m, "places", **places))


def record_patches(hop: Any, places: Any, instructions: Any) -> list[Group]:
    patches = [
        Patch(
            asked(instructions, bit), places[f"bit{bit}"], offset, hop[f"bit{bit}"][low : low + 32]
        )
        for bit in _KNOWN_BITS
        for offset, low in enumerate(reversed(range(0, 32 * wire.INSTRUCTION_WORDS[bit], 32)))
    ]
    return [patches[first : first + 4] for first in range(0, len(patches), 4)]


def complement_patch(plan: Any) -> Group:
    """The last word before ``plan.stop`` takes the checksum's place."""
    return [Patch(plan.is_neutral, plan.stop, -1, fit(plan.checksum, 32))]
