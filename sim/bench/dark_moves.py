"""``lightpace bench dark-moves``: stray light and speed in every kind of change, on the Verilog."""

from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

import numpy as np

from ...defs.config import Config
from ...defs.ocs.formats import TICK_SECONDS, PortState
from ...defs.ocs.geometry import port_cells
from ...defs.planner.settings import JobSettings
from ...host.planner.job import plan_job
from ...host.planner.torus import plan_slice
from ..rigs.ocs.reshuffle import first_light_tick, lock_tick, milliseconds
from ..rigs.ocs.stray import STRAY_LIMIT_DB, StrayLight
from ..rigs.ocs.switch import SimulatedSwitch
from ..runs.engine import Engine

SEEDS = range(1, 4)
OFFSET_RAD = 9e-3
_STAY_SECONDS = 15e-3

Routes = Mapping[int, int]


def shift(by: int, ports: int) -> dict[int, int]:
    return {port + 1: (port + by) % ports + 1 for port in range(ports)}


def transposed(ports: int) -> dict[int, int]:
    """Row for column on the mirror array, for the ports whose image is a port too."""
    port_at = {cell: port for port, cell in enumerate(port_cells(ports), 1)}
    return {port: port_at[y, x] for (x, y), port in port_at.items() if (y, x) in port_at}


class _Die:
    """One switch, and the rows that it has measured."""

    def __init__(self, config: Config, engine: Engine, seed: int) -> None:
        self.switch = SimulatedSwitch(config, engine, seed=seed)
        self.rows: list[dict[str, Any]] = []
        self.routes: Routes = {}
        self.unpowered = StrayLight(self.switch.plant).lit(STRAY_LIMIT_DB + 1)

    def power(self, kind: str, action: Callable[[], Any]) -> None:
        stray = StrayLight(self.switch.plant, [*self.unpowered, *_pairs(self.routes)])
        with self.switch.watching(stray):
            action()
        self.rows.append({"change": kind, "stray_db": stray.stray_db})

    def change(
        self, kind: str, routes: Routes, dark: Container[int] = (), wait: bool = True
    ) -> None:
        """Times are of the circuits that move or retry, except those whose fibres are ``dark``."""
        switch, driver = self.switch, self.switch.driver
        failed = {seen.input for seen in driver.statuses() if seen.state is PortState.FAILED}
        timed = [s for s, t in routes.items() if self.routes.get(s) != t or s in failed]
        timed = [source for source in timed if source not in dark]
        inputs, outputs = (np.array(p, int) - 1 for p in (timed, [routes[s] for s in timed]))
        driver.stage(dict.fromkeys(self.routes) | dict(routes))
        driver.write("route", commit=1)
        stray = StrayLight(switch.plant, [*_pairs(self.routes), *_pairs(routes)])
        angles = [switch.plant.angles]
        with switch.watching(stray), switch.watching(lambda: angles.append(switch.plant.angles)):
            switch.advance(_STAY_SECONDS)
            driver.wait_settled(None if wait else timed)
            switch.advance(_STAY_SECONDS)
        row: dict[str, Any] = {"change": kind, "stray_db": stray.stray_db}
        if timed:
            excess_db = switch.plant.excess_db(np.array(angles), inputs, outputs)
            row["first_light_ms"] = milliseconds(first_light_tick(excess_db)) or np.inf
            row["lock_ms"] = milliseconds(lock_tick(excess_db)) or np.inf
        self.rows.append(row)
        self.routes = routes


def _pairs(routes: Routes) -> list[tuple[int, int]]:
    return [(source - 1, target - 1) for source, target in routes.items()]


