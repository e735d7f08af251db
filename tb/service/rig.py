"""Services for tests, each on a free loopback port."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from lightpace.host.service.app import create_app
from lightpace.host.service.client import OcsClient
from lightpace.host.service.server import listen, server_of, url_of
from lightpace.host.service.store import open_store
from lightpace.host.service.switch import ManagedSwitch
from lightpace.sim.rigs.ocs.switch import SimulatedSwitch
from tb.ocs.rig import new_switch

PORTS = 8
SMALL = ("--set", f"ocs.ports={PORTS}")
TOKEN = "a-token-for-tests-only"
ROUTE = "/api/v1/topology/route"


def simulated():
    return new_switch(ocs={"ports": PORTS}, servo={"timeout": 0.06}).start()


def managed(switch, store, driver=None):
    launch_dbm = switch.plant.optics.launch
    return ManagedSwitch(driver or switch.driver, store, max_loss_db=3.0, launch_dbm=launch_dbm)


def cross_connect(source, target):
    return {"action": "cross_connect", "source_port": source, "target_port": target}


@contextmanager
def serving(app, token=None):
    with listen("127.0.0.1", 0, token) as listener:
        server = server_of(app)
        thread = threading.Thread(target=server.run, args=([listener],))
        url = url_of(listener)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


@dataclass
class Service:
    url: str
    switch: SimulatedSwitch
    client: OcsClient
    http: httpx.Client


@contextmanager
def running(state, token=None, switch=None):
    switch = switch or simulated()
    with (
        open_store(state) as store,
        serving(create_app(managed(switch, store), token), token) as url,
        OcsClient(url, token) as client,
        httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False) as http,
    ):
        yield Service(url, switch, client, http)
