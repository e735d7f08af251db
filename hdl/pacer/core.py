"""The pacer's stages, wired together."""

from functools import partial
from typing import Any, ClassVar

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring

from ...defs.pacer.registers import pacer_registers
from ...defs.pacer.settings import LATENCY_CYCLES, REFUSAL_LATENCY_CYCLES, TIME_BITS, PacerSettings
from ..lib.axil import AxiLite, axil_signature
from ..lib.logic import any_of, registered
from ..lib.pacing import command_layout
from ..lib.ports import Component, In, Out
from ..lib.ram import Sweep
from ..lib.registers import RegisterFile
from ..lib.streams import fired
from .arbiter import Arbiter
from .claim import Claim
from .commands import Commands
from .commit import Commit
from .fetch import Fetch
from .idle import Idle
from .intake import Intake
from .issue import Issue
from .layouts import WAIT_BITS, Layouts
from .precedence import Precedence
from .readback import Readback
from .rescale import Rescaler
from .rounds import Rounds
from .scheduler import Scheduler
from .writeback import Writeback

_ISSUE_TO_COMMIT = Fetch.LATENCY + Commit.LATENCY
_DUE_TO_COMMIT = Arbiter.LATENCY + _ISSUE_TO_COMMIT
_START_TO_PORT = 3
"""A start is the cycle before a commitment, whose result shows a cycle later, by a clock that is
one cycle ahead of our registered copy."""
_JUMP_SETTLING_CYCLES = 8


def _link(m: Module, source: Any, targets: Any, *names: str) -> None:
    m.d.comb += [getattr(t, n).eq(getattr(source, n)) for t in targets for n in names]


