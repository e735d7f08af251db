"""The INT transit hop."""

from typing import Any

from amaranth import Cat, Const, Module, Mux

from ...defs.int import wire
from ...defs.int.registers import transit_registers
from ...defs.int.settings import IntSettings
from ..lib.registers import RegisterFile
from . import fields
from .checksum import NEGATIVE_ZERO, finish, fold, minus, total
from .fields import HOP_LAYOUT, POSITION_BITS, asked, in_bytes
from .inserter import insert, latency
from .intake import Intake
from .lanes import fit
from .overlay import Group, Patch
from .parser import parse_int, parse_ip, parse_l4
from .role import Role, count
from .stages import Stage, Stages

_CUE_AGE = 5


class IntTransit(Role):
    """Pushes this hop's record onto the stack of each INT-MD packet.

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
        parse_int(intake)
        stages = intake.stages
        _decide(stages, registers)
        _sum(stages)
        fields.plan_ip(stages[3], stages[3].hop_words)
        fields.place_record(stages[4], stages[4].instructions, stages[5].top)
        _plan(intake, stages[_CUE_AGE + 1])
        insert(m, self.bus, intake, stages[_CUE_AGE], _patches, self.m_axis, self.length_change)
        count(m, registers, intake.replay.ends_short(), short=1)
        return m


def _decide(stages: Stages, registers: RegisterFile) -> None:
    s = stages[2]
    s.keep(headroom=registers["mtu"] - s.ip_bytes)
    s = stages[3]
    s.keep(
        asked_words=fields.words_before(s.instructions, 16),
        has_hops=s.hops.any(),
        fits_mtu=~s.headroom[-1] & (s.headroom[2:16] >= s.hop_words),
        new_length=s.shim_length + s.hop_words,
    )
    s = stages[4]
    is_md = s.is_int & ~s.is_mx & s.hop_words.any() & (s.asked_words <= s.hop_words)
    pushes = is_md & s.has_hops & s.fits_mtu & ~s.new_length[8]
    s.keep(is_md=is_md, pushes=pushes, words=Mux(pushes, s.hop_words, 0), start=s.top)
    s = stages[5]
    count(
        s.m,
        registers,
        s.valid,
        frames=1,
        other=~s.is_marked,
        malformed=s.is_marked & ~s.is_md & ~(s.is_int & s.is_mx),
        mx=s.is_int & s.is_mx,
        pushed=s.pushes,
        exhausted=s.is_md & ~s.has_hops,
        over_mtu=s.is_md & s.has_hops & ~s.pushes,
    )


def _sum(stages: Stages) -> None:
    """Both sums, for a push and for setting a flag, are made before the choice is known."""
    s = stages[3]
    # A push adds its bytes to the pseudo-header's length and to UDP's, adds its words to the
    # shim's, and takes one from the hop count.
    lengths = Mux(s.is_udp, in_bytes(s.hop_words) << 1, in_bytes(s.hop_words))
    old = Mux(asked(s.instructions, wire.COMPLEMENT_BIT), 0, minus(s.l4_checksum))
    s.keep(header_sum=total([old, lengths, s.hop_words, minus(Const(1))]))
    s.keep(flag=Mux(s.hops.any(), wire.FLAG_MTU, wire.FLAG_EXHAUSTED))
    terms = fields.record_sums(s, s.instructions)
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


def _plan(intake: Intake, s: Stage) -> None:
    intake.replay.put_plan(
        s.valid,
        start=s.start,
        stop=fit(s.start + s.words, POSITION_BITS),
        pushes=s.pushes,
        flags=s.is_md & ~s.pushes,
        ip=s.new_ip,
        ip_end=Mux(s.is_md, s.ip_end, 0),
        l4=s.l4,
        is_udp=s.is_udp,
        udp_length=fit(s.udp_length + in_bytes(s.words), 16),
        checksum=finish(s.folded, s.is_udp & ~s.is_neutral),
        sets_checksum=s.is_md & s.has_checksum & ~s.is_neutral,
        is_neutral=s.is_neutral,
        shim_length=s.new_length[:8],
        first_byte=s.first_byte | s.flag,
        hops=fit(s.hops - 1, 8),
        instructions=Mux(s.pushes, s.instructions, 0),
        places=s.places,
    )


def _patches(s: Stage) -> list[Group]:
    plan = s.plan
    return [
        fields.ip_patches(plan.ip, plan.pushes),
        [
            Patch(plan.pushes & plan.is_udp, plan.l4, 1, plan.udp_length),
            *fields.checksum_patches(plan.l4, plan.is_udp, plan.sets_checksum, plan.checksum),
        ],
        [
            Patch(plan.pushes, plan.start, -4, plan.shim_length, byte=1),
            Patch(plan.flags, plan.start, -3, plan.first_byte),
            Patch(plan.pushes, plan.start, -3, plan.hops, byte=3),
        ],
        fields.complement_patch(plan),
        *fields.record_patches(s.hop, plan.places, plan.instructions),
    ]
