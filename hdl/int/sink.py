"""The INT sink."""

from typing import Any

from amaranth import Cat, Const, Module, Mux
from amaranth.lib import data, stream

from ...defs.int import wire
from ...defs.int.registers import sink_registers
from ...defs.int.settings import IntSettings
from ...defs.int.wire import Mode
from ..lib.lanes import lowest_lanes
from ..lib.ports import Out
from ..lib.registers import RegisterFile
from ..lib.timeline import Stage, Timeline
from . import fields, ioam
from .buffers import Outlet
from .checksum import NEGATIVE_ZERO, minus, total
from .cutter import CUT_CYCLES, cut
from .eraser import erase, plan_search
from .fields import in_bytes
from .first_pass import first_pass, first_pass_cycles
from .intake import Intake, wait_cycles
from .lanes import Bus, byte_offset, choose, fit
from .overlay import Patch, overlay
from .parser import parse_ip, parse_l4
from .records import FRAME_NUMBER_BITS, send_records
from .replay import Replay
from .reports import MAX_TAPPED_BYTES, send_reports
from .role import Role, count
from .shim import check_stack, parse_int

_CUE_AGE = 6
_PLAN_AGE = 2
_EDIT_AGE = 3
"""One stage after the plan, which a wide bus keeps in block RAM with its slow output."""


class IntSink(Role):
    """Removes INT-MD, INT-MX or an IOAM trace, restores the packet, and hands the telemetry on.

    Interface: frames go from ``s_axis`` to ``m_axis``; ``length_change`` is minus the bytes
    removed, on every beat. ``m_axis_records`` carries each packet's shim, header and stack, and
    ``m_axis_reports`` a Telemetry Report v2.0 frame. Either drops when stalled, and neither holds
    up traffic. The ``hop_*`` inputs are sampled with a frame's first beat.
    Latency: ``latency`` cycles for a frame without INT. One with INT also waits for the end of its
    stack, as the checksum comes first and depends on all of it.
    Throughput: one input beat a cycle, whatever the frame sizes.
    """

    def __init__(self, settings: IntSettings) -> None:
        hop = data.StructLayout({name: wire.FIELD_BITS[name] for name in wire.SINK_FIELDS})
        super().__init__(settings, sink_registers(settings), hop)
        checked = wait_cycles(self.bus, _CUE_AGE) + _PLAN_AGE + first_pass_cycles(self.bus) + 1
        self.latency = checked + _EDIT_AGE + CUT_CYCLES + 1

    def add_ports(self) -> None:
        self.m_axis_records = Out(stream.Signature(Bus(self.bus.bytes, FRAME_NUMBER_BITS).layout))
        self.m_axis_reports = Out(stream.Signature(Bus(self.bus.bytes).layout))

    def elaborate(self, platform: Any) -> Module:
        m, bus = Module(), self.bus
        registers = self.add_registers(m)
        intake = Intake(m, bus, self.s_axis, _CUE_AGE)
        intake.replay.put_plan(intake.starts, "hop", **{n: self.hop[n] for n in wire.SINK_FIELDS})
        parse_ip(intake)
        parse_l4(intake, registers)
        parse_int(intake, registers)
        check_stack(intake.stages[3])
        s, plan = intake.stages[_CUE_AGE + 1], _plan(intake.stages)
        if self.settings.ioam:
            ioam.parse_trace(intake.stages, registers)
            plan = ioam.either(s.has_trace, ioam.plan_sink(intake.stages, s.age), plan)
            plan |= plan_search(intake.stages, registers, s.age)
        intake.replay.put_cue(intake.stages[_CUE_AGE].valid)
        intake.replay.put_plan(s.valid, **plan)

        backlog = bus.beats(MAX_TAPPED_BYTES) + first_pass_cycles(bus) + 2
        second = Replay(m, bus, "surveyed", backlog=backlog, reserve=_PLAN_AGE, late=_EDIT_AGE - 1)
        s = intake.replay.play(second.room)[_PLAN_AGE]
        second.put_beats(s.valid, s.data, s.side)
        second.put_marks(s.valid, s.last, s.count)
        second.put_plan(s.valid & s.first, **{key: s.plan[key] for key, _ in s.plan.shape()})
        second.put_plan(s.valid & s.first, "hop", **{n: s.hop[n] for n in wire.SINK_FIELDS})
        s = first_pass(s, bus)
        strips = s.strips
        if self.settings.ioam:
            strips &= ~s.plan.is_padded | (s.checksum == ioam.PADDING_START)
        second.put_cue(s.concludes, strips=strips, checksum=s.checksum, reported=s.reported)

        outlet = Outlet(m, bus, self.m_axis, _EDIT_AGE + CUT_CYCLES, "leaving", self.length_change)
        stages = second.play(outlet.room)
        # Reports are padded with zeros. A flip-flop's reset makes them for nothing.
        s = stages[_EDIT_AGE]
        (s - 1).keep(present=lowest_lanes((s - 1).count, bus.bytes))
        s.keep(padded=choose(m, s.present, s.data, Const(0, len(s.data)), "padded"))
        self._strip(stages, outlet, registers)
        send_records(stages[_EDIT_AGE], bus, registers, self.m_axis_records)
        send_reports(stages[_EDIT_AGE], bus, registers, self.m_axis_reports)
        count(m, registers, second.ends_short(), short=stages[4].cue.strips)
        return m

    def _strip(self, stages: Timeline, outlet: Outlet, registers: RegisterFile) -> None:
        s = stages[_EDIT_AGE]
        plan, strips = s.plan, s.cue.strips
        s.has(delivers=~(strips & plan.discards))
        l4 = [
            Patch(strips & plan.sets_port, plan.l4, 0, plan.port, byte=2),
            Patch(strips & plan.sets_length, plan.l4, 1, plan.udp_length),
            *fields.checksum_patches(
                plan.l4, plan.is_udp, strips & plan.sets_checksum, s.cue.checksum
            ),
        ]
        groups = [fields.ip_patches(plan.ip, strips), l4]
        words = Mux(strips, plan.words, 0)
        s.keep(change=fit(-in_bytes(words), len(self.length_change)))
        restored = overlay(s, self.bus, groups, (s + 1).padded)
        if self.settings.ioam:
            restored = erase(s, self.bus, registers["ioam", "namespace"], restored)
            late = s + 2
            _count(late, registers, late.last & ~late.is_erased)
            count(s.m, registers, late.valid & late.last, frames=1, erased=late.is_erased)
        else:
            _count(s, registers, s.first)
            count(s.m, registers, s.valid & s.first, frames=1)
        (s + 1).keep(restored=restored)
        cut(
            s,
            self.bus,
            outlet,
            valid=s.valid & s.delivers,
            start=Mux(strips, byte_offset(plan.start), 0),
            stop=Mux(strips, byte_offset(plan.stop), 0),
            words=words,
            lanes=(s + 2).restored,
            side=Cat((s + 2).side, (s + 2).change),
        )


