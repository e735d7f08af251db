"""The flows of a bulk-synchronous job, and of the inference calls beside it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...defs.config import Config
from ...defs.fabric.limits import MAX_FLOWS, check_count, picoseconds
from ...defs.fabric.settings import FabricSettings, RunSettings
from ...defs.training.settings import HybridSettings, RpcSettings, TrainingSettings
from ...files.workloads.workload import NO_TRIGGER, Workload, new_flows, new_triggers

MAX_PACKETS = 10**10


@dataclass(frozen=True)
class Step:
    model: str
    flows: slice
    closing: slice  # the flows whose last ACKs make the barrier
    bytes: int
    ideal_s: float  # the collective's time at the full rate of the busiest host link


@dataclass(frozen=True)
class Job:
    workload: Workload
    delays_ps: NDArray[np.int64]  # by flow, after its trigger
    steps: list[Step]
    requests: slice
    responses: slice


def make_job(config: Config) -> Job:
    """Trigger ``n`` is fired by flow ``n``, or as a barrier by ``n`` and the rest of its step."""
    training, hybrid = config[TrainingSettings], config[HybridSettings]
    experts, calls = np.random.default_rng(config[RunSettings].seed).spawn(2)
    _check_size(config)
    parts, delays, barriers, steps, first = [], [], {}, [], 0
    for number in range(1, training.steps + 1):
        model = training.model_at(number)
        if model == "dense":
            flows, width = _all_reduce(hybrid, training.gradients, first)
        else:
            flows = _all_to_all(hybrid.hosts, training, experts)
            width = len(flows)
        end = first + len(flows)
        flows["priority"], flows["when_sent"][-width:] = training.priority, end - 1
        barriers[end - 1] = width
        delays.append(np.zeros(len(flows), np.int64))
        if first:
            flows["waits_for"][:width] = first - 1
            delays[-1][:width] = picoseconds(training.compute)
        else:
            flows["start_ps"][:width] = picoseconds(training.compute)
        size, ideal_s = int(flows["bytes"].sum()), _ideal_s(flows, config[FabricSettings])
        steps.append(Step(model, slice(first, end), slice(end - width, end), size, ideal_s))
        parts.append(flows)
        first = end

    least_s = sum(training.compute + step.ideal_s for step in steps)
    parts += _calls(config[RpcSettings], hybrid.hosts, least_s, first, calls)
    flows = np.concatenate(parts)
    flows["id"] = np.arange(len(flows))
    triggers = new_triggers(len(flows))
    triggers["needs"][list(barriers)] = list(barriers.values())
    middle = (first + len(flows)) // 2
    return Job(
        Workload(flows, hybrid.hosts, triggers),
        np.concatenate([*delays, np.zeros(len(flows) - first, np.int64)]),
        steps,
        slice(first, middle),
        slice(middle, len(flows)),
    )


def _check_size(config: Config) -> None:
    training, hybrid = config[TrainingSettings], config[HybridSettings]
    moe = sum(training.model_at(step + 1) == "moe" for step in range(training.steps))
    dense = training.steps - moe
    flows = dense * 4 * (hybrid.leaves - 1) + moe * (hybrid.hosts - 1)
    check_count(flows * hybrid.hosts, MAX_FLOWS, "flows", "training.steps on these hosts")
    size = hybrid.hosts * (2 * dense * training.gradients + moe * training.tokens)
    check_count(size // config[FabricSettings].mtu, MAX_PACKETS, "packets", "the training job")


def _all_reduce(hybrid: HybridSettings, size: int, first: int) -> tuple[Any, int]:
    """Hosts at the same place in each leaf form a ring, and send half each way round it.

    Also gives the number of flows in each of the ring's stages.
    """
    hosts, width = hybrid.hosts, 2 * hybrid.hosts
    stage, way, src = np.indices((2 * (hybrid.leaves - 1), 2, hosts)).reshape(3, -1)
    stride = np.where(way, -hybrid.hosts_per_leaf, hybrid.hosts_per_leaf)
    flows = new_flows(src, (src + stride) % hosts, -(-size // (2 * hybrid.leaves)))
    feeder = first + (stage - 1) * width + way * hosts + (src - stride) % hosts
    flows["waits_for"] = np.where(stage > 0, feeder, NO_TRIGGER)
    flows["when_received"][:-width] = first + np.arange(len(flows) - width)
    return flows, width


def _all_to_all(hosts: int, training: TrainingSettings, random: np.random.Generator) -> Any:
    """Every host is an expert, whose popularity is drawn anew each step."""
    popularity = random.lognormal(0, training.skew, hosts)
    stride, src = np.indices((hosts - 1, hosts)).reshape(2, -1)
    dst = (src + stride + 1) % hosts
    return new_flows(src, dst, np.ceil(training.tokens * popularity[dst] / popularity.sum()))


def _ideal_s(flows: Any, fabric: FabricSettings) -> float:
    wire_bytes = flows["bytes"] + -(-flows["bytes"] // fabric.mtu) * fabric.header
    return (
        8 * max(np.bincount(flows[end], wire_bytes).max() for end in ("src", "dst")) / fabric.rate
    )


def _calls(
    rpc: RpcSettings, hosts: int, span_s: float, first: int, random: np.random.Generator
) -> list[Any]:
    """Requests at Poisson times, and then their responses."""
    expected = rpc.rate * hosts * span_s
    check_count(first + round(2 * expected), MAX_FLOWS, "flows", "the job and rpc.rate")
    count = random.poisson(expected)
    client = random.integers(hosts, size=count)
    server = (client + random.integers(1, hosts, size=count)) % hosts
    requests = new_flows(client, server, rpc.request)
    responses = new_flows(server, client, rpc.response)
    requests["start_ps"] = np.sort(random.integers(picoseconds(span_s) + 1, size=count))
    requests["when_received"] = responses["waits_for"] = first + np.arange(count)
    responses["when_received"] = first + count + np.arange(count)  # only to note the time
    requests["priority"] = responses["priority"] = rpc.priority
    return [requests, responses]
