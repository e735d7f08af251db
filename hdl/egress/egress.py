"""The lossless output port."""

from typing import Any, ClassVar

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring

from ...defs.egress import wire
from ...defs.egress.registers import register_map
from ...defs.egress.settings import EgressSettings
from ..lib.axil import AxiLite, axil_signature
from ..lib.lanes import lowest_lanes
from ..lib.logic import any_of, registered
from ..lib.one_hot import encode, pick
from ..lib.ports import Component, In, Out
from ..lib.registers import RegisterFile
from ..lib.streams import Fifo, axis_layout, fired
from .cells import with_mark
from .crossbar import SHOW_CYCLES, Shown, show
from .inlet import Inlet
from .meters import Meters
from .pfc_receiver import PfcReceiver
from .scheduler import Scheduler
from .sender import Sender

_HOP_FIELDS = {
    "ingress_port": 3,
    "queue_id": 3,
    "queue_depth": wire.DEPTH_BITS,
    "buffer_depth": wire.DEPTH_BITS,
    "utilisation": wire.UTILISATION_BITS,
    "ingress_time": wire.TIME_BITS,
    "egress_time": wire.TIME_BITS,
}
HOP_LAYOUT = data.StructLayout(_HOP_FIELDS | {"latency": wire.TIME_BITS})
_OUTPUT_DEPTH = 16
_RESTART_CELLS = SHOW_CYCLES + 2
"""So many keep the output busy until reads that have just resumed reach it."""


