"""Messages both ways through every fault at once, across the wrap of PSNs and of time."""

import dataclasses
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ....defs.transport.endpoint import swift_for
from ....defs.transport.settings import MIN_MTU, TransportSettings
from ....hdl.export.verilog import Design
from .pair import Opening, Pair
from .world import Conditions, Traffic

EPISODE_PACKETS = 50_000


@dataclass(frozen=True)
class Episode:
    settings: TransportSettings
    traffic: Traffic
    conditions: Conditions
    opening: Opening
    seed: int

    def pair(self, design: Design, trace_rows: int = 0) -> Pair:
        # Short timeouts, so that few cycles pass with nothing to check.
        swift = dataclasses.replace(
            swift_for(self.settings),
            min_rto=20e-6,
            min_cwnd=0.25,
            cut_on_sack_loss=self.seed % 3 == 0,
        )
        given = (design, self.settings, self.traffic, self.conditions)
        return Pair(
            *given, opening=self.opening, swift=swift, seed=self.seed, trace_rows=trace_rows
        )


def random_episode(settings: TransportSettings, packets: int, seed: int) -> Episode:
    """About ``packets`` packets. Only registers differ from ``settings``."""
    rng = np.random.default_rng(seed)

    def pick(*choices: float) -> float:
        return choices[rng.integers(len(choices))]

    connections = min(int(pick(8, 16, 64, 256)), settings.connections)
    most_packets = int(pick(1, 3, 12, 40))
    each = max(packets // (2 * connections), 1)
    traffic = Traffic(
        connections=connections,
        messages=-(-2 * each // (most_packets + 1)),
        most_bytes=most_packets * MIN_MTU,
        both_ways=True,
    )
    delay = int(pick(50, 200, 600))
    conditions = Conditions(
        bytes_per_cycle=0,
        delay=delay,
        drop=pick(0.001, 0.01, 0.05),
        duplicate=pick(0.001, 0.02),
        corrupt=pick(0.001, 0.02),
        reorder=pick(0.01, 0.3),
        reorder_most=int(delay * pick(0.5, 4)),
        memory_latency=int(pick(1, 50, 250)),
        stall=pick(0, 0, 0.1, 0.3),
        buffer_chance=pick(1, 0.1, 0.01),
        read_error=pick(0, 0.0005),
    )
    opening = Opening(
        mtu=MIN_MTU,
        cwnd=pick(1, 16, 200),
        first_psn=2**32 - 1 - int(rng.integers(each // 2 + 1)),
        first_tick=2**32 - 1 - 12 * connections - int(rng.integers(packets // 16 + 1)),
        ipv6=lambda connection: (connection + seed) % 2 == 1,
    )
    waits = {"probe": pick(0, 10e-6, 10e-6), "initial_rto": 40e-6, "not_ready_wait": 4e-6}
    tuned = dataclasses.replace(
        settings, ack_every=int(pick(1, 1, 4)), ack_delay=2e-6, backoff=2, **waits
    )
    return Episode(tuned, traffic, conditions, opening, seed)


def soak(design: Design, settings: TransportSettings, packets: int, seed: int) -> Counter[str]:
    """Sums the cores' counters, and the ``wraps`` of time. Any fault raises ``DeviceError``."""
    totals = Counter[str]()
    while (left := packets - totals["packets_placed"]) > 0:
        size = min(max(left, 1000), EPISODE_PACKETS)
        pair = random_episode(settings, size, seed * 100_000 + totals["episodes"]).pair(design)
        pair.finish()
        totals.update(pair.counters(), episodes=1, cycles=pair.cycle)
        totals["wraps"] += pair.drivers[0].read("time") < pair.first_ticks[0]
    return totals


def audited_episode(design: Design, settings: TransportSettings, packets: int, seed: int) -> Pair:
    """A finished run whose trace ``audit`` can follow.

    The link sets the pace and nothing stalls, so that the cores act on each frame as it arrives.
    """
    episode = random_episode(dataclasses.replace(settings, connections=16), packets, seed)
    conditions = dataclasses.replace(
        episode.conditions, stall=0, bytes_per_cycle=settings.bus_bytes / 8
    )
    tuned = dataclasses.replace(episode.settings, connections=settings.connections, ack_every=1)
    episode = dataclasses.replace(episode, settings=tuned, conditions=conditions)
    pair = episode.pair(design, trace_rows=24 * packets)
    pair.finish()
    return pair
