"""The reports of ``ocs switch`` and ``ocs hold``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...defs.ocs.formats import TICK_SECONDS
from ...defs.ocs.settings import OcsSettings
from ..rigs.ocs.hold import Hold
from ..rigs.ocs.reshuffle import FIRST_LIGHT_DB, FIRST_LIGHT_SHARE, LOCK_DB, Reshuffle
from ..rigs.ocs.stray import STRAY_LIMIT_DB
from ..rigs.ocs.verdict import Fault
from .page import BLUE, COLOURS, GREEN, GREY, ORANGE, RED, Page

_AXES = ("input x", "input y", "output x", "output y")
_SINCE_COMMAND = "Time since the command (ms)"
_Rows = Sequence[Sequence[Any]]


def switch_page(
    summary: Mapping[str, Any],
    result: Reshuffle,
    settings: OcsSettings,
    columns: Sequence[str],
    rows: _Rows,
    faults: Sequence[Fault],
) -> str:
    title = f"Switching {summary['moved']} of {summary['circuits']} circuits"
    page = _page(title, summary, "Every circuit locked with margin, and no other pair was lit.")
    page.figures(
        {
            "Locked": f"{summary['locked']} of {summary['circuits']}",
            "First light": _shown(summary["first_light_ms"], "ms", "never"),
            "All within 0.1 dB": _shown(summary["lock_ms"], "ms", "never"),
            "Stray light, least loss": _shown(summary["stray_db"], "dB", "no other pair"),
            "Worst loss": _shown(summary["worst_loss_db"], "dB", "dark"),
            f"Worst margin, {summary['pmd']}": _shown(summary["margin_db"], "dB", "none"),
            "Highest electrode": f"{summary['max_electrode_volts']:.1f} V",
        }
    )
    ms = 1e3 * TICK_SECONDS * np.arange(len(result.excess_db))
    furthest = int(np.abs(result.angles[-1] - result.angles[0]).max(axis=1).argmax())
    name = f"Input {furthest + 1} to output {result.outputs[furthest] + 1}"

    with page.plot(
        "Mirror angle", _SINCE_COMMAND, "Tilt (mrad)", f"{name}, the longest move."
    ) as a:
        a.plot(ms, 1e3 * result.angles[:, furthest], label=_AXES)

    caption = f"{name}. Plus electrodes are solid, minus electrodes dashed."
    with page.plot("Electrode volts", _SINCE_COMMAND, "Voltage (V)", caption) as axes:
        for axis, (label, colour) in enumerate(zip(_AXES, COLOURS, strict=False)):
            plus, minus = result.electrode_volts[:, furthest, axis].T
            axes.plot(ms, plus, color=colour, label=label)
            axes.plot(ms, minus, color=colour, linestyle="--", linewidth=0.9)
        _level(axes, settings.voltage_limit, "limit")
        axes.set_ylim(0, 1.07 * settings.voltage_limit)

    caption = "Above each moved circuit's best, from the plant. The steps are the probes."
    with page.plot("Loss", _SINCE_COMMAND, "Excess loss (dB)", caption) as axes:
        moved = result.excess_db[:, result.moved]
        median, most, worst = np.quantile(moved, [0.5, FIRST_LIGHT_SHARE, 1], axis=1)
        axes.plot(ms, worst, color=RED, label="worst circuit")
        axes.plot(ms, most, color=ORANGE, label="95th percentile")
        axes.plot(ms, median, color=BLUE, label="median")
        if not result.moved.all():
            stayed = result.excess_db[:, ~result.moved].max(axis=1)
            axes.plot(ms, stayed, color=GREEN, label="worst unmoved")
        _level(axes, FIRST_LIGHT_DB, "first light")
        _level(axes, LOCK_DB, "locked")
        _log_scale(axes, 0.002, 50)

    caption = "The least loss of any pair that neither map joins. Scatter alone is 55 dB down."
    with page.plot("Stray light", _SINCE_COMMAND, "Loss (dB)", caption) as axes:
        axes.plot(ms, result.stray.trace_db, color=BLUE)
        _level(axes, STRAY_LIMIT_DB, "fails below")
        axes.set(xlim=(0, ms[-1]), ylim=(0, 65))

    caption = f"{name}: coarse probes, a correction, fine probes, another, then dither."
    with page.plot("Pointing error", _SINCE_COMMAND, "Error (µrad)", caption) as axes:
        errors = 1e6 * (result.angles[:, furthest] - result.aligned_angles[furthest])
        axes.plot(ms, errors, label=_AXES)
        reach = max(1.2 * np.abs(errors[len(errors) // 3 :]).max(), 100)
        axes.set_ylim(-reach, reach)

    _circuits(page, columns, rows, faults)
    return page.html()


def hold_page(
    summary: Mapping[str, Any],
    result: Hold,
    columns: Sequence[str],
    rows: _Rows,
    faults: Sequence[Fault],
) -> str:
    title = f"Holding {summary['circuits']} circuits for {summary['duration_s']:g} s"
    page = _page(title, summary, "Every circuit stayed locked.")
    page.figures(
        {
            "Locked": f"{summary['locked']} of {summary['circuits']}",
            "Drift, every axis": f"{summary['drift_urad_per_s']:g} µrad/s",
            "Mean excess loss": f"{result.mean_db:.3f} dB",
            "99th percentile": f"{result.p99_db:.3f} dB",
            "Worst": f"{result.max_db:.3f} dB",
        }
    )
    caption = "Above each circuit's best, from the plant; dither included."
    with page.plot("Loss", "Time (s)", "Excess loss (dB)", caption) as axes:
        axes.plot(result.seconds, result.max_trace_db, color=RED, label="worst circuit and moment")
        axes.plot(result.seconds, result.mean_trace_db, color=BLUE, label="mean")
        _level(axes, LOCK_DB, "locked")
        _log_scale(axes, 0.002, max(0.3, 2 * result.max_db))
    with page.plot(
        "Pointing error", "Time (s)", "Error (µrad)", "The circuit of input 1, smoothed."
    ) as axes:
        axes.plot(result.seconds, 1e6 * result.first_errors_rad, label=_AXES, linewidth=0.7)
    caption = "The same circuit: what the servo adds to each drive to cancel the drift."
    with page.plot("Electrode volts", "Time (s)", "Change (V)", caption) as axes:
        change = result.first_drives_volts - result.first_drives_volts[0]
        axes.plot(result.seconds, change, label=_AXES)
    _circuits(page, columns, rows, faults)
    return page.html()


def _page(title: str, summary: Mapping[str, Any], success: str) -> Page:
    engine = f"engine {summary['engine']}, seed {summary['seed']}"
    page = Page(title, f"Against a model of the mirrors, not a mirror; {engine}")
    if summary["passed"]:
        page.verdict(True, [success, f"The worst circuit is {summary['worst_circuit']}."])
    else:
        page.verdict(False, [f"{text[0].upper()}{text[1:]}." for text in summary["failures"]])
    return page


def _circuits(page: Page, columns: Sequence[str], rows: _Rows, faults: Sequence[Fault]) -> None:
    margins = [row[-1] for row in rows if isinstance(row[-1], float)]
    caption = "From the loss that the controller reports. Dark circuits are left out."
    with page.plot("Link margin", "Margin (dB)", "Circuits", caption) as axes:
        axes.stairs(*np.histogram(margins, bins=20), fill=True, color=BLUE)
        axes.axvline(0, color=GREY, linestyle=":")
    if faults:
        causes = [(f.source, f.target, f.cause, f.figure) for f in faults]
        page.table("Trouble", (*columns[:2], "cause", "figure"), causes, len(causes))
    troubled = {(fault.source, fault.target) for fault in faults}

    def rank(row: Sequence[Any]) -> tuple[bool, float]:
        return tuple(row[:2]) not in troubled, row[-1] if isinstance(row[-1], float) else -np.inf

    marked = sum(tuple(row[:2]) in troubled for row in rows)
    page.table("Circuits, the worst first", columns, sorted(rows, key=rank), marked)


def _level(axes: Any, value: float, label: str) -> None:
    axes.axhline(value, color=GREY, linestyle=":", linewidth=1)
    axes.text(
        1, value, label, transform=axes.get_yaxis_transform(), color=GREY, ha="right", va="bottom"
    )


def _log_scale(axes: Any, low: float, high: float) -> None:
    axes.set(yscale="log", ylim=(low, high))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def _shown(value: float | None, unit: str, otherwise: str) -> str:
    return otherwise if value is None else f"{value:.2f} {unit}"
