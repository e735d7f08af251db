"""Lock step with scripted taps and steps of a few ticks: far more decisions than optics give."""

from itertools import product

import numpy as np
import pytest

from lightpace.defs.ocs.formats import (
    COEFFICIENT_BITS,
    LEVEL_BITS,
    TAP_MAX,
    TICK_SECONDS,
    Region,
    region_words,
)
from lightpace.sim.runs.engine import Engine
from tb.ocs.rig import FEW_PORTS, StrictSwitch, new_switch

pytestmark = pytest.mark.slow

PORTS = FEW_PORTS["ports"]
ANY_LEVEL = (1 << LEVEL_BITS) - 1


class ScriptedSwitch(StrictSwitch):
    """Each tap reads ``tap_code`` and up to ``tap_noise`` more, wherever the mirrors are."""

    tap_code, tap_noise = 2000, 1
    random = None

    def tick(self):
        self.plant.tap_codes[:] = self.tap_code + self.random.integers(self.tap_noise, size=PORTS)
        super().tick()

    def tune(self, **values):
        for name, value in values.items():
            self.driver.write(name, int(value))

    def fill(self, region, *limits):
        """Random halves, the low and the high one each within its limit."""
        shape = region_words(region, PORTS), len(limits)
        self.driver.memory.write(region, self.random.integers(np.negative(limits), limits, shape))

    def run(self, ticks):
        self.advance(ticks * TICK_SECONDS)


def scripted_switch(seed):
    """Its angles are small and its drive is steep, so a microradian shows in the DAC's codes."""
    switch = new_switch(Engine.BOTH, seed, kind=ScriptedSwitch)
    switch.random = np.random.default_rng(seed)
    switch.start()
    switch.fill(Region.TABLE, 200, 200)
    switch.tune(slope_0=(1 << COEFFICIENT_BITS - 1) - 1, effort_0=0, park_angle=3000)
    switch.tune(move_ticks=2, step_ticks=1, dark_level=1, timeout_steps=4095)
    switch.tune(loss_limit=ANY_LEVEL, lock_spread=ANY_LEVEL)
    return switch


def test_any_batch_after_any_other_moves_or_is_rejected_as_the_model_says():
    switch, rejections = scripted_switch(1), set()
    switch.tune(move_ticks=3, overlap_ticks=1, step_ticks=50)
    random, driver = switch.random, switch.driver
    maps = list(product([None, *range(PORTS)], repeat=PORTS))
    for index in np.concatenate([random.permutation(len(maps)) for _ in range(5)]):
        for source, target in enumerate(maps[index]):  # the driver would refuse a shared output
            route = {"input": source, "output": target or 0, "connect": target is not None}
            driver.write("route", stage=random.random() < 0.8, **route)
        driver.write("route", commit=1)
        switch.run(2)
        while (status := driver.read_fields("status"))["pending"]:
            switch.run(1)
        rejections.add(status["rejected"])
    driver.counters()
    assert not switch.mismatches, switch.first_mismatch
    assert rejections == {0, 1}


@pytest.mark.parametrize("seed", [1, 2])
def test_thousands_of_small_corrections_add_up_as_the_models_do(seed):
    switch = scripted_switch(seed)
    switch.fill(Region.PROBES, 100, 400)
    switch.tune(acquire_limit=9999, track_limit=9999)
    switch.driver.replace({1: 2, 2: 3, 3: 1})
    for turn in range(8):
        switch.tap_code, switch.tap_noise = 1, TAP_MAX >> turn % 4 + 1
        switch.tune(track_last=1 + turn % 3 * seed)
        switch.run(200)
    assert switch.driver.counters()["locks"] == PORTS
    assert not switch.mismatches, switch.first_mismatch


@pytest.mark.parametrize("seed", [1, 2])
def test_levels_near_each_threshold_decide_as_in_the_model(seed):
    switch = scripted_switch(seed)
    random, driver = switch.random, switch.driver
    switch.fill(Region.PROBES, 300, 50)
    for turn in range(30):
        ticks, noise = random.choice([1, 1, 2, 8]), 2 << turn % 10
        switch.tap_code, switch.tap_noise = random.integers(1, TAP_MAX - noise), noise
        level, spread = ticks * (switch.tap_code + noise // 2), int(noise * ticks**0.5)
        launch = random.integers(level, ANY_LEVEL + 1)
        driver.memory.write(Region.LAUNCH, [[launch]] * PORTS)
        switch.tune(step_ticks=ticks, coarse_last=turn % 2, fine_last=random.integers(1, 5))
        switch.tune(
            lock_spread=spread // 3,
            loss_limit=max(launch - level - spread // 3, 0),
            dark_level=max(level - spread // 3, 0) if turn % 3 == 0 else 1,
        )
        driver.replace({})
        driver.replace(dict(enumerate(random.permutation(PORTS) + 1, 1)))
        switch.run(30 + 12 * ticks)
        driver.statuses()
    assert 0 < driver.counters()["locks"] < 30 * PORTS
    assert not switch.mismatches, switch.first_mismatch
