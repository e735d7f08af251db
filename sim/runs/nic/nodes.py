"""A host and a switch, each of generated cores. In each cycle a node takes one ``step``."""

from collections import deque
from typing import NamedTuple

from ....hdl.link.egress import HOP_LAYOUT
from ....host.egress import EgressDriver
from ....host.int import IntDriver
from ....host.nic import NicDriver
from ...models.link.frames import read_pfc
from ...rtl.simulation import Simulation
from .memory import Memory
from .wires import Beat, Cable, FramePort, Pins


class Completion(NamedTuple):
    cycle: int
    connection: int
    status: int


class Host:
    """A NIC with its memory, between the cables ``up`` to the switch and ``down`` from it."""

    def __init__(self, sim: Simulation, memory: Memory, up: Cable, down: Cable) -> None:
        self.sim, self.memory, self.up, self.down = sim, memory, up, down
        self.driver = NicDriver(sim)
        self.completions: list[Completion] = []
        self._in, self._out = FramePort(sim, "s_axis"), FramePort(sim, "m_axis")
        self._pins, fields = Pins(sim), ("valid", "connection", "status")
        self._reports = [self._pins.at(f"{port}_", *fields) for port in ("m_sent", "m_received")]
        sim["m_sent_ready"] = sim["m_received_ready"] = 1

    def post(self, port: str, connection: int, address: int, length: int) -> None:
        """On ``s_send`` or ``s_receive``. It clocks this NIC alone, as a register access does."""
        sim = self.sim
        work = {"connection": connection, "address": address, "length": length, "valid": 1}
        for name, value in work.items():
            sim[f"{port}_{name}"] = value
        sim.run()
        while not sim[f"{port}_ready"]:
            sim.run()
        sim[f"{port}_valid"] = 0

    def step(self, now: int) -> None:
        words = self._pins.words
        self._in.offer(self.down.take(now))
        self._out.accept(self.up.is_free(now))
        self.memory.drive(now)
        self.sim.step(self.sim.handle)
        self.memory.serve(now)
        if self._out.fired:
            self.up.put(now, self._out.beat)
        for valid, connection, status in self._reports:
            if words[valid]:
                self.completions.append(Completion(now, words[connection], words[status]))


class Switch:
    """``egress`` and an INT transit towards ``receiver``. Its answers return by cables alone.

    ``senders`` go by MAC address. The transit reads 0 for the ``hop`` outputs in ``untold``.
    """

    def __init__(
        self,
        egress: Simulation,
        transit: Simulation,
        senders: dict[bytes, Host],
        receiver: Host,
        untold: tuple[str, ...] = (),
    ) -> None:
        self.egress, self.transit = EgressDriver(egress), IntDriver(transit, "transit")
        self._sims, self._senders, self._receiver = (egress, transit), senders, receiver
        self._inputs = [
            (host, FramePort(egress, f"s_axis_{n}"), FramePort(egress, f"m_pause_{n}"), bytearray())
            for n, host in enumerate(senders.values())
        ]
        self._heard, self._answer = FramePort(egress, "s_pause"), b""
        self._sent, self._entering = FramePort(egress, "m_axis"), FramePort(transit, "s_axis")
        self._leaving = FramePort(transit, "m_axis")
        self._pins = Pins(egress), Pins(transit)
        told = [name for name in HOP_LAYOUT.members if name not in untold]
        self._hop = [pins.at("hop_", *told) for pins in self._pins]
        # A skid buffer, as neither core sees the other's handshake until the next cycle.
        self._between: deque[tuple[Beat, list[int]]] = deque()

    def step(self, now: int) -> None:
        between, receiver = self._between, self._receiver
        for host, port, pauses, _ in self._inputs:
            port.offer(host.up.take(now))
            pauses.accept(True)
        self._heard.offer(answer := receiver.up.take(now))
        self._sent.accept(len(between) < 2)
        self._entering.offer(between[0][0] if between else None)
        if between:
            for word, value in zip(self._hop[1], between[0][1], strict=True):
                self._pins[1].words[word] = value
        self._leaving.accept(receiver.down.is_free(now))

        for sim in self._sims:
            sim.step(sim.handle)

        if self._entering.fired:
            between.popleft()
        if self._sent.fired:
            between.append((self._sent.beat, [self._pins[0].words[word] for word in self._hop[0]]))
        if self._leaving.fired:
            receiver.down.put(now, self._leaving.beat)
        for host, _, pauses, frame in self._inputs:
            if pauses.fired:
                frame += pauses.beat.data
                if pauses.beat.last:
                    host.down.put_frame(now, bytes(frame))
                    frame.clear()
        if answer:
            self._return(now, answer)

    def _return(self, now: int, beat: Beat) -> None:
        self._answer += beat.data
        if beat.last:
            frame, self._answer = self._answer, b""
            if read_pfc(frame) is None:
                self._senders[frame[:6]].down.put_frame(now, frame)
