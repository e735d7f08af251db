"""The INT source."""

from typing import Any

from amaranth import Cat, Const, Module, Mux

from ...defs.int import wire
from ...defs.int.registers import source_registers
from ...defs.int.settings import IntSettings
from ...defs.int.wire import Mode
from ..lib.registers import RegisterFile
from ..lib.timeline import Stage, Timeline
from . import fields, ioam
from .checksum import NEGATIVE_ZERO, finish, fold, halves, minus, total
from .fields import HOP_LAYOUT, asked, in_bytes
from .inserter import insert, latency
from .intake import Intake
from .lanes import byte_offset, fit
from .overlay import Group, Patch
from .parser import parse_ip, parse_l4
from .role import Role, count
from .watch import sample, watch

_CUE_AGE = 7
_INT_WORDS = 1 + wire.HEADER_WORDS
_UDP_WORDS = 2


class IntSource(Role):
    """Adds a shim, an INT-MD header and this hop's record to selected TCP and UDP packets.

    With ``ioam``, those over IPv6 get a hop-by-hop header with a trace instead.

    Interface: frames go from ``s_axis`` to ``m_axis``. The ``hop_*`` inputs are sampled with a
    frame's first beat. ``length_change`` gives the bytes added, on every beat of ``m_axis``.
    Latency: ``latency`` cycles for every frame, 13 at 512 bits. It cuts through.
    Throughput: one output beat a cycle, whatever the frame sizes.
    """

    def __init__(self, settings: IntSettings) -> None:
        super().__init__(settings, source_registers(settings), HOP_LAYOUT)
        self.latency = latency(self.bus, _CUE_AGE)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        registers = self.add_registers(m)
        intake = Intake(m, self.bus, self.s_axis, _CUE_AGE)
        fields.sample_hop(intake, self.hop, registers["node_id"])
        parse_ip(intake)
        parse_l4(intake, registers)
        watch(intake, registers, self.settings.watch_entries)
        stages = intake.stages
        if self.settings.ioam:
            ioam.measure_source(stages, registers)
        else:
            stages[0].has(traces=Const(0), trace_words=Const(0), has_slot=Const(0))
        _measure(stages, registers)
        _decide(stages, registers)
        _compose(stages[5], registers)
        _sum(stages)
        cued, s = stages[_CUE_AGE], stages[_CUE_AGE + 1]
        cue, plan = fields.cue(cued), _plan(s)
        if self.settings.ioam:
            cue = ioam.either(cued.is_trace, ioam.cue_source(cued), cue)
            plan = ioam.either(s.is_trace, ioam.plan_source(s, registers), plan)
        intake.replay.put_plan(s.valid, **plan)
        insert(m, self.bus, intake, cue, _patches, self.m_axis, self.length_change)
        count(m, registers, intake.replay.ends_short(), short=1)
        return m


def _measure(stages: Timeline, registers: RegisterFile) -> None:
    stages[0].keep(instructions=registers["instructions"], domain_id=registers["domain_id"])
    stages[1].keep(hop_words=fields.words_before(stages[1].instructions, 16))
    s = stages[2]
    s.has(wraps=s.mode[1])
    s.has(header_words=Mux(s.wraps, _UDP_WORDS + _INT_WORDS, _INT_WORDS))
    is_ptp = s.is_udp & Cat(s.destination_port == port for port in wire.PTP_PORTS).any()
    has_few_words = ~s.is_udp & (s.tcp_words < 5)
    s.keep(
        headroom=registers["mtu"] - s.ip_bytes,
        all_words=fit(s.header_words + s.hop_words, 5),
        suits_mode=~is_ptp & (s.is_udp | (s.mode != Mode.UDP_PORT) | s.traces),
        headers_end=Mux(s.has_l4, Mux(has_few_words, s.l4 + 5, s.payload), s.l4),
        start=Mux(s.wraps, s.l4, s.payload),
        hops=registers["hops"],
    )
    s = stages[3]
    s.keep(
        is_whole=s.enabled & s.is_ip & (s.seen >= byte_offset(s.headers_end)),
        headers_fit=~s.headroom[-1] & (s.headroom[2:16] >= s.header_words),
        record_fits=s.headroom[2:16] >= s.all_words,
        trace_fits=~s.headroom[-1] & (s.headroom[2:16] >= s.trace_words),
        has_hops=s.hops.any(),
        top=fit(s.start + s.header_words, 6),
    )


def _decide(stages: Timeline, registers: RegisterFile) -> None:
    s = stages[4]
    # A foreign port cannot be re-marked, but a sink restores it from the shim.
    must_carry = s.carries & s.has_mark & ~s.by_dscp
    s.has(is_eligible=s.carries & s.suits_mode | must_carry)
    is_due = sample(s, s.valid & s.is_eligible & s.is_watched, registers["sample_every"])
    s.has(is_chosen=s.is_eligible & s.is_watched & is_due | must_carry)
    s.has(inserts=s.is_chosen & s.headers_fit & ~s.traces)
    s.has(is_trace=s.is_chosen & s.trace_fits & s.traces)
    s.has(pushes=s.inserts & s.has_hops & s.record_fits)
    s.keep(
        words=Mux(s.pushes, s.all_words, Mux(s.inserts, s.header_words, 0)),
        is_foreign=s.has_mark & Mux(s.by_dscp, s.is_whole, s.carries),
    )
    s = stages[5]
    s.has(is_over_mtu=s.inserts & s.has_hops & ~s.pushes)
    count(
        s.m,
        registers,
        s.valid,
        frames=1,
        other=~s.is_eligible,
        unselected=s.is_eligible & ~s.is_chosen,
        no_room=s.is_chosen & ~s.inserts & ~s.is_trace,
        pushed=s.pushes | s.is_trace & s.has_slot,
        exhausted=s.inserts & ~s.has_hops | s.is_trace & ~s.has_slot,
        over_mtu=s.is_over_mtu,
        foreign=s.is_foreign,
    )


