"""IOAM's trace: what a role does with it is another *plan* for the datapath that edits INT."""

from typing import Any

from amaranth import Cat, Const, Mux, Value

from ...defs.int import ioam
from ..lib.logic import named
from ..lib.registers import RegisterFile
from ..lib.timeline import Stage, Timeline
from . import fields
from .buffers import record
from .checksum import total
from .fields import POSITION_BITS, in_bytes
from .lanes import byte_offset, fit
from .overlay import Patch
from .parser import IP_WORD

Plan = dict[str, Any]

PADDING_START = ioam.PAD_N << 8 | 2
"""The first half of a word of padding."""
_TRACE_WORD = IP_WORD + 10 + 2
"""Of an untagged frame: the namespace and the lengths."""
_CARRIERS = {
    0: (6,),
    1: (7,),
    2: (4,),
    3: (5,),
    4: (2,),
    6: (3,),
    8: (10, 11),
    9: (8, 9),
    11: (12,),
}
"""By bit of the trace type, the words of INT's record whose patches write its field.

Most have the same value in both formats, and those of one group still lie within four words.
"""


def either(is_trace: Any, trace: Plan, plan: Plan) -> Plan:
    """``plan``, with the entries of ``trace`` in a frame that has one. New ones are else zero."""

    def chosen(key: str) -> Any:
        value = Mux(is_trace, trace[key], plan.get(key, 0))
        is_record = key in plan and not isinstance(plan[key], Value)
        return plan[key].shape()(value) if is_record else value

    return plan | {key: chosen(key) for key in trace} | {"is_trace": is_trace}


def _asked(trace_type: Any, bit: int) -> Value:
    return trace_type[ioam.TYPE_BITS - 1 - bit]


def _words(trace_type: Any, bits: range) -> Value:
    """The length of what those bits of the trace type ask for."""
    terms = (Cat(Const(0, ioam.TYPE_WORDS[bit] - 1), _asked(trace_type, bit)) for bit in bits)
    size = sum(ioam.TYPE_WORDS[bit] for bit in bits).bit_length()
    return fit(total([Const(0, 0), *terms]), max(size, 1))


def parse_trace(stages: Timeline, registers: RegisterFile) -> None:
    """Stages 2 and 3. Stage 4 has ``has_trace``, of our namespace, and ``is_trace`` if sound."""
    s = stages[2]
    header, option, lengths = s.l4_word0, s.l4_word1, s.l4_word2
    s.has(
        has_hop_by_hop=s.is_ip & s.v6 & (s.protocol == ioam.HOP_BY_HOP),
        next_header=header[24:],
        trace_lengths=lengths[:16],
        record_words=lengths[11:16],
        free_words=lengths[:7],
        trace_type=s.l4_word3[8:],
    )
    is_padded = (header[:8] == 0) & (header[9:16] == 0)
    is_option = (option[24:] == ioam.OPTION) & (option[:8] == ioam.PREALLOCATED_TRACE)
    s.keep(
        opens_trace=s.has_hop_by_hop & is_padded & is_option,
        is_our_trace=registers["ioam", "enable"]
        & ((lengths[16:] == registers["ioam", "namespace"]) | (lengths[16:] == 0)),
        extension_words=Cat(Const(0, 1), header[16:24] + 1),
        option_words=option[18:24] + 2,  # with all that precedes it in the extension header
        option_is_sound=(option[16:18] == 2) & option[19:24].any() & s.record_words.any(),
        used_words=s.free_words + ioam.HEADER_WORDS,
        defined_words=_words(s.trace_type, range(len(ioam.DATA))),
        undefined_words=_words(s.trace_type, range(len(ioam.DATA), ioam.SNAPSHOT_BIT)),
        space=fit(s.l4 + ioam.HEADER_WORDS, 5),
    )
    s += 1
    s.keep(
        has_trace=s.enabled & s.opens_trace & s.is_our_trace & (s.seen >= byte_offset(s.space)),
        trace_checks=Cat(
            s.option_is_sound,
            s.used_words <= s.option_words,
            s.option_words <= s.extension_words,
            s.extension_words <= s.ip_length[2:],
            s.defined_words + s.undefined_words == s.record_words,
        ),
    )
    s += 1
    s.has(is_trace=s.has_trace & s.trace_checks.all())


