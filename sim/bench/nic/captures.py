"""What an incast's cables show."""

from typing import NamedTuple

import numpy as np

from ....defs.ethernet import wire_bytes
from ....defs.hpcc.telemetry import depth_of
from ....defs.int.wire import Hop
from ....defs.nic.parts import parts_of
from ...models.egress.frames import read_pfc
from ...models.int import Sink
from ...models.nic import echo_of
from ...models.transport.packets import parse
from ...rigs.nic.incast import Incast


class Echoes(NamedTuple):
    acks: int
    mismatches: int
    """ACKs that reached a sender with other telemetry than their packet had brought."""
    deepest_bytes: int
    first_queue_cycle: int
    """When the first ACK that told of a queue behind its own packet reached a sender, or -1."""


def follow_echoes(run: Incast) -> Echoes:
    """Holds each ACK on a sender's cable to the stack that its packet had on the receiver's."""
    parts, window = parts_of(run.nic, run.config), run.nic.window
    sink, brought = Sink(parts.int), {}
    for _, frame, *_ in run.receiver.down.log:
        result = sink.process(frame, Hop())
        fields = parse(result.frame or b"", window).fields
        brought[fields["connection"], fields["timestamp"], fields["psn"]] = echo_of(result.records)
    delay, mismatches, depths = round(run.bench.link_delay * run.nic.clock), 0, []
    for number, sender in enumerate(run.senders):
        for cycle, frame, *_ in sender.down.log:
            if read_pfc(frame) is None:
                ack = parse(frame, window).fields
                mismatches += ack["telemetry"] != brought.get(
                    (number, ack["t1"], ack["data_base"] - 1)
                )
                depths.append((cycle + delay, depth_of(ack["telemetry"])))
    first = min((cycle for cycle, depth in depths if depth > parts.hpcc.packet), default=-1)
    return Echoes(len(depths), mismatches, max(depth for _, depth in depths), first)


def departures(run: Incast) -> list[tuple[int, int]]:
    """The cycle and the sender of every data frame, in order."""
    return sorted((each.cycle, n) for n, host in enumerate(run.senders) for each in host.up.log)


def first_difference(run: Incast, control: Incast) -> int:
    """The first cycle in which a frame left a sender in only one of the runs, or -1."""
    differing = set(departures(run)) ^ set(departures(control))
    return min(differing, default=(-1,))[0]


def offered_bps(run: Incast, first_cycle: int, seconds: float) -> float:
    """The senders' wire rate together, over ``seconds`` from ``first_cycle``."""
    end = first_cycle + seconds * run.nic.clock
    logs = (crossing for host in run.senders for crossing in host.up.log)
    return 8 * sum(wire_bytes(len(c.data)) for c in logs if first_cycle <= c.cycle < end) / seconds


def mean_wait_seconds(run: Incast) -> float:
    """From when a packet begins to reach the switch until it begins to leave it."""
    left, forwarded = departures(run), run.receiver.down.log
    cycles = np.mean([each.cycle for each in forwarded]) - np.mean([cycle for cycle, _ in left])
    return float(cycles / run.nic.clock - run.bench.link_delay)