def _maps(ports: int, random: Any) -> Iterator[tuple[str, Routes]]:
    everyone = range(1, ports + 1)
    for by in (1, -1, 0, 4, 12):
        yield "shift", shift(by, ports)
    yield "reversal", {port: ports + 1 - port for port in everyone}
    yield "reversal", {port: (ports - 2 - port) % ports + 1 for port in everyone}
    yield "transpose", transposed(ports)
    yield "transpose", dict(enumerate(sorted(everyone, key=lambda port: (port - 1) % 8), 1))
    yield from (("planner", routes) for routes in _planned(ports))
    first, routes = (dict(enumerate((random.permutation(ports) + 1).tolist(), 1)) for _ in range(2))
    yield from (("random", first), ("random", routes))
    half = list(routes)[::2]
    yield "partial", routes | {s: routes[t] for s, t in zip(half, half[1:] + half, strict=False)}
    yield "partial", {s: t for s, t in shift(2, ports).items() if s % 3}
    yield "disconnect", {s: t for s, t in shift(2, ports).items() if s % 3 == 1}
    yield "disconnect", {}


def _planned(ports: int) -> list[Routes]:
    """The first switch of two jobs and of two tori, as far as they fit."""
    jobs = (JobSettings(data=64), JobSettings(data=8, pipeline=4, expert=2))
    tori = (plan_slice((16, 16, 16)), plan_slice((8, 16, 16), twisted=True))
    plans = [*(plan_job(job) for job in jobs), *(torus.plan for torus in tori)]
    return [{s: t for s, t in plan.maps[0].items() if max(s, t) <= ports} for plan in plans]


def _trouble(die: _Die, random: Any) -> None:
    """A third of the fibres are cut, and search while the others move; then fail, and retry."""
    switch, ports = die.switch, die.switch.settings.ports
    dark = {s: t for s, t in shift(1, ports).items() if (s - 1) // 2 % 3 == 0}
    for source in dark:
        switch.cut_fibre(source)
    others = [source for source in range(1, ports + 1) if source not in dark]
    for by in range(3):
        moved = zip(others, np.roll(others, by).tolist(), strict=True)
        die.change("beside searches", dark | {s: t % ports + 1 for s, t in moved}, dark, by == 2)
        switch.advance(int(random.integers(48)) * TICK_SECONDS)
    for source in dark:
        switch.mend_fibre(source)
    die.change("retry", die.routes)


def measure(config: Config, engine: Engine = Engine.BOTH, seeds: range = SEEDS) -> dict[str, Any]:
    """Each row is the worst of its changes, on all the dies."""
    dies = [_Die(config, engine, seed) for seed in seeds]
    for seed, die in zip(seeds, dies, strict=True):
        random = np.random.default_rng(seed)
        die.power("power-up", die.switch.start)
        for kind, routes in _maps(die.switch.settings.ports, random):
            die.change(kind, routes)
        _trouble(die, random)
        die.power("shutdown", die.switch.driver.shut_down)
    tilted = _Die(config.updated({"optics": {"offset": OFFSET_RAD}}), engine, seeds[0])
    tilted.power("offset: power-up", tilted.switch.start)
    tilted.change("offset: shift", shift(4, tilted.switch.settings.ports))
    tilted.power("offset: shutdown", tilted.switch.driver.shut_down)

    rows = [row for die in (*dies, tilted) for row in die.rows]
    return {
        "changes": [
            _worst([row for row in rows if row["change"] == kind])
            for kind in dict.fromkeys(row["change"] for row in rows)
        ],
        "unpowered_pairs": max(len(die.unpowered) for die in dies),
        "offset_unpowered_pairs": len(tilted.unpowered),
        "mismatches": sum(die.switch.mismatches for die in (*dies, tilted)),
    }


def _worst(rows: list[dict[str, Any]]) -> dict[str, Any]:
    slowest = {
        key: max((row[key] for row in rows if key in row), default=None)
        for key in ("first_light_ms", "lock_ms")
    }
    stray_db = round(min(row["stray_db"] for row in rows), 1)
    return {"change": rows[0]["change"], "runs": len(rows), "stray_db": stray_db} | slowest
