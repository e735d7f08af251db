"""The pages of several runs of the fabric simulator: a sweep, or runs side by side."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ...files.fabric_runs import figure_keys
from .page import COLOURS, Page

Row = Mapping[str, Any]

HEADLINES = {
    "throughput_gbps": ("Throughput", "Gb/s"),
    "rtt_mean_us": ("Mean round-trip time", "µs"),
    "rtt_p99_us": ("99th percentile round-trip time", "µs"),
    "loss_rate": ("Loss", "Share of data packets"),
    "jain": ("Fairness", "Jain's index"),
    "fct_p99_us": ("99th percentile completion time", "µs"),
    "step_p50_ms": ("Median step", "ms"),
    "step_p99_ms": ("99th percentile step", "ms"),
    "link_utilisation": ("Link utilisation", "Share of the line rate"),
}
_SERIES = {
    "queue_peak_bytes": ("Deepest queue", "Bytes"),
    "rtt_mean_us": ("Mean round-trip time", "µs"),
    "cwnd_p50": ("Median window", "Packets"),
    "throughput_gbps": ("Throughput", "Gb/s"),
}
_MOST_TICKS = 12
_LABEL_CHARS = 24


def sweep_page(name: str, axes_values: Mapping[str, Sequence[str]], rows: Sequence[Row]) -> Page:
    """The first setting runs along each plot; each combination of the others is a line."""
    (across, values), *others = axes_values.items()
    page = Page(name or "Sweep", f"{len(rows):,} runs over {', '.join(axes_values)}")
    lines: dict[str, list[Row]] = {}
    for row in rows:
        lines.setdefault(", ".join(row[key] for key, _ in others), []).append(row)
        if "error" in row:
            page.note(f"{row['run']}: {row['error']}")
    for key, (title, unit) in HEADLINES.items():
        if all(row.get(key) is None for row in rows):
            continue
        caption = f"A line for each {', '.join(key for key, _ in others)}." if others else ""
        with page.plot(title, across, unit, caption) as axes:
            for label, line in lines.items():
                points = [math.nan if row.get(key) is None else row[key] for row in line]
                axes.plot(points, "o-", ms=4, label=_label(label, len(lines)))
            ticks = range(0, len(values), math.ceil(len(values) / _MOST_TICKS))
            axes.set_xticks(ticks, [values[tick][-_LABEL_CHARS:] for tick in ticks])
            axes.set_ylim(0, 1.05 * max(row.get(key) or 0 for row in rows) or 1)
    shown, known = ("flows_unfinished", "simulated_us", *HEADLINES), figure_keys(rows)
    columns = [*axes_values, *(key for key in shown if key in known), "run"]
    page.table("Runs", columns, ([row.get(key) for key in columns] for row in rows))
    return page


def comparison_page(
    rows: Sequence[Row],
    differences: Mapping[str, Sequence[Any]],
    series: Sequence[Mapping[str, Sequence[float]]],
) -> Page:
    names = [row["run"] for row in rows]
    page = Page("Runs side by side", ", ".join(names))
    for key, (title, unit) in _SERIES.items():
        drawn = [pair for pair in zip(names, series, strict=True) if key in pair[1]]
        if not drawn:  # a scenario with its own runner keeps no series
            continue
        with page.plot(title, "Time since the first start (ms)", unit) as axes:
            for name, columns in drawn:
                times_ms = [time / 1e6 for time in columns["elapsed_ns"]]
                axes.plot(times_ms, columns[key], label=_label(name, len(names)))
            axes.set_ylim(bottom=0)
    page.table("Settings that differ", ["Key", *names], ([k, *v] for k, v in differences.items()))
    keys = [key for key in figure_keys(rows) if key != "run"]
    page.table("Results", ["Figure", *names], ([k, *(row.get(k) for row in rows)] for k in keys))
    return page


def _label(text: str, lines: int) -> str | None:
    """None where colours repeat. The space keeps Matplotlib from hiding a name like ``_a``."""
    return f" {text[-_LABEL_CHARS:]}" if text and lines <= len(COLOURS) else None
