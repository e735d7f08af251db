"""``lightpace pace``: a capture in, the same frames at their paced times out."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from ....defs.errors import InputError
from ....defs.pacer.cost import cost_of, line_cost_of
from ....defs.pacer.settings import PacerSettings
from ....files.atomic import atomic_file, refuse_overwrite
from ....files.rates import RateTable, read_rates
from ...feedback import OnProgress, Warn, ignore
from ..engine import Engine
from .golden import run_model
from .spool import Spool
from .traffic import Departures, Rates, Traffic


def pace_capture(
    source: Path,
    output: Path,
    settings: PacerSettings,
    *,
    rate: float,
    rates_file: Path | None = None,
    line_rate: float = 100e9,
    backlog: bool = False,
    engine: Engine = Engine.BOTH,
    progress: OnProgress = ignore,
    warn: Warn = ignore,
) -> dict[str, Any]:
    """Rates are in b/s, and 0 is no limit. Gives the command's JSON object."""
    refuse_overwrite("-o", output, source, rates_file)
    cost_of(rate, settings.clock)
    line_cost_of(line_rate, settings.clock)
    table = _read_checked(rates_file, settings) if rates_file else RateTable()

    def phase(index: int) -> OnProgress:
        return lambda done, total: progress(index + (done / total if total else 0), 3)

    with Spool(settings) as spool, atomic_file(output) as file:
        traffic = spool.read(source, backlog, phase(0))
        chosen = (table.rate_for(number, key) for key, number in spool.flows.items())
        rates = Rates([rate if own is None else own for own in chosen], line_rate, settings.burst)
        if backlog:
            traffic.stagger_cycles = _stagger_cycles(traffic, rates, spool.clock_hz)
        for column in table.ignored_columns:
            warn(f"{rates_file}: the column {column!r} is ignored")
        for rule in table.unmatched():
            warn(f"{rates_file}, line {rule.line}: no flow matches {rule.selector}")
        if spool.out_of_order:
            warn(f"{source}: {spool.out_of_order} packets go back in time and arrive in file order")

        departures, findings = _run(engine, traffic, rates, settings, phase(1))
        spool.write(file, traffic, departures, phase(2))
        names = [key.name for key in spool.flows]
        rows = _flow_rows(traffic, departures, names, rates, spool.clock_hz)
        for remark in _remarks(rows, findings, settings):
            warn(remark)
        return {
            "per_flow": rows,
            "packets": len(departures.order),
            "flows": len(names),
            "engine": engine.value,
            "duration_s": float(departures.cycle[-1:].sum()) / spool.clock_hz,
            **findings,
        }


def _read_checked(path: Path, settings: PacerSettings) -> RateTable:
    table = read_rates(path)
    for rule in table.rules:
        try:
            cost_of(rule.rate_bps, settings.clock)
        except InputError as error:
            raise InputError(f"{path}, line {rule.line}: {error}") from None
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
    from .rtl import run_rtl  # Amaranth takes a while to load

    run = run_rtl(traffic, rates, settings, progress=progress)
    findings: dict[str, Any] = {
        "refused": run.counters["refused_cap"] + run.counters["refused_pool"],
        "refused_pool": run.counters["refused_pool"],
        "cycles_evaluated": run.cycles_evaluated,
    }
    if engine is Engine.BOTH or run.failure:
        verdict = run.verdict()
        findings["worst_error_cycles"] = verdict.worst_error_cycles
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
            "--set pacer.burst=0 paces every packet"
        )
    if findings.get("refused_pool") and any(
        row["achieved_bps"] < 0.95 * row["asked_bps"] for row in paced
    ):
        yield (
            f"the pool of {settings.pool_size} descriptors ran short, which can slow flows with "
            "short gaps; --set pacer.descriptors=N enlarges it"
        )


def _flow_rows(
    traffic: Traffic, departures: Departures, names: list[str], rates: Rates, clock_hz: float
) -> list[dict[str, Any]]:
    """A flow's achieved rate runs from its first departure to its last, which it leaves out."""
    totals = np.zeros((len(names), 5))
    _add_up(departures.order, departures.cycle, traffic.flow, traffic.wire_bytes, totals)
    return [
        {
            "flow": number,
            "name": names[number],
            "packets": int(packets),
            "wire_bytes": int(size),
            "asked_bps": rates.by_flow[number],
            "achieved_bps": 8 * (size - last_size) * clock_hz / (last - first)
            if last > first
            else None,
        }
        for number, (packets, size, last_size, first, last) in enumerate(totals.tolist())
    ]


@njit(cache=True)
def _add_up(order: Any, cycle: Any, flow: Any, wire_bytes: Any, totals: Any) -> None:
    for position, packet in enumerate(order):
        packets, size, _, first, _ = row = totals[flow[packet]]
        row[0], row[1], row[2] = packets + 1, size + wire_bytes[packet], wire_bytes[packet]
        row[3], row[4] = first if packets else cycle[position], cycle[position]
