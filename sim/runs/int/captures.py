"""A capture through one INT role."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ....defs.int.registers import BYPASSES
from ....defs.int.settings import HopSettings, IntSettings
from ....defs.int.wire import Hop
from ....files.atomic import atomic_file
from ....files.captures import Batch, PcapWriter, open_capture
from ...feedback import OnProgress, Warn, ignore
from ...models.int.layers import find_layers
from ...models.int.packet import Packet
from ...models.int.report import unpack_report
from ...models.int.trace import find_trace, ioam_options, record_spaces
from ...models.lockstep import in_lockstep
from ...models.lockstep.column import Numbers, column
from ...rigs.int.engines import (
    REPORTING_LOAD,
    ModelRole,
    Output,
    RtlRole,
    counter_differences,
    differences,
)
from ..engine import Engine


def run_capture(
    role: str,
    source: Path,
    destination: Path,
    settings: IntSettings,
    hop: HopSettings,
    engine: Engine,
    *,
    reports: Path | None = None,
    warn: Warn = ignore,
    progress: OnProgress = ignore,
) -> dict[str, Any]:
    """Frames keep their captured times. Those that the capture cut short go around the core."""
    engine.refuse_float(f"int {role}")
    packets = cut_short = empty = mismatches = unknown_traces = 0
    first_mismatch = ""
    with ExitStack() as stack:
        capture = stack.enter_context(open_capture(source))
        writer = PcapWriter(stack.enter_context(atomic_file(destination)))
        reporter = reports and PcapWriter(stack.enter_context(atomic_file(reports)))
        engines = _Engines(role, settings, engine, reports=bool(reports))
        for batch in capture.batches:
            is_cut = batch.stops - batch.starts < batch.lengths
            is_whole = ~is_cut & (batch.lengths > 0)  # a stream cannot carry a frame of no bytes
            whole = batch.only(is_whole)
            output, problems = engines.run(whole, hop)
            if problems and not mismatches:
                first_mismatch = f"counting from packet {packets + 1}: {problems[0]}"
                warn(f"first mismatch, {first_mismatch}")
            _write(writer, batch, is_whole, output)
            if reporter:
                _write_reports(reporter, output)
            packets += len(batch)
            cut_short += int(is_cut.sum())
            empty += int((batch.lengths == 0).sum())
            mismatches += len(problems)
            if role != "source":
                unknown_traces += int(
                    _where(whole, lambda f: _has_unknown_trace(f, role, settings)).sum()
                )
            progress(capture.bytes_read, capture.total_bytes or 0)
        counters, problems = engines.counters()
    counters["other"] += empty
    for problem in [] if mismatches else problems:
        warn(problem)
    if cut_short:
        warn(f"{cut_short} of {packets} packets were cut short by the capture, and pass unchanged")
    for message in _shortfalls(counters, packets, settings):
        warn(message)
    if unknown_traces:
        known = "a trace" if role == "sink" else "a pre-allocated trace, as first option,"
        reason = (
            f"it is not {known} in the hop-by-hop header, of namespace 0 or "
            f"int.ioam_namespace ({settings.ioam_namespace})"
            if settings.ioam
            else "int.ioam is off"
        )
        warn(f"{unknown_traces} of {packets} packets have IOAM that passes unchanged: {reason}")
    result = {
        "packets": packets,
        "bypassed": cut_short + sum(counters.get(name, 0) for name in BYPASSES),
        "cut_short": cut_short,
        **{name: value for name, value in counters.items() if name != "frames"},
        "engine": engine.value,
    }
    if engine is Engine.BOTH:
        result["mismatches"] = mismatches + len(problems)
    if mismatches or problems:
        result["first_mismatch"] = first_mismatch or problems[0]
    return result


def _shortfalls(counters: dict[str, int], packets: int, settings: IntSettings) -> Iterator[str]:
    no_room = f"for lack of room: int.mtu is {settings.mtu}"
    for name, what in {
        "no_room": f"went without telemetry {no_room}",
        "over_mtu": f"went without this hop's record {no_room}, and a stack holds 1,008 bytes",
        "exhausted": "went without this hop's record, having used up their source's int.hops",
        "malformed": "bear the mark but pass unchanged: their headers make no sense, or their "
        f"domain is not int.domain_id ({settings.domain_id:#x})",
        "erased": "had their trace's records erased, and not handed on: the sink removes only a "
        "sound pre-allocated trace that is alone in its hop-by-hop header",
    }.items():
        if counters.get(name):
            yield f"{counters[name]} of {packets} packets {what}"


class _Engines:
    """The RTL, the model or both. The RTL's output is the one that counts."""

    def __init__(self, role: str, settings: IntSettings, engine: Engine, *, reports: bool) -> None:
        self._rtl = RtlRole(role, settings, reports=reports) if engine.runs_rtl else None
        self._model = ModelRole(role, settings, reports=reports)
        self._is_compared = engine is Engine.BOTH
        self._load = REPORTING_LOAD if reports else 1.0
        self._role, self._has_ioam = role, settings.ioam

    def _inputs(self, batch: Batch, hop: HopSettings) -> Hop:
        """A trace gets the time as Linux writes it: seconds, then microseconds."""
        values = (getattr(each, "values", each) for each in hop.hop(column(batch.times_ns)))
        inputs: Any = Hop._make(np.full(len(batch), each, np.uint64) for each in values)
        if self._has_ioam and self._role != "sink":
            is_traced = _where(batch, self._is_traced)
            seconds, microseconds = np.divmod(inputs.ingress_time[is_traced] // 1000, 10**6)
            inputs.ingress_time[is_traced] = seconds << 32 | microseconds
        return inputs

    def _is_traced(self, frame: bytes) -> bool:
        ip = Packet.find(frame)
        return bool(ip and ip.version == 6 and (self._role == "source" or ip.has_hop_by_hop))

    def run(self, batch: Batch, hop: HopSettings) -> tuple[Output, list[str]]:
        if not len(batch):
            return Output([], [], [], []), []
        frames, hops = batch.frames(), self._inputs(batch, hop)
        if self._rtl is None:
            return self._model.run(frames, hops), []
        found = self._rtl.run(frames, hops, offer_chance=self._load)
        if not self._is_compared:
            return found, []
        return found, list(differences(found, self._model.run(frames, hops)))

    def counters(self) -> tuple[dict[str, int], list[str]]:
        found = (self._rtl or self._model).counters()
        return found, counter_differences(
            found, self._model.counters()
        ) if self._is_compared else []


def _has_unknown_trace(frame: bytes, role: str, settings: IntSettings) -> bool:
    """The core counts these as ``other``, among all traffic that has no telemetry."""
    packet = Packet.find(frame)
    if not (packet and packet.has_hop_by_hop) or find_trace(frame, settings):
        return False
    if role == "sink" and record_spaces(frame, settings):
        return False
    return any(any(ioam_options(packet, header)) for header in find_layers(packet).option_headers)


def _where(batch: Batch, test: Callable[[bytes], bool]) -> Numbers:
    holds = np.zeros(len(batch), bool)
    frames = batch.data, batch.starts, batch.stops
    for members, answer in in_lockstep(lambda frame, _: bool(test(frame)), *frames):
        holds[members] = answer
    return holds


def _write(writer: PcapWriter, batch: Batch, is_whole: Numbers, output: Output) -> None:
    places = np.delete(np.flatnonzero(is_whole), output.discarded)[: len(output.frames)]
    frames = np.empty(len(batch), object)
    frames[~is_whole] = np.array(batch.only(~is_whole).frames(), object)
    frames[places] = np.array(output.frames[: len(places)], object)
    leaves = ~is_whole
    leaves[places] = True
    lengths = np.where(is_whole, 0, batch.lengths)
    writer.write_all(batch.times_ns[leaves], frames[leaves].tolist(), lengths[leaves])


def _write_reports(writer: PcapWriter, output: Output) -> None:
    for frame in output.reports:
        writer.write(unpack_report(frame).own["ingress_time"] or 0, frame)
