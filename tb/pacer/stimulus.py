"""Random traffic and rates for the long runs."""

import numpy as np

from lightpace.sim.models.pacer.ideal import shares
from lightpace.sim.rigs.pacer.traffic import Change, Rates, Traffic


def random_case(seed, flows, count, slowest=1e8):
    random = np.random.default_rng(seed)
    flows = random.integers(1, flows + 1)
    flow = np.concatenate([np.arange(flows), random.zipf(1.3, count) % flows]).astype(np.int32)
    pauses = random.exponential(random.choice([1, 30, 2000]), len(flow))
    arrival = np.cumsum(pauses * (random.random(len(flow)) < 0.3)).astype(np.int64)
    length = random.choice([0, 60, 64, 200, 1514, random.integers(9000)], len(flow)).astype(
        np.int32
    )
    by_flow = np.exp(random.uniform(np.log(slowest), np.log(800e9), flows)) * (
        random.random(flows) < 0.9
    )
    line, burst = random.choice([0, 1e9, 100e9, 800e9]), random.choice([0, 100, 4096, 131071])
    return Traffic(arrival, flow, length), Rates(by_flow.tolist(), line, burst)


def busy_mix(seed, most_flows=200, cycles=100_000):
    """Flows that ask for a fifth of the line to ten times it, with packets for ``cycles``."""
    random = np.random.default_rng(seed)
    flows = int(np.exp(random.uniform(np.log(2), np.log(most_flows))))
    line, load = random.choice([25e9, 100e9, 100e9, 200e9]), np.exp(random.uniform(-1.6, 2.3))
    rate = np.exp(random.uniform(0, random.choice([1, 7]), flows))
    rate = np.clip(rate * load * line / rate.sum(), 1e6, 800e9)
    rate[random.random(flows) < random.choice([0, 0, 0.3])] = 0
    priority = random.choice(random.choice(8, random.choice([1, 1, 2, 8])), flows)
    weight = random.integers(1, random.choice([2, 5, 30]), flows)
    mixes = [[100], [256], [1514], [4096], [9000], [100, 100, 576, 1514]]
    mixes = mixes if line > 100e9 else [*mixes, [60]]

    share = shares(np.where(rate > 0, rate, np.inf), weight, priority, line)
    columns = []
    for flow, size_bytes in enumerate(share / 8 / 250e6 * cycles):
        sizes = mixes[random.integers(len(mixes))]
        count = int(size_bytes / (np.mean(sizes) + 24)) + 5
        arrival = np.full(count, random.choice([0, 0, random.integers(cycles // 2)]))
        if random.random() < 0.15:  # messages, not a backlog
            arrival = np.repeat(np.sort(random.integers(cycles, size=count // 8 + 1)), 8)[:count]
        columns.append((arrival, np.full(count, flow), random.choice(sizes, count)))
    arrival, flow, length = (np.concatenate(column) for column in zip(*columns, strict=True))
    order = np.argsort(arrival, kind="stable")
    traffic = Traffic(arrival[order], flow[order].astype(np.int32), length[order].astype(np.int32))

    times = np.sort(random.integers(cycles, size=random.choice([0, 5, 100])))
    changes = [
        Change(time, flow, np.clip(rate[flow] * np.exp(random.uniform(-2, 2)), 1e8, 800e9))
        for time, flow in zip(times, random.integers(flows, size=len(times)), strict=True)
    ]
    return traffic, Rates(rate.tolist(), line, 4096, priority, weight, changes)
