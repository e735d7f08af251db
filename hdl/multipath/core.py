"""The load balancer: arbitration, hashes, the label and the output queue."""

from typing import Any, ClassVar

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring

from ...defs.multipath import formats
from ...defs.multipath.formats import TOKEN_BITS, Mode
from ...defs.multipath.registers import register_map
from ...defs.multipath.settings import MultipathSettings
from ...defs.swift.events import EventKind
from ..lib.axil import AxiLite, axil_signature
from ..lib.logic import named, registered
from ..lib.ports import Component, In, Out
from ..lib.ram import Sweep
from ..lib.registers import RegisterFile
from ..lib.streams import Fifo, fired
from ..lib.timeline import Timeline
from .flows import TOKEN_STAGE, follow_history, follow_token, put_kinds
from .layouts import choice_layout, feedback_layout, packet_layout
from .reps import follow_ring
from .table import LOOKUP_CYCLES, PathTable

_HASH_STAGE = len(formats.SCRAMBLE_SHIFTS)
_LOOKUP_STAGE = TOKEN_STAGE + 2
_LAST_STAGE = _LOOKUP_STAGE + LOOKUP_CYCLES
_QUEUE_DEPTH = 16
_MAC_BITS = 48


class Multipath(Component):
    """Gives each packet a path, and the flow label and UDP source port that stand for it.

    Interface: every transfer on ``s_packet`` gives one on ``m_packet``, in order. ``s_feedback``
    reports what became of a flow's packets. ``now`` counts cycles. After reset both inputs wait
    one cycle a flow.
    Latency: ``LATENCY`` cycles.
    Throughput: one packet or feedback event a cycle, for any flows; the two take turns.
    """

    LATENCY: ClassVar[int] = _LAST_STAGE + 2

    def __init__(self, settings: MultipathSettings, *, salted: bool = False) -> None:
        """A ``salted`` core mixes its input ``salt``, a MAC address, into the key, so that NICs
        with the same settings choose differently.
        """
        self.settings, self.salted = settings, salted
        if salted:
            self.salt = In(_MAC_BITS)
        self.s_packet = In(stream.Signature(packet_layout(settings)))
        self.s_feedback = In(stream.Signature(feedback_layout(settings)))
        self.m_packet = Out(stream.Signature(choice_layout(settings)))
        self.now = In(formats.TIME_BITS)
        self.s_axil: AxiLite = In(axil_signature())
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.registers = registers = RegisterFile(register_map(self.settings))
        wiring.connect(m, wiring.flipped(self.s_axil), registers.bus)
        table = PathTable(m, self.settings, registers, _LAST_STAGE)
        line = Timeline(m)
        count = self._accept(m, line, registers)
        line.put(0, version=table.version, mode=registers["mode"])

        key = registers["key"]
        if self.salted:
            # Mixed in as they are, neighbouring addresses would only swap their flows' hashes.
            low = _scramble(m, self.salt[:TOKEN_BITS], "salt")
            high = self.salt[TOKEN_BITS:].shift_left(2 * TOKEN_BITS - _MAC_BITS)
            key = registered(m, key ^ low ^ high, "salted_key", reset=False)
        hashed = _scramble(m, key ^ line.at(0, "flow"), "hash")
        draw = _scramble(m, ~key ^ count, "draw")
        line.put(_HASH_STAGE, hashed=hashed, draw=draw)
        candidate = table.look_up(draw, line.at(_HASH_STAGE, "version"), "candidates")
        line.put(_HASH_STAGE + LOOKUP_CYCLES, candidate=candidate)
        follow_history(m, line, self.settings, registers)
        follow_token(m, line, self.settings, registers)
        follow_ring(m, line, self.settings, registers)

        token, hashed, mode = (line.at(TOKEN_STAGE + 1, n) for n in ("token", "hashed", "mode"))
        used = named(m, Mux(token.any() & (mode != Mode.ECMP), token, hashed), "used")
        keeps_routes = (mode == Mode.FLOWLET) | (mode == Mode.REPS)
        echoed = len(line.at(0, "path")) + self.settings.echo_bits
        low = Mux(mode == Mode.FLOWLET, hashed, used)[:echoed]
        entropy = Cat(low, Mux(keeps_routes, hashed, used)[echoed : formats.LABEL_BITS])
        line.put(TOKEN_STAGE + 1, used=used, entropy=entropy)
        used, version = (line.at(_LOOKUP_STAGE, name) for name in ("used", "version"))
        self._emit(m, line, registers, table.look_up(used, version, "paths"))
        return m

    def _accept(self, m: Module, line: Timeline, registers: RegisterFile) -> Signal:
        """Fills stage 0, and returns the number of events before the one that is there."""
        packets, feedback = self.s_packet, self.s_feedback
        m.submodules.sweep = sweep = Sweep(self.settings.flows)
        # The pipeline cannot stall, so a packet enters only with a place in the queue.
        promised, favours_packets = Signal(range(_QUEUE_DEPTH + 1)), Signal()
        m.d.sync += promised.eq(promised + fired(packets) - fired(self.m_packet))
        has_room = ~promised[-1] & ~sweep.active
        m.d.comb += [
            packets.ready.eq(has_room & (favours_packets | ~feedback.valid)),
            feedback.ready.eq(~sweep.active & ~(favours_packets & packets.valid & has_room)),
        ]
        m.d.sync += favours_packets.eq(~fired(packets))

        def taken(value: Any, name: str) -> Any:
            return registered(m, value, f"taken_{name}", reset=False)

        is_packet = registered(m, fired(packets), "took_packet")
        is_feedback = registered(m, fired(feedback), "took_feedback")
        # Clearing the tables is an OPEN for every flow.
        clears = registered(m, sweep.active, "clears")
        kind = taken(Mux(sweep.active, EventKind.OPEN, feedback.payload.kind), "kind")
        put_kinds(line, is_packet, is_feedback | clears, kind)
        flow = Mux(fired(packets), packets.payload.flow, feedback.payload.flow)
        heard = ("path", "congested", "acked", "cwnd", "echo")
        values = {name: feedback.payload[name] for name in heard}
        values |= {"flow": Mux(sweep.active, sweep.address, flow), "user": packets.payload.user}
        values["now"] = self.now
        line.put(0, **{name: taken(value, name) for name, value in values.items()})

        count = Signal(TOKEN_BITS)
        with m.If(is_packet | is_feedback):
            m.d.sync += count.eq(count + 1)
        m.d.comb += [
            registers.count("packets", is_packet),
            registers.count("feedback", is_feedback),
        ]
        return count

    def _emit(self, m: Module, line: Timeline, registers: RegisterFile, path: Any) -> None:
        m.submodules.queue = queue = Fifo(choice_layout(self.settings), _QUEUE_DEPTH)
        wiring.connect(m, queue.o, wiring.flipped(self.m_packet))
        mask = registers["entropy_mask"]
        upper = line.at(_LAST_STAGE, "entropy") & mask | registers["label_base"] & ~mask
        drawn = named(m, Cat(path, upper[len(path) :]), "drawn")
        recycles, recycled = (line.at(_LAST_STAGE, name) for name in ("recycles", "recycled"))
        label = named(m, Mux(recycles, Cat(recycled, drawn[len(recycled) :]), drawn), "label")
        m.d.comb += [
            queue.i.valid.eq(line.at(_LAST_STAGE, "is_packet")),
            queue.i.payload.flow.eq(line.at(_LAST_STAGE, "flow")),
            queue.i.payload.user.eq(line.at(_LAST_STAGE, "user")),
            queue.i.payload.path.eq(label),
            queue.i.payload.label.eq(label),
            queue.i.payload.udp_port.eq(label[: formats.PORT_LABEL_BITS] | formats.DYNAMIC_PORTS),
        ]


def _scramble(m: Module, value: Any, name: str) -> Any:
    """One round of the hash a cycle."""
    for index, (left, right) in enumerate(formats.SCRAMBLE_SHIFTS):
        added = named(m, (value + value.shift_left(left))[:TOKEN_BITS], f"{name}_sum{index}")
        value = registered(m, added ^ added.shift_right(right), f"{name}{index}", reset=False)
    return value
