"""A made-up file of any size in each format that Lightpace reads, and the way to read it."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....defs.budget.link import MAX_ELEMENTS
from ....defs.fabric.limits import MAX_FLOWS, MAX_LINKS
from ....defs.ocs.formats import MAX_PORTS
from ....defs.ocs.settings import OcsSettings
from ....defs.swift.settings import SwiftSettings
from ....files import budget, calibration, config, loss_table, rates, traffic
from ....files.tables import open_table
from ....files.topologies.read import read_topology
from ....files.workloads import cdf
from ....files.workloads.flows import read_flows
from ...runs.fabric.scenario import load_scenario
from ...runs.swift import updates

_DRIVES = "in_port,out_port,in_x_volts,in_y_volts,out_x_volts,out_y_volts"


@dataclass(frozen=True)
class Format:
    suffix: str
    text: Callable[[int], str]
    """A file with about so many records."""
    read: Callable[[Path, int], Any]
    """Takes the file and its number of records."""
    usual: int
    beyond: Callable[[], str] | None = None
    """A file just past the format's limit, if it has one."""


def _lines(*parts: str | Iterable[str]) -> str:
    every = (line for part in parts for line in ([part] if isinstance(part, str) else part))
    return "\n".join(every) + "\n"


def _pairs(count: int) -> Iterable[str]:
    ports = range(1, math.isqrt(count) + 1)
    return (f"{source},{target}" for source in ports for target in ports)


def _rates(count: int) -> str:
    rows = (f"10.{n >> 16}.{n >> 8 & 255}.{n & 255},udp,4791,{n % 90}.5" for n in range(count))
    return _lines("src,protocol,dst_port,rate_gbps", rows)


def _calibration(count: int) -> str:
    rows = (f"{pair},0.5,-1.25,20.75,-3.5" for pair in _pairs(count))
    return _lines("# format: 1", _DRIVES, rows)


def _sweeps(count: int) -> str:
    rows = (f"{n % 2 + 1},1,0.5,-1.25,2.5,{n % 80}.25,-3.5" for n in range(count))
    return _lines(f"{_DRIVES},power_dbm", rows)


def _losses(count: int) -> str:
    return _lines("in_port,out_port,loss_db", (f"{pair},1.25" for pair in _pairs(count)))


def _loss_matrix(count: int) -> str:
    ports = math.isqrt(count)
    return _lines([",".join(f"1.{n % 9 + 1}" for n in range(ports))] * ports)


def _events(count: int) -> str:
    rows = (f"{n % 200}.5,{10_000 + n},2,1,24999.9" for n in range(count))
    return _lines("cwnd,delay_ns,hops,acked,since_decrease_ns", rows)


def _flows(count: int) -> str:
    return _lines(str(count), (f"{n % 64} 64 3 100 {n + 1} 2.5" for n in range(count)))


def _matrix(count: int) -> str:
    rows = (f"{n % 64}->64 id {n + 1} trigger 1 size 4096" for n in range(1, count))
    first = "0->1 id 1 start 0 size 4096 send_done_trigger 1"
    return _lines("Nodes 65", f"Connections {count}", first, rows, "trigger id 1 multishot")


def _cdf(count: int) -> str:
    return _lines(f"{64 * n} {100 * n / count:.6f}" for n in range(1, count + 1))


def _links(count: int) -> str:
    rows = (f"0 {n + 1} 100Gbps 1us 0" for n in range(count))
    return _lines(f"{count + 1} 1 {count}", "0", rows)


def _topo(count: int) -> str:
    speeds = "Downlink_speed_Gbps 100", "Downlink_Latency_ns 500"
    leaves = "Tier 0", *speeds, f"Radix_Down {count // 2}", "Radix_Up 2"
    header = f"Nodes {count}", "Tiers 2", f"Podsize {count}"
    return _lines(header, leaves, "Tier 1", speeds, "Radix_Down 2")


def _traffic(count: int) -> str:
    return _lines("source,target,rate_gbps", (f"{pair},12.5" for pair in _pairs(count)))


def _with_notes(*lines: str) -> Callable[[int], str]:
    """Settings have few keys, so comments are what makes their file grow."""
    return lambda count: _lines("format_version = 1", lines, (f"# note {n}" for n in range(count)))


