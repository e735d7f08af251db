"""Holds the batch of routes, and lets it through whole or not at all."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, memory

from ...defs.ocs.formats import PORT_BITS
from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from ..lib.ram import Ram
from .records import BATCH, HELD, REQUEST, ROUTE

COMMAND = data.StructLayout(
    {"input": PORT_BITS, "output": PORT_BITS, "connect": 1, "stage": 1, "commit": 1, "discard": 1}
)


class Router(Component):
    """Each tick, from ``start`` to ``checked``, tests a committed batch at an input a cycle.

    The batch always holds the whole map that would result, and cannot change once committed. It
    is rejected if it names an output twice. If it moves a mirror, it waits for the interlock.
    ``sequenced`` ends the tick's work on it.
    """

    def __init__(self, ports: int) -> None:
        self.ports = ports
        self.running = In(1)
        """The supply is in RUN. Otherwise commands and batches are refused."""
        self.start = In(1)
        self.sequenced = In(1)
        self.command_valid = In(1)
        """Takes ``command`` from the host, or pulses ``command_refused``."""
        self.command = In(COMMAND)
        self.batch = In(BATCH)
        """To the sequencer, while ``request`` goes to the interlock."""
        self.request = Out(REQUEST)
        self.checked = Out(1)
        self.pending = Out(1)
        """A batch is committed or discarded, and not yet finished with."""
        self.rejected = Out(1)
        """The last batch was refused; ``batch_refused`` pulses as it is."""
        self.staged = Out(1)
        """The batch has been written to."""
        self.command_refused = Out(1)
        self.batch_refused = Out(1)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        batch, request = self.batch, self.request
        m.submodules.routes = routes = Ram(ROUTE, self.ports)
        m.submodules.circuits = circuits = Ram(HELD, self.ports)
        discarding, judging, ending = Signal(), Signal(), Signal()
        self._take_command(m, routes, discarding)

        scanning, wiping, port = Signal(), Signal(), Signal(range(self.ports))
        with m.If(self.sequenced):
            m.d.sync += wiping.eq(1)
        with m.If(scanning | wiping):
            m.d.sync += port.eq(port + 1)
            with m.If(port == self.ports - 1):
                m.d.sync += [port.eq(0), scanning.eq(0), wiping.eq(0)]
        route, held = routes.read_data, circuits.read_data
        differs = (route.connect != held.connect) | (route.output != held.output)
        m.d.comb += [
            *(ram.read_address.eq(Mux(scanning, port, batch.input)) for ram in (routes, circuits)),
            batch.staged.eq(route),
            batch.changed.eq(differs | route.touched & held.failed),
            circuits.write_enable.eq(batch.report),
            circuits.write_address.eq(batch.input),
            circuits.write_data.eq(batch.outcome),
        ]
        scanned = registered(m, scanning, "scanned")
        claims = named(m, scanned & judging & route.connect, "claims")

        # A bit an output, in LUT RAM.
        m.submodules.claimed = cells = memory.Memory(shape=1, depth=self.ports, init=[])
        claim, claimed = cells.write_port(), cells.read_port(domain="comb")
        m.d.comb += [
            claimed.addr.eq(Mux(scanned, route.output, batch.old_output)),
            batch.claimed.eq(claimed.data),
            claim.en.eq(claims | wiping),
            claim.addr.eq(Mux(claims, route.output, port)),
            claim.data.eq(claims),
        ]
        shared = Signal()
        with m.If(claims & claimed.data):
            m.d.sync += shared.eq(1)
        moves = self._count_mirrors(m, scanned & judging & batch.changed, route, held)
        m.d.comb += request.wanted.eq(moves & ~shared & self.running)

        m.d.sync += [self.checked.eq(scanned & ~scanning), self.batch_refused.eq(0)]
        with m.If(self.start):
            m.d.sync += [scanning.eq(1), shared.eq(0), batch.applying.eq(0)]
            m.d.sync += judging.eq(self.pending & ~discarding)
            m.d.sync += ending.eq(self.pending | ~self.running)
        with m.If(self.checked & judging):
            with m.If(shared | ~self.running):
                m.d.sync += [self.rejected.eq(1), self.batch_refused.eq(1)]
            with m.Elif(moves & ~request.granted):
                m.d.sync += ending.eq(0)
            with m.Else():
                m.d.sync += [self.rejected.eq(0), batch.applying.eq(1)]
        with m.If(ending & batch.report):
            m.d.comb += [
                routes.write_enable.eq(1),
                routes.write_address.eq(batch.input),
                routes.write_data.output.eq(batch.outcome.output),
                routes.write_data.connect.eq(batch.outcome.connect),
            ]
        with m.If(ending & self.sequenced):
            m.d.sync += [self.pending.eq(0), self.staged.eq(0), ending.eq(0)]
        return m

    def _count_mirrors(self, m: Module, changed: Any, route: Any, held: Any) -> Signal:
        """Whether the batch moves any mirror, given each input's entry and circuit in turn."""
        moves, inputs, outputs = Signal(), Signal(name="many_inputs"), Signal(name="many_outputs")
        output = named(m, Mux(route.connect, route.output, held.output), "moved_output")
        last = Signal.like(output, name="last_output", reset_less=True)
        with m.If(changed):
            swaps = route.connect & held.connect & (route.output != held.output)
            m.d.sync += [moves.eq(1), inputs.eq(moves), last.eq(output)]
            m.d.sync += outputs.eq(outputs | swaps | moves & (output != last))
        with m.If(self.start):
            m.d.sync += [moves.eq(0), inputs.eq(0), outputs.eq(0)]
        m.d.comb += self.request.pivots.eq(~inputs | ~outputs)
        return moves

    def _take_command(self, m: Module, routes: Ram, discarding: Signal) -> None:
        command = self.command
        no_such_output = command.connect & (command.output >= self.ports)
        no_such_port = command.stage & ((command.input >= self.ports) | no_such_output)
        with m.If(self.command_valid):
            with m.If(no_such_port | ~self.running | self.pending):
                m.d.comb += self.command_refused.eq(1)
            with m.Else():
                m.d.comb += [
                    routes.write_enable.eq(command.stage),
                    routes.write_address.eq(command.input),
                    routes.write_data.output.eq(Mux(command.connect, command.output, 0)),
                    routes.write_data.connect.eq(command.connect),
                    routes.write_data.touched.eq(1),
                ]
                m.d.sync += [
                    self.staged.eq(self.staged | command.stage),
                    self.pending.eq(command.commit | command.discard),
                    discarding.eq(command.discard),
                ]
