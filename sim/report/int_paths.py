"""Sorts hop records by the path that their packets took, and finds each path's congested hop."""

import math
from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..models.int.rows import FLOW_COLUMNS, Row

MEASURES = ("queue_depth", "latency")
"""In the order in which they are asked for evidence of congestion."""
PERCENTILE = 99
MARGIN = 1.5
"""How many times the median of its path's other hops a congested hop shows."""


@dataclass
class HopSeries:
    """One hop of one path. A value that a record lacks is NaN."""

    hop: int | None
    node_id: int | None
    times_ns: "array[int]" = field(default_factory=lambda: array("Q"))
    values: "dict[str, array[float]]" = field(
        default_factory=lambda: {name: array("d") for name in MEASURES}
    )
    congestion_reports: int = 0

    @property
    def name(self) -> str:
        if self.node_id is None:
            return f"hop {self.hop}"
        return f"node {self.node_id}" + (f" (hop {self.hop})" if self.hop else "")

    def add(self, time_ns: int, row: Row) -> None:
        self.times_ns.append(time_ns)
        for name, values in self.values.items():
            values.append(math.nan if row.get(name) is None else row[name])

    def extend(self, other: "HopSeries") -> None:
        self.times_ns += other.times_ns
        self.congestion_reports += other.congestion_reports
        for name, values in self.values.items():
            values.extend(other.values[name])

    def percentile(self, measure: str, share: float = PERCENTILE) -> float | None:
        values = np.asarray(self.values[measure])
        known = values[~np.isnan(values)]
        return float(np.percentile(known, share, method="higher")) if len(known) else None


class Congestion(NamedTuple):
    hop: HopSeries
    measure: str
    """``reports``, or one of ``MEASURES``."""
    value: float
    others: float | None
    """The median of the same over the path's other hops, if any gives it."""

    @property
    def severity(self) -> tuple[int, float]:
        return -("reports", *MEASURES).index(self.measure), self.value


@dataclass
class NetworkPath:
    hops: list[HopSeries]
    flows: set[tuple[Any, ...]] = field(default_factory=set)

    @property
    def packets(self) -> int:
        return max(len(hop.times_ns) for hop in self.hops)

    @cached_property
    def congestion(self) -> Congestion | None:
        """A node's own word counts first, then the deepest queue, then the longest latency."""
        if (hop := max(self.hops, key=lambda hop: hop.congestion_reports)).congestion_reports:
            return Congestion(hop, "reports", hop.congestion_reports, None)
        for measure in MEASURES:
            found = [(v, hop) for hop in self.hops if (v := hop.percentile(measure)) is not None]
            if len(found) < (1 if measure == "queue_depth" else 2):
                continue  # an idle hop has no queue, but it has a latency
            *rest, (value, hop) = sorted(found, key=lambda pair: pair[0])
            others = float(np.median([other for other, _ in rest])) if rest else None
            if value > 0 and value >= MARGIN * (others or 0):
                return Congestion(hop, measure, value, others)
        return None


class PathCollector:
    """``add`` every packet's rows before asking for the rest."""

    def __init__(self) -> None:
        self._stacked: dict[tuple[Any, ...], NetworkPath] = {}
        self._postcards = defaultdict[tuple[Any, ...], dict[int, HopSeries]](dict)

    def add(self, time_ns: int, rows: list[Row]) -> None:
        if "hop" not in (last := rows[-1]):
            return
        flow = tuple(last.get(key) for key in FLOW_COLUMNS)
        if last["hop"] is None:
            node_id = last["node_id"]
            hops = [self._postcards[flow].setdefault(node_id, HopSeries(None, node_id))]
        else:
            key = tuple((row["hop"], row.get("node_id")) for row in rows)
            if key not in self._stacked:
                self._stacked[key] = NetworkPath([HopSeries(*hop) for hop in key])
            self._stacked[key].flows.add(flow)
            hops = self._stacked[key].hops
        for hop, row in zip(hops, rows, strict=True):
            hop.add(time_ns, row)
        if "Q" in last.get("report_flags", "") and last.get("node_id") == last["reporter"]:
            hops[-1].congestion_reports += 1

    @cached_property
    def paths(self) -> list[NetworkPath]:
        """The most congested first. Nodes that report alone on one flow make a path together."""
        joined: dict[frozenset[int], NetworkPath] = {}
        for flow, nodes in self._postcards.items():
            empty = NetworkPath([HopSeries(None, node_id) for node_id in nodes])
            path = joined.setdefault(frozenset(nodes), empty)
            path.flows.add(flow)
            for hop in path.hops:
                hop.extend(nodes[hop.node_id or 0])

        def rank(path: NetworkPath) -> tuple[Any, ...]:
            return bool(path.congestion), path.congestion and path.congestion.severity, path.packets

        return sorted([*self._stacked.values(), *joined.values()], key=rank, reverse=True)

    def summary(self) -> dict[str, Any]:
        worst = self.paths[0].congestion if self.paths else None
        return {
            "paths": len(self.paths),
            "congested_node": worst and worst.hop.node_id,
            "congested_hop": worst and worst.hop.hop,
        }
