"""The pacer on a busy 100G port: what flows get, over what the ideal scheduler gives them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...defs.config import Config
from ...defs.ethernet import wire_bytes
from ...defs.pacer.settings import PacerSettings
from ..models.pacer.ideal import shares
from ..rigs.pacer.load import Backlog
from ..rigs.pacer.rtl import run_rtl
from ..rigs.pacer.traffic import Change, Rates, Traffic

LINE = 100e9
_FRAME = 4096


class Flows(NamedTuple):
    number: int
    rate: float
    length: int
    depth: int = 127
    """Descriptors that each keeps on offer."""
    priority: int = 0
    weight: int = 1


CASES = {
    "small_beside_bulk": [Flows(1, 1e9, 64), Flows(8, 0, _FRAME)],
    "share_beside_bulk": [Flows(1, 5e9, 1500), Flows(64, 0, _FRAME)],
    "equal_in_bytes": [Flows(1, 80e9, 100), Flows(1, 80e9, 1514)],
    "fast_beside_slow": [Flows(1, 85e9, 256), Flows(1000, 10e6, 256, depth=4)],
    "large_beside_slow": [Flows(1, 50e9, _FRAME), Flows(1000, 40e6, _FRAME, depth=4)],
    "weights": [Flows(1, 0, 64, weight=8), Flows(1, 0, 1500), Flows(1, 2e9, 64)],
    "priorities": [Flows(1, 0, 256, priority=3), Flows(30, 0, 1500), Flows(1, 2e9, 64, priority=7)],
    "paced_priorities": [
        Flows(1, 30e9, 1500, priority=5),
        Flows(1, 31e9, 600, priority=6),
        Flows(1, 28e9, 1500, priority=7),
        Flows(1, 0, 1500),
    ],
}


def measure(config: Config) -> dict[str, Any]:
    settings = config[PacerSettings]
    settings = replace(settings, flows=max(settings.flows, 1024))
    return {
        **{name: share_of_ideal(settings, case)[0] for name, case in CASES.items()},
        "stalling_port": {
            name: share_of_ideal(settings, case, stalls=True)[0] for name, case in CASES.items()
        },
        "raised_to_50g_cycles": wake_cycles(settings, 50e9),
        "raised_to_unpaced_cycles": wake_cycles(settings, 0),
        "changing_rates": sent_over_integral(settings),
        "top_priority_cycles": int(top_priority_cycles(settings).max()),
    }


def share_of_ideal(
    settings: PacerSettings, case: list[Flows], cycles: int = 2_000_000, *, stalls: bool = False
) -> Any:
    """For each group that is owed something, after half as long again for the opening bursts.

    With ``stalls`` the pacer is not told the line's rate, and its output stalls instead.
    """
    group = np.repeat(np.arange(len(case)), [flows.number for flows in case])
    _, rate, length, depth, priority, weight = (np.array(c)[group] for c in zip(*case, strict=True))
    line, port = (0, LINE) if stalls else (LINE, np.inf)
    rates = Rates(rate.tolist(), line, settings.burst, priority.tolist(), weight.tolist())
    backlog = Backlog(settings, rates, length.tolist(), depth.tolist(), port)
    backlog.run(cycles // 2)
    sent = backlog.run(cycles)[0] * [wire_bytes(each) for each in length]
    got = np.bincount(group, 8 * sent * settings.clock / cycles)
    owed = np.bincount(group, shares(np.where(rate > 0, rate, np.inf), weight, priority, LINE))
    return got[owed > 0] / owed[owed > 0]


def _traffic(flow: Any, length: Any = _FRAME, arrival: Any = 0) -> Traffic:
    arrival, length = (np.broadcast_to(each, len(flow)) for each in (arrival, length))
    return Traffic(arrival.astype(np.int64), flow.astype(np.int32), length.astype(np.int32))


def wake_cycles(settings: PacerSettings, rate: float) -> int:
    """From the command to the next departure, a tenth into a 100 kb/s flow's gap of 330 ms."""
    when = int(0.033 * settings.clock)
    rates = Rates([100e3], LINE, settings.burst, changes=[Change(when, 0, rate)])
    cycles = run_rtl(_traffic(np.zeros(4)), rates, settings).departures.cycle
    return int(cycles[cycles > when][0] - when)


def sent_over_integral(settings: PacerSettings, steps: int = 2000) -> float:
    """Eight flows, each given a new rate from 1 to 10G every 4 us."""
    flows, period = 8, round(4e-6 * settings.clock)
    rate = np.random.default_rng(1).uniform(1e9, 10e9, (steps, flows))
    changes = [Change(step * period, flow, each) for (step, flow), each in np.ndenumerate(rate)]
    integral_bytes = rate.sum() * 4e-6 / 8
    flow = np.tile(np.arange(flows), int(1.3 * integral_bytes / flows / _FRAME))
    rates = Rates(rate[0].tolist(), LINE, settings.burst, changes=changes)
    cycles = run_rtl(_traffic(flow), rates, settings).departures.cycle
    sent_bytes = np.count_nonzero(cycles < steps * period) * wire_bytes(_FRAME)
    return (sent_bytes - flows * (settings.burst + wire_bytes(_FRAME) / 2)) / integral_bytes


def top_priority_cycles(settings: PacerSettings, messages: int = 1000) -> Any:
    """From offer to departure, of 64 B messages at random times behind 64 unpaced flows."""
    times = 5000 + np.cumsum(np.random.default_rng(1).integers(300, 600, messages))
    bulk = np.tile(np.arange(64), int(times[-1] * LINE / 8 / settings.clock / 64 / _FRAME) + 2)
    flow = np.concatenate([bulk, np.full(messages, 64)])
    arrival = np.concatenate([np.zeros(len(bulk)), times])
    traffic = _traffic(flow, np.where(flow == 64, 64, _FRAME), arrival)
    run = run_rtl(traffic, Rates([0] * 65, LINE, settings.burst, [0] * 64 + [7]), settings)
    order, cycles = run.departures.order, run.departures.cycle
    return (cycles - run.taken[order])[flow[order] == 64]
