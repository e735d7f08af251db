"""Finds the IP and L4 headers. Positions are in words, as ``lanes`` counts them."""

from collections.abc import Sequence
from typing import Any

from amaranth import Cat, Const, Mux, Value

from ...defs.ethernet import ETHERTYPE_AT, ETHERTYPE_IPV4, ETHERTYPE_IPV6, VLAN_BYTES
from ...defs.int import wire
from ...defs.int.wire import Mode
from ..lib.logic import named
from ..lib.one_hot import decode, encode, indexed, pick
from ..lib.registers import RegisterFile
from .intake import Intake
from .lanes import byte_offset, fit

IP_WORD = 3
"""Of an untagged frame; each tag adds one."""
_L4_WORDS = range(8, 21)
_PAYLOAD_WORDS = range(10, 39)


def by_tags(intake: Intake, candidates: list[Any]) -> Value:
    """In stage 0, the candidate for the frame's number of VLAN tags."""
    s = intake.stages[0]
    return Mux(s.has_tag, Mux(s.has_inner_tag, candidates[2], candidates[1]), candidates[0])


def ip_word(intake: Intake, offset: int) -> Value:
    """In stage 0, a word of the IP header."""
    words = [intake.word(0, IP_WORD + tags + offset) for tags in range(wire.MAX_VLAN_TAGS + 1)]
    return named(intake.stages.m, by_tags(intake, words), f"ip_word{offset}")


