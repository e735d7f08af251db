"""Packets to be paced and the result of pacing them, as arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ....defs.ethernet import MIN_FRAME_BYTES, OVERHEAD_BYTES
from ...models.pacer.ideal import link_packets

_link = njit(cache=True)(link_packets)

Allocate = Callable[[int, Any], NDArray[Any]]
"""Like ``np.empty``. One that maps files keeps memory bounded however many packets there are."""


class Traffic:
    """Packets in order of arrival, which is in cycles. Flows are numbered from 0, with no gaps.

    Flow ``n`` opens in cycle ``n * stagger_cycles``; its packets wait until then.
    """

    def __init__(
        self,
        arrival: NDArray[np.int64],
        flow: NDArray[np.int32],
        length: NDArray[np.int32],
        allocate: Allocate = np.empty,
    ) -> None:
        self.arrival, self.flow, self.length, self.allocate = arrival, flow, length, allocate
        self.wire_bytes = np.maximum(length, MIN_FRAME_BYTES, out=allocate(len(self), np.int32))
        self.wire_bytes += OVERHEAD_BYTES
        self.stagger_cycles = 0
        self.following = allocate(len(self), np.int64)
        self.first_packet = np.full(flow.max(initial=-1) + 1, len(self), np.int64)
        _link(flow, self.following, self.first_packet)

    def __len__(self) -> int:
        return len(self.arrival)


class Change(NamedTuple):
    cycle: int
    flow: int
    rate: float


@dataclass(frozen=True)
class Rates:
    """In b/s of wire bytes; 0 is no limit. ``changes`` are in order of time."""

    by_flow: Sequence[float]
    line: float
    burst_bytes: int
    priority: Sequence[int] | int = 0
    weight: Sequence[int] | int = 1
    changes: Sequence[Change] = ()

    def priorities(self) -> NDArray[np.int64]:
        return np.zeros(len(self.by_flow), np.int64) + self.priority

    def weights(self) -> NDArray[np.int64]:
        return np.zeros(len(self.by_flow), np.int64) + self.weight


@dataclass(frozen=True)
class Departures:
    """The packets in the order in which they left, and when, in cycles."""

    order: NDArray[np.int64]
    cycle: NDArray[Any]
