"""Linux's TCP and ping through ``lightpace live``. These figures depend on the machine's load."""

import json
import os
import random
import re
import shutil
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ...defs.config import Config
from ...defs.errors import ToolError
from ...defs.ethernet import wire_bytes
from ..rigs.live.hosts import RIGHT_IP, Hosts, two_hosts

_SECONDS, _WARM_UP_SECONDS = 4, 1
_FULL_FRAME_BYTES = 1514
_PINGS, _PING_GAP_SECONDS = 200, 0.01
_FLOODS = {
    "none": None,  # what the machine's own scheduling adds
    "tcp": [],
    "udp 50M": ["--udp", "--bitrate", "50M"],
    "udp 500M": ["--udp", "--bitrate", "500M"],
}
_CHECKED_BYTES = 2_000_000


def measure(config: Config) -> dict[str, Any]:
    """Without the privileges or the tools, it says so and measures nothing."""
    if missing := [tool for tool in ("iperf3", "ping", "ip") if not shutil.which(tool)]:
        return {"skipped": f"{missing[0]} is not installed"}
    if os.geteuid():
        return {"skipped": "network namespaces and TAP devices need root"}
    given = [(table, *item) for table, values in config.given.items() for item in values.items()]
    options = [f"--set={table}.{key}={value}" for table, key, value in given]
    tcp, ping, damaged = [], [], 0
    for with_int in (False, True):
        with (
            tempfile.TemporaryDirectory() as folder,
            two_hosts(Path(folder, "control"), *options, *["--int"] * with_int) as hosts,
        ):
            tcp += [{"int": with_int, **_tcp(hosts, rate)} for rate in (10e6, 50e6, 0)]
            damaged += not is_intact(hosts, _CHECKED_BYTES)
            hosts.ctl("rate", "default", "10M")
            ping += [{"int": with_int, **_ping(hosts, flood)} for flood in _FLOODS]
    return {"tcp": tcp, "ping": ping, "load_average": os.getloadavg()[0], "mismatches": damaged}


def _iperf(hosts: Hosts, *options: Any) -> Any:
    server = hosts.right.start("iperf3", "--server", "--one-off", "--forceflush")
    assert server.stdout is not None
    while (line := server.stdout.readline()) and "listening" not in line:
        pass
    return hosts.left.start("iperf3", "--client", RIGHT_IP, "--json", *options)


def _cpu_seconds(hosts: Hosts) -> float:
    fields = Path(f"/proc/{hosts.live.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _tcp(hosts: Hosts, rate: float) -> dict[str, Any]:
    """The wire rate is that of the full segments that make up what the receiver read."""
    hosts.ctl("rate", "default", round(rate))
    began, cpu_before = time.monotonic(), _cpu_seconds(hosts)
    client = _iperf(hosts, "--time", _SECONDS, "--omit", _WARM_UP_SECONDS)
    result = json.loads(client.communicate(timeout=60)[0])
    if "error" in result:
        raise ToolError(f"iperf3 failed: {result['error']}")
    goodput = result["end"]["sum_received"]["bits_per_second"]
    wire_rate = goodput * wire_bytes(_FULL_FRAME_BYTES) / result["start"]["tcp_mss_default"]
    return {
        "set_mbps": rate / 1e6,
        "wire_mbps": round(wire_rate / 1e6, 2),
        "error_percent": round(100 * (wire_rate / rate - 1), 2) if rate else None,
        "goodput_mbps": round(goodput / 1e6, 2),
        "cpu_share": round((_cpu_seconds(hosts) - cpu_before) / (time.monotonic() - began), 2),
    }


def _ping(hosts: Hosts, flood: str) -> dict[str, Any]:
    options = _FLOODS[flood]
    client = None if options is None else _iperf(hosts, "--time", 3, *options)
    time.sleep(0.5)
    printed = hosts.left.run("ping", "-n", "-c", _PINGS, "-i", _PING_GAP_SECONDS, RIGHT_IP)
    if client:
        client.communicate(timeout=60)
    times = sorted(map(float, re.findall(r"time=([\d.]+)", printed)))
    return {
        "flood": flood,
        "lost": _PINGS - len(times),
        "median_ms": times[len(times) // 2],
        "p99_ms": times[len(times) * 99 // 100 - 1],
        "worst_ms": times[-1],
    }


def is_intact(hosts: Hosts, size: int, port: int = 0) -> bool:
    """Whether so many random bytes cross by TCP unchanged, between ports of that number if any."""
    sent = random.Random(size).randbytes(size)
    with (
        hosts.right.call(socket.create_server, (RIGHT_IP, port)) as listener,
        hosts.left.call(socket.create_connection, listener.getsockname(), 60, ("", port)) as sender,
        listener.accept()[0] as receiver,
        ThreadPoolExecutor(1) as pool,
    ):
        receiver.settimeout(60)
        pool.submit(sender.sendall, sent)
        with receiver.makefile("rb") as arriving:
            return arriving.read(size) == sent
