"""Random traffic and rates for the long runs."""

import numpy as np

from lightpace.sim.runs.pacer.traffic import Rates, Traffic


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
