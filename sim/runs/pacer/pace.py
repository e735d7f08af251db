"""``lightpace pace``: a capture in, the same frames at their paced times out."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from ....defs.config import Config
from ....defs.errors import naming
from ....defs.ethernet import MIN_FRAME_BYTES, OVERHEAD_BYTES
from ....defs.pacer.cost import cost_of, line_cost_of
from ....defs.pacer.settings import MAX_FLOWS, PacerSettings
from ....files.atomic import atomic_file, atomic_text_file
from ....files.guard import protect
from ....files.rates import RateTable, read_rates
from ...feedback import OnProgress, Warn, ignore
from ...jit_cache import recompile_if_damaged
from ...rigs.pacer.golden import run_model
from ...rigs.pacer.traffic import Departures, Rates, Traffic
from ..engine import Engine
from .spool import Spool

recompile_if_damaged()


def pace_capture(
    source: Path,
    output: Path,
    config: Config,
    *,
    rate: float,
    rates_file: Path | None = None,
    line_rate: float = 100e9,
    backlog: bool = False,
    engine: Engine = Engine.BOTH,
    report: Path | None = None,
    progress: OnProgress = ignore,
    warn: Warn = ignore,
) -> dict[str, Any]:
    """Rates are in b/s, and 0 is no limit. Gives the command's JSON object."""
    protect(source)  # it is read only once the outputs are open
    settings, is_sized = config[PacerSettings], "flows" in config.given.get("pacer", {})
    cost_of(rate, settings.clock)
    line_cost_of(line_rate, settings.clock)
    table = _read_checked(rates_file, settings) if rates_file else RateTable()

    def phase(index: int) -> OnProgress:
        return lambda done, total: progress(index + (done / total if total else 0), 3)

    with (
        Spool(round(settings.clock), settings.flows if is_sized else MAX_FLOWS) as spool,
        atomic_file(output) as file,
        atomic_text_file(report) if report else nullcontext() as page,
    ):
        traffic = spool.read(source, backlog, phase(0))
        if len(spool.flows) > settings.flows:
            settings = replace(settings, flows=1 << (len(spool.flows) - 1).bit_length())
        chosen = [table.pacing_for(number, key) for key, number in spool.flows.items()]
        rates = Rates(
            [rate if own.rate_bps is None else own.rate_bps for own in chosen],
            line_rate,
            settings.burst,
            [own.priority or 0 for own in chosen],
            [own.weight or 1 for own in chosen],
        )
        if backlog:
            traffic.stagger_cycles = _stagger_cycles(traffic, rates, spool.clock_hz)
        for column in table.ignored_columns:
            warn(f"{rates_file}: the column {column!r} is ignored")
        for rule in table.unmatched():
            warn(f"{rates_file}, line {rule.line}: no flow matches {rule.selector}")
        if spool.out_of_order:
            warn(f"{source}: {spool.out_of_order} packets go back in time and arrive in file order")

        departures, findings = _run(engine, traffic, rates, settings, phase(1))
        spool.write(file, departures, phase(2))
        rows = _flow_rows(spool, traffic, departures, rates)
        remarks = list(_remarks(rows, findings, settings))
        for remark in remarks:
            warn(remark)
        result = {
            "per_flow": rows,
            "packets": sum(row["packets"] for row in rows),
            "flows": len(rows),
            "pacer_flows": settings.flows,
            "engine": engine.value,
            "duration_s": float(departures.cycle[-1:].sum()) / spool.clock_hz,
            **findings,
        }
        if page:
            page.write(_report(source.name, result, remarks, spool, traffic, departures))
        return result


def _read_checked(path: Path, settings: PacerSettings) -> RateTable:
    table = read_rates(path)
    for rule in table.rules:
        with naming(f"{path}, line {rule.line}"):
            cost_of(rule.pacing.rate_bps or 0, settings.clock)
    return table


def _stagger_cycles(traffic: Traffic, rates: Rates, clock_hz: float) -> int:
    """How far apart backlogged flows open: the longest frame's time on the line.

    Flows of one rate that opened together would meet on the line whenever they had sent equal
    bytes, and their gaps would show the line, not the pacer. All are open within the shortest gap
    that they could share, so the stagger never takes from a line that they can fill.
    """
    if not len(traffic) or not rates.line or not all(rates.by_flow):
        return 0
    longest_frame = 8 * clock_hz * int(traffic.wire_bytes.max()) / rates.line
    shortest_share = 8 * clock_hz * int(traffic.wire_bytes.min()) / sum(rates.by_flow)
    return int(min(longest_frame + 2, shortest_share))


