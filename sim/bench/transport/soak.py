"""Messages both ways through every fault at once, across the wrap of PSNs and of time."""

import dataclasses
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ....defs.transport.endpoint import swift_for
from ....defs.transport.settings import MIN_MTU, TransportSettings
from ....hdl.export.verilog import Design
from ...rigs.transport.incidents import Incidents
from ...rigs.transport.pair import Opening, Pair
from ...rigs.transport.world import Conditions, Traffic

EPISODE_PACKETS = 50_000
_INCIDENT_PACKETS = 1500
"""Between two incidents, on average."""
_RTO_CYCLES = 5000
_RETRY_LIMIT = 3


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
            min_rto=_RTO_CYCLES / self.settings.clock,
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
        flip=pick(0.001, 0.02),
        stray=pick(0.001, 0.02),
        reorder=pick(0.01, 0.3),
        reorder_most=int(delay * pick(0.5, 4)),
        memory_latency=int(pick(1, 50, 250)),
        stall=pick(0, 0, 0.1, 0.3),
        buffer_chance=pick(1, 0.1, 0.01),
        read_error=pick(0, 0.0005),
        write_error=pick(0.001, 0.02),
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


def _made_fatal(episode: Episode) -> Episode:
    """Connections also fail: they soon give up, and some buffers are too small."""
    silence_s = 300e-6 * (episode.seed % 3 == 1)
    settings = dataclasses.replace(
        episode.settings, retry_limit=_RETRY_LIMIT, receive_timeout=silence_s
    )
    conditions = dataclasses.replace(episode.conditions, short_buffer=0.002)
    return dataclasses.replace(episode, settings=settings, conditions=conditions)


def _endure(pair: Pair, episode: Episode, is_fatal: bool) -> None:
    rng, incidents = np.random.default_rng(episode.seed), Incidents(pair, episode.conditions)

    def below(limit: int) -> int:
        return int(rng.integers(limit))

    def has_ended() -> bool:
        return any(queues["ended_by"].any() for queues in (pair.world.sends, pair.world.buffers))

    while not pair.is_finished or (is_fatal and has_ended()):
        due = pair.total("frames_sent") + below(4 * _INCIDENT_PACKETS)
        pair.run_until(
            lambda due=due: pair.total("frames_sent") > due or pair.is_finished or has_ended()
        )
        if not is_fatal and has_ended():
            break
        longest = _RTO_CYCLES * (12 if is_fatal and not below(3) else 3)
        if pair.total("frames_sent") > due and below(2):
            incidents.stall_memory(below(2), below(longest))
        elif pair.total("frames_sent") > due:
            incidents.cut_link(below(longest))
        if is_fatal:
            incidents.close(below(2), below(episode.traffic.connections))
            pair.run(below(_RTO_CYCLES // 4))
            incidents.reopen_ended()
    pair.finish()


def soak(
    design: Design, settings: TransportSettings, packets: int, seed: int, *, is_fatal: bool = False
) -> Counter[str]:
    """Sums the cores' counters, the completions by status, and the ``wraps`` of time.

    Any breach of ``claims`` raises ``DeviceError``. So does a connection that ends, unless the run
    ``is_fatal``: then some are closed or made to fail, and the drivers open them again.
    """
    totals = Counter[str]()
    while (left := packets - totals["packets_placed"]) > 0:
        size = min(max(left, 1000), EPISODE_PACKETS)
        episode = random_episode(settings, size, seed * 100_000 + totals["episodes"])
        episode = _made_fatal(episode) if is_fatal else episode
        pair = episode.pair(design)
        _endure(pair, episode, is_fatal)
        for completions in pair.completions():
            totals.update({status.name: count for status, count in completions.items()})
        totals.update(pair.counters(), episodes=1, cycles=pair.cycle)
        totals["wraps"] += pair.drivers[0].read("time") < pair.first_ticks[0]
    return totals


def audited_episode(design: Design, settings: TransportSettings, packets: int, seed: int) -> Pair:
    """A finished run whose trace ``audit`` can follow.

    The link sets the pace and nothing stalls, so that the cores act on each frame as it arrives.
    No write fails, as the trace does not show which ACK is the first to know.
    """
    episode = random_episode(dataclasses.replace(settings, connections=16), packets, seed)
    conditions = dataclasses.replace(
        episode.conditions, stall=0, write_error=0, bytes_per_cycle=settings.bus_bytes / 8
    )
    tuned = dataclasses.replace(episode.settings, connections=settings.connections, ack_every=1)
    episode = dataclasses.replace(episode, settings=tuned, conditions=conditions)
    pair = episode.pair(design, trace_rows=24 * packets)
    pair.finish()
    return pair
