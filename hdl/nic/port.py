"""The NIC's side of a lossless link: the receive buffer, and PFC both ways."""

from typing import Any

from amaranth import Cat, Elaboratable, Module, Mux, Signal
from amaranth.lib import stream

from ...defs.nic.settings import NicSettings
from ..egress.accounts import Accounts
from ..egress.classifier import Classifier
from ..egress.pfc_receiver import PfcReceiver
from ..egress.pfc_sender import PfcSender
from ..lib.lanes import lowest_lanes
from ..lib.logic import registered, struct
from ..lib.registers import RegisterFile
from ..lib.streams import Fifo, axis_layout, fired, join_through_register

_KEPT = ("data", "bytes", "last", "error")


class Port(Elaboratable):
    """Queues the frames on ``arriving``, which is always ready, for ``received``.

    Data and other frames share the queue but have separate accounts, so frames that no pause stops
    cannot take the headroom. ``pauses`` has the PFC frames to send, and ``paused`` says that the
    peer wants no data.
    Latency: six cycles. Throughput: a beat a cycle.
    """

    def __init__(self, settings: NicSettings, registers: RegisterFile) -> None:
        self.settings, self.registers = settings, registers
        frames = stream.Signature(axis_layout(settings.width))
        self.arriving: Any = frames.create(path=("arriving",))
        self.received: Any = frames.create(path=("received",))
        self._sender = PfcSender(settings.width)
        self.pauses = self._sender.o
        self.paused = Signal()

    def elaborate(self, platform: Any) -> Module:
        m, settings = Module(), self.settings
        m.submodules.classifier = classifier = Classifier(settings.width, settings.port.frame_cells)
        m.submodules.peer = peer = PfcReceiver(axis_layout(settings.width))
        m.d.comb += [self.arriving.ready.eq(1), peer.o.ready.eq(1)]
        for tap in (classifier.i, peer.i):
            m.d.comb += [tap.valid.eq(self.arriving.valid), tap.payload.eq(self.arriving.payload)]
        m.d.comb += [
            classifier.trust_dscp.eq(1),
            classifier.dscp_map.eq(self.registers["dscp_map"]),
        ]
        self._ask_for_pauses(m, self._queue(m, classifier))

        m.d.comb += peer.attached(self.registers)
        m.d.sync += self.paused.eq(peer.paused.any())
        m.d.comb += self.registers.count("control_ignored", peer.ignored)
        m.d.comb += self.registers.count("paused_cycles", self.paused)
        return m

    def _queue(self, m: Module, classifier: Classifier) -> Any:
        """Returns whether data should be paused."""
        settings, registers, cell = self.settings, self.registers, classifier.cell
        shift = settings.bus_bytes.bit_length() - 1
        cells, data_cells = settings.receive_buffer >> shift, settings.data_buffer >> shift
        sizes = [data_cells, cells - data_cells]
        m.submodules.accounts = accounts = Accounts(sizes, settings.port.frame_cells, 0b01)
        entry = struct(**{name: cell[name].shape() for name in _KEPT}, is_data=1)
        m.submodules.queue = queue = Fifo(entry, cells, block_ram=True)

        # The block RAM leaves no time to decode the lanes.
        front = queue.o.signature.create(path=("front",))
        join_through_register(m, queue.o, front)

        oldest, data_classes = front.payload, registers["data_classes"]
        kinds = Cat((classifier.classes & mask).any() for mask in (data_classes, ~data_classes))
        leaving = Mux(fired(front), Cat(oldest.is_data, ~oldest.is_data), 0)
        admitted = Cat(*(cell[name] for name in _KEPT), accounts.stored[0])
        m.d.comb += [
            accounts.valid.eq(classifier.valid),
            accounts.first.eq(classifier.first),
            accounts.classes.eq(kinds),
            accounts.freed.eq(registered(m, leaving, "freed")),
            accounts.xoff.eq(registers["xoff"][shift:]),
            accounts.xon.eq(registers["xon"][shift:]),
            # Admission is decided too late in the cycle to reach all of the queue's block RAMs.
            queue.i.valid.eq(registered(m, accounts.stored.any(), "is_admitted")),
            queue.i.payload.eq(registered(m, admitted, "admitted", reset=False)),
        ]
        beat = self.received.payload
        m.d.comb += [
            self.received.valid.eq(front.valid),
            front.ready.eq(self.received.ready),
            beat.tdata.eq(oldest.data),
            beat.tkeep.eq(lowest_lanes(oldest.bytes, settings.bus_bytes)),
            beat.tlast.eq(oldest.last),
            beat.tuser.eq(oldest.error),
        ]
        for name, level in zip(("held_data", "held_other"), accounts.levels, strict=True):
            m.d.comb += registers[name].eq(level.shift_left(shift))
        m.d.comb += [
            registers.count("received", classifier.valid & classifier.first),
            registers.count("dropped", accounts.dropped.any()),
            registers.count("lossless_dropped", accounts.dropped[0]),
            registers.count("truncated", classifier.truncated),
        ]
        return accounts.pause[0]

    def _ask_for_pauses(self, m: Module, is_full: Any) -> None:
        m.submodules.sender = sender = self._sender
        registers = self.registers
        m.d.comb += [
            sender.wanted.eq(Mux(is_full & registers["pfc_send"], registers["data_classes"], 0)),
            sender.quanta.eq(registers["pause_quanta"]),
            sender.refresh.eq(registers["refresh"]),
            sender.mac.eq(registers["mac"]),
            registers.count("pauses_sent", sender.sent),
        ]
