"""Holds the batch of routes, and lets it through whole or not at all."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from ...defs.ocs.formats import PORT_BITS
from ..lib.logic import named, registered
from ..lib.ram import Ram
from .records import BATCH, MIRROR_NEWS, ROUTE

COMMAND = data.StructLayout(
    {"input": PORT_BITS, "output": PORT_BITS, "connect": 1, "stage": 1, "commit": 1, "discard": 1}
)


class Router(wiring.Component):
    """Each tick, from ``start`` to ``checked``, tests a committed batch at an input a cycle.

    The batch always holds the whole map that would result, and cannot change once committed. It
    is rejected if it names an output twice. It waits while a mirror that it needs is in mid-move.
    ``sequenced`` ends the tick's work on it.
    """

    running: Signal
    start: Signal
    checked: Signal
    sequenced: Signal
    command_valid: Signal
    command: Any
    batch: Any
    mirror: Any
    pending: Signal
    rejected: Signal
    staged: Signal
    command_refused: Signal
    batch_refused: Signal

    def __init__(self, ports: int) -> None:
        self.ports = ports
        flags = ("checked", "pending", "rejected", "staged", "command_refused", "batch_refused")
        super().__init__(
            {
                **{name: In(1) for name in ("running", "start", "sequenced", "command_valid")},
                "command": In(COMMAND),
                "batch": In(BATCH),
                "mirror": In(MIRROR_NEWS),
                **{name: Out(1) for name in flags},
            }
        )

    def _flags(self, m: Module, name: str, read_address: Any) -> tuple[Any, Any]:
        """A bit a port in LUT RAM: its write port, and the bit at ``read_address``."""
        m.submodules[name] = cells = memory.Memory(shape=1, depth=self.ports, init=[])
        write, read = cells.write_port(), cells.read_port(domain="comb")
        m.d.comb += read.addr.eq(read_address)
        return write, read.data

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        batch, mirror = self.batch, self.mirror
        m.submodules.routes = routes = Ram(ROUTE, self.ports)
        discarding, judging, ending = Signal(), Signal(), Signal()
        self._take_command(m, routes, discarding)

        scanning, port = Signal(), Signal(range(self.ports))
        with m.If(scanning):
            m.d.sync += port.eq(port + 1)
            with m.If(port == self.ports - 1):
                m.d.sync += [port.eq(0), scanning.eq(0)]
        m.d.comb += routes.read_address.eq(Mux(scanning, port, batch.input))
        m.d.comb += batch.staged.eq(routes.read_data)
        scanned, route = registered(m, scanning, "scanned"), routes.read_data
        claims = named(m, scanned & judging & route.connect, "claims")

        claim, claimed = self._flags(m, "claimed", Mux(scanned, route.output, batch.old_output))
        m.d.comb += [
            batch.claimed.eq(claimed),
            claim.en.eq(claims | mirror.valid),  # the mirrors' turn comes last, and wipes it
            claim.addr.eq(Mux(claims, route.output, mirror.port)),
            claim.data.eq(claims),
        ]
        moving = []
        for side, address in enumerate([registered(m, port, "scanned_port"), route.output]):
            note, is_moving = self._flags(m, f"moving_{side}", address)
            m.d.comb += [
                note.en.eq(mirror.valid & (mirror.side == side)),
                note.addr.eq(mirror.port),
                note.data.eq(mirror.moving),
            ]
            moving.append(is_moving)

        shared, blocked = Signal(), Signal()
        with m.If(claims & claimed):
            m.d.sync += shared.eq(1)
        with m.If(scanned & judging & route.touched & (moving[0] | route.connect & moving[1])):
            m.d.sync += blocked.eq(1)

        m.d.sync += [self.checked.eq(scanned & ~scanning), self.batch_refused.eq(0)]
        with m.If(self.start):
            m.d.sync += [scanning.eq(1), shared.eq(0), blocked.eq(0), batch.applying.eq(0)]
            m.d.sync += judging.eq(self.pending & ~discarding)
            m.d.sync += ending.eq(self.pending | ~self.running)
        with m.If(self.checked & judging):
            with m.If(shared | ~self.running):
                m.d.sync += [self.rejected.eq(1), self.batch_refused.eq(1)]
            with m.Elif(blocked):
                m.d.sync += ending.eq(0)
            with m.Else():
                m.d.sync += [self.rejected.eq(0), batch.applying.eq(1)]
        with m.If(ending & batch.report):
            m.d.comb += [
                routes.write_enable.eq(1),
                routes.write_address.eq(batch.input),
                routes.write_data.eq(batch.outcome),
            ]
        with m.If(ending & self.sequenced):
            m.d.sync += [self.pending.eq(0), self.staged.eq(0), ending.eq(0)]
        return m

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