def _run(
    engine: Engine, traffic: Traffic, rates: Rates, settings: PacerSettings, progress: OnProgress
) -> tuple[Departures, dict[str, Any]]:
    if not engine.runs_rtl:  # the ideal pacer is already real-valued, so it is `float` too
        return run_model(traffic, rates, round(settings.clock)), {}
    from ...rigs.pacer.rtl import run_rtl  # Amaranth takes a while to load

    run = run_rtl(traffic, rates, settings, progress=progress)
    findings: dict[str, Any] = {
        "refused": run.counters["refused_cap"] + run.counters["refused_pool"],
        "refused_pool": run.counters["refused_pool"],
        "cycles_evaluated": run.cycles_evaluated,
    }
    if engine is Engine.BOTH or run.failure:
        verdict = run.verdict()
        findings["worst_error_cycles"] = verdict.worst_error_cycles
        findings["worst_shortfall"] = verdict.worst_shortfall
        findings["mismatches"] = verdict.mismatches
        if verdict.first_mismatch:
            findings["first_mismatch"] = verdict.first_mismatch
    return run.departures, findings


def _remarks(
    rows: list[dict[str, Any]], findings: dict[str, Any], settings: PacerSettings
) -> Iterator[str]:
    """Why achieved rates may be far from those asked for."""
    paced = [row for row in rows if row["asked_bps"] and row["achieved_bps"]]
    if settings.burst and any(row["achieved_bps"] > 1.05 * row["asked_bps"] for row in paced):
        yield (
            f"short flows beat their rate through their opening burst of {settings.burst} bytes; "
            "--set pacer.burst=0 paces every packet, but loses rate on a busy line"
        )
    if findings.get("refused_pool") and any(
        row["achieved_bps"] < 0.95 * row["asked_bps"] for row in paced
    ):
        yield (
            f"the pool of {settings.pool_size} descriptors ran short, which can slow flows with "
            "short gaps; --set pacer.descriptors=N enlarges it"
        )


def _flow_rows(
    spool: Spool, traffic: Traffic, departures: Departures, rates: Rates
) -> list[dict[str, Any]]:
    """A flow's achieved rate runs from its first frame's departure to its last's."""
    totals = np.zeros((len(spool.flows), 5))
    packets = (traffic.flow, traffic.wire_bytes, spool.frame_bytes)
    _add_up(departures.order, departures.cycle, *packets, totals)
    shares = zip(rates.priorities().tolist(), rates.weights().tolist(), strict=True)
    return [
        {
            "flow": number,
            "name": key.name,
            "packets": int(frames),
            "wire_bytes": int(size),
            "priority": priority,
            "weight": weight,
            "asked_bps": rates.by_flow[number],
            # Departures are in whole cycles, which can make a few frames seem to beat the line.
            "achieved_bps": min(
                8 * before_last * spool.clock_hz / (last - first), rates.line or inf
            )
            if last > first
            else None,
        }
        for (key, number), (priority, weight), (frames, size, before_last, first, last) in zip(
            spool.flows.items(), shares, totals.tolist(), strict=True
        )
    ]


@njit(cache=True)
def _add_up(
    order: Any, cycle: Any, flow: Any, wire_bytes: Any, frame_bytes: Any, totals: Any
) -> None:
    for position, packet in enumerate(order):
        frames, size, _, first, _ = row = totals[flow[packet]]
        row[1] = size + wire_bytes[packet]
        if frame_bytes[packet] >= 0:
            row[0], row[2] = frames + 1, size
            row[3], row[4] = first if frames else cycle[position], cycle[position]


def _report(
    name: str,
    result: dict[str, Any],
    remarks: list[str],
    spool: Spool,
    traffic: Traffic,
    departures: Departures,
) -> str:
    from ...report.pacer import DRAWN_FLOWS, FlowTimes, pace_page  # Matplotlib is slow to load

    def times_of(row: dict[str, Any]) -> FlowTimes:
        order = departures.order
        is_own = (traffic.flow[order] == row["flow"]) & (spool.frame_bytes[order] >= 0)
        frames = order[is_own]
        size = np.maximum(spool.frame_bytes[frames], MIN_FRAME_BYTES) + OVERHEAD_BYTES
        cycles = (spool.captured[frames], departures.cycle[is_own])
        return FlowTimes(row, size, *(each / spool.clock_hz for each in cycles))

    with_gaps = (row for row in result["per_flow"] if row["packets"] > 1)
    drawn = sorted(with_gaps, key=lambda row: -row["wire_bytes"])[:DRAWN_FLOWS]
    return pace_page(name, result, map(times_of, drawn), remarks)
