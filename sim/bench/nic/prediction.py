"""The same incast in the fabric simulator."""

from statistics import median
from typing import NamedTuple

from ....defs.config import Config
from ....defs.egress.settings import EgressSettings
from ....defs.ethernet import wire_bytes
from ....defs.fabric.limits import PS_PER_SECOND
from ....defs.fabric.settings import RecoverySettings
from ....defs.nic.parts import int_bytes, parts_of
from ....defs.nic.settings import NicBenchSettings, NicSettings
from ....defs.transport import wire
from ...models.egress.frames import read_pfc
from ...rigs.nic.incast import Designs, Incast
from ...runs.fabric.engines import simulate
from ...runs.fabric.plan import make_plan

_NIC_CROSSINGS = 4
"""A packet and its ACK each leave one NIC and enter another."""


class Latency(NamedTuple):
    host_delay_s: float
    """Of the cores and of reading memory, for ``fabric.host_delay``."""
    write_wait_s: float
    """What an ACK that ends a message waits besides, for the receiver's memory."""


def latency(run: Incast, designs: Designs) -> Latency:
    """From what a one-packet message that meets no queue takes beyond the simulator's links.

    Its ACK waits for memory, which most of those in ``run`` do not.
    """
    config = run.config.updated({"nic_bench": {"size": min(run.nic.mtu, run.bench.size)}})
    lone = Incast(config, designs).run()
    write_wait_s = max(_answer_seconds(lone)[0] - median(_answer_seconds(run)), 0.0)
    extra_s = min(lone.finish_times) - min(finish_times(config, 0.0)) - write_wait_s
    return Latency(max(extra_s, 0.0) / _NIC_CROSSINGS, write_wait_s)


def _answer_seconds(run: Incast) -> list[float]:
    """From the start of each packet towards the receiver to that of its ACK."""
    acks = [each for each in run.receiver.up.log if read_pfc(each.data) is None]
    pairs = zip(run.receiver.down.log, acks, strict=False)
    return [(ack.cycle - packet.cycle) / run.nic.clock for packet, ack in pairs]


def finish_times(config: Config, host_delay_s: float, cwnd: float = 0) -> list[float]:
    """When each sender has its last ACK, in seconds. ``cwnd`` is the first window."""
    nic, bench = config[NicSettings], config[NicBenchSettings]
    parts = parts_of(nic, config)
    stack = int_bytes(parts.int.instructions, 2) if nic.sends_telemetry else 0
    fabric = {
        "rate": nic.rate,
        "link_delay": bench.link_delay,
        "mtu": nic.mtu,
        "header": wire_bytes(wire.frame_overhead(False) + stack),
        "ack_bytes": wire_bytes(wire.envelope_bytes(False) + wire.size_of(wire.BACK)),
        "pfc": nic.pfc,
        "pfc_buffer": "core",
        "host_delay": host_delay_s,
    }
    tables = {
        "run": {"cc": nic.cc, "first_window": "rule"},
        "workload": {"incast": bench.senders, "size": bench.size, "priority": nic.priority},
        "fabric": fabric,
        "recovery": RecoverySettings(window=nic.window).as_dict(),
        "swift": parts.swift.as_dict() | ({"initial_cwnd": cwnd} if cwnd else {}),
        "hpcc": parts.hpcc.as_dict(),
        # Whole, or the simulator would fit other meters to a slow link than the Verilog has.
        "egress": config[EgressSettings].as_dict(),
    }
    flows = simulate(make_plan(Config(tables))).seen.flows
    return (flows["finished_at"] / PS_PER_SECOND).tolist()
