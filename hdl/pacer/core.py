"""The pacer's stages, wired together."""

from typing import Any, ClassVar

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from ...defs.pacer.registers import pacer_registers
from ...defs.pacer.settings import LATENCY_CYCLES, TIME_BITS, PacerSettings
from ..lib.axil import AxiLite, axil_signature
from ..lib.logic import any_of, registered
from ..lib.pacing import command_layout
from ..lib.ram import Sweep
from ..lib.registers import RegisterFile
from ..lib.streams import fired
from .commands import Commands
from .commit import Commit
from .fetch import Fetch
from .intake import Intake
from .issue import Issue
from .layouts import WAIT_BITS, Layouts
from .rest import Rest
from .scheduler import Scheduler, reach_bits
from .settle import Settle

_ISSUE_TO_COMMIT = Fetch.LATENCY + Commit.LATENCY
_START_TO_PORT = 3
"""A start is the cycle before a commitment, whose result shows a cycle later, by a clock that is
one cycle ahead of our registered copy."""
_JUMP_SETTLING_CYCLES = 8


class Pacer(wiring.Component):
    """Holds each flow's descriptors until its rate and the line let them go.

    Interface: a descriptor (flow, length, tag) taken from ``s_descriptor`` comes out once, on
    ``m_departure`` in its flow's order, or on ``m_refused`` if its flow or the pool is full.
    ``s_command`` changes a flow's rate, gap, earliest time or pause. ``now`` counts cycles; while
    ``idle`` is high it may jump forward to any time up to ``next_event``.

    Latency: ``LATENCY`` cycles for a descriptor that may leave at once. After reset the inputs
    wait one cycle for each flow, while the tables are cleared.

    Throughput: one descriptor in, one out and one command in every cycle, of one flow or many.
    """

    LATENCY: ClassVar[int] = LATENCY_CYCLES

    s_axil: AxiLite
    s_descriptor: stream.Interface
    s_command: stream.Interface
    m_departure: stream.Interface
    m_refused: stream.Interface
    now: Signal
    idle: Signal
    next_event: Signal

    def __init__(self, settings: PacerSettings) -> None:
        self.settings = settings
        self.layouts = Layouts(settings)
        descriptors = stream.Signature(self.layouts.descriptor)
        super().__init__(
            {
                "s_descriptor": In(descriptors),
                "m_departure": Out(descriptors),
                "m_refused": Out(descriptors),
                "s_command": In(stream.Signature(command_layout(settings.flows))),
                "s_axil": In(axil_signature()),
                "now": In(TIME_BITS),
                "idle": Out(1),
                "next_event": Out(TIME_BITS),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layouts = self.layouts
        stages = m.submodules
        stages.registers = registers = RegisterFile(pacer_registers(self.settings))
        stages.sweeper = sweeper = Sweep(layouts.flows)
        stages.commands = commands = Commands(layouts, hold_offset=_START_TO_PORT)
        stages.intake = intake = Intake(layouts)
        stages.scheduler = scheduler = Scheduler(layouts, lead=_ISSUE_TO_COMMIT)
        stages.issue = issue = Issue(layouts)
        stages.fetch = fetch = Fetch(layouts, hold_lead=_ISSUE_TO_COMMIT)
        stages.commit = commit = Commit(layouts)
        stages.settle = settle = Settle(layouts, reach_bits(layouts))
        margin = _ISSUE_TO_COMMIT + Scheduler.LOOKAHEAD + _JUMP_SETTLING_CYCLES
        stages.rest = rest = Rest(alarms=3, margin=margin)

        wiring.connect(m, wiring.flipped(self.s_axil), registers.bus)
        wiring.connect(m, wiring.flipped(self.s_command), commands.port)
        wiring.connect(m, wiring.flipped(self.s_descriptor), intake.i)
        wiring.connect(m, intake.refused, wiring.flipped(self.m_refused))
        wiring.connect(m, scheduler.tickets, issue.tickets)
        wiring.connect(m, commit.departures, wiring.flipped(self.m_departure))

        def link(source: Any, targets: Any, *names: str) -> None:
            m.d.comb += [getattr(t, n).eq(getattr(source, n)) for t in targets for n in names]

        link(commands, [intake], "pause")
        link(commands, [fetch], "pace_write", "hold_write")
        link(intake, [scheduler], "doorbell")
        link(intake, [fetch], "node_write", "arrivals_write")
        link(intake, [settle], "undecided", "arrivals_write")
        link(issue, [fetch], "slot")
        link(issue, [commit], "is_contended")
        link(fetch, [commit], "valid", "timing", "cargo")
        link(commit, [issue], "slot_left", "run_entered", "run_is_open")
        link(commit, [settle], "outcome")
        link(settle, [intake], "departures_write", "freed")
        link(settle, [fetch], "progress_write")
        link(settle, [scheduler], "returned")
        m.d.comb += commit.skip_cycle.eq(scheduler.wants_gap)
        for stage in (commands, intake, scheduler, settle):
            m.d.comb += [stage.sweep.valid.eq(sweeper.active), stage.sweep.flow.eq(sweeper.address)]

        now = registered(m, self.now, "now_here", reset=False)
        elapsed = registered(m, (self.now - now)[:WAIT_BITS], "elapsed", reset=False)
        for stage in (commands, scheduler, fetch, commit, settle, rest):
            m.d.comb += stage.now.eq(now)
        has_input = self.s_descriptor.valid | self.s_command.valid | commands.host.valid
        activity = [has_input, sweeper.active, self.m_refused.valid, issue.slot.valid]
        m.d.comb += [
            commit.elapsed.eq(elapsed),
            rest.is_busy.eq(any_of([*activity, scheduler.is_busy, commit.is_busy])),
            *(a.eq(b) for a, b in zip(rest.alarms, [commit.alarm, *scheduler.alarms], strict=True)),
            self.idle.eq(rest.is_quiet & ~has_input),
            self.next_event.eq(rest.next_event),
        ]

        self._take_host_commands(m, registers, commands)
        m.d.comb += [
            intake.flow_cap.eq(registers["flow_cap"]),
            *(getattr(fetch, n).eq(registers[n]) for n in ("default_cost", "line_cost", "burst")),
            registers.count("accepted", intake.accepted),
            registers.count("departed", fired(self.m_departure)),
            registers.count("refused_cap", intake.over_cap),
            registers.count("refused_pool", intake.out_of_nodes),
        ]
        return m

    def _take_host_commands(self, m: Module, registers: RegisterFile, commands: Commands) -> None:
        written, host = registers.command("command"), commands.host
        is_known_flow = ~registers["command", "flow"][self.settings.flow_bits :].any()
        m.d.comb += written.ready.eq(fired(host) | ~is_known_flow)
        m.d.sync += host.valid.eq(written.valid & ~written.ready)
        for name, _ in host.payload.shape():
            m.d.comb += host.payload[name].eq(registers["command", name])
        m.d.comb += registers.count(
            "bad_commands", commands.is_unknown + (written.valid & ~is_known_flow)
        )
