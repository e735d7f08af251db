"""Small switches for tests. Tests share few builds of the Verilog."""

import numpy as np

from lightpace.defs.config import Config
from lightpace.defs.ocs.formats import PortState
from lightpace.sim.rigs.ocs.switch import SimulatedSwitch
from lightpace.sim.runs.engine import Engine

FEW_PORTS = {"ports": 3, "clock": 25e6}
# Five DAC lanes and two ADC lanes, the last of each partly used, at the real clock.
AD5372_PORTS = {"ports": 17, "dac": "ad5372"}


class StrictSwitch(SimulatedSwitch):
    """Fails in the first tick in which the Verilog and the model differ."""

    def tick(self):
        super().tick()
        assert not self.mismatches, self.first_mismatch


def new_switch(engine=Engine.MODEL, seed=1, ocs=FEW_PORTS, kind=SimulatedSwitch, **tables):
    return kind(Config({"ocs": ocs, **tables}), engine, seed=seed)


def locked_switch(routes, engine=Engine.MODEL, **options):
    switch = new_switch(engine, kind=StrictSwitch, **options).start()
    switch.driver.replace(routes)
    switch.driver.wait_settled()
    assert all(switch.driver.status(port).state is PortState.TUNED for port in routes)
    return switch


def worst_excess_db(switch, routes, action):
    """The most that any of these circuits loses while ``action`` runs."""
    seen = []
    with switch.watching(lambda: seen.extend(switch.excess_db(*pair) for pair in routes.items())):
        action()
    return max(seen)


def volts_during(switch, action):
    """What the DACs held, by [tick, electrode], and whether high voltage was on, by tick."""
    volts, high_voltage = [], []

    def record():
        assert not switch.mismatches, switch.first_mismatch
        controller = switch.board or switch.model
        codes = switch.board.codes if switch.board else switch.model.state.codes
        volts.append(codes * switch.settings.volts_per_code)
        high_voltage.append(controller.high_voltage)

    with switch.watching(record):
        action()
    return np.array(volts), np.array(high_voltage)
