"""What one network port is in every shell: three cores, wired together."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring

from ....defs.export.settings import ExportSettings
from ....defs.int.settings import IntSettings
from ....defs.int.wire import FIELD_BITS
from ....defs.pacer_axis.settings import PacerAxisSettings
from ...lib.axil import axil_signature
from ...lib.merge import Merge
from ...lib.ports import Component, In, Out
from ...lib.streams import axis_layout
from ..cores import int_sink, int_source, pacer_axis
from .exported import Exported

PAGES = ("pacer", "source", "sink")
"""The cores of a port, in the order of their register pages."""
_STAMP_BITS = FIELD_BITS["latency"]
_FRACTION_BITS = 16


class Sideband(NamedTuple):
    user_bits: int
    id_bits: int = 0
    dest_bits: int = 0


@dataclass(frozen=True)
class Wired:
    """The parts of a port that a shell's glue connects to."""

    pacer: Any
    source: Any
    sink: Any
    merge: Any


class Port(Component):
    """A subclass names its shell's sidebands, calls ``wire_cores`` and connects the streams."""

    TRANSMIT: ClassVar[Sideband]
    RECEIVE: ClassVar[Sideband]

    def __init__(self, cores: Mapping[str, Exported[Any]]) -> None:
        self.cores = cores
        self.settings: PacerAxisSettings = cores["pacer"].settings
        tx, rx = (
            stream.Signature(axis_layout(self.settings.width, **side._asdict()))
            for side in (self.TRANSMIT, self.RECEIVE)
        )
        self.s_axis_tx = In(tx)
        """Frames from the host, which leave for the MAC on ``m_axis_tx``."""
        self.m_axis_tx = Out(tx)
        self.s_axis_rx = In(rx)
        """Frames from the MAC, which leave for the host on ``m_axis_rx``."""
        self.m_axis_rx = Out(rx)
        vars(self).update({f"s_axil_{page}": In(axil_signature()) for page in PAGES})
        self.number = In(8)
        """The port's own, for INT's records."""
        self.add_ports()
        super().__init__()

    def add_ports(self) -> None:
        """A shell's own."""

    @classmethod
    def cores_for(
        cls, pacer: PacerAxisSettings, telemetry: IntSettings, options: ExportSettings
    ) -> dict[str, Exported[Any]]:
        """The user's settings with the shell's sidebands. Frames cross the pacer with a stamp."""
        stamped = cls.TRANSMIT._replace(user_bits=cls.TRANSMIT.user_bits + _STAMP_BITS)
        source = replace(telemetry, width=pacer.width, **cls.TRANSMIT._asdict())
        return {
            "pacer": Exported(pacer_axis.CORE, replace(pacer, **stamped._asdict()), options),
            "source": Exported(int_source.CORE, source, options),
            "sink": Exported(int_sink.CORE, replace(source, **cls.RECEIVE._asdict()), options),
        }

    def wire_cores(self, m: Module, transmit: stream.Interface, time: Any = None) -> Wired:
        """All but the outputs. ``time`` stamps telemetry; without it, nanoseconds since reset do.

        Pacing and latency always count cycles, as a shell's time may step.
        """
        pacer, source, sink = (self.cores[page].instantiate(m, page) for page in PAGES)
        for page, core in zip(PAGES, (pacer, source, sink), strict=True):
            wiring.connect(m, wiring.flipped(getattr(self, f"s_axil_{page}")), core.s_axil)
        clock = Signal(_FRACTION_BITS + FIELD_BITS["egress_time"])
        period = round(1e9 / self.settings.clock * (1 << _FRACTION_BITS))
        m.d.sync += [pacer.now.eq(pacer.now + 1), clock.eq(clock + period)]
        clock_ns = clock[_FRACTION_BITS:]
        time = clock_ns if time is None else time

        entering: Any = transmit.payload
        forward(m, transmit, pacer.s_axis, tuser=Cat(entering.tuser, clock_ns[:_STAMP_BITS]))
        forward(m, pacer.m_axis, source.s_axis)
        depth_bits = FIELD_BITS["queue_depth"]
        depth = Mux(pacer.used_bytes >> depth_bits, (1 << depth_bits) - 2, pacer.used_bytes)
        known = {
            "egress_port": self.number,
            "egress_interface": self.number,
            "egress_time": time,
            "latency": clock_ns[:_STAMP_BITS] - pacer.m_axis.payload.tuser[-_STAMP_BITS:],
            "queue_id": 0,
            "queue_depth": depth,
            "buffer_id": 0,
            "buffer_depth": depth,
        }
        _describe_hop(m, source.hop, known)

        forward(m, self.s_axis_rx, sink.s_axis)
        _describe_hop(m, sink.hop, {"ingress_port": self.number, "ingress_time": time})
        m.d.comb += sink.m_axis_records.ready.eq(1)
        m.submodules.merge = merge = Merge(self.m_axis_rx.payload.shape())
        wiring.connect(m, merge.o, wiring.flipped(self.m_axis_rx))
        return Wired(pacer, source, sink, merge)


def forward(m: Module, given: Any, taken: Any, **changed: Any) -> None:
    """Connects two streams field by field. One that is too wide is cut; a missing one is 0."""
    m.d.comb += [taken.valid.eq(given.valid), given.ready.eq(taken.ready)]
    fields = {name: given.payload[name] for name, _ in given.payload.shape()} | changed
    m.d.comb += [taken.payload[name].eq(fields.get(name, 0)) for name, _ in taken.payload.shape()]


def _describe_hop(m: Module, hop: Any, known: Mapping[str, Any]) -> None:
    """INT reads all ones as unavailable."""
    m.d.comb += [hop[name].eq(known.get(name, -1)) for name, _ in hop.shape()]