def _count(s: Stage, registers: RegisterFile, is_counted: Any) -> None:
    count(
        s.m,
        registers,
        s.valid & is_counted,
        other=~s.plan.is_marked,
        malformed=s.plan.is_marked & ~s.cue.strips,
        stripped=s.cue.strips & s.delivers,
        discarded=~s.delivers,
    )


def _plan(stages: Timeline) -> dict[str, Any]:
    s = stages[3]
    s.has(unwraps=s.next_protocol == Mode.UDP_ENCAP, sets_port=s.next_protocol == Mode.UDP_PORT)
    s.keep(
        start=Mux(s.unwraps, s.l4, s.payload),
        words=s.shim_length + Mux(s.unwraps, 3, 1),
        stop=fit(s.payload + s.shim_length + 1, 9),
    )
    s = stages[4]
    dscp = Mux(s.by_dscp, s.saved[2:8], s.dscp)
    protocol = Mux(s.unwraps, s.saved[:8], s.protocol)
    fields.plan_ip(s, s.words, shrink=True, dscp=dscp, protocol=protocol)
    lengths = Mux(s.is_udp, in_bytes(s.words) << 1, in_bytes(s.words))
    inner_words = Mux(s.unwraps, fields.INNER_L4_WORDS, 0)
    s.keep(
        header_sum=total([minus(s.l4_checksum), minus(lengths), NEGATIVE_ZERO]),
        port_sum=Mux(s.sets_port, total([minus(s.destination_port), s.saved]), 0),
        new_udp_length=fit(s.udp_length - in_bytes(s.words), 16),
        last_reported=Mux(s.is_int, fit(s.stop + inner_words, 9), 0),
    )
    s = stages[5]
    s.keep(seed=s.header_sum + s.port_sum)
    s = stages[_CUE_AGE + 1]
    return {
        "is_marked": s.is_marked,
        "is_int": s.is_int & s.stack_is_sound,
        "discards": (s.first_byte & wire.FLAG_DISCARD).any(),
        "shim": s.payload,
        "start": s.start,
        "stop": s.stop,
        "words": s.words,
        "last_reported": s.last_reported,
        "seed": s.seed,
        "sum_start": Cat(Const(1, 1), s.start),
        "sum_stop": Cat(Const(1, 1), s.stop),
        "ip": s.new_ip,
        "ip_end": s.ip_end,
        "l4": s.l4,
        "is_udp": s.is_udp,
        "sets_port": s.sets_port,
        "port": s.saved,
        "sets_length": s.is_udp & ~s.unwraps,
        "udp_length": s.new_udp_length,
        "sets_checksum": s.has_checksum & ~s.unwraps,
    }