def _compose(s: Stage, registers: RegisterFile) -> None:
    dscp = Mux(s.by_dscp, Mux(s.inserts, s.int_dscp, registers["foreign_dscp"]), s.dscp)
    fields.plan_ip(s, s.words, dscp=dscp, protocol=Mux(s.wraps, wire.UDP, s.protocol))
    saved = Mux(s.by_dscp, in_bytes(s.dscp), Mux(s.wraps, s.protocol, s.destination_port))
    length = fit(Mux(s.pushes, s.hop_words + wire.HEADER_WORDS, wire.HEADER_WORDS), 8)
    first_byte = fit(wire.VERSION << 4 | Mux(s.is_over_mtu, wire.FLAG_MTU, 0), 8)
    # RFC 8200 wants a checksum in the new UDP header; over IPv4 the INT spec advises none.
    is_summed = s.inserts & s.has_checksum & (s.v6 | ~s.wraps)
    s.keep(
        shim=Cat(saved, length, Const(0, 2), s.mode[0] & ~s.wraps, s.wraps, Const(wire.TYPE_MD, 4)),
        header=Cat(fit(s.hops - s.pushes, 8), fit(s.hop_words, 16), first_byte),
        new_udp_length=fit(s.l4_bytes + in_bytes(s.words), 16),
        leaves_as_udp=s.is_udp | s.wraps,
        is_summed=is_summed,
        is_neutral=is_summed & s.pushes & ~s.wraps & asked(s.instructions, wire.COMPLEMENT_BIT),
    )


def _sum(stages: Timeline) -> None:
    """A new UDP header's checksum follows from the inner one without reading the payload.

    The inner segment sums to minus its pseudo-header, so the addresses cancel.
    """
    s = stages[5]
    growth = in_bytes(s.words)
    lengths = Mux(s.is_udp | s.wraps, growth << 1, growth)
    new_port = Mux(s.by_dscp, 0, s.int_port)
    old_port = Mux(s.by_dscp, 0, Mux(s.wraps, s.source_port, minus(s.destination_port)))
    wrapping = Mux(s.wraps, s.l4_bytes[:16], 0)
    (s - 1).keep(asked_sum=(s - 1).instructions + (s - 1).domain_id)
    s.keep(
        l4_sum=total([lengths, new_port, old_port]),
        fixed_sum=total([wrapping, s.asked_sum, Mux(s.wraps, wire.UDP, NEGATIVE_ZERO)]),
    )
    s = stages[6]
    old = Mux(s.wraps, minus(s.protocol), Mux(s.is_neutral, 0, minus(s.l4_checksum)))
    s.keep(
        int_sum=total([*halves(s.shim), *halves(s.header)]),
        outer_sum=total([s.l4_sum, s.fixed_sum, old]),
    )
    stages[4].keep(all_sums=total(fields.record_sums(stages[3])))
    s.keep(record_sum=Mux(s.pushes, s.all_sums, 0))
    s = stages[7]
    s.keep(folded=fold(total([s.int_sum, s.outer_sum, s.record_sum])))


def _plan(s: Stage) -> dict[str, Any]:
    checksum = finish(s.folded, s.leaves_as_udp & ~s.is_neutral)
    return fields.plan_record(s, s.pushes) | {
        "top": s.top,
        "has_headers": s.inserts,
        "wraps": s.inserts & s.wraps,
        "sets_port": s.inserts & ~s.by_dscp,
        "sets_ip": s.inserts | s.is_foreign & s.by_dscp,
        "ip": s.new_ip,
        "ip_end": Mux(s.inserts, s.ip_end, 0),
        "l4": s.l4,
        "is_udp": s.leaves_as_udp,
        "source_port": s.source_port,
        "int_port": s.int_port,
        "sets_length": s.inserts & s.leaves_as_udp,
        "udp_length": s.new_udp_length,
        "checksum": Mux(s.is_summed, checksum, 0),
        "sets_checksum": s.inserts & ~s.is_neutral,
        "header0": s.shim,
        "header1": s.header,
        "header2": Cat(s.domain_id, s.instructions),
    }


def _patches(s: Stage) -> list[Group]:
    plan = s.plan
    has_ioam = "is_trace" in plan.shape().members
    headers = [plan.header0, plan.header1, plan.header2, plan.header3 if has_ioam else Const(0, 32)]
    return [
        fields.ip_patches(plan.ip, plan.sets_ip),
        [
            Patch(plan.wraps, plan.l4, 0, plan.source_port),
            Patch(plan.sets_port, plan.l4, 0, plan.int_port, byte=2),
            Patch(plan.sets_length, plan.l4, 1, plan.udp_length),
            *fields.checksum_patches(plan.l4, plan.is_udp, plan.sets_checksum, plan.checksum),
        ],
        [Patch(plan.has_headers, plan.top, n - _INT_WORDS, word) for n, word in enumerate(headers)],
        *fields.record_patches(plan, (ioam if has_ioam else fields).record_values(s)),
    ]
