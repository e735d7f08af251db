"""The report of ``pace``."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import LogFormatter

from ...defs.units import format_rate
from .page import BLUE, GREY, RED, Page

DRAWN_FLOWS = 32
_LISTED_FLOWS = 1000
_SLICES = 200
_PACKETS_A_SLICE = 8
_QUANTILES = 400
_TIME_UNITS = {"s": 1.0, "ms": 1e-3, "µs": 1e-6}
_RATE_UNITS = {"Gb/s": 1e9, "Mb/s": 1e6, "kb/s": 1e3}


class FlowTimes(NamedTuple):
    """One flow's frames. Times are in seconds from the capture's first frame."""

    row: Mapping[str, Any]
    wire_bytes: Any
    before: Any
    after: Any


def pace_page(
    name: str, result: Mapping[str, Any], flows: Iterable[FlowTimes], remarks: Sequence[str]
) -> str:
    page, rows = Page(f"Pacing of {name}", "Rates count wire bytes."), result["per_flow"]
    figures = {"Packets": f"{result['packets']:,}", "Flows": f"{len(rows):,}"}
    if "mismatches" in result:
        figures["Mismatches with the model"] = f"{result['mismatches']:,}"
    page.figures(figures | {"Engine": result["engine"]})
    if "first_mismatch" in result:
        page.note(f"The Verilog and the model differ. {result['first_mismatch'].capitalize()}.")
    for remark in remarks:
        page.note(f"{remark[0].upper()}{remark[1:]}.")
    if len(rows) > DRAWN_FLOWS:
        listed = min(len(rows), _LISTED_FLOWS)
        page.note(f"The {DRAWN_FLOWS} flows with most bytes are drawn, and {listed:,} listed.")
    page.table(
        "Flows",
        ("Flow", "Name", "Packets", "Priority", "Weight", "Asked", "Achieved"),
        [
            [
                *(row[key] for key in ("flow", "name", "packets", "priority", "weight")),
                format_rate(row["asked_bps"]) if row["asked_bps"] else "unpaced",
                row["achieved_bps"] and format_rate(row["achieved_bps"]),
            ]
            for row in sorted(rows, key=lambda row: -row["wire_bytes"])[:_LISTED_FLOWS]
        ],
    )
    for flow in flows:
        title = f"Flow {flow.row['flow']}, {flow.row['name']}"
        _draw_rate(page, title, flow)
        _draw_gaps(page, title, flow)
    return page.html()


def _unit(units: Mapping[str, float], value: float) -> tuple[str, float]:
    return next(((n, size) for n, size in units.items() if value >= size), [*units.items()][-1])


def _plain_ticks(axis: Axis) -> None:
    """Matplotlib's own labels for a logarithmic axis are TeX, which a page leaves as text."""
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(LogFormatter(minor_thresholds=(1, 0.4)))


def _rates(times: Any, wire_bytes: Any) -> tuple[Any, Any]:
    """Edges in time, and the rate between them. A frame's bytes count over the gap after it."""
    step = max(min(_PACKETS_A_SLICE, len(times) // _PACKETS_A_SLICE), len(times) // _SLICES, 1)
    chosen = np.append(np.arange(0, len(times) - 1, step), len(times) - 1)
    edges, first = np.unique(times[chosen], return_index=True)
    sent = (np.cumsum(wire_bytes) - wire_bytes)[chosen[first]]
    return edges, 8 * np.diff(sent) / np.diff(edges)


def _draw_rate(page: Page, title: str, flow: FlowTimes) -> None:
    curves = {"before": (GREY, flow.before), "after": (BLUE, flow.after)}
    time_unit, seconds = _unit(_TIME_UNITS, max(flow.before[-1], flow.after[-1]))
    caption = "Before is at the captured times."
    asked = flow.row["asked_bps"]
    rate_unit, bps = _unit(_RATE_UNITS, asked or flow.row["achieved_bps"] or 0)
    with page.plot(f"{title}: rate", f"Time ({time_unit})", f"Rate ({rate_unit})", caption) as axes:
        for label, (colour, times) in curves.items():
            edges, rates = _rates(times, flow.wire_bytes)
            axes.stairs(rates / bps, edges / seconds, baseline=None, color=colour, label=label)
        if asked:
            axes.axhline(asked / bps, color=RED, linestyle=":", label="asked")
        axes.set_yscale("log")
        _plain_ticks(axes.yaxis)


def _draw_gaps(page: Page, title: str, flow: FlowTimes) -> None:
    caption = "Gaps of under a nanosecond are drawn as one."
    with page.plot(f"{title}: gaps", "Gap (ns)", "Share of gaps no longer", caption) as axes:
        for label, colour, times in (("before", GREY, flow.before), ("after", BLUE, flow.after)):
            shares = np.linspace(0, 1, min(len(times), _QUANTILES))
            gaps = np.quantile(np.maximum(np.diff(times) * 1e9, 1), shares, method="inverted_cdf")
            axes.step(gaps, shares, where="post", color=colour, label=label)
        axes.set_xscale("log")
        _plain_ticks(axes.xaxis)