def _fill(s: Stage, writes: Any) -> Plan:
    """The plan for this hop's record at ``slot``, in stage ``s`` as ``writes`` is."""
    first = s - s.age
    first.keep(
        lacks_depth=first.bit3[:24].all(),
        lacks_buffer=first.bit8[:24].all(),
    )
    early, plan = s - 2, {}
    for bit, carriers in _CARRIERS.items():
        offset = early.delay(_words(early.trace_type, range(bit)), f"trace_offset{bit}")
        for n, word in enumerate(carriers):
            place = (s - 1).delay(fit((s - 1).slot + offset + n, POSITION_BITS), f"trace_at{word}")
            plan[f"writes{word}"] = writes & _asked(s.trace_type, bit)
            plan[f"place{word}"] = place[:2] if word < fields.COMPLEMENT else place
            if word < fields.COMPLEMENT:
                plan.setdefault(f"window{word // 4}", place)
    return plan | {key: s[key] for key in ("hop_limit", "lacks_depth", "lacks_buffer")}


def record_values(s: Stage) -> list[Any]:
    """As ``fields.record_values``, in either format."""
    plan, values = s.plan, fields.record_values(s)
    node_id, ports, _, queue, *_, buffer, _ = values
    ours = {
        3: Cat(queue[:24], plan.lacks_depth.replicate(8)),
        6: Cat(node_id[:24], plan.hop_limit),
        7: ports,
        10: Cat(Const(0, 24), plan.hop_limit),
        11: node_id,
        12: Cat(buffer[:24], plan.lacks_buffer.replicate(8)),
    }
    # Named, or each is written out again for every pair of the bus's lanes.
    return [
        named(s.m, Mux(plan.is_trace, ours[word], value), "record_word") if word in ours else value
        for word, value in enumerate(values)
    ]


def plan_transit(stages: Timeline, age: int) -> Plan:
    """Stage 5 has ``fills``; the plan is of stage ``age``. The frame keeps its length."""
    s = stages[2]
    s.has(has_snapshot=_asked(s.trace_type, ioam.SNAPSHOT_BIT))
    s.keep(slot_words=s.record_words + s.has_snapshot)
    s = stages[3]
    s.keep(left_words=s.free_words - s.slot_words, slot_end=fit(s.space + s.free_words, 7))
    s = stages[4]
    has_overflowed = (s.trace_lengths[7:11] & ioam.FLAG_OVERFLOW).any()
    s.keep(
        fills=s.is_trace & ~has_overflowed & ~s.left_words[-1],
        slot=fit(s.space + s.left_words[:7], POSITION_BITS),
    )
    s = stages[age]
    filled = Cat(s.left_words[:7], s.trace_lengths[7:])
    return _fill(s, s.fills) | {
        "slot_end": s.slot_end,
        "ip_end": s.ip_end,
        "trace_lengths": Mux(s.fills, filled, s.trace_lengths | ioam.FLAG_OVERFLOW << 7),
        "has_snapshot": s.fills & s.has_snapshot,
    }


def cue_transit(s: Stage) -> Plan:
    """No words are added, and the slot is overwritten."""
    return {"start": Mux(s.fills, s.slot, s.slot_end), "stop": s.slot_end}


def lengths_patch(plan: Any) -> Patch:
    return Patch(plan.is_trace, plan.ip.tags, _TRACE_WORD, plan.trace_lengths, byte=2)


def snapshot_patch(plan: Any) -> Patch:
    """An empty snapshot: no data, and all ones for its schema."""
    return Patch(plan.has_snapshot, plan.slot_end, -1, Const(0, 8))


