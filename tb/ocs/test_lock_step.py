"""The Verilog against the integer model under a host that writes anything, and against reset."""

import numpy as np
import pytest

from lightpace.defs.ocs.formats import Region, region_words
from lightpace.defs.ocs.registers import TUNING_NAMES
from lightpace.sim.rigs.ocs.board import Board
from lightpace.sim.rigs.ocs.reshuffle import connect_all, reshuffle
from lightpace.sim.runs.engine import Engine
from tb.ocs.rig import AD5372_PORTS, FEW_PORTS, new_switch, volts_during


def test_the_ad5372_back_end_closes_the_loop():
    switch, random = new_switch(Engine.BOTH, ocs=AD5372_PORTS).start(), np.random.default_rng(1)
    result = reshuffle(switch, connect_all(switch, random), 17, random)
    assert switch.mismatches == 0, switch.first_mismatch
    assert result.locked == 17
    assert result.lock_ms < 45


def meddle(switch, random):
    """One thing that a confused host, or a failing board, might do."""
    driver, ports = switch.driver, switch.settings.ports

    def below(limit):
        return int(random.integers(limit))

    match random.choice(
        ["route", "tune", "store", "control", "fault"], p=[0.4, 0.2, 0.3, 0.02, 0.08]
    ):
        case "route":
            chances = {"connect": 0.7, "stage": 0.9, "commit": 0.5, "discard": 0.1}
            flags = {name: random.random() < chance for name, chance in chances.items()}
            driver.write("route", input=below(ports + 1), output=below(ports + 1), **flags)
        case "tune":
            name = str(random.choice(TUNING_NAMES))
            is_time = name in ("move_ticks", "step_ticks", "timeout_steps")
            limit = 14 if is_time else 1 << driver.registers[name].width
            driver.write(name, [0, limit - 1, below(limit), below(limit)][below(4)])
        case "store":
            region = below(len(Region) + 1)
            words = region_words(Region(region), ports) if region < len(Region) else 1
            word = below(min(words, 200)) if below(8) else words - 1
            driver.write("memory_address", region=region, word=word)
            driver.read("memory_data")
            for _ in range(4):
                driver.write("memory_write", below(1 << 32))
        case "control":
            driver.write("control", enable=below(4) == 0, tracking=below(4) > 0)
            switch.advance(below(8) * 50e-6)
            driver.update("control", enable=below(2))
            driver.write("route", commit=1)
            switch.advance(50e-6)
            driver.update("control", enable=1)
        case "fault":
            switch.garble_adc(0, faulty=below(6) == 0)
            switch.plant.launch_dbm[below(ports)] = random.choice([-200, -2, 70])
    driver.write("irq_enable", below(32))
    driver.write("events", below(32))
    driver.write("port_select", below(ports + 1))
    for name in ("status", "port_status", "events"):
        driver.read(name)


@pytest.mark.parametrize(("ocs", "seed"), [(FEW_PORTS, 1), (AD5372_PORTS, 3)], ids=str)
def test_whatever_the_host_writes_the_model_agrees_and_the_limits_hold(ocs, seed):
    # Scatter from strong sources lights the taps wherever the mirrors end up.
    switch = new_switch(Engine.BOTH, seed, ocs, plant={"tap_noise": 3})
    switch.board = Board(switch.settings, seed=seed, hostile_ram=True)
    random, driver = np.random.default_rng(seed), switch.driver
    driver.memory.write(Region.SHAPES, random.integers(1 << 16, size=(2048, 2)))
    switch.start()
    lenient = {"move_ticks": 9, "step_ticks": 8, "coarse_last": 1, "fine_last": 1}
    lenient |= {"loss_limit": 32767, "lock_spread": 32767, "dark_level": 8000}

    def run():
        for step in range(500):
            if step % 25 == 0:  # so that circuits lock now and then
                switch.plant.launch_dbm[:] = 40
                switch.garble_adc(0, faulty=False)
                driver.write("timeout_steps", 99 if step % 75 else 2)
                for name, value in lenient.items():
                    driver.write(name, value)
            meddle(switch, random)
            switch.advance(random.integers(8) * 50e-6)

    volts, on = volts_during(switch, run)
    counters = driver.counters()
    driver.memory.read(Region.TABLE, region_words(Region.TABLE, switch.settings.ports))
    assert switch.mismatches == 0, switch.first_mismatch
    assert all(counters.values()), f"the run never exercised some of {counters}"
    assert volts[on].min() >= 0
    assert volts[on].max() <= 180
    assert np.abs(np.diff(volts, axis=0))[on[1:]].max() <= 5


@pytest.mark.parametrize("ocs", [FEW_PORTS, AD5372_PORTS], ids=str)
def test_reset_at_every_spi_bit_drops_high_voltage_and_latches_no_bad_word(ocs):
    switch = new_switch(Engine.RTL, ocs=ocs)
    board, settings = switch.board, switch.settings
    dark = np.zeros(settings.ports, int)
    for cycle in range(settings.dac_frame_cycles):
        switch.driver.write("control", enable=1)
        while not board.high_voltage:
            board.tick(dark)
        board.run(settings.tick_cycles - board.phase + 2 * settings.dac_frame_cycles + cycle)
        board.sim["rst"] = 1
        board.run(1)
        assert not board.high_voltage  # sampled before the first edge that sees the reset
        assert (board.codes == settings.bias_code).all()
        board.reset(1)
        assert not board.codes.any()


def test_a_difference_from_the_model_is_reported():
    switch = new_switch(Engine.BOTH).start()
    switch.model.state.switch["slope_0"] += 100
    switch.advance(1e-3)
    assert switch.mismatches > 0
    assert "electrode" in switch.first_mismatch
