"""Stalls, outages and closings that befall a running pair, and the drivers' way out of them."""

import dataclasses

import numpy as np

from ....defs.transport.work import Status
from ....host.bus import Bus
from ....host.transport import TransportDriver
from .pair import Pair
from .world import Conditions

_BUSY_CYCLES = 32
_MARGIN_CYCLES, _STEPPED_CYCLES, _JUMP_CYCLES = 15_000, 100, 4000
_FAILURES = (Status.RETRY_LIMIT, Status.REMOTE_ERROR)


class _LiveBus:
    """Lets the pair run while a driver waits, as a command may be queued behind writes."""

    def __init__(self, pair: Pair, driver: TransportDriver) -> None:
        self._pair, self._busy = pair, driver.registers["busy"].offset
        self._bus: Bus = driver.bus

    def read32(self, address: int) -> int:
        value = self._bus.read32(address)
        if address == self._busy and value:
            self._pair.run(_BUSY_CYCLES)
        return value

    def write32(self, address: int, value: int) -> None:
        self._bus.write32(address, value)


class Incidents:
    """Each method returns with the pair under ``conditions`` again.

    With ``jumps``, the cores' time leaps through the middle of a stall or an outage. Their timers
    are then late by up to a leap, and ``pair.cycle`` counts only the cycles that were stepped.
    """

    def __init__(self, pair: Pair, conditions: Conditions, *, jumps: bool = False) -> None:
        self.pair, self.conditions, self.jumps = pair, conditions, jumps
        self._incarnation = 1
        self._closed: set[int] = set()
        pair.drivers = [TransportDriver(_LiveBus(pair, driver)) for driver in pair.drivers]

    def stall_memory(self, side: int, cycles: int) -> None:
        self._run_under(cycles, held_memory=side)

    def cut_link(self, cycles: int) -> None:
        self._run_under(cycles, drop=1.0)

    def close(self, side: int, connection: int) -> None:
        """The other end is not told."""
        self._closed.add(connection)
        self.pair.drivers[side].close(connection)

    def reopen_ended(self) -> None:
        """Raises ``DeviceError`` if work is not given back, or a peer never hears of a failure."""
        pair, sends, buffers = self.pair, self.pair.world.sends, self.pair.world.buffers
        is_ended = sends["ended_by"].any(axis=0) | buffers["ended_by"].any(axis=0)
        is_ended[list(self._closed)] = True
        if not len(ended := np.flatnonzero(is_ended)):
            return
        is_told = np.isin(sends["ended_by"], _FAILURES)[::-1].copy()
        is_told[:, list(self._closed)] = False
        for queues in (sends, buffers):
            queues["ended_by"][:, ended] = Status.CLOSED
        pair.run_until(lambda: bool((buffers["done"] == buffers["posted"])[is_told].all()))

        for connection in map(int, ended):
            for driver in pair.drivers:
                driver.close(connection)
        pair.run_until(
            lambda: all((q["done"] == q["posted"])[:, ended].all() for q in (sends, buffers))
        )
        self._incarnation += 1
        for connection in map(int, ended):
            for side in range(2):
                pair.open(side, connection, self._incarnation)
        # Both ends go on with the first message that neither has posted.
        first = np.maximum(sends["posted"], buffers["posted"][::-1])[:, ended]
        for queues, numbers in ((sends, first), (buffers, first[::-1])):
            queues["posted"][:, ended] = queues["done"][:, ended] = numbers
            queues["refused"][:, ended] = queues["ended_by"][:, ended] = 0
        self._closed.clear()

    def _run_under(self, cycles: int, **changes: float) -> None:
        self.pair.set_conditions(dataclasses.replace(self.conditions, **changes))
        if self.jumps:
            leap = _STEPPED_CYCLES + _JUMP_CYCLES
            leaps = max(cycles - 2 * _MARGIN_CYCLES, 0) // leap
            self.pair.run(first := min(cycles, _MARGIN_CYCLES))
            for _ in range(leaps):
                for sim in self.pair.sims:
                    sim["now"] += _JUMP_CYCLES
                self.pair.run(_STEPPED_CYCLES)
            cycles -= first + leaps * leap
        self.pair.run(cycles)
        self.pair.set_conditions(self.conditions)
