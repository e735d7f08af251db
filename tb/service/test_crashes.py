"""Whenever the service dies, every acknowledged circuit comes back and none is half made."""

import itertools
import multiprocessing
import os
import random
import signal
import sqlite3
import threading

import pytest

from lightpace.defs.config import Config
from lightpace.defs.errors import DeviceError
from lightpace.host.ocs.driver import OcsDriver
from lightpace.host.service.client import OcsClient
from lightpace.host.service.store import open_store
from lightpace.sim.runs.ocs.serve import run_serve
from tb.service.rig import PORTS, managed, simulated

# Forked, a service starts in a fraction of the time that its imports take.
FORK = multiprocessing.get_context("fork")
OLD, NEW = {1: 2, 2: 3, 4: 4}, {1: 3, 2: 2, 4: 4, 5: 1}


def changes(routes, chance):
    """Endless (call, the map after it)."""
    while True:
        source, targets = chance.randint(1, PORTS), chance.sample(range(1, PORTS + 1), PORTS)
        if chance.random() < 0.5:
            routes = dict(list(enumerate(targets, 1))[:source])
            yield ("replace", routes), routes
        elif source in routes:
            routes = {a: b for a, b in routes.items() if a != source}
            yield ("disconnect", source), routes
        else:
            routes = routes | {source: next(t for t in targets if t not in routes.values())}
            yield ("connect", source, routes[source]), routes


def test_kill_9_at_random_moments(state):
    simulated()  # compiles the model once, for all children
    chance, config = random.Random(1), Config({"ocs": {"ports": PORTS}})
    allowed, acknowledged = [{}], 0
    for life in range(25):
        ready, child_end = FORK.Pipe()
        child = FORK.Process(
            target=run_serve, args=(config, state, child_end.send), kwargs={"port": 0}
        )
        child.start()
        try:
            if life % 5 == 0:  # while it makes the file or restores the circuits
                ready.poll(chance.uniform(0, 0.2))
                continue
            assert ready.poll(120)
            with OcsClient(ready.recv()["url"]) as client:
                assert {circuit.status for circuit in client.circuits()} <= {"LOCKED"}
                routes = client.routes()
                assert routes in allowed
                killer = threading.Timer(chance.uniform(0, 0.15), child.kill)
                with pytest.raises(DeviceError, match="no answer"):
                    for turn, ((call, *arguments), after) in enumerate(changes(routes, chance)):
                        if turn == 1:
                            killer.start()
                        allowed = [routes, after]
                        getattr(client, call)(*arguments)
                        routes, acknowledged = after, acknowledged + 1
                killer.join()
        finally:
            child.kill()
            child.join()
        assert child.exitcode == -signal.SIGKILL
    assert acknowledged >= 20


def test_kill_9_at_every_sql_statement(tmp_path):
    def live(path, statements_left, saved):
        def count(_):
            if next(statements_left, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)

        def connect(*arguments, real=sqlite3.connect, **options):
            database = real(*arguments, **options)
            database.set_trace_callback(count)
            return database

        sqlite3.connect = connect
        with open_store(path) as store:
            for routes in (OLD, NEW):
                store.save_routes(routes)
                saved.value += 1

    for moment in itertools.count():
        path, saved = tmp_path / f"{moment}.db", FORK.RawValue("i")
        child = FORK.Process(target=live, args=(path, iter(range(moment)), saved))
        child.start()
        child.join()
        with open_store(path) as store:
            assert store.routes == [{}, OLD, NEW][saved.value]
        if child.exitcode != -signal.SIGKILL:
            break
    assert (child.exitcode, saved.value) == (0, 2)
    assert moment > 20


class Death(BaseException):
    pass


class MortalBus:
    def __init__(self, switch):
        self.switch, self.read32, self.writes_left = switch, switch.read32, -1

    def write32(self, address, value):
        if self.writes_left == 0:
            raise Death
        self.writes_left -= 1
        self.switch.write32(address, value)


@pytest.mark.parametrize("writes", [0, 1, 2, 3, 4, 5, 20, 80])
def test_hardware_that_outlives_the_service_is_put_back_and_keeps_its_light(state, writes):
    switch = simulated()
    bus, excess = MortalBus(switch), []
    with open_store(state) as store:
        service = managed(switch, store, OcsDriver(bus, switch.settings, wait=switch.advance))
        service.replace(OLD.items())
        bus.writes_left = writes
        with pytest.raises(Death):
            service.replace(NEW.items())
    with switch.watching(lambda: excess.append(switch.excess_db(4, 4))), open_store(state) as store:
        switch.advance(writes * 0.4e-3)
        circuits = managed(switch, store, switch.new_driver()).circuits()
    assert {c.source_port: c.target_port for c in circuits if c.status == "LOCKED"} == OLD
    assert switch.driver.routes() == OLD
    assert max(excess) < 0.1


def test_a_new_state_file_adopts_live_circuits_but_an_emptied_one_does_not(state):
    switch = simulated()
    for expected in (OLD, {}):
        switch.driver.replace(OLD)
        with open_store(state) as store:
            service = managed(switch, store)
            assert switch.driver.routes() == store.routes == expected
            service.replace([])


def test_a_circuit_that_cannot_come_back_stays_stored_and_can_be_retried(state):
    with open_store(state) as store:
        managed(simulated(), store).replace(OLD.items())
    switch = simulated()
    switch.cut_fibre(1)
    with open_store(state) as store:
        service = managed(switch, store)
        assert [circuit.status for circuit in service.circuits()] == ["FAILED", "LOCKED", "LOCKED"]
        switch.mend_fibre(1)
        assert service.connect(1, 2).status == "LOCKED"
