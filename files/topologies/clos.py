"""A folded Clos of two or three tiers: what htsim's files describe, and fat trees are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...defs.errors import InputError
from ...defs.fabric.limits import MAX_HOSTS, MAX_LINKS, MAX_SWITCHES, check_count
from .topology import Topology, new_links


@dataclass(frozen=True, kw_only=True)
class Tier:
    """One level of switches, from the leaves up. Rate, delay and bundle are of its downlinks."""

    down: int
    up: int = 0
    rate_bps: float
    delay_ps: int
    switch_delay_ps: int = 0
    bundle: int = 1  # parallel links to each switch below


def clos(hosts: int, pod_hosts: int, tiers: Sequence[Tier], where: str) -> Topology:
    """Hosts are numbered from 0, leaf by leaf, and the switches after them, tier by tier."""

    def share(total: int, part: int, what: str) -> int:
        if part < 1 or total < part or total % part:
            raise InputError(f"{where}: {what}: {total} is no multiple of {part}")
        return total // part

    check_count(hosts, MAX_HOSTS, "hosts", where)
    leaf, middle, *top = tiers
    pods = share(hosts, pod_hosts, "hosts do not fill whole pods")
    pod_leaves = share(pod_hosts, leaf.down, "a pod's hosts do not fill whole leaves")
    pod_middles = share(leaf.up, middle.bundle, "tier 0's uplinks do not make whole bundles")
    if middle.down != pod_leaves * middle.bundle:
        raise InputError(
            f"{where}: tier 1 has {middle.down} downlinks, "
            f"but a pod's {pod_leaves} leaves need {pod_leaves * middle.bundle}"
        )
    counts = [pods * pod_leaves, pods * pod_middles]
    if top:
        plane = share(middle.up, top[0].bundle, "tier 1's uplinks do not make whole bundles")
        if top[0].down != pods * top[0].bundle:
            raise InputError(
                f"{where}: tier 2 has {top[0].down} downlinks, "
                f"but {pods} pods need {pods * top[0].bundle}"
            )
        counts.append(pod_middles * plane)
    elif pods > 1:
        raise InputError(f"{where}: two tiers make one pod, so the pod size must be {hosts}")
    check_count(sum(counts), MAX_SWITCHES, "switches", where)
    check_count(
        sum(n * t.down for n, t in zip(counts, tiers, strict=True)), MAX_LINKS, "links", where
    )

    first = hosts + np.cumsum([0, *counts])
    ends = [(np.arange(hosts), first[0] + np.arange(hosts) // leaf.down)]
    lower, uplink = np.divmod(np.arange(counts[0] * leaf.up), leaf.up)
    upper = lower // pod_leaves * pod_middles + uplink // middle.bundle
    ends.append((first[0] + lower, first[1] + upper))
    if top:
        lower, uplink = np.divmod(np.arange(counts[1] * middle.up), middle.up)
        upper = lower % pod_middles + uplink // top[0].bundle * pod_middles
        ends.append((first[1] + lower, first[2] + upper))
    links = [new_links(*end, t.rate_bps, t.delay_ps) for end, t in zip(ends, tiers, strict=True)]
    return Topology(
        hosts=np.arange(hosts),
        switches=np.arange(hosts, first[-1]),
        links=np.concatenate(links),
        switch_delay_ps=np.repeat([tier.switch_delay_ps for tier in tiers], counts),
    )
