"""The built-in topologies. Host n always sits where a full fabric would have it."""

import math

import numpy as np
from numpy.typing import NDArray

from ...defs.fabric.limits import picoseconds
from ...defs.fabric.settings import FabricSettings
from ...files.topologies.clos import Tier, clos
from ...files.topologies.topology import Topology, new_links


def star(settings: FabricSettings, hosts: NDArray[np.integer]) -> Topology:
    """One switch, and only the hosts named."""
    switch = int(hosts.max()) + 1
    links = new_links(hosts, switch, settings.rate, picoseconds(settings.link_delay))
    return Topology(hosts.astype(np.int64), np.array([switch]), links)


def leaf_spine(settings: FabricSettings, hosts: int) -> Topology:
    """Every leaf has one link to every spine."""
    per_leaf = settings.hosts_per_leaf or 1 << round(math.log2(hosts) / 2 + 0.01)
    leaves = math.ceil(hosts / per_leaf)
    tiers = [_tier(settings, per_leaf, _uplinks(settings, per_leaf)), _tier(settings, leaves, 0)]
    return clos(leaves * per_leaf, leaves * per_leaf, tiers, "leaf-spine")


def fat_tree(settings: FabricSettings, hosts: int) -> Topology:
    """Three tiers of the smallest switches that are enough: k ports serve k**3 / 4 hosts."""
    half = next(half for half in range(1, hosts + 1) if 2 * half**3 >= hosts)
    pods = math.ceil(hosts / half**2)
    tiers = [
        _tier(settings, half, _uplinks(settings, half)),
        _tier(settings, half, half),
        _tier(settings, pods, 0),
    ]
    return clos(pods * half**2, half**2, tiers, "fat-tree")


def _uplinks(settings: FabricSettings, downlinks: int) -> int:
    return max(round(downlinks / settings.oversubscription), 1)


def _tier(settings: FabricSettings, down: int, up: int) -> Tier:
    return Tier(down=down, up=up, rate_bps=settings.rate, delay_ps=picoseconds(settings.link_delay))