def _four_words(intake: Intake, age: int, first: Any, rows: Any, among: range) -> list[Value]:
    """Those from position ``first`` on, which are ``among`` these.

    They lie in different columns, by position modulo four, so each column gives up one word:
    ``rows`` has three bits for each, which say from which row.
    """
    m, columns = intake.stages.m, []
    for column in range(4):
        row = rows[3 * column : 3 * column + 3]
        words = [word for word in among if word % 4 == column]
        nearest = sorted(words[:4], key=lambda word: word // 4 % 4)
        value = indexed(row[:2], [intake.word(age, word) for word in nearest])
        for rest in (words[at : at + 3] for at in range(4, len(words), 3)):
            number = encode(Cat(Const(0, 1), *(row == word // 4 % 8 for word in rest)))
            options = [value, *(intake.word(age, word) for word in rest)]
            value = indexed(named(m, number, "header_row"), options)
        columns.append(named(m, value, f"header_column{column}"))
    turned = (indexed(first[:2], columns[n:] + columns[:n]) for n in range(4))
    return [named(m, word, "header_word") for word in turned]


def payload_words(intake: Intake) -> list[Value]:
    """In stage 2, the first four words behind the L4 header."""
    s = intake.stages[2]
    return _four_words(intake, 2, s.payload, s.payload_rows, _PAYLOAD_WORDS)


def _l4_words(intake: Intake) -> list[Value]:
    """In stage 1, the first five words of the L4 header.

    A role without IOAM needs low halves only of the first two, and high halves mostly of the last
    four. Taking each kind from its own columns lets synthesis drop half of both.
    """
    s, found = intake.stages[0], []
    for skipped in (0, 1):
        # As a table: an adder would put a carry chain before the widest multiplexers.
        firsts = range(skipped, skipped + 16)
        table = [Cat(Const(first % 4, 2), _rows(range(first, first + 4))) for first in firsts]
        place = s.delay(indexed(s.l4_found[:4], table), "l4_place")
        among = range(_L4_WORDS.start + skipped, _L4_WORDS.stop + 3 + skipped)
        found.append(_four_words(intake, 1, place[:2], place[2:], among))
    early, late = found
    return [early[0], *(Cat(early[n][:16], late[n - 1][16:]) for n in (1, 2, 3)), late[3]]


def _rows(words: Sequence[Any]) -> Value:
    """By column, the rows of four words in a run."""
    return Cat(fit(Value.cast(word >> 2), 3) for word in reversed(words))


def parse_ip(intake: Intake) -> None:
    """Stage 0."""
    s = intake.stages[0]
    types = [intake.word(0, IP_WORD - 1 + tags)[:16] for tags in range(wire.MAX_VLAN_TAGS + 1)]
    outer, inner = (
        intake.is_among(ETHERTYPE_AT + n * VLAN_BYTES, wire.VLAN_TYPES, f"tag{n}") for n in (0, 1)
    )
    s.has(has_tag=outer, has_inner_tag=inner, tags=Cat(outer & ~inner, outer & inner))
    firsts = [intake.word(0, IP_WORD + tags)[24:] for tags in range(len(types))]
    is_v4 = [
        (kind == ETHERTYPE_IPV4) & (first[4:] == 4) & (first[3] | first[2] & first[:2].any())
        for kind, first in zip(types, firsts, strict=True)
    ]
    is_v6 = [
        (kind == ETHERTYPE_IPV6) & (first[4:] == 6)
        for kind, first in zip(types, firsts, strict=True)
    ]
    # One bit tells the versions apart, which is quicker than waiting for the whole test.
    l4_words = [
        fit(Mux(first[5], IP_WORD + tags + 10, IP_WORD + tags + first[:4]), 5)
        for tags, first in enumerate(firsts)
    ]
    word0, word1, word2 = (ip_word(intake, offset) for offset in range(3))
    s.has(v6=word0[29], hop_limit=word1[:8], l4_found=by_tags(intake, l4_words))
    s.keep(
        is_ip=by_tags(intake, [v4 | v6 for v4, v6 in zip(is_v4, is_v6, strict=True)]),
        l4=s.l4_found,
        l4_one_hot=decode(s.l4_found[:4], 16),
        ip_class=word0[16:],
        ip_length=Mux(s.v6, word1[16:], word0[:16]),
        protocol=Mux(s.v6, word1[8:16], word2[16:24]),
        fragment_bits=word1[:14],
        ip_checksum=word2[:16],
    )


def parse_l4(intake: Intake, registers: RegisterFile) -> None:
    """Stages 1 to 3. Stage 4 has ``carries``: unfragmented TCP or UDP, whole and consistent."""
    s = intake.stages[1]
    words = _l4_words(intake)
    s.has(**{f"l4_word{n}": word for n, word in enumerate(words)})
    ports, lengths, _, _, sums = words
    # An adder follows, so these four bits take the shorter way.
    offsets = [intake.word(1, _L4_WORDS.start + (n - _L4_WORDS.start) % 16 + 3) for n in range(16)]
    tcp_words = named(s.m, pick(s.l4_one_hot, (word[28:] for word in offsets)), "tcp_words")
    s.has(is_udp=s.protocol == wire.UDP)
    # One bit tells UDP from TCP, and nothing else has a payload to find.
    header_words = named(s.m, Mux(s.protocol[0], 2, tcp_words), "l4_header_words")
    # Tables add the constants, which leaves these sums two terms each.
    l4_run = [s.l4, *(indexed(s.l4, [(l4 + n) % 32 for l4 in range(32)]) for n in (1, 2, 3))]
    payload_run = [named(s.m, word + header_words, "payload_word") for word in l4_run]
    s.keep(
        has_l4=s.is_ip & (s.is_udp | (s.protocol == wire.TCP)) & (s.v6 | ~s.fragment_bits.any()),
        dscp=Mux(s.v6, s.ip_class[6:12], s.ip_class[2:8]),
        source_port=ports[16:],
        destination_port=ports[:16],
        udp_length=lengths[16:],
        l4_checksum=Mux(s.is_udp, lengths[:16], sums[16:]),
        tcp_words=tcp_words,
        payload=payload_run[0],
        payload_rows=_rows(payload_run),
        ip_bytes=s.ip_length + Mux(s.v6, 40, 0),
        l4_bytes=s.ip_length - Mux(s.v6, 0, Cat(Const(0, 2), s.ip_class[8:12])),
        # Sampled once, so that a write in mid-frame cannot split a frame between two settings.
        enabled=registers["control", "enable"],
        by_dscp=registers["marking", "mode"] == Mode.DSCP,
        mode=registers["marking", "mode"],
        int_dscp=registers["marking", "dscp"],
        int_port=registers["marking", "udp_port"],
    )
    s += 1
    s.keep(
        payload_bytes=s.l4_bytes - Cat(Const(0, 2), Mux(s.is_udp, 2, s.tcp_words)),
        l4_is_sound=Mux(s.is_udp, s.udp_length == s.l4_bytes, s.tcp_words >= 5),
        has_checksum=~s.is_udp | s.l4_checksum.any(),
        has_mark=Mux(
            s.by_dscp, s.dscp == s.int_dscp, s.is_udp & (s.destination_port == s.int_port)
        ),
        ip_end=fit(s.ip_bytes + byte_offset(IP_WORD + s.tags), 17),
    )
    s += 1
    is_whole = s.seen >= byte_offset(s.payload)
    s.keep(carries=s.enabled & s.has_l4 & s.l4_is_sound & ~s.payload_bytes[-1] & is_whole)
