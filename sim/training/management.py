"""The NICs and packet switches as the controller reaches them: late, over a management network."""

import heapq
import itertools
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ...defs.fabric.limits import PS_PER_SECOND, picoseconds
from ...defs.multipath.registers import register_map
from ...defs.multipath.settings import MultipathSettings
from ...defs.ocs.formats import TICK_SECONDS
from ...host.controller.devices import Fibre, Reading, SpineLoad, Uplink
from ..fabric.engine.state import RATE_FRACTION
from ..fabric.simulation import Simulation
from .layout import Layout

NO_LIGHT = Reading(lit=False, up=False, ber=0.5)


class Report(NamedTuple):
    readings: Mapping[Fibre, Reading]
    loads: Sequence[SpineLoad]


class Management:
    """The controller's ``PacketSwitches``. Commands and readings each take ``control_delay``."""

    def __init__(self, sim: Simulation, layout: Layout) -> None:
        self.sim, self.layout = sim, layout
        self.now_ps = 0
        self.tables_due_ps = 0
        """When the last path table sent so far takes effect."""
        self._delay_ps = picoseconds(layout.hybrid.control_delay)
        self._commands: list[tuple[int, int, Callable[[], None]]] = []
        self._order = itertools.count()
        ticks = round(layout.hybrid.control_delay / TICK_SECONDS)
        self._reports: deque[Report] = deque(maxlen=ticks + 1)
        self._spine_ports = layout.spine_ports.reshape(layout.hybrid.spines, -1)
        self._sent_bytes = 0

    def transceiver(self, fibre: Fibre) -> Reading:
        return self._reports[0].readings.get(fibre, NO_LIGHT)

    def spine_loads(self) -> Sequence[SpineLoad]:
        return self._reports[0].loads

    def set_route(self, leaf: int, to_leaf: int, uplinks: Sequence[Uplink]) -> None:
        layout = self.layout
        ports = [
            layout.fibre_ports[way] if isinstance(way, Fibre) else layout.spine_ports[way, leaf, 0]
            for way in uplinks
        ]
        self.send(partial(self.sim.set_route, *map(layout.leaf_node, (leaf, to_leaf)), ports))

    def send(self, command: Callable[[], None], extra_ps: int = 0) -> int:
        due_ps = self.now_ps + self._delay_ps + extra_ps
        heapq.heappush(self._commands, (due_ps, next(self._order), command))
        return due_ps

    def deliver_all(self) -> None:
        """Before the job starts there is no hurry."""
        while self._commands:
            heapq.heappop(self._commands)[2]()
        self.tables_due_ps = 0

    def advance(self, until_ps: int) -> bool:
        """Run the fabric, with each command at its own time. Returns whether flows are left."""
        while self._commands and self._commands[0][0] < until_ps:
            due_ps, _, command = heapq.heappop(self._commands)
            self.sim.advance(due_ps)
            command()
        self.now_ps = until_ps
        return self.sim.advance(until_ps)

    def report(self, readings: Mapping[Fibre, Reading]) -> None:
        """Once a tick."""
        ports, chosen = self.sim.world.ports, self._spine_ports
        s_per_byte = ports["ps_per_byte"][chosen] / (PS_PER_SECOND << RATE_FRACTION)
        sent_bytes = ports["sent_bytes"][chosen]
        queue_s = (ports["queued_bytes"][chosen] * s_per_byte).max(axis=1)
        busy = ((sent_bytes - self._sent_bytes) * s_per_byte).max(axis=1) / TICK_SECONDS
        self._sent_bytes = sent_bytes
        self._reports.append(
            Report(readings, list(map(SpineLoad, queue_s.tolist(), busy.tolist())))
        )


class NicBus:
    """The registers of one host's ``multipath`` core, as far as its path table goes."""

    def __init__(self, management: Management, host: int, settings: MultipathSettings) -> None:
        registers = register_map(settings)
        self._management, self._host = management, host
        self._constants = {register.offset: register.reset for register in registers}
        self._entry, self._commit = registers["table_write"], registers["table_commit"]
        self._spare, self._writes = [0] * settings.slots, 0

    def read32(self, address: int) -> int:
        return self._constants.get(address, 0)

    def write32(self, address: int, value: int) -> None:
        self._writes += 1
        if address == self._entry.offset:
            fields = self._entry.unpack(value)
            self._spare[fields["slot"]] = fields["path"]
        elif address == self._commit.offset:
            management = self._management
            load = partial(management.sim.load_path_table, self._host, list(self._spare))
            writing_ps = picoseconds(self._writes * management.layout.hybrid.write_time)
            management.tables_due_ps, self._writes = management.send(load, writing_ps), 0
