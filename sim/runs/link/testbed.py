"""The generated port between peers that send at line rate and obey pauses as late as they may."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from ....defs.errors import DeviceError
from ....defs.ethernet import MIN_FRAME_BYTES, wire_bytes
from ....defs.link import wire
from ....defs.link.settings import EgressSettings
from ....hdl.export.cores.egress import CORE
from ....hdl.link.egress import HOP_LAYOUT
from ....host.egress import EgressDriver
from ...models.link.frames import class_of, pfc_frame, read_pfc
from ...rtl.simulation import Simulation


@dataclass
class Crossing:
    """A frame on one of the core's ports. ``cycle`` is that of its first beat."""

    cycle: int
    data: bytes = b""
    error: bool = False
    hop: dict[str, int] = field(default_factory=dict)


class Peer:
    """Sends its ``frames`` in order. Times are those at the core's pins, so cables count twice."""

    def __init__(self, bed: "Testbed", port: str) -> None:
        self.frames: deque[bytes] = deque()
        self.sent: list[Crossing] = []
        self.pauses: list[Crossing] = []
        """The PFC frames that the core has sent to this peer."""
        self.paused_until = [0.0] * wire.CLASSES
        self.last_word: bytes | None = None
        """A frame to start in place of the next, at the last moment before a pause takes hold."""
        self._bed, self._port = bed, port
        self._orders: deque[tuple[float, dict[int, int]]] = deque()
        self._rest, self._free_at, self._beat_at = b"", 0.0, 0.0

    def hear(self, pause: Crossing, now: int) -> None:
        """The frame waits behind a largest one and another PFC frame, and the peer is slow."""
        settings = self._bed.settings
        ahead = wire_bytes(settings.mtu) + wire_bytes(MIN_FRAME_BYTES)
        on_wire = (ahead + wire_bytes(MIN_FRAME_BYTES)) * self._bed.byte_cycles
        self.pauses.append(pause)
        due = now + on_wire + settings.peer_delay * settings.clock
        self._orders.append((due, read_pfc(pause.data) or {}))

    def drive(self, now: int) -> None:
        bed, sim = self._bed, self._bed.sim
        while self._orders and self._orders[0][0] < now:
            for number, quanta in self._orders.popleft()[1].items():
                self.paused_until[number] = now + quanta / bed.settings.quanta_per_cycle
        if not self._rest and self.frames and now >= self._free_at:
            self._start(now)
        sim[f"{self._port}_tvalid"] = is_due = bool(self._rest) and now >= self._beat_at
        if is_due:
            size = bed.settings.cell_bytes
            beat, self._rest = self._rest[:size], self._rest[size:]
            self._beat_at += size * bed.byte_cycles
            sim[f"{self._port}_tdata"] = int.from_bytes(beat, "little")
            sim[f"{self._port}_tkeep"] = (1 << len(beat)) - 1
            sim[f"{self._port}_tlast"] = not self._rest

    def _start(self, now: int) -> None:
        number = class_of(self.frames[0], self._bed.settings)
        if number is not None and now < self.paused_until[number]:
            return
        self._rest = self.frames.popleft()
        self._beat_at = max(self._free_at, now - 1)
        self._free_at = self._beat_at + wire_bytes(len(self._rest)) * self._bed.byte_cycles
        next_start = max(math.ceil(self._free_at), now + -(-len(self._rest) // self._bed.lanes))
        if self.last_word and self._orders and self._orders[0][0] < next_start:
            self._rest, self.last_word = self.last_word, None
        self.sent.append(Crossing(now, self._rest))

    @property
    def is_done(self) -> bool:
        return not self.frames and not self._rest


class Testbed:
    """``output`` is ``"line"`` for a MAC at the line rate, ``"free"`` or ``"stalled"``.

    ``built`` gives the generated core, if ``settings`` should only go into its registers.
    """

    __test__ = False

    def __init__(self, settings: EgressSettings, built: EgressSettings | None = None) -> None:
        self.settings, self.lanes = settings, settings.cell_bytes
        self.byte_cycles = 8 * settings.clock / settings.rate
        self.sim = Simulation.of(CORE, built or settings, hostile_ram=True)
        self.driver = EgressDriver(self.sim)
        self.driver.configure(settings)
        self.peers = [Peer(self, f"s_axis_{n}") for n in range(settings.inputs)]
        self.downstream = Peer(self, "s_pause")
        self.output = "line"
        self.departures: list[Crossing] = []
        self._partial: dict[str, Crossing] = {}
        self._ready_at = 0.0

    @property
    def now(self) -> int:
        return self.sim["now"]

    def pause(self, quanta_by_class: dict[int, int]) -> None:
        self.downstream.frames.append(pfc_frame(self.settings.mac_address, quanta_by_class))

    def run(self, cycles: int) -> None:
        sim, pause_ports = self.sim, [f"m_pause_{n}" for n in range(len(self.peers))]
        for port in pause_ports:
            sim[f"{port}_tready"] = 1
        for now in range(self.now, self.now + cycles):
            for peer in (*self.peers, self.downstream):
                peer.drive(now)
            is_ready = self.output == "free" or (self.output == "line" and now >= self._ready_at)
            sim["m_axis_tready"] = is_ready
            sim.run()
            if is_ready and sim["m_axis_tvalid"]:
                self._depart(now)
            for peer, port in zip(self.peers, pause_ports, strict=True):
                if sim[f"{port}_tvalid"] and (pause := self._collect(port, now)):
                    peer.hear(pause, now)
        # Register accesses clock the core too, and must move no frames.
        for port in ("m_axis", *pause_ports):
            sim[f"{port}_tready"] = 0
        for port in ("s_pause", *(f"s_axis_{n}" for n in range(len(self.peers)))):
            sim[f"{port}_tvalid"] = 0

    def run_until(self, is_reached: Callable[[], object], limit_cycles: int = 1 << 20) -> None:
        for _ in range(0, limit_cycles, 64):
            self.run(64)
            if is_reached():
                return
        raise DeviceError(f"the egress core had not finished after {limit_cycles} cycles")

    def drain(self) -> None:
        """Until the peers have sent everything and the core holds nothing."""
        self.run_until(lambda: all(peer.is_done for peer in self.peers) and self.sim["idle"])

    def _depart(self, now: int) -> None:
        cost = self.sim["m_axis_tkeep"].bit_length()
        if frame := self._collect("m_axis", now):
            frame.error = bool(self.sim["m_axis_tuser"])
            self.departures.append(frame)
            cost += wire_bytes(len(frame.data)) - len(frame.data)
        # The MAC has a beat of slack, so that an idle cycle can be made up.
        self._ready_at = max(self._ready_at, now - 1) + cost * self.byte_cycles

    def _collect(self, port: str, now: int) -> Crossing | None:
        sim = self.sim
        if port not in self._partial:
            names = HOP_LAYOUT.members if port == "m_axis" else ()
            self._partial[port] = Crossing(now, hop={name: sim[f"hop_{name}"] for name in names})
        beat = sim[f"{port}_tdata"].to_bytes(self.lanes, "little")
        self._partial[port].data += beat[: sim[f"{port}_tkeep"].bit_length()]
        return self._partial.pop(port) if sim[f"{port}_tlast"] else None
