"""The report of ``int decode``."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .int_paths import MARGIN, PERCENTILE, Congestion, HopSeries, NetworkPath
from .page import BLUE, GREEN, GREY, PURPLE, RED, SKY, Page

_DRAWN_PATHS = 64
_LISTED_PATHS = 500
_POINTS = 300
_MARKED_POINTS = 40
_LABELS = {"latency": "Hop latency", "queue_depth": "Queue depth"}
_TIME_UNITS = {"s": 1e9, "ms": 1e6, "µs": 1e3}
_COLOURS = (BLUE, GREEN, SKY, PURPLE, GREY)
_STYLES = [(colour, dashes) for dashes in ("-", "--", ":") for colour in _COLOURS]


def paths_page(
    name: str, counts: Mapping[str, Any], paths: Sequence[NetworkPath], warnings: Sequence[str]
) -> str:
    page = Page(f"Telemetry in {name}", "Latency and queue depth are in each hop's own units.")
    worst = paths[0].congestion if paths else None
    page.figures(
        {
            "Congested hop": worst.hop.name if worst else "none",
            "Paths": f"{len(paths):,}",
            "Packets": f"{counts['packets']:,}",
            "Hop records": f"{counts['hop_records']:,}",
            "Unreadable": f"{counts['unreadable']:,}",
        }
    )
    if paths:
        page.note(_verdict(worst))
    for warning in warnings:
        page.note(f"{warning[0].upper()}{warning[1:]}.")
    if len(paths) > _DRAWN_PATHS:
        listed = min(len(paths), _LISTED_PATHS)
        page.note(f"The {_DRAWN_PATHS} most congested paths are drawn, and {listed} listed.")
    if paths:
        _list_paths(page, paths[:_LISTED_PATHS])
        times = [hop.times_ns for path in paths for hop in path.hops]
        start_ns, end_ns = min(map(min, times)), max(map(max, times))
        for number, path in enumerate(paths[:_DRAWN_PATHS], 1):
            _draw_path(page, f"Path {number}", path, start_ns, end_ns - start_ns)
    return page.html()


def _verdict(found: Congestion | None) -> str:
    if found is None:
        return f"No hop is congested: none shows {MARGIN} times the queue or latency of the rest."
    if found.measure == "reports":
        return f"Congested: {found.hop.name}, which says so in {found.value:,.0f} reports."
    if found.others is None:
        compared = "and no other hop of its path gives one"
    else:
        compared = f"against {found.others:,.0f} for the rest of its path"
    return (
        f"Congested: {found.hop.name}. Its {_LABELS[found.measure].lower()} is {found.value:,.0f} "
        f"at the {PERCENTILE}th percentile, {compared}."
    )


def _route(path: NetworkPath) -> str:
    """The order of nodes that each report alone is unknown."""
    names = ("?" if hop.node_id is None else str(hop.node_id) for hop in path.hops)
    return (" → " if path.hops[0].hop else ", ").join(names)


def _list_paths(page: Page, paths: Sequence[NetworkPath]) -> None:
    rows = [
        (
            n,
            _route(path),
            len(path.flows),
            path.packets,
            path.congestion and path.congestion.hop.name,
        )
        for n, path in enumerate(paths, 1)
    ]
    page.table("Paths", ("Path", "Nodes", "Flows", "Packets", "Congested hop"), rows)


def _draw_path(page: Page, name: str, path: NetworkPath, start_ns: int, span_ns: int) -> None:
    unit = next((unit for unit, ns in _TIME_UNITS.items() if span_ns >= ns), "µs")
    congested = path.congestion and path.congestion.hop
    has_ids = len({hop.node_id for hop in path.hops} - {None}) == len(path.hops)
    for measure, label in _LABELS.items():
        title = f"{name}, {_route(path)}: {label.lower()}"
        caption = f"The congested hop, {congested.name}, is the thick line." if congested else ""
        if path.packets > _POINTS:
            caption += f" Each point is the highest value in 1/{_POINTS} of the capture."
        with page.plot(title, f"Time since the first record ({unit})", label, caption) as axes:
            for hop, (colour, dashes) in zip(path.hops, cycle(_STYLES)):
                times_ns, values = _peaks(hop, measure, start_ns, span_ns)
                style: dict[str, Any] = {"linestyle": dashes, "color": colour}
                style |= {"color": RED, "linewidth": 2.5} if hop is congested else {}
                style |= {"marker": "o"} if len(values) <= _MARKED_POINTS else {}
                short = f"node {hop.node_id}" if has_ids else f"hop {hop.hop}"
                if len(values):
                    axes.plot(times_ns / _TIME_UNITS[unit], values, label=short, ms=3, **style)
            _frame(axes, span_ns / _TIME_UNITS[unit])
    shares = {"median": 50, f"{PERCENTILE}%": PERCENTILE, "peak": 100}
    columns = [f"{label}, {share}" for label in _LABELS.values() for share in shares]
    rows = [
        [hop.name, *(_whole(hop.percentile(m, s)) for m in _LABELS for s in shares.values())]
        for hop in path.hops
    ]
    page.table(f"{name}: hops", ("Hop", *columns), rows)


def _peaks(hop: HopSeries, measure: str, start_ns: int, span_ns: int) -> tuple[Any, Any]:
    """The known values in order of time; of many, the highest in each slice of the capture."""
    times = (np.asarray(hop.times_ns) - np.uint64(start_ns)).astype(float)
    values = np.asarray(hop.values[measure])
    known = np.flatnonzero(~np.isnan(values))
    known = known[np.argsort(times[known], kind="stable")]
    times, values = times[known], values[known]
    if len(values) <= _POINTS:
        return times, values
    _, firsts = np.unique(times * _POINTS // (span_ns + 1), return_index=True)
    return times[firsts], np.maximum.reduceat(values, firsts)


def _frame(axes: Axes, span: float) -> None:
    if not axes.lines:
        axes.text(0.5, 0.5, "No hop recorded this", transform=axes.transAxes, ha="center")
        axes.set(xticks=[], yticks=[])
        return
    top = max(axes.dataLim.ymax, 1)
    axes.set(xlim=(-0.02 * (span or 1), 1.02 * (span or 1)), ylim=(-0.03 * top, 1.06 * top))
    axes.locator_params(axis="y", integer=True)
    axes.yaxis.set_major_formatter("{x:,.0f}")


def _whole(value: float | None) -> str | None:
    return None if value is None else f"{value:,.0f}"
