"""``lightpace live``: real traffic through the Verilog, until a signal."""

import gc
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...defs.config import Config
from ...defs.errors import InputError
from ...defs.int.settings import IntSettings
from ...defs.live.settings import LiveSettings
from ...defs.pacer.cost import cost_of
from ...defs.pacer_axis.settings import PacerAxisSettings
from ...defs.units import format_rate
from ...files.atomic import atomic_file
from ...files.captures import PcapWriter
from ...host.tap import new_tap
from ..feedback import Warn, ignore
from ..models.flow_hash import describe
from ..rigs.live import path as cores
from ..rigs.live.control import check_free, serial_port_at
from ..rigs.live.wire import LEFT_QUEUES, DeviceRemovedError, Wire

# A cycle costs a simulator much the same at any width. Telemetry has no MTU to fear in here.
DEFAULTS: dict[str, dict[str, Any]] = {
    "pacer_axis": {"width": 2048, "user_bits": cores.STAMP_BITS, "at_cap": "drop"},
    "int": {"width": 2048, "mtu": 0xFFFF},
}
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_STEP_SECONDS = 0.1
_TABLE_SECONDS = 1.0
_WARNING_SECONDS = 10.0
_SILENT_START_SECONDS = 3.0
_LINE_OVER_RATE = 1.1

Rows = list[dict[str, Any]]


def run_live(
    config: Config,
    left: str,
    right: str,
    *,
    rate: float = 0.0,
    with_int: bool = False,
    capture: Path | None = None,
    control: Path | None = None,
    on_ready: Callable[[str], None] = ignore,
    on_table: Callable[[Rows], None] = ignore,
    warn: Warn = ignore,
) -> dict[str, Any]:
    """``on_table`` gets, each second, a row for each flow that has moved or has a backlog."""
    config = Config(DEFAULTS).updated(config.given)
    pacer, line_rate = config[PacerAxisSettings], _line_rate(config, rate, warn)
    if pacer.timed:
        raise pacer.refusal("timed", "Linux gives a TAP device no times")
    if left == right:
        raise InputError(f"--left and --right are both {left}: name two devices")
    if control:
        check_free(control)
        if capture and capture.resolve() == control.resolve():
            raise InputError(f"--capture and --control are both {control}: name two paths")

    with ExitStack() as stack:
        left_queues = stack.enter_context(new_tap(left, LEFT_QUEUES))
        (right_queue,) = stack.enter_context(new_tap(right))
        writer = PcapWriter(stack.enter_context(atomic_file(capture))) if capture else None

        def record(since_start_ns: int, frame: bytes) -> None:
            assert writer is not None
            writer.write(began_ns + round(wire.lost_seconds * 1e9) + since_start_ns, frame)

        telemetry = config[IntSettings] if with_int else None
        with _said_if_slow(warn):
            path = cores.Path(pacer, telemetry, line_rate, record if writer else None)
        path.driver.set_default_rate(rate)
        gc.freeze()  # one full collection of Numba's objects would stop the wire for 0.1 s
        stack.callback(gc.unfreeze)
        stops = stack.enter_context(_stop_signals())
        port = stack.enter_context(serial_port_at(control)) if control else None
        wire = stack.enter_context(closing(Wire(path, left_queues, right_queue, port)))
        began_ns = time.time_ns() - round((time.monotonic() - wire.began) * 1e9)
        names = "pacer-axis" + ", int-source, int-transit, int-sink" * with_int
        on_ready(f"ready: {left} > {names} > {right}, on a line of {format_rate(line_rate)}")
        started = time.monotonic()
        try:
            _watch(wire, stops, on_table, warn)
        except DeviceRemovedError:
            warn(f"{left} or {right} was deleted, perhaps with its namespace")
        if wire.lost_seconds:
            warn(f"the simulation could not keep up, and lost {wire.lost_seconds:.2f} s in all")
        return _summary(wire, time.monotonic() - started)


