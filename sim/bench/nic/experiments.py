"""The incasts that show the NIC, the egress port and INT working together."""

from typing import Any

from ....defs.config import Config
from ....defs.nic.parts import parts_of
from ....defs.nic.settings import NicSettings
from ...rigs.nic.incast import Designs, Incast
from . import captures, prediction

_WATCHED_ROUND_TRIPS = 2
_SLOW_MEMORY_SHARE = 0.4
"""Of the line rate."""


def _outcome(run: Incast) -> dict[str, Any]:
    return run.faults() | {
        "retransmits": run.total("transport_retransmits"),
        "port_pauses": run.switch.egress.totals()["pauses_sent"],
        "receiver_pauses": run.receiver.driver.read("pauses_sent"),
        "completion_us": max(run.finish_times) * 1e6,
    }


def _beside_the_simulator(run: Incast, designs: Designs, cwnd: float = 0) -> dict[str, Any]:
    delay = prediction.host_delay(run.config, designs)
    figures = _outcome(run) | {"host_delay_ns": delay * 1e9}
    for name, given in (("simulator", delay), ("simulator_without_delay", 0.0)):
        simulated_us = max(prediction.finish_times(run.config, given, cwnd)) * 1e6
        figures[f"{name}_us"] = simulated_us
        figures[f"{name}_error_percent"] = 100 * (simulated_us / figures["completion_us"] - 1)
    return figures


def closed_loop(config: Config, designs: Designs) -> dict[str, Any]:
    """Under HPCC, beside a control run in which the hop writes a queue depth of 0."""
    run = Incast(config, designs).run()
    control = Incast(config, designs, untold=("queue_depth",)).run()
    echoes, us_per_cycle = captures.follow_echoes(run), 1e6 / run.nic.clock
    span = _WATCHED_ROUND_TRIPS * parts_of(run.nic, config).hpcc.base_rtt
    figures = _beside_the_simulator(run, designs) | {
        "acks": echoes.acks,
        "wrong_echoes": echoes.mismatches,
        "deepest_echo_bytes": echoes.deepest_bytes,
        "first_queue_echo_us": echoes.first_queue_cycle * us_per_cycle,
        "first_difference_us": captures.first_difference(run, control) * us_per_cycle,
    }
    for prefix, each in (("", run), ("control_", control)):
        offered = captures.offered_bps(each, echoes.first_queue_cycle, span)
        figures[f"{prefix}offered_gbps_after_echo"] = offered / 1e9
        figures[f"{prefix}mean_wait_us"] = captures.mean_wait_seconds(each) * 1e6
    return figures | {"control_completion_us": max(control.finish_times) * 1e6}


def from_window(config: Config, designs: Designs, cwnd: float) -> dict[str, Any]:
    """Each sender starts with ``cwnd`` packets."""
    return _beside_the_simulator(Incast(config, designs).run(cwnd), designs, cwnd)


def slow_receiver(config: Config, designs: Designs) -> dict[str, Any]:
    """Nothing but PFC holds the senders back: the receiver pauses the port, and that the senders.

    Their windows stay wide open, and no timer runs out during a pause.
    """
    nic = config[NicSettings]
    full = parts_of(nic).hpcc.packet * nic.window
    wide_open = {
        "nic": {"probe": 0, "initial_rto": 0.1},
        "swift": {"min_cwnd": nic.window, "max_cwnd": nic.window, "min_rto": 0.1},
        "hpcc": {"base_rtt": 8 * full / nic.rate},
    }
    run = Incast(config.updated(wide_open), designs)
    write_cycles = nic.width * nic.clock / (_SLOW_MEMORY_SHARE * nic.rate)
    run.receiver.memory.state["write_cycles"] = write_cycles
    return _outcome(run.run())


def stalled_receiver(
    config: Config, designs: Designs, cwnd: float, seconds: float
) -> dict[str, Any]:
    """The receiver's memory stalls once, a quarter of the way through. No timer is changed."""
    run = Incast(config, designs)
    us_per_cycle = 1e6 / run.nic.clock
    run.start(cwnd)
    while run.bytes_written < run.bench.senders * run.bench.size // 4:
        run.clock.run(1)
    end = run.clock.now + round(seconds * run.nic.clock)
    run.receiver.memory.state["writes_from"] = end
    run.clock.run(end - run.clock.now)
    run.finish()
    resumed = [min(c.cycle for c in host.up.log if c.cycle >= end) for host in run.senders]
    return _outcome(run) | {
        "sending_us": (max(resumed) - end) * us_per_cycle,
        "rest_us": max(run.finish_times) * 1e6 - end * us_per_cycle,
    }