class Egress(Component):
    """Queues frames by input and class, and sends them on one output.

    Interface: ``s_axis_<n>`` is always ready; ``m_pause_<n>`` carries the PFC frames for that
    input's peer. ``s_pause``, always ready, watches the frames from the output's peer. ``hop``
    describes the beat on ``m_axis``, for an INT transit. While ``idle``, ``now`` may jump.
    Latency: ``LATENCY`` cycles from first beat to first beat, when idle.
    Throughput: a beat a cycle, with no gap between frames but near the end of a class's turn.
    """

    LATENCY: ClassVar[int] = 4

    def __init__(self, settings: EgressSettings) -> None:
        self.settings = settings
        frames = stream.Signature(axis_layout(settings.width))
        pauses = stream.Signature(axis_layout(settings.width, user_bits=0))
        for n in range(settings.inputs):
            vars(self).update({f"s_axis_{n}": In(frames), f"m_pause_{n}": Out(pauses)})
        self.m_axis = Out(frames)
        self.hop = Out(HOP_LAYOUT)
        self.s_pause = In(frames)
        self.now = In(wire.TIME_BITS)
        self.idle = Out(1)
        self.s_axil: AxiLite = In(axil_signature())
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        settings = self.settings
        m.submodules.registers = registers = RegisterFile(register_map(settings))
        wiring.connect(m, wiring.flipped(self.s_axil), registers.bus)
        m.submodules.sender = sender = Sender(settings.inputs)
        m.submodules.meters = meters = Meters(settings)
        peer = self._add_peer(m, registers)

        inlets = [Inlet(m, settings, registers, n, peer.paused) for n in range(settings.inputs)]
        for n, inlet in enumerate(inlets):
            wiring.connect(m, wiring.flipped(getattr(self, f"s_axis_{n}")), inlet.classifier.i)
            wiring.connect(m, inlet.pauses.o, wiring.flipped(getattr(self, f"m_pause_{n}")))
            inlet.obey(sender)
            m.d.comb += inlet.classifier.now.eq(self.now)
            m.d.comb += meters.stored[n].eq(inlet.accounts.just_stored)

        shown = show(m, [inlet.queues for inlet in inlets], sender, meters.marking)
        self._schedule(m, registers, inlets, sender, peer.paused, shown.coming_bytes)

        shown_bytes = Mux(shown.valid, shown.cell.bytes, 0)
        controls = ("ecn_classes", "ecn_depth", "ecn_growth", "utilisation_scale")
        m.d.comb += [getattr(meters, name).eq(registers[name]) for name in controls]
        m.d.comb += [
            meters.now.eq(self.now),
            meters.freed.eq(any_of(inlet.queues.freed for inlet in inlets)),
            meters.sent_bytes.eq(registered(m, shown_bytes, "sent_bytes")),
            meters.sent_frame.eq(registered(m, shown.valid & shown.cell.last, "sent_frame")),
            registers["utilisation"].eq(meters.utilisation),
        ]
        self._emit(m, registers, sender, meters, shown)

        # The meters learn of a frame some cycles after the inlets have.
        at_rest = Cat(~sender.busy, ~self.m_axis.valid, *(inlet.idle for inlet in inlets)).all()
        rested = Signal(4)
        m.d.sync += rested.eq(Cat(at_rest, rested))
        m.d.comb += self.idle.eq(at_rest & rested.all() & meters.idle & peer.idle)
        return m

    def _add_peer(self, m: Module, registers: RegisterFile) -> PfcReceiver:
        m.submodules.peer = peer = PfcReceiver(axis_layout(self.settings.width))
        wiring.connect(m, wiring.flipped(self.s_pause), peer.i)
        passes = registered(m, fired(peer.o) & peer.o.payload.tlast, "peer_passes")
        m.d.comb += [
            peer.o.ready.eq(1),
            *peer.attached(registers),
            registers.count("peer_ignored", peer.ignored + passes),
        ]
        return peer

    def _schedule(
        self,
        m: Module,
        registers: RegisterFile,
        inlets: list[Inlet],
        sender: Sender,
        paused: Signal,
        read_bytes: Any,
    ) -> None:
        settings = self.settings
        scheduler = Scheduler(settings.inputs, settings.cell_bytes, settings.turn_bits)
        m.submodules.scheduler = scheduler
        m.d.comb += [
            scheduler.waiting.eq(Cat(inlet.queues.waiting for inlet in inlets)),
            scheduler.paused.eq(paused),
            scheduler.is_free.eq(sender.is_free),
            scheduler.busy.eq(sender.busy),
            scheduler.sent_bytes.eq(read_bytes),
            sender.has_waiting.eq(scheduler.has_waiting),
            sender.choice.eq(scheduler.choice),
        ]
        for number, weight in enumerate(scheduler.weights):
            m.d.comb += weight.eq(registers["weights", f"class{number}"])

    def _emit(
        self, m: Module, registers: RegisterFile, sender: Sender, meters: Meters, shown: Shown
    ) -> None:
        cell, sending, marks = shown.cell, shown.classes, shown.marks
        beat_fields = {name: cell[name].shape() for name in ("data", "bytes", "last", "error")}
        layout = data.StructLayout(beat_fields | _HOP_FIELDS)
        m.submodules.output = output = Fifo(layout, _OUTPUT_DEPTH)
        m.d.comb += sender.room.eq(output.level <= _RESTART_CELLS)
        is_first = Signal(init=1)
        with m.If(shown.valid):
            m.d.sync += is_first.eq(cell.last)
        began = registered(m, Mux(shown.valid & is_first, sending, 0), "began")
        for number, begins in enumerate(began):
            m.d.comb += registers.count(f"sent_class{number}", begins)

        # As old as `marks`, and from before this frame's first cell was freed.
        depths = registered(m, meters.depths, "depths", reset=False)
        total_depth = registered(m, meters.total_depth, "total_depth", reset=False)
        entering, leaving, beat = output.i.payload, output.o.payload, self.m_axis.payload
        m.d.comb += [
            output.i.valid.eq(shown.valid),
            entering.data.eq(with_mark(m, cell, marks)),
            *(entering[name].eq(cell[name]) for name in ("bytes", "last", "error")),
            entering.ingress_port.eq(shown.source),
            entering.queue_id.eq(encode(sending)),
            entering.queue_depth.eq(pick(sending, depths)),
            entering.buffer_depth.eq(total_depth),
            entering.utilisation.eq(meters.utilisation),
            entering.ingress_time.eq(cell.arrival),
            entering.egress_time.eq(self.now + 1),
            registers.count("marked", shown.valid & marks & (cell.ecn.v4 | cell.ecn.v6)),
        ]
        m.d.comb += [
            self.m_axis.valid.eq(output.o.valid),
            output.o.ready.eq(self.m_axis.ready),
            beat.tdata.eq(leaving.data),
            beat.tkeep.eq(lowest_lanes(leaving.bytes, len(beat.tkeep))),
            beat.tlast.eq(leaving.last),
            beat.tuser.eq(leaving.error),
            *(self.hop[name].eq(leaving[name]) for name in _HOP_FIELDS),
            self.hop.latency.eq(leaving.egress_time - leaving.ingress_time),
        ]
