"""The generated port between peers that send at line rate and obey pauses as late as they may."""

import math
from collections import deque

from ....defs.egress import wire
from ....defs.egress.settings import EgressSettings
from ....defs.ethernet import MIN_FRAME_BYTES, wire_bytes
from ....hdl.egress.egress import HOP_LAYOUT
from ....hdl.export.cores.egress import CORE
from ....host.egress import EgressDriver
from ...models.egress.frames import class_of, pfc_frame, read_pfc
from ...rtl.cable import Cable, Crossing
from ...rtl.loop import Bench
from ...rtl.ports import Beat, FramePort, attach
from ...rtl.simulation import Simulation


class Peer:
    """Sends its ``frames`` in order. Times are those at the core's pins, so cables count twice."""

    def __init__(self, bed: "Testbed", port: str, pause_port: str = "") -> None:
        self.frames: deque[bytes] = deque()
        self.sent: list[Crossing] = []
        heard = FramePort(bed.sim, pause_port) if pause_port else None
        self.cable = Cable(heard, None, on_frame=self._hear)
        self.pauses = self.cable.log
        """The PFC frames that the core has sent to this peer."""
        self.obeys = True
        self.paused_until = [0.0] * wire.CLASSES
        self.last_word: bytes | None = None
        """A frame to start in place of the next, at the last moment before a pause takes hold."""
        self._bed, self._port = bed, FramePort(bed.sim, port)
        self._orders: deque[tuple[float, dict[int, int]]] = deque()
        self._rest, self._free_at, self._beat_at = b"", 0.0, 0.0

    def _hear(self, now: int, frame: bytes) -> None:
        """The frame waits behind a largest one and another PFC frame, and the peer is slow."""
        settings = self._bed.settings
        ahead = wire_bytes(settings.mtu) + wire_bytes(MIN_FRAME_BYTES)
        on_wire = (ahead + wire_bytes(MIN_FRAME_BYTES)) * self._bed.byte_cycles
        due = now + on_wire + settings.peer_delay * settings.clock
        if self.obeys:
            self._orders.append((due, read_pfc(frame) or {}))

    def drive(self, now: int) -> None:
        bed, beat = self._bed, None
        while self._orders and self._orders[0][0] < now:
            for number, quanta in self._orders.popleft()[1].items():
                self.paused_until[number] = now + quanta / bed.settings.quanta_per_cycle
        if not self._rest and self.frames and now >= self._free_at:
            self._start(now)
        if self._rest and now >= self._beat_at:
            beat = Beat(self._rest[: bed.lanes], len(self._rest) <= bed.lanes)
            self._rest = self._rest[bed.lanes :]
            self._beat_at += bed.lanes * bed.byte_cycles
        self._port.offer(beat)
        self.cable.drive(now)

    def serve(self, now: int) -> None:
        self.cable.serve(now)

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


class Testbed(Bench):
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
        self.peers = [Peer(self, f"s_axis_{n}", f"m_pause_{n}") for n in range(settings.inputs)]
        self.downstream = Peer(self, "s_pause")
        attach(self.sim, "m_axis", [f"hop_{name}" for name in HOP_LAYOUT.members])
        self.output, self._port = "line", FramePort(self.sim, "m_axis")
        self._mac = Cable(self._port, None, 1 / self.byte_cycles)
        self.departures = self._mac.log
        super().__init__([self.sim], [*self.peers, self.downstream, self])

    def pause(self, quanta_by_class: dict[int, int]) -> None:
        self.downstream.frames.append(pfc_frame(self.settings.mac_address, quanta_by_class))

    def run(self, cycles: int) -> None:
        self.now = self.sim["now"]  # the core's own time, which register accesses advance
        super().run(cycles)

    def drive(self, now: int) -> None:
        self._mac.drive(now)
        if self.output != "line":
            self._port.accept(self.output == "free")

    def serve(self, now: int) -> None:
        self._mac.serve(now)

    def drain(self) -> None:
        """Until the peers have sent everything and the core holds nothing."""
        self.run_until(lambda: all(peer.is_done for peer in self.peers) and self.sim["idle"])