def measure_source(stages: Timeline, registers: RegisterFile) -> None:
    """Stage 2 has ``traces``, for a packet that is due a trace and not INT; 3 has its size."""
    defined = registers["ioam_trace", "trace_type"]
    stages[0].keep(
        trace_type=Cat(Const(0, ioam.TYPE_BITS - len(defined)), defined),
        space_words=Cat(Const(0, 1), registers["ioam_trace", "space"]),
    )
    s = stages[1]
    s.keep(
        traces=s.v6 & registers["ioam", "enable"] & s.trace_type.any(),
        record_words=_words(s.trace_type, range(len(ioam.DATA))),
        room_words=Mux(s.space_words > ioam.MAX_SPACE_WORDS, ioam.MAX_SPACE_WORDS, s.space_words),
    )
    s = stages[2]
    s.keep(
        trace_words=s.room_words + ioam.HEADER_WORDS,
        left_words=s.room_words - s.record_words,
    )
    stages[3].keep(has_slot=~stages[3].left_words[-1])


def cue_source(s: Stage) -> Plan:
    return {"start": s.l4, "words": s.trace_words, "stop": fit(s.l4 + s.trace_words, POSITION_BITS)}


def plan_source(s: Stage, registers: RegisterFile) -> Plan:
    """The plan of stage ``s``. The gap is zero up to this hop's slot, which ends it."""
    early = s - 3
    early.keep(
        space=fit(early.l4 + ioam.HEADER_WORDS, 5),
        free_words=Mux(early.has_slot, early.left_words[:6], early.room_words),
    )
    early += 1
    early.keep(slot=fit(early.space + early.free_words, POSITION_BITS))
    (s - 1).keep(
        traced_length=fit((s - 1).ip_length + in_bytes((s - 1).trace_words), 16),
        namespace=registers["ioam", "namespace"],
    )
    flags = fit(Mux(s.has_slot, 0, ioam.FLAG_OVERFLOW), 4)
    option_bytes = fit(in_bytes(s.room_words) + ioam.OPTION_FIXED_BYTES, 8)
    own = {"length": s.traced_length, "head": s.ip_class, "protocol": Const(ioam.HOP_BY_HOP, 8)}
    ip = {name: own.get(name, s.new_ip[name]) for name, _ in s.new_ip.shape()}
    return _fill(s, s.has_slot) | {
        "top": s.space,
        "ones_from": s.slot,
        "has_headers": 1,
        "sets_ip": 1,
        "ip": record(s.m, "traced_ip", **ip),
        "ip_end": s.ip_end,
        "header0": Cat(Const(ioam.PAD_N << 8, 16), fit(s.room_words[1:] + 1, 8), s.protocol),
        "header1": Cat(Const(ioam.PREALLOCATED_TRACE, 16), option_bytes, Const(ioam.OPTION, 8)),
        "header2": Cat(fit(s.free_words, 7), flags, fit(s.record_words, 5), s.namespace),
        "header3": Cat(Const(0, 8), s.trace_type),
    }


def plan_sink(stages: Timeline, age: int) -> Plan:
    """The whole extension header goes, so it must hold nothing else but a word of padding.

    The first pass has no checksum to mend, and sums the start of that word to check it.
    """
    s = stages[4]
    spare_words = s.extension_words - s.option_words
    s.keep(
        is_alone=s.is_trace & (spare_words[1:] == 0),
        is_padded=spare_words[0],
        trace_stop=fit(s.l4 + s.extension_words, POSITION_BITS),
        trace_length=fit(s.ip_length - in_bytes(s.extension_words), 16),
    )
    s = stages[age]
    own = {"length": s.trace_length, "head": s.ip_class, "protocol": s.next_header}
    ip = {name: own.get(name, s.new_ip[name]) for name, _ in s.new_ip.shape()}
    return {
        "is_marked": 1,
        "is_int": s.is_alone,
        "discards": 0,
        "shim": s.l4,
        "start": s.l4,
        "stop": s.trace_stop,
        "words": fit(s.extension_words, POSITION_BITS),
        "last_reported": Mux(s.is_alone, s.trace_stop + fields.INNER_L4_WORDS, 0),
        "seed": 0,
        "sum_start": Cat(Const(1, 1), fit(s.trace_stop - 1, POSITION_BITS)),
        "sum_stop": Cat(Const(0, 1), s.trace_stop),
        "is_padded": s.is_padded,
        "ip": record(s.m, "restored_ip", **ip),
        "sets_port": 0,
        "sets_length": 0,
        "sets_checksum": 0,
    }
