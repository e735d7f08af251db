"""HPCC's flow files, ConWeave's variant of them, and HPCC's file of completion times."""

from array import array
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from ...defs.fabric.limits import (
    MAX_FLOW_BYTES,
    MAX_FLOWS,
    MAX_NODE_NUMBER,
    MAX_SECONDS,
    PS_PER_SECOND,
    check_count,
)
from ..words import Line, declared_lines, open_words, surplus_note
from .workload import DEFAULT_PORT, Workload, new_flows

_COLUMNS = "src dst priority [dport] bytes start_seconds"


def read_flow_file(path: Path) -> Workload:
    with open_words(path) as lines:
        header = next(lines)
        if len(header.words) != 1 or not header.is_numeric:
            raise header.error(
                "a flow file starts with the number of flows (HPCC) or with 'Nodes' (htsim)"
            )
        count = header.integer(0, "the number of flows", low=1)
        check_count(count, MAX_FLOWS, "flows", header.where)
        values = array("q")
        for line in declared_lines(header, lines, count, "flows"):
            values.extend(_flow(line))
        warnings = surplus_note(header, lines, count, "flows")
    src, dst, priority, dport, size, start_ps = np.asarray(values).reshape(count, -1).T
    flows = new_flows(src, dst, size)
    flows["priority"], flows["dport"], flows["start_ps"] = priority, dport, start_ps
    return Workload(flows, hosts=int(max(src.max(), dst.max())) + 1, warnings=warnings)


def _flow(line: Line) -> tuple[int, ...]:
    columns = len(line.words)
    if columns not in (5, 6) or not line.is_numeric:
        raise line.error(f"expected a flow, '{_COLUMNS}'; is the count at the top right?")
    src = line.integer(0, "the source", high=MAX_NODE_NUMBER)
    dst = line.integer(1, "the destination", high=MAX_NODE_NUMBER)
    if src == dst:
        raise line.error(f"host {src} sends to itself")
    return (
        src,
        dst,
        line.integer(2, "the priority", high=32_767),
        line.integer(3, "the port", high=65_535) if columns == 6 else DEFAULT_PORT,
        line.integer(columns - 2, "the size", low=1, high=MAX_FLOW_BYTES),
        round(line.decimal(columns - 1, "the start", high=MAX_SECONDS) * PS_PER_SECOND),
    )


def write_completions(file: IO[str], rows: Iterable[tuple[int, ...]]) -> None:
    """Write ``fct.txt`` from rows of src, dst, sport, dport, bytes, start, FCT and ideal FCT."""
    for src, dst, sport, dport, size, start_ns, fct_ns, ideal_ns in rows:
        addresses = f"{_address(src):08x} {_address(dst):08x}"
        file.write(f"{addresses} {sport} {dport} {size} {start_ns} {fct_ns} {ideal_ns}\n")


def _address(node: int) -> int:
    """HPCC gives node n the address 11.(n / 256).(n % 256).1."""
    return (0x0B000001 + (node << 8)) & 0xFFFFFFFF