class Pacer(Component):
    """Holds each flow's descriptors until its rate and the line let them go.

    Interface: a descriptor (flow, length, tag) taken from ``s_descriptor`` comes out once, on
    ``m_departure`` in its flow's order, or on ``m_refused``, ``REFUSAL_LATENCY`` cycles after the
    offer, if its flow or the pool is full. A length leaves out the check sequence. With
    ``pacer.timed`` a descriptor also has a time, and does not leave until ``now`` has reached it;
    it is under 2**55 cycles ahead, or 0 for none.
    ``s_command`` changes a flow's rate, gap, earliest time, pause, priority or weight. ``now`` must
    count cycles; while ``idle`` is high it may jump forward to any time up to ``next_event``.

    A flow gets the lesser of its rate and its share, by weight, of what higher priorities leave.

    Latency: ``LATENCY`` cycles for a descriptor that may leave at once. After reset the inputs
    wait one cycle for each flow, while the tables are cleared.

    Throughput: one descriptor in, one out and one command in every cycle, of one flow or many.
    """

    LATENCY: ClassVar[int] = LATENCY_CYCLES
    REFUSAL_LATENCY: ClassVar[int] = REFUSAL_LATENCY_CYCLES

    def __init__(self, settings: PacerSettings, *, line_rate: float = 0) -> None:
        self.settings, self.line_rate = settings, line_rate
        self.layouts = Layouts(settings)
        descriptors = stream.Signature(self.layouts.descriptor)
        self.s_descriptor = In(stream.Signature(self.layouts.offer))
        self.m_departure = Out(descriptors)
        self.m_refused = Out(descriptors)
        self.s_command = In(stream.Signature(command_layout(settings.flows)))
        self.s_axil: AxiLite = In(axil_signature())
        self.now = In(TIME_BITS)
        self.idle = Out(1)
        self.next_event = Out(TIME_BITS)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layouts, stages, link = self.layouts, m.submodules, partial(_link, m)
        stages.registers = registers = RegisterFile(pacer_registers(self.settings, self.line_rate))
        stages.sweeper = sweeper = Sweep(layouts.flows)
        stages.commands = commands = Commands(layouts, hold_offset=_START_TO_PORT)
        stages.intake = intake = Intake(layouts)
        stages.scheduler = scheduler = Scheduler(layouts, lead=_DUE_TO_COMMIT)
        stages.arbiter = arbiter = Arbiter(layouts)
        stages.issue = issue = Issue(layouts)
        stages.fetch = fetch = Fetch(layouts, _ISSUE_TO_COMMIT, hold_offset=_START_TO_PORT)
        stages.commit = commit = Commit(layouts)
        stages.writeback = writeback = Writeback(layouts)
        stages.rounds = rounds = Rounds(layouts)
        stages.claim = claim = Claim(layouts)
        stages.precedence = precedence = Precedence(layouts)
        stages.rescaler = rescaler = Rescaler(layouts)
        stages.readback = readback = Readback(layouts)
        margin = _DUE_TO_COMMIT + Scheduler.LOOKAHEAD + _JUMP_SETTLING_CYCLES
        stages.idle = idle = Idle(alarms=3, margin=margin)

        wiring.connect(m, wiring.flipped(self.s_axil), registers.bus)
        wiring.connect(m, wiring.flipped(self.s_command), commands.port)
        wiring.connect(m, wiring.flipped(self.s_descriptor), intake.i)
        wiring.connect(m, intake.refused, wiring.flipped(self.m_refused))
        wiring.connect(m, scheduler.due, arbiter.due)
        wiring.connect(m, arbiter.tickets, issue.tickets)
        wiring.connect(m, commit.departures, wiring.flipped(self.m_departure))
        wiring.connect(m, rescaler.rescaled, writeback.rescaled)
        wiring.connect(m, rescaler.resumed, scheduler.resumed)

        link(commands, [intake], "pause")
        link(commands, [fetch], "pace_write", "hold_write")
        link(commands, [fetch.deficit], "weight_write")
        link(commands, [arbiter], "level_write")
        link(commands, [arbiter, readback], "priority_write")
        link(commands, [scheduler, writeback], "change")
        link(intake, [arbiter], "doorbell")
        link(intake, [fetch], "node_write", "arrivals_write")
        link(intake, [writeback], "undecided", "arrivals_write")
        link(scheduler, [commands], "has_room")
        link(arbiter, [issue, commit], "best")
        link(arbiter, [scheduler], "takes_returned")
        link(arbiter, [rounds], "has_tickets")
        link(issue, [fetch], "slot")
        link(issue, [commit], "is_contended")
        link(issue, [writeback], "runs_begun")
        link(fetch, [commit], "valid", "timing", "payload")
        link(fetch, [readback], "view")
        link(
            commit, [issue], "slot_left", "run_entered", "run_is_open", "has_overdrawn", "is_behind"
        )
        link(commit, [arbiter], "run_entered")
        link(commit, [writeback], "next_flow", "outcome", "line_time", "is_behind")
        link(commit, [rounds], "outcome", "is_line_idle")
        link(commit, [claim], "awaits_flow")
        link(commit, [claim, precedence], "is_line_idle")
        link(commit.outcome, [arbiter], "departed")
        link(writeback, [intake], "departures_write", "tier_write", "freed", "retired")
        link(writeback, [fetch], "progress_write", "start_write")
        link(writeback, [fetch.deficit], "share_write")
        link(writeback, [arbiter], "round_write", "forecast_write")
        link(writeback, [readback], "start_write")
        link(writeback, [scheduler, arbiter], "returned")
        link(writeback, [claim, precedence], "run_end")
        link(claim, [arbiter, issue], "floor")
        link(claim, [issue], "claimant")
        link(precedence, [arbiter, issue, commit], "shut_out")
        link(rounds, [fetch.deficit], "rounds", "congested", "is_vacant")
        link(rounds, [arbiter, writeback], "rounds")
        link(rounds, [claim], "round_begun")
        link(readback, [issue], "pauses")
        link(readback, [fetch], "peek")
        for stage in (commands, intake, scheduler, arbiter, writeback):
            m.d.comb += stage.sweep.eq(Cat(sweeper.active, sweeper.address))
        m.d.comb += [rescaler.valid.eq(writeback.rescales), rescaler.request.eq(writeback.rescale)]
        m.d.comb += rounds.returns_due.eq(writeback.returned.is_due)
        change, pause = commands.change, commands.pause
        m.d.comb += commit.commanded.valid.eq(change.valid | pause.valid)
        m.d.comb += commit.commanded.flow.eq(Mux(pause.valid, pause.flow, change.flow))
        m.d.comb += writeback.rescaler_level.eq(rescaler.level)
        m.d.sync += commit.skip_cycle.eq(scheduler.wants_gap | rescaler.wants_gap)
        has_stalled = Signal()
        m.d.sync += has_stalled.eq(commit.is_stalled | has_stalled & ~rounds.is_vacant)
        m.d.comb += [stage.has_stalled.eq(has_stalled) for stage in (fetch.deficit, commit)]
        line_cost, burst = self.line_and_burst(m, registers["line_cost"], registers["burst"])
        m.d.sync += arbiter.is_metered.eq(has_stalled | line_cost.any())

        now = registered(m, self.now, "now_here", reset=False)
        elapsed = registered(m, (self.now - now)[:WAIT_BITS], "elapsed", reset=False)
        for stage in (commands, scheduler, fetch, commit, writeback, rescaler, readback, idle):
            m.d.comb += stage.now.eq(now)
        m.d.sync += issue.clock.eq(
            Mux(commit.is_behind, commit.line_time, now + _ISSUE_TO_COMMIT + 1)
        )
        has_input = self.s_descriptor.valid | self.s_command.valid | commands.host.valid
        at_work = (commands, scheduler, arbiter, commit, claim, precedence, rescaler)
        activity = [has_input, sweeper.active, self.m_refused.valid, issue.slot.valid]
        activity += [stage.is_busy for stage in at_work]
        m.d.comb += [
            commit.elapsed.eq(elapsed),
            idle.is_busy.eq(any_of(activity)),
            *(a.eq(b) for a, b in zip(idle.alarms, [commit.alarm, *scheduler.alarms], strict=True)),
            self.idle.eq(idle.is_quiet & ~has_input),
            self.next_event.eq(idle.next_event),
        ]

        is_misdirected = self._take_host_commands(m, registers, commands.host)
        is_misdirected |= self._show_flow(m, registers, readback, is_clear=~sweeper.active)
        m.d.comb += [
            intake.flow_cap.eq(registers["flow_cap"]),
            *(stage.default_cost.eq(registers["default_cost"]) for stage in (commands, arbiter)),
            fetch.default_cost.eq(registers["default_cost"]),
            *(fetch.line_cost.eq(line_cost), fetch.burst.eq(burst)),
            registers.count("accepted", intake.accepted),
            registers.count("departed", fired(self.m_departure)),
            registers.count("refused_cap", intake.over_cap),
            registers.count("refused_pool", intake.out_of_nodes),
            registers.count("bad_commands", commands.is_bad + is_misdirected),
        ]
        return m

    def line_and_burst(self, m: Module, line_cost: Any, burst: Any) -> tuple[Any, Any]:
        """Those in force, given the registers. A design that measures its port overrides this."""
        return line_cost, burst

    def _take_host_commands(self, m: Module, registers: RegisterFile, host: Any) -> Any:
        """Gives whether one is dropped, for a flow that does not exist."""
        written = registers.command("command")
        is_known_flow = ~registers["command", "flow"][self.settings.flow_bits :].any()
        m.d.comb += written.ready.eq(fired(host) | ~is_known_flow)
        m.d.sync += host.valid.eq(written.valid & ~written.ready)
        for name, _ in host.payload.shape():
            m.d.comb += host.payload[name].eq(registers["command", name])
        return written.valid & ~is_known_flow

    def _show_flow(
        self, m: Module, registers: RegisterFile, readback: Readback, is_clear: Any
    ) -> Any:
        """Gives whether a request is dropped, for a flow that does not exist."""
        written, shown = registers.command("inspect"), readback.shown
        is_known_flow = ~registers["inspect"][self.settings.flow_bits :].any()
        fields = {name: shown.view[name] for name in ("backlog", "weight", "mode", "paused")}
        fields |= {"priority": shown.priority, "held": shown.view.awaits_hold}
        m.d.comb += [
            readback.request.eq(Cat(written.valid & is_known_flow & is_clear, written.payload)),
            written.ready.eq(readback.is_done | ~is_known_flow),
            *(registers["flow_state", name].eq(value) for name, value in fields.items()),
            registers["flow_pace"].eq(shown.view.pace.value),
            registers["flow_wait"].eq(shown.wait),
        ]
        return written.valid & ~is_known_flow
