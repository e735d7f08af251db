"""The generated load balancer in batches."""

from dataclasses import replace

import numpy as np
import pytest

from lightpace.defs.errors import DeviceError, InputError
from lightpace.defs.multipath.settings import MultipathSettings
from lightpace.hdl.multipath.core import Multipath
from lightpace.sim.rigs.multipath import Pair, soak
from tb.multipath.suite import SMALL

OPPOSITE = MultipathSettings(flows=2, paths=32, slots=64, user_bits=0, echo_bits=2, plb_share=1)


@pytest.mark.parametrize("settings", [SMALL, OPPOSITE], ids=["small", "opposite"])
def test_random_events_equal_the_model(settings):
    pair = soak(settings, 60_000, seed=3)
    assert pair.first_mismatch == ""
    assert min(pair.driver.counters().values()) > 0


@pytest.mark.slow
@pytest.mark.parametrize("events", [3000, 12_000, 300_000])  # most mutants die in a short run
def test_more_or_fewer_random_events_equal_the_model(events):
    assert soak(SMALL, events, seed=events).first_mismatch == ""


def test_one_flow_gets_a_packet_through_in_every_cycle():
    pair = Pair(SMALL)
    pair.tune(replace(SMALL, mode="spray"))
    chosen = pair.run({"flow": np.zeros(500, np.int64)})
    assert set(chosen["left"] - chosen["entered"]) == {Multipath.LATENCY}
    assert np.ptp(chosen["left"]) == 499


def test_a_bad_table_is_refused_and_changes_nothing():
    pair = Pair(SMALL)
    pair.set_weights([0, 1])
    for table, message in (([0] * 127, "128 slots"), ([0] * 127 + [16], "slot 127 has path 16")):
        with pytest.raises(InputError, match=message):
            pair.driver.load_table(table)
    for weights in ([], [0, 0], [1] * 17, [0.5]):
        with pytest.raises(InputError, match=r"multipath\.weights"):
            pair.driver.set_weights(weights)
    assert set(pair.run({"flow": np.arange(64)})["path"]) == {1}


def test_a_core_of_release_0_1_is_not_told_to_run_reps(monkeypatch):
    driver = Pair(SMALL).driver
    read = driver.read
    monkeypatch.setattr(driver, "read", lambda name: 1 << 16 if name == "version" else read(name))
    driver.tune(replace(SMALL, mode="spray"))
    with pytest.raises(DeviceError, match="too old to have REPS"):
        driver.tune(replace(SMALL, mode="reps"))
    assert read("mode") == 3
