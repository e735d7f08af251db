"""What the lock-step runs leave out: a host in the servo's way, and other lengths of step."""

import numpy as np

from lightpace.defs.ocs.formats import TICK_SECONDS, Region, region_words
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
