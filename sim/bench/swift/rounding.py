"""How far the gateware's integers are from the paper's equations, and from Isekai."""

from pathlib import Path

import numpy as np

from ....defs.swift.events import ONE_PACKET, Event, EventKind
from ....defs.swift.settings import SwiftSettings
from ....files.tables import Column, open_table
from ...models.swift import floating, integer
from ...runs.engine import Engine
from ...runs.swift.updates import COLUMNS, Updater, read_ack

ISEKAI = SwiftSettings(min_cwnd=0.01)
ISEKAI_WINDOW_STEP = 1 / 1024
_NEAR_TARGET = 0.002


def isekai_error(path: Path, engine: Engine) -> tuple[int, float]:
    """A recording's rows, and the worst relative error beyond Isekai's own rounding."""
    with open_table(path, [*COLUMNS, Column("expected_cwnd")]) as table:
        rows = list(table)
    expected = np.array([row.number("expected_cwnd", 1e-6) for row in rows])
    acks = [read_ack(row, ISEKAI) for row in rows]
    windows = Updater(ISEKAI, engine).windows(acks, [row.line for row in rows]) if rows else []
    errors = (np.abs(windows - expected) - ISEKAI_WINDOW_STEP) / expected
    return len(rows), float(errors.max(initial=0))


def rounding_errors(settings: SwiftSettings, acks: int, seed: int) -> dict[str, float]:
    """The worst relative error of the target, and of the window and gap after one ACK.

    Windows span the settings' range, and delays a quarter of the target to 16 times it. Delays
    within 0.2% of the target are left out: there the two may choose opposite directions.
    """
    rng = np.random.default_rng(seed)
    fixed, exact = integer.params(settings), floating.params(settings)
    tick_ns, cycle_ns = settings.tick * 1e9, 1e9 / settings.clock
    worst = {"target": 0.0, "cwnd": 0.0, "gap": 0.0}

    def note(name: str, rounded: float, true: float) -> None:
        worst[name] = max(worst[name], abs(rounded / true - 1))

    for log_cwnd in rng.uniform(np.log(fixed.min_cwnd), np.log(fixed.max_cwnd), acks):
        cwnd, hops, acked = round(np.exp(log_cwnd)), int(rng.integers(8)), int(rng.integers(1, 9))
        packets = cwnd / ONE_PACKET
        target_ns = floating.target_delay_ns(exact, packets, hops)
        note("target", integer.target_delay(fixed, cwnd, hops) * tick_ns, target_ns)
        delay_ns = target_ns * 2 ** rng.uniform(-2, 4)
        if abs(delay_ns / target_ns - 1) < _NEAR_TARGET:
            continue
        now = round(delay_ns / tick_ns)
        _, rounded = integer.update(
            fixed,
            integer.State(cwnd, 0, cwnd, 0, 0, 0, 0),
            Event(EventKind.ACK, 0, 0, 0, now, hops, acked, 0, 0, 0),
        )
        _, true = floating.update(
            exact,
            floating.State(packets, 0, packets, 0, 0, 0, 0),
            floating.Event(EventKind.ACK, 0, 0, 0, delay_ns, hops, acked, 0),
        )
        note("cwnd", rounded.cwnd / ONE_PACKET, true.cwnd)
        if rounded.gap and true.gap_ns:
            note("gap", rounded.gap * cycle_ns, true.gap_ns)
    return worst
