"""What the lock-step runs leave out: a host in the servo's way, other steps, and other tunings."""

import numpy as np
import pytest

from lightpace.defs.ocs.formats import TICK_SECONDS, PortState, Region, region_words
from lightpace.defs.ocs.registers import SIGNED_NAMES
from lightpace.host.ocs.driver import OcsDriver
from lightpace.sim.runs.engine import Engine
from tb.ocs.rig import StrictSwitch, new_switch


def test_the_host_reaches_the_memories_while_the_servo_reads_them():
    switch, random = new_switch(Engine.RTL).start(), np.random.default_rng(1)
    switch.driver.replace({1: 2, 2: 3, 3: 1})
    # Straight on the Verilog, accesses fall anywhere in a tick and not only at its end.
    memory = OcsDriver(switch.board.sim, switch.settings).memory
    for region in [Region.SHAPES, Region.PROBES] * 8:
        count = min(region_words(region, switch.settings.ports), 24)
        halves = random.integers(-(1 << 15), 1 << 15, (count, 2))
        memory.write(region, halves)
        assert memory.read(region, count).tolist() == halves.tolist()


def test_moves_and_steps_of_any_length_follow_the_model():
    switch = new_switch(Engine.BOTH, kind=StrictSwitch)
    # Longer moves read on past the shapes that start-up loads.
    shapes = np.random.default_rng(1).integers(1 << 16, size=(region_words(Region.SHAPES, 3), 2))
    switch.driver.memory.write(Region.SHAPES, shapes)
    switch.start()
    for turn, (move_ticks, step_ticks) in enumerate([(37, 0xAA), (0xD5, 21)]):
        switch.driver.write("move_ticks", move_ticks)
        switch.driver.write("step_ticks", step_ticks)
        switch.driver.replace({1: 1 + turn})
        switch.advance((move_ticks + step_ticks + 30) * TICK_SECONDS)
    switch.driver.statuses()
    assert not switch.mismatches, switch.first_mismatch


def test_steps_of_an_odd_number_of_ticks_follow_the_model():
    """A record is stored every tick, so an even number hides a bit that flips each time."""
    switch = new_switch(Engine.BOTH, kind=StrictSwitch).start()
    switch.driver.write("step_ticks", switch.driver.read("step_ticks") | 1)
    switch.driver.replace({1: 2, 2: 3, 3: 1})
    switch.advance(30e-3)


def retune(switch, random):
    """Any table, probes and drive law, under which circuits still get through their rounds."""
    driver, ports = switch.driver, switch.settings.ports

    def any_size(bits, shape=()):
        return random.integers(-(1 << bits - 1), 1 << bits - 1, shape) >> random.integers(bits - 4)

    for region in (Region.TABLE, Region.PROBES):
        halves = any_size(16, (region_words(region, ports), 2))
        # Some at the ends of the range, where sums saturate.
        ends = random.choice([-32768, 32767], halves.shape)
        ends ^= random.integers(256, size=halves.shape)
        driver.memory.write(region, np.where(random.random(halves.shape) < 0.3, ends, halves))
    driver.memory.write(Region.TRIM, any_size(16, (4 * ports, 1)))
    driver.memory.write(Region.LAUNCH, random.integers(1 << 15, size=(ports, 1)))
    for name in (*SIGNED_NAMES, "acquire_limit", "track_limit", "park_angle", "lock_spread"):
        width = driver.registers[name].width
        driver.write(name, int(any_size(width)) % (1 << width))
    ranges = {"move_ticks": 12, "step_ticks": 10, "timeout_steps": 40, "dark_level": 8000}
    ranges |= {"coarse_last": 3, "fine_last": 3, "track_last": 8, "search_last": 32}
    for name, limit in ranges.items():
        driver.write(name, int(random.integers(limit)))
    driver.set_tracking(random.random() < 0.8)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_any_tuning_follows_the_model(seed):
    switch = new_switch(Engine.BOTH, seed, kind=StrictSwitch, plant={"tap_noise": 3}).start()
    random, driver, states = np.random.default_rng(seed), switch.driver, set()
    for _ in range(12):
        retune(switch, random)
        # Scatter from strong sources lights the taps wherever the mirrors end up.
        switch.plant.launch_dbm[:] = random.uniform(35, 75, 3)
        driver.replace({})
        driver.replace(dict(enumerate(random.permutation(3) + 1, 1)))
        for _ in range(40):
            switch.advance(3 * TICK_SECONDS)
            driver.write("port_select", int(random.integers(3)))
            status = driver.read_fields("port_status")
            states.add(status["state"])
            # Near the loss, so that its every bit decides whether a circuit locks.
            margin = int(random.integers(-1024, 1024)) >> int(random.integers(8))
            driver.write("loss_limit", (status["loss"] + margin) % (1 << 15))
        # The switch compares every read with the model's.
        driver.memory.read(Region.TABLE, region_words(Region.TABLE, 3))
        driver.counters()
    assert not switch.mismatches, switch.first_mismatch
    assert states >= {PortState.TUNING, PortState.TUNED, PortState.FAILED}


@pytest.mark.parametrize("steps", [0x155, 0xAAA])
def test_a_dark_circuit_fails_after_its_timeout_however_long(steps):
    switch = new_switch(Engine.BOTH, kind=StrictSwitch).start()
    switch.cut_fibre(1)
    for name, value in {"move_ticks": 1, "step_ticks": 1, "timeout_steps": steps}.items():
        switch.driver.write(name, value)
    switch.driver.connect(1, 2)
    switch.advance((steps - 10) * TICK_SECONDS)
    assert switch.driver.status(1).state is PortState.TUNING
    switch.advance(20 * TICK_SECONDS)
    assert switch.driver.status(1).state is PortState.FAILED