_settings = _with_notes("[pacer]", "flows = 64", 'clock = "322.5 MHz"')
_job = _with_notes("[job]", "tensor = 4", "data = 8", "[planner]", 'rate = "400G"')
_scenario = _with_notes("[workload]", "incast = 8", 'size = "1.5 MB"', "[run]", 'cc = "hpcc"')


def _manifest(count: int) -> str:
    inputs = {f"inputs/{n}": "0" * 64 for n in range(count)}
    tables = {"pacer": {"flows": 64}, "export": {"reset": "low"}}
    return json.dumps({"format_version": 1, "settings": tables, "inputs": inputs}, indent=1) + "\n"


def _budget(count: int) -> str:
    losses = ['[[loss]]\nname = "patch"\nloss = "0.25dB"\nreflectance = "-45dB"'] * count
    return _lines('pmd = "400G-FR4"', losses)


def _read_calibration(path: Path, count: int) -> Any:
    return calibration.read_table(path, OcsSettings(ports=math.isqrt(count)))


def _read_sweeps(path: Path, _: int) -> Any:
    return calibration.read_sweeps(path, OcsSettings())


def _read_events(path: Path, _: int) -> Any:
    settings = SwiftSettings()
    with open_table(path, updates.COLUMNS) as table:
        return [updates.read_ack(row, settings) for row in table]


def _read_rates(path: Path, _: int) -> Any:
    return [rule.pacing.rate_bps for rule in rates.read_rates(path).rules]


def _read_settings(path: Path, _: int) -> Any:
    return config.load_config(path).given


def _read_scenario(path: Path, _: int) -> Any:
    return load_scenario([path]).given


def _by_path(read: Callable[[Path], Any]) -> Callable[[Path, int], Any]:
    return lambda path, _: read(path)


_TOO_MANY_PAIRS = (loss_table.MAX_PORTS + 1) ** 2
_read_losses, _read_flows, _read_topology = map(
    _by_path, (loss_table.read_loss_table, read_flows, read_topology)
)

FORMATS = {
    "rates": Format(".csv", _rates, _read_rates, 1000, lambda: _rates(rates.MAX_ROWS + 1)),
    "calibration": Format(
        ".csv", _calibration, _read_calibration, 1849, lambda: _calibration((MAX_PORTS + 1) ** 2)
    ),
    "sweeps": Format(
        ".csv", _sweeps, _read_sweeps, 2000, lambda: _sweeps(calibration.MAX_SWEEP_ROWS + 1)
    ),
    "losses": Format(".csv", _losses, _read_losses, 1849, lambda: _losses(_TOO_MANY_PAIRS)),
    "loss_matrix": Format(
        ".csv", _loss_matrix, _read_losses, 1849, lambda: _loss_matrix(_TOO_MANY_PAIRS)
    ),
    "events": Format(".csv", _events, _read_events, 2000),
    "flows": Format(".txt", _flows, _read_flows, 2000, lambda: f"{MAX_FLOWS + 1}\n"),
    "matrix": Format(".cm", _matrix, _read_flows, 2000, lambda: f"Connections {MAX_FLOWS + 1}\n"),
    "cdf": Format(".txt", _cdf, _by_path(cdf.read_cdf), 1000, lambda: _cdf(cdf.MAX_POINTS + 1)),
    "links": Format(".txt", _links, _read_topology, 1000, lambda: f"3 1 {MAX_LINKS + 1}\n"),
    "topo": Format(".topo", _topo, _read_topology, 4096, lambda: _topo(1 << 17)),
    "traffic": Format(
        ".csv",
        _traffic,
        _by_path(traffic.read_traffic),
        1024,
        lambda: _traffic((traffic.MAX_BLOCKS + 1) ** 2),
    ),
    "settings": Format(".toml", _settings, _read_settings, 1000, lambda: _settings(100_000)),
    "job": Format(".toml", _job, _read_settings, 1000, lambda: _job(100_000)),
    "scenario": Format(".toml", _scenario, _read_scenario, 1000, lambda: _scenario(100_000)),
    "manifest": Format(".json", _manifest, _read_settings, 1000, lambda: _manifest(20_000)),
    "budget": Format(
        ".toml", _budget, _by_path(budget.read_description), 10, lambda: _budget(MAX_ELEMENTS + 1)
    ),
}
