"""The frame buffer's stages, wired around the descriptor pacer."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.utils import exact_log2

from ....defs.pacer.settings import TIME_BITS
from ....defs.pacer_axis.registers import buffer_registers, scheduler_registers
from ....defs.pacer_axis.settings import PacerAxisSettings
from ....defs.registers import WORD_BYTES, Register
from ...lib.axil import AxiLite, axil_signature
from ...lib.decoder import split_bus
from ...lib.logic import any_of, registered
from ...lib.pacing import command_layout
from ...lib.ports import Component, In, Out
from ...lib.registers import RegisterFile
from ...lib.streams import fired
from ..core import Pacer
from .admission import Admission
from .cells import FreeCells
from .layouts import Layouts
from .reader import Reader
from .writer import Writer

_SETTLING_CYCLES = 8


class PacerAxis(Component):
    """Stores each frame, and sends it on when its flow's rate and the line allow.

    Interface: frames go from ``s_axis`` to ``m_axis`` in their flow's order, with every beat's
    sideband and no gap inside a frame. The flow is the low bits of the first beat's ``tid``.
    ``dropped`` shows, for one cycle, the first ``tid`` and ``tuser`` of a frame that was dropped.
    With ``pacer.timed``, a frame does not leave until ``now`` has reached the ``departure_time``
    that came with its first beat. ``s_command`` changes a flow's rate, gap, earliest time, pause,
    priority or weight. ``now`` must count cycles; while ``idle`` is high it may jump forward to any
    time up to ``next_event``.

    Latency: ``LATENCY`` cycles from the last beat in to the first beat out, for a frame that may
    leave at once. After reset frames wait one cycle for each flow, while the tables are cleared.

    Throughput: one beat in and one out in every cycle. A long run of frames of a single beat is
    bounded by the descriptor pacer instead, to about nine in ten cycles.
    """

    LATENCY: ClassVar[int] = Writer.LATENCY + Admission.LATENCY + Pacer.LATENCY + Reader.LATENCY

    def __init__(self, settings: PacerAxisSettings) -> None:
        self.settings = settings
        self.layouts = Layouts(settings)
        frames = stream.Signature(self.layouts.beat)
        self.s_axis = In(frames)
        if settings.timed:
            self.departure_time = In(TIME_BITS)
        self.m_axis = Out(frames)
        self.dropped = Out(self.layouts.notice)
        self.used_bytes = Out(range(settings.buffer_bytes + 1))
        """How much of the buffer is taken."""
        self.s_command = In(stream.Signature(command_layout(settings.flows)))
        self.s_axil: AxiLite = In(axil_signature())
        self.now = In(TIME_BITS)
        self.idle = Out(1)
        self.next_event = Out(TIME_BITS)
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        settings, layouts, stages = self.settings, self.layouts, m.submodules
        stages.registers = registers = RegisterFile(buffer_registers(settings))
        stages.pacer = pacer = Pacer(settings.scheduler)
        stages.cells = cells = FreeCells(layouts)
        stages.writer = writer = Writer(layouts)
        stages.admission = admission = Admission(layouts, pacer.layouts.offer)
        stages.reader = reader = Reader(layouts, pacer.layouts.descriptor)

        decode = partial(_decode, scheduler_registers(settings))
        split_bus(m, self.s_axil, [registers.bus, pacer.s_axil], decode)
        wiring.connect(m, wiring.flipped(self.s_command), pacer.s_command)
        wiring.connect(m, wiring.flipped(self.s_axis), writer.i)
        wiring.connect(m, cells.o, writer.free)
        wiring.connect(m, admission.admitted, pacer.s_descriptor)
        wiring.connect(m, pacer.m_departure, reader.i)
        wiring.connect(m, reader.o, wiring.flipped(self.m_axis))
        if settings.timed:
            m.d.comb += writer.time.eq(self.departure_time - Reader.LATENCY)
        departure: Any = pacer.m_departure.payload
        m.d.comb += [
            writer.has_room.eq(admission.has_room),
            writer.is_crowded.eq(cells.spare < 0),
            admission.arrival.eq(writer.arrival),
            admission.departure.valid.eq(fired(pacer.m_departure)),
            admission.departure.tid.eq(departure.flow),
            admission.departure.chain.eq(departure.tag),
            reader.beat_write.eq(writer.beat_write),
            reader.link_write.eq(writer.link_write),
            cells.link_write.eq(writer.link_write),
            cells.freed.eq(reader.freed),
            cells.discarded.eq(admission.discarded),
            pacer.now.eq(self.now),
            pacer.m_refused.ready.eq(1),
            self.dropped.eq(admission.notice),
            self.used_bytes.eq(cells.used * settings.cell_bytes),
            self.next_event.eq(pacer.next_event),
            registers["used_bytes"].eq(self.used_bytes),
            *(registers.count(n, admission.events[n]) for n, _ in admission.events.shape()),
        ]
        self._set_caps(m, registers, admission, cells.spare)

        recent = Signal(_SETTLING_CYCLES)
        is_busy = any_of([self.s_axis.valid, admission.is_busy, reader.is_busy, reader.i.valid])
        m.d.sync += recent.eq(Cat(is_busy, recent))
        m.d.comb += self.idle.eq(pacer.idle & ~self.s_axis.valid & ~recent.any())
        return m

    def _set_caps(
        self, m: Module, registers: RegisterFile, admission: Admission, spare: Signal
    ) -> None:
        """When dropping, no flow may hold more than is still spare, so a few cannot fill it all."""
        asked = registers["flow_bytes"][exact_log2(self.settings.cell_bytes) :]
        bits = len(admission.cell_cap)
        fixed = registered(m, Mux(asked[bits:].any(), (1 << bits) - 1, asked[:bits]), "fixed_cap")
        share = registered(m, Mux(spare < 0, 0, spare[:bits]), "share")
        drops = registers["control", "drop"]
        m.d.sync += admission.cell_cap.eq(Mux(drops & (share < fixed), share, fixed))
        m.d.comb += [admission.drops.eq(drops), admission.frame_cap.eq(registers["flow_cap"])]


def _decode(scheduler: Sequence[Register], address: Value) -> list[Value]:
    """The descriptor pacer's registers share a page with the buffer's."""
    words = (
        offset // WORD_BYTES for r in scheduler for offset in range(r.offset, r.end, WORD_BYTES)
    )
    is_schedulers = address[2:].matches(*words)
    return [~is_schedulers, is_schedulers]
