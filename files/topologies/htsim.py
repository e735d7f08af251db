"""htsim's ``.topo`` files: a header, then the keys of each tier."""

from itertools import pairwise
from pathlib import Path

from ...defs.errors import InputError, unknown_name
from ..words import Line, open_words
from .clos import Tier, clos
from .topology import Topology

HEADINGS = ("nodes", "tiers", "podsize")

_TIER_KEYS = (
    "downlink_speed_gbps",
    "downlink_latency_ns",
    "switch_latency_ns",
    "radix_down",
    "radix_up",
    "bundle",
    "oversubscribed",
    "queue_down",
    "queue_up",
)
_MAX_NS = 10**9


class _Section:
    def __init__(self, name: str) -> None:
        self.name = name
        self.lines: dict[str, Line] = {}

    def line(self, key: str) -> Line:
        if key not in self.lines:
            raise InputError(f"{self.name} has no {key.title()}")
        return self.lines[key]

    def count(self, key: str) -> int:
        return self.line(key).integer(1, key.title(), low=1)

    def picoseconds(self, key: str) -> int:
        return round(self.line(key).decimal(1, key.title(), high=_MAX_NS) * 1000)


def read_topo(path: Path) -> Topology:
    header, sections = _sections(path)
    depth = header.line("tiers").integer(1, "Tiers", 2, 3)
    if sorted(sections) != list(range(depth)):
        raise InputError(f"{path}: declares {depth} tiers but describes {sorted(sections)}")
    tiers = [_tier(sections[level], top=level == depth - 1) for level in range(depth)]
    topology = clos(header.count("nodes"), header.count("podsize"), tiers, str(path))
    for level, (tier, above) in enumerate(pairwise(tiers)):
        ratio = tier.down * tier.rate_bps / (tier.up * above.rate_bps)
        stated = sections[level].lines.get("oversubscribed")
        if stated and abs(float(stated.decimal(1, "Oversubscribed")) - ratio) > 0.01:
            topology.warnings.append(f"{stated.where}: the radixes, which count, give {ratio:g}")
    if any(key.startswith("queue") for section in sections.values() for key in section.lines):
        topology.warnings.append(f"{path}: queue sizes are not read; set fabric.buffer")
    return topology


def _sections(path: Path) -> tuple[_Section, dict[int, _Section]]:
    header = section = _Section(f"{path}: the header")
    tiers: dict[int, _Section] = {}
    with open_words(path) as lines:
        for line in lines:
            key = line.words[0].lower()
            keys = HEADINGS if section is header else _TIER_KEYS
            if key == "tier":
                level = line.integer(1, "the tier", high=2)
                section = tiers.setdefault(level, _Section(f"{path}: tier {level}"))
            elif key not in keys:
                raise line.error(str(unknown_name("key", key[:40], keys)))
            elif section.lines.setdefault(key, line) is not line:
                raise line.error(f"{line.words[0]} is given twice")
    return header, tiers


def _tier(section: _Section, top: bool) -> Tier:
    given = section.lines
    gbps = section.line("downlink_speed_gbps").decimal(1, "the speed", 0.001, 12_800)
    return Tier(
        down=section.count("radix_down"),
        up=0 if top else section.count("radix_up"),
        rate_bps=float(gbps) * 1e9,
        delay_ps=section.picoseconds("downlink_latency_ns"),
        switch_delay_ps=section.picoseconds(key) if (key := "switch_latency_ns") in given else 0,
        bundle=section.count("bundle") if "bundle" in given else 1,
    )
