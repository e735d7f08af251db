"""The incasts that show the NIC, the egress port and INT working together."""

from typing import Any

from ....defs.config import Config
from ....defs.nic.parts import parts_of
from ....defs.nic.settings import NicBenchSettings, NicSettings
from ...rigs.nic.incast import Designs, Incast
from . import captures, prediction

_WATCHED_ROUND_TRIPS = 2
_RIVALS = 3
_OPENING_CYCLES = 256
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
    delay, write_wait = prediction.latency(run, designs)
    figures = _outcome(run) | {"host_delay_ns": delay * 1e9, "write_wait_ns": write_wait * 1e9}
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


def _wide_open(config: Config) -> Config:
    """Windows stay at their largest, and no timer runs out."""
    nic = config[NicSettings]
    full = parts_of(nic).hpcc.packet * nic.window
    return config.updated(
        {
            "nic": {"probe": 0, "initial_rto": 0.1},
            "swift": {"min_cwnd": nic.window, "max_cwnd": nic.window, "min_rto": 0.1},
            "hpcc": {"base_rtt": 8 * full / nic.rate},
        }
    )


def slow_receiver(config: Config, designs: Designs) -> dict[str, Any]:
    """Only PFC holds the senders back: the receiver pauses the port, and that the senders."""
    nic, run = config[NicSettings], Incast(_wide_open(config), designs)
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


def shared_line(config: Config, designs: Designs) -> dict[str, Any]:
    """The part of its NIC's line that a connection gets beside three others, with open windows."""

    def finish_cycles(rivals: int, priority: int = 0, weight: int = 1) -> tuple[int, int]:
        run = Incast(_wide_open(config), designs)
        sender, connections = run.senders[0], range(1 + rivals)
        sender.driver.pacer.set_priority(0, priority)
        sender.driver.pacer.set_weight(0, weight)
        for n in connections:
            run.connect(0, n, n, run.nic.window)
            run.receiver.post("s_receive", n, 0, run.bench.size)
        run.clock.run(_OPENING_CYCLES)
        for n in connections:
            sender.post("s_send", n, 0, run.bench.size)
        run.clock.run_until(lambda: len(sender.completions) > rivals)
        cycles = {done.connection: done.cycle for done in sender.completions}
        return cycles[0], max(cycles.values())

    alone, _ = finish_cycles(0)
    first, last = finish_cycles(_RIVALS, priority=1)
    weighted, _ = finish_cycles(_RIVALS, weight=2 * _RIVALS)
    on_line = (last - alone) / _RIVALS
    return {
        "priority_share": on_line / (on_line + first - alone),
        "two_thirds_by_weight_share": on_line / (on_line + weighted - alone),
        "gbps": 8 * config[NicBenchSettings].size * config[NicSettings].clock / on_line / 1e9,
    }
