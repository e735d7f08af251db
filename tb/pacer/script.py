"""Plays a script of arrivals and commands to the compiled pacer, and logs each departure."""

from dataclasses import dataclass, field

import numpy as np

from lightpace.defs.ethernet import MIN_FRAME_BYTES, OVERHEAD_BYTES
from lightpace.defs.pacer.commands import VALUE_BITS, PaceOp
from lightpace.defs.pacer.cost import cost_of
from lightpace.defs.pacer.settings import TIME_BITS
from lightpace.hdl.export.cores.pacer import CORE
from lightpace.host.pacer import PacerDriver
from lightpace.sim.rigs.pacer.feeder import new_queue, pop, push
from lightpace.sim.rtl.loop import CompiledBench
from lightpace.sim.rtl.simulation import Simulation
from tb.pacer.suite import SMALL

FLOWS = SMALL.flows
START = 100
"""A cycle by which the commands of cycle 0 have all been taken."""
_LENGTHS = 257
_STATE = np.dtype(
    [(name, np.int64) for name in ("cycle", "arrived", "commanded", "left")]
    + [(name, float) for name in ("port_free_at", "port_cycles_a_byte")]
)
_FLOW = np.dtype([(name, np.int64) for name in ("offered", "refills")])


@dataclass
class Script:
    """Cycles count from its start. ``port_rate`` stalls the output until each frame has left."""

    line_rate: float = 0.0
    port_rate: float = np.inf
    burst: int = 4096
    arrivals: list = field(default_factory=list)
    commands: list = field(default_factory=list)
    lengths: np.ndarray = field(default_factory=lambda: np.full((FLOWS, _LENGTHS), 60))
    refills: np.ndarray = field(default_factory=lambda: np.zeros(FLOWS, np.int64))

    def command(self, cycle, flow, op, value=0):
        self.commands.append((cycle, flow, op, value))

    def set_rate(self, cycle, flow, rate):
        self.command(cycle, flow, PaceOp.RATE, cost_of(rate, SMALL.clock))

    def offer(self, cycle, flow, count=1):
        self.arrivals += [(cycle, flow)] * count

    def backlog(self, flow, lengths, depth, cycle=START, refills=1 << 40):
        """Each descriptor that leaves or is refused is replaced, ``refills`` times in all."""
        self.lengths[flow], self.refills[flow] = np.resize(lengths, _LENGTHS), refills
        self.offer(cycle, flow, depth)


def new_pacer(junk_seed=1):
    return Simulation.of(CORE, SMALL, seed=junk_seed)


def play(script, cycles, *, sim=None, now=0, names=range(FLOWS)):
    """From reset. Gives arrays of the departures' cycles, flows and wire bytes.

    The script's flow ``n`` is the core's ``names[n]``.
    """
    sim = sim or new_pacer()
    sim["now"], sim["m_departure_ready"], sim["m_refused_ready"] = now % (1 << TIME_BITS), 1, 1
    sim.reset()
    sim.run(2 * FLOWS + 64)
    driver = PacerDriver(sim, SMALL)
    driver.set_burst(script.burst)
    driver.set_line_rate(script.line_rate)

    def in_order(rows, columns):
        rows = np.array(sorted(rows, key=lambda row: row[0]), np.int64).reshape(-1, columns)
        rows[:, 1] = np.take(names, rows[:, 1])
        return rows

    arrivals, commands = in_order(script.arrivals, 2), in_order(script.commands, 4)
    is_hold = commands[:, 2] == PaceOp.NOT_BEFORE
    commands[is_hold, 3] = (commands[is_hold, 3] + sim["now"]) % (1 << VALUE_BITS)
    state, flows, numbers = np.zeros(1, _STATE), np.zeros(FLOWS, _FLOW), np.argsort(names)
    state["port_cycles_a_byte"] = 8 * SMALL.clock / script.port_rate
    flows["refills"] = script.refills[numbers]
    log = np.zeros((cycles, 3), np.int64)
    host = (state, flows, script.lengths[numbers], new_queue(len(arrivals)))
    CompiledBench([sim], _drive, _serve).run((arrivals, commands, host, log), cycles)
    cycle, flow, size = log[: state["left"][0]].T
    return cycle, numbers[flow], size


def _drive(world, _number, pins):
    arrivals, commands, (states, flows, lengths, queue), _ = world
    state = states[0]
    while state.arrived < len(arrivals) and arrivals[state.arrived, 0] <= state.cycle:
        push(queue, arrivals[state.arrived, 1])
        state.arrived += 1
    if not pins.s_descriptor_valid and queue[0] != queue[1]:
        flow = pop(queue)
        pins.s_descriptor_valid, pins.s_descriptor_flow = 1, flow
        pins.s_descriptor_length = lengths[flow, flows[flow].offered % _LENGTHS]
        flows[flow].offered += 1
    is_due = state.commanded < len(commands) and commands[state.commanded, 0] <= state.cycle
    pins.s_command_valid = is_due
    if is_due:
        _, pins.s_command_flow, pins.s_command_op, pins.s_command_value = commands[state.commanded]
    pins.m_departure_ready, pins.m_refused_ready = state.cycle + 1 >= state.port_free_at, 1


def _replace(flows, flow, queue):
    if flows[flow].refills:
        flows[flow].refills -= 1
        push(queue, flow)


def _serve(world, _number, pins):
    _, _, (states, flows, _, queue), log = world
    state = states[0]
    pins.s_descriptor_valid &= not pins.s_descriptor_ready
    state.commanded += pins.s_command_valid & pins.s_command_ready
    if pins.m_refused_valid:
        _replace(flows, pins.m_refused_flow, queue)
    if pins.m_departure_valid and pins.m_departure_ready:
        size = max(pins.m_departure_length, MIN_FRAME_BYTES) + OVERHEAD_BYTES
        state.port_free_at = max(state.port_free_at, state.cycle) + size * state.port_cycles_a_byte
        row = log[state.left]
        row[0], row[1], row[2] = state.cycle, pins.m_departure_flow, size
        state.left += 1
        _replace(flows, pins.m_departure_flow, queue)
    state.cycle += 1
    return False