def _line_rate(config: Config, rate: float, warn: Warn) -> float:
    """Unless it is given, the line is fast enough for ``rate``."""
    settings = config[LiveSettings]
    cost_of(rate, config[PacerAxisSettings].clock, what="--rate")
    if rate <= settings.line_rate / _LINE_OVER_RATE:
        return settings.line_rate
    if "line_rate" in config.given.get(settings.TABLE, {}):
        if rate > settings.line_rate:
            warn(f"--rate is above live.line_rate, {format_rate(settings.line_rate)}")
        return settings.line_rate
    return min(_LINE_OVER_RATE * rate, settings.rules()["line_rate"].high or 0)


@contextmanager
def _said_if_slow(warn: Warn) -> Iterator[None]:
    message = "still starting: the first run with these settings compiles the cores"
    timer = threading.Timer(_SILENT_START_SECONDS, warn, [message])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """Those that have come. They end the run in good order, with its capture and its summary."""
    come: list[int] = []
    former = {n: signal.signal(n, lambda number, _: come.append(number)) for n in _STOP_SIGNALS}
    if former[signal.SIGHUP] is signal.SIG_IGN:  # under nohup
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        yield come
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)


def _watch(wire: Wire, stops: list[int], on_table: Callable[[Rows], None], warn: Warn) -> None:
    before: dict[int, cores.FlowCounts] = {}
    shown_at, warned_at, lost_seconds = time.monotonic(), -_WARNING_SECONDS, 0.0
    while not stops:
        wire.run(_STEP_SECONDS)
        wire.count_device_drops()
        now = time.monotonic()
        if (seconds := now - shown_at) < _TABLE_SECONDS:
            continue
        on_table(_rows(before, wire.path.flows, seconds))
        if (lost := wire.lost_seconds - lost_seconds) and now - warned_at > _WARNING_SECONDS:
            warned_at = now
            warn(
                f"the simulation cannot keep up: it lost {lost:.2f} of the last {seconds:.2f} s, "
                "so rates are low by as much; free a CPU, or lower live.line_rate"
            )
        shown_at, lost_seconds = now, wire.lost_seconds


def _rows(
    before: dict[int, cores.FlowCounts], flows: dict[int, cores.FlowCounts], seconds: float
) -> Rows:
    """The busiest first. It brings ``before`` up to date."""
    rows = []
    for flow, counts in flows.items():
        earlier = before.get(flow) or cores.FlowCounts()
        if counts.offered == earlier.offered and not earlier.backlog:
            continue
        before[flow] = replace(counts)
        offered, sent = (
            round(8e-6 * (getattr(counts, name) - getattr(earlier, name)) / seconds, 3)
            for name in ("offered_bytes", "sent_bytes")
        )
        rows.append(
            {"flow": flow, "in_mbps": offered, "out_mbps": sent, "backlog": counts.backlog}
            | {"dropped": counts.dropped, "latest": describe(counts.key)}
        )
    return sorted(rows, key=lambda row: -row["out_mbps"])


def _summary(wire: Wire, seconds: float) -> dict[str, Any]:
    flows = wire.path.flows.values()
    by_cause = {
        "dropped_before_pacer": wire.before_pacer,
        "dropped_by_pacer": sum(counts.dropped for counts in flows),
        "dropped_by_sink": wire.path.discarded,
        "dropped_link_down": wire.link_down,
        "dropped_on_return": wire.on_return,
    }
    return {
        "packets": wire.delivered,
        "dropped": sum(by_cause.values()),
        **by_cause,
        "still_queued": sum(counts.backlog for counts in flows),
        "returned": wire.returned,
        "flows": len(flows),
        "clock_hz": wire.path.clock_hz,
        "seconds": round(seconds, 3),
        "lost_seconds": round(wire.lost_seconds, 3),
        "kept_up": not wire.lost_seconds,
    }
