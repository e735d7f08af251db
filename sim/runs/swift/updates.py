"""``lightpace swift``: one independent window update for each row of a table."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....defs.swift.events import (
    MAX_ACKED,
    MAX_DELAY,
    MAX_HOPS,
    ONE_PACKET,
    TIME_MASK,
    Event,
    EventKind,
)
from ....defs.swift.settings import MAX_CWND, SwiftSettings
from ....files.atomic import atomic_text_file
from ....files.guard import release
from ....files.table_writer import TableWriter
from ....files.tables import Column, Row, open_table
from ...feedback import Warn, ignore
from ...models.swift import floating, integer
from ..engine import Engine
from .compare import ModelTable, first_divergence
from .port import RESPONSE_COLUMNS, Rows, RtlPort

RESULT_COLUMN = "cwnd_out"
_CHUNK_ROWS = 8192
_LONGEST_TICKS = TIME_MASK >> 1  # any longer reads as negative
_SMALLEST_CWND = 1e-6


class Ack(NamedTuple):
    """One row. The delay is the fabric's and also the round-trip time."""

    cwnd: float
    delay_ns: float
    hops: int
    acked: int
    since_decrease_ns: float


COLUMNS = [Column(name) for name in Ack._fields]


def read_ack(row: Row, settings: SwiftSettings) -> Ack:
    return Ack(
        cwnd=row.number("cwnd", _SMALLEST_CWND, MAX_CWND),
        delay_ns=row.number("delay_ns", 0, math.floor(_LONGEST_TICKS * settings.tick * 1e9)),
        hops=row.integer("hops", 0, MAX_HOPS),
        acked=row.integer("acked", 0, MAX_ACKED),
        since_decrease_ns=row.number("since_decrease_ns", 0),
    )


def events_of(ack: Ack, settings: SwiftSettings) -> tuple[Event, Event]:
    """Opening a flow sets its window and its time of last cut; then comes the ACK itself."""
    delay = settings.ticks(ack.delay_ns * 1e-9)
    # Rounded as a difference, so that rounding never decides whether a round trip has passed.
    beyond_delay = (ack.since_decrease_ns - ack.delay_ns) * 1e-9 / settings.tick
    now = max(delay + math.floor(min(beyond_delay, _LONGEST_TICKS)), 0)
    sent = (now - delay) & TIME_MASK
    return (
        Event(EventKind.OPEN, 0, 0, 0, 0, 0, 0, 0, round(ack.cwnd * ONE_PACKET), 0),
        Event(EventKind.ACK, sent, now, now, now, ack.hops, ack.acked, 0, 0, 0),
    )


def float_windows(acks: Sequence[Ack], settings: SwiftSettings) -> list[float]:
    params = floating.params(settings)

    def window(ack: Ack) -> float:
        state = floating.State(ack.cwnd, -ack.since_decrease_ns, ack.cwnd, 0.0, 0.0, 0.0, 0.0)
        event = floating.Event(EventKind.ACK, -ack.delay_ns, 0, 0, 0, ack.hops, ack.acked, 0)
        return floating.update(params, state, event)[1].cwnd

    return [window(ack) for ack in acks]


class Updater:
    """Computes windows by one engine, and keeps what it finds amiss."""

    def __init__(self, settings: SwiftSettings, engine: Engine) -> None:
        self.settings = settings
        self.engine = engine
        self.mismatches = 0
        self.first_mismatch: str | None = None
        self.saturated_delays = 0
        self._model = ModelTable(integer, settings.params())

    def windows(self, acks: Sequence[Ack], lines: Sequence[int]) -> list[float]:
        if self.engine is Engine.FLOAT:
            return float_windows(acks, self.settings)
        pairs = [events_of(ack, self.settings) for ack in acks]
        self.saturated_delays += sum((e.t4 - e.t1) & TIME_MASK > MAX_DELAY for _, e in pairs)
        events, is_ack = _schedule(pairs, self.settings.flows)
        run = self._port.run if self.engine.runs_rtl else self._model.run
        responses = run(events)[is_ack]
        if self.engine is Engine.BOTH:
            expected = self._model.run(events)[is_ack]
            self.mismatches += int((responses != expected).any(axis=1).sum())
            if self.first_mismatch is None and (found := first_divergence(responses, expected)):
                self.first_mismatch = f"line {lines[found.row]}, {found.values}"
        return (responses[:, RESPONSE_COLUMNS.index("cwnd")] / ONE_PACKET).tolist()

    @cached_property
    def _port(self) -> RtlPort:
        """Built only once some rows have been read, so that a bad file is refused at once."""
        return RtlPort(self.settings)


def _schedule(pairs: Sequence[tuple[Event, Event]], flows: int) -> tuple[Rows, NDArray[np.bool]]:
    """A table's worth of rows is opened and then acknowledged, so that no event waits."""
    row, phase = np.divmod(np.arange(2 * len(pairs)), 2)
    lap, flow = np.divmod(row, flows)
    order = np.lexsort((phase, lap))
    events = np.column_stack([flow, np.array(pairs).reshape(len(row), -1)])
    return events[order], phase[order] == 1


def _chunks(rows: Iterator[Row]) -> Iterator[list[Row]]:
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        yield chunk


def update_table(
    source: Path,
    output: Path,
    settings: SwiftSettings,
    engine: Engine,
    warn: Warn = ignore,
) -> dict[str, Any]:
    """Copy ``source`` to ``output`` with each row's new window in ``cwnd_out``."""
    updater, count = Updater(settings, engine), 0
    release(source)  # the output keeps every column
    with open_table(source, COLUMNS) as table, atomic_text_file(output) as file:
        kept = [i for i, name in enumerate(table.header) if name.lower() != RESULT_COLUMN]
        ours = {table.position(column.name) for column in COLUMNS}
        writer = TableWriter(file, [*(table.header[i] for i in kept), RESULT_COLUMN])
        for rows in _chunks(iter(table)):
            acks = [read_ack(row, settings) for row in rows]
            windows = updater.windows(acks, [row.line for row in rows])
            for row, window in zip(rows, windows, strict=True):
                # Our own columns get decimal points, so that the output reads back.
                cells = (table.plain(row.cells[i]) if i in ours else row.cells[i] for i in kept)
                writer.write([*cells, window])
            count += len(rows)
    if updater.saturated_delays:
        longest_ms = MAX_DELAY * settings.tick * 1e3
        warn(
            f"{updater.saturated_delays} delays count as {longest_ms:.3g} ms, the longest that "
            "the gateware holds: lengthen swift.tick if that matters"
        )
    result: dict[str, Any] = {"events": count, "engine": engine.value, "output": str(output)}
    if engine is Engine.BOTH:
        result["mismatches"] = updater.mismatches
    if updater.first_mismatch:
        result["first_mismatch"] = updater.first_mismatch
    return result
