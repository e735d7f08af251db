"""The INT transit hop."""

from typing import Any

from amaranth import Cat, Const, Module, Mux

from ...defs.int import wire
from ...defs.int.registers import OUTCOMES, transit_registers
from ...defs.int.settings import IntSettings
from ..lib.logic import named
from ..lib.registers import RegisterFile
from ..lib.timeline import Stage, Timeline
from . import fields, ioam
from .checksum import NEGATIVE_ZERO, finish, fold, minus, total
from .fields import HOP_LAYOUT, asked, in_bytes
from .inserter import insert, latency
from .intake import Intake
from .lanes import fit
from .overlay import Group, Patch
from .parser import parse_ip, parse_l4
from .role import Role, count
from .shim import parse_int

_CUE_AGE = 5


class IntTransit(Role):
    """Pushes this hop's record onto the stack of each INT-MD packet, or into its IOAM trace.

    Interface: frames go from ``s_axis`` to ``m_axis``. The ``hop_*`` inputs are sampled with a
    frame's first beat. ``length_change`` gives the bytes added, on every beat of ``m_axis``.
    Latency: ``latency`` cycles for every frame, 11 at 512 bits. It cuts through.
    Throughput: one output beat a cycle, whatever the frame sizes.
    """

    def __init__(self, settings: IntSettings) -> None:
        super().__init__(settings, transit_registers(settings), HOP_LAYOUT)
        self.latency = latency(self.bus, _CUE_AGE)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        registers = self.add_registers(m)
        intake = Intake(m, self.bus, self.s_axis, _CUE_AGE)
        fields.sample_hop(intake, self.hop, registers["node_id"])
        parse_ip(intake)
        parse_l4(intake, registers)
        parse_int(intake, registers)
        stages = intake.stages
        _decide(stages, registers)
        _sum(stages)
        fields.plan_ip(stages[3], stages[3].hop_words)
        cued, s = stages[_CUE_AGE], stages[_CUE_AGE + 1]
        outcomes, cue, plan = _outcomes(s), fields.cue(cued), _plan(s)
        if self.settings.ioam:
            ioam.parse_trace(stages, registers)
            plan = ioam.either(s.is_trace, ioam.plan_transit(stages, s.age), plan)
            cue = ioam.either(cued.is_trace, ioam.cue_transit(cued), cue)
            outcomes = ioam.either(s.has_trace, _trace_outcomes(s), outcomes)
        count(
            m, registers, s.valid, frames=1, **{key: outcomes[key] for key in OUTCOMES["transit"]}
        )
        intake.replay.put_plan(s.valid, **plan)
        insert(m, self.bus, intake, cue, _patches, self.m_axis, self.length_change)
        count(m, registers, intake.replay.ends_short(), short=1)
        return m


def _decide(stages: Timeline, registers: RegisterFile) -> None:
    s = stages[2]
    s.keep(headroom=registers["mtu"] - s.ip_bytes)
    s = stages[3]
    s.keep(
        has_hops=s.hops.any(),
        fits_mtu=~s.headroom[-1] & (s.headroom[2:16] >= s.hop_words),
        new_length=s.shim_length + s.hop_words,
    )
    s = stages[4]
    is_md = s.is_int & ~s.is_mx
    pushes = is_md & s.has_hops & s.fits_mtu & ~s.new_length[8]
    s.keep(is_md=is_md, pushes=pushes, words=Mux(pushes, s.hop_words, 0), start=s.top)
    s.keep(
        new_udp_length=fit(s.udp_length + in_bytes(s.hop_words), 16), new_hops=fit(s.hops - 1, 8)
    )
    s = stages[5]
    s.keep(md_end=Mux(s.is_md, s.ip_end, 0))


def _outcomes(s: Stage) -> dict[str, Any]:
    return {
        "other": ~s.is_marked,
        "malformed": s.is_marked & ~s.is_int,
        "mx": s.is_int & s.is_mx,
        "pushed": s.pushes,
        "exhausted": s.is_md & ~s.has_hops,
        "over_mtu": s.is_md & s.has_hops & ~s.pushes,
    }


def _trace_outcomes(s: Stage) -> dict[str, Any]:
    exhausted = s.is_trace & ~s.fills
    return {"other": 0, "malformed": ~s.is_trace, "pushed": s.fills, "exhausted": exhausted}


def _sum(stages: Timeline) -> None:
    """Both sums, for a push and for setting a flag, are made before the choice is known."""
    s = stages[3]
    # A push adds its bytes to the pseudo-header's length and to UDP's, adds its words to the
    # shim's, and takes one from the hop count.
    lengths = Mux(s.is_udp, in_bytes(s.hop_words) << 1, in_bytes(s.hop_words))
    old = Mux(asked(s.instructions, wire.COMPLEMENT_BIT), 0, minus(s.l4_checksum))
    s.keep(header_sum=total([old, lengths, s.hop_words, minus(Const(1))]))
    s.keep(flag=Mux(s.hops.any(), wire.FLAG_MTU, wire.FLAG_EXHAUSTED))
    terms = fields.record_sums(s)
    s = stages[4]
    raised = Cat(Const(0, 8), s.flag & ~s.first_byte)
    s.keep(
        push_sum=total([s.header_sum, *terms]),
        flag_sum=total([minus(s.l4_checksum), raised, NEGATIVE_ZERO]),
    )
    s = stages[5]
    s.keep(
        folded=fold(Mux(s.pushes, s.push_sum, s.flag_sum)),
        is_neutral=s.pushes & s.has_checksum & asked(s.instructions, wire.COMPLEMENT_BIT),
    )


def _plan(s: Stage) -> dict[str, Any]:
    checksum = named(s.m, finish(s.folded, s.is_udp & ~s.is_neutral), "new_checksum")
    sets_checksum = s.is_md & s.has_checksum & ~s.is_neutral
    return fields.plan_record(s, s.pushes) | {
        "top": s.top,
        "pushes": s.pushes,
        "flags": s.is_md & ~s.pushes,
        "ip": s.new_ip,
        "ip_end": s.md_end,
        # One word of the L4 header changes: UDP's length and checksum, or TCP's checksum.
        "l4_word": fit(s.l4 + Mux(s.is_udp, 1, 4), 5),
        "l4_half": Mux(s.is_udp, s.new_udp_length, checksum),
        "sets_half": Mux(s.is_udp, s.pushes, sets_checksum),
        "checksum": checksum,
        "sets_checksum": s.is_udp & sets_checksum,
        "shim_length": s.new_length[:8],
        "first_byte": s.first_byte | s.flag,
        "hops": s.new_hops,
    }


def _patches(s: Stage) -> list[Group]:
    plan = s.plan
    lone = [*fields.ip_patches(plan.ip, plan.pushes)]
    l4 = [
        Patch(plan.sets_half, plan.l4_word, 0, plan.l4_half),
        Patch(plan.sets_checksum, plan.l4_word, 0, plan.checksum, byte=2),
    ]
    headers = [
        Patch(plan.pushes, plan.top, -4, plan.shim_length, byte=1),
        Patch(plan.flags, plan.top, -3, plan.first_byte),
        Patch(plan.pushes, plan.top, -3, plan.hops, byte=3),
    ]
    if has_ioam := "is_trace" in plan.shape().members:
        lone += [ioam.lengths_patch(plan), ioam.snapshot_patch(plan)]
    values = (ioam if has_ioam else fields).record_values(s)
    # Every group but the record's is sparse, which takes no multiplexer.
    return [*([patch] for patch in lone), l4, headers, *fields.record_patches(plan, values)]
