"""The plant against closed forms."""

import math

import numpy as np
import pytest

from lightpace.defs.errors import InputError
from lightpace.defs.ocs.formats import TAP_SPAN_DB, TAP_ZERO_DBM, TICK_HZ
from lightpace.defs.ocs.settings import OcsSettings, OpticsSettings, PlantSettings
from lightpace.sim.optics.beams import misalignment_db, pointing_angles
from lightpace.sim.optics.disturbances import Disturbances
from lightpace.sim.optics.plant import Plant

FLAWS = (
    *("resonance_spread", "gain_spread", "quality_spread", "rest_angle", "cross_axis"),
    *("charging", "vibration", "fixed_loss_spread", "tap_noise", "wander"),
)


def ideal_plant(actuator="plate", **flaws):
    settings = PlantSettings(**dict.fromkeys(FLAWS, 0) | flaws)
    return Plant(OcsSettings(ports=2), OpticsSettings(actuator=actuator), settings, seed=1)


def follow(plant, plus_volts, minus_volts):
    """The angles of port 0 while all axes get these electrode voltages, one a tick."""
    angles = []
    for plus, minus in np.broadcast(plus_volts, minus_volts):
        plant.tick(np.tile([plus, minus], 8).astype(float), True)
        angles.append(plant.angles[0])
    return np.array(angles)


def settle_at(plant, drive_volts):
    drive = drive_volts * np.append(np.sin(np.linspace(0, math.pi / 2, 2000)) ** 4, np.ones(1000))
    return follow(plant, 90 + drive, 90 - drive)[-1]


def ringing_hz(trace):
    spectrum = np.abs(np.fft.rfft(trace - trace[-1], 1 << 18))
    return spectrum.argmax() * TICK_HZ / (1 << 18)


def test_a_comb_drive_answers_a_step_as_a_damped_oscillator():
    plant = ideal_plant("comb", amplifier_lag=1e-9)
    settle_at(plant, 0)
    trace = follow(plant, np.full(600, 100), 80)[:, 0]
    delay = 2 * plant.ocs.dac_frame_cycles / plant.ocs.clock
    t, w, damping = np.arange(1, 601) / TICK_HZ - delay, 2 * math.pi * 600, 1 / 40
    ringing = w * math.sqrt(1 - damping**2)
    decay = np.exp(-damping * w * t) * (
        np.cos(ringing * t) + damping * w / ringing * np.sin(ringing * t)
    )
    final = 0.4 * 5.1e-6 * (100**2 - 80**2)
    assert trace == pytest.approx(final * (1 - decay), abs=0.005 * final)


@pytest.mark.parametrize("drive_volts", [-80, 1, 40])
def test_a_plate_rests_where_the_torques_balance(drive_volts):
    x = settle_at(ideal_plant(), drive_volts)[0] / 0.4

    def f(x):
        return 2 / x**2 * (x / (1 - x) + math.log1p(-x))

    torque = 5.1e-6 * ((90 + drive_volts) ** 2 * f(x) - (90 - drive_volts) ** 2 * f(-x))
    assert x == pytest.approx(torque, abs=1e-6)


@pytest.mark.parametrize(
    ("drive_volts", "share", "mrad_per_volt"), [(0, 0.94, 0.825), (80, 0.83, 1.4)]
)
def test_the_field_softens_the_spring(drive_volts, share, mrad_per_volt):
    plant = ideal_plant()
    before = settle_at(plant, drive_volts)
    trace = follow(plant, np.full(4000, 90.1 + drive_volts), 89.9 - drive_volts)
    assert [ringing_hz(axis) for axis in trace.T[:2]] == pytest.approx(
        [600 * share, 500 * share], rel=0.01
    )
    assert (trace[-1] - before)[0] / 0.1 == pytest.approx(1e-3 * mrad_per_volt, rel=0.02)


@pytest.mark.parametrize(("volts", "pulls_in"), [(199.5, False), (202.5, True)])
def test_one_electrode_pulls_the_plate_in_at_201_volts(volts, pulls_in):
    ocs, flawless = OcsSettings(ports=2, full_scale=250), ideal_plant().settings
    plant = Plant(ocs, OpticsSettings(), flawless, seed=1)
    follow(plant, volts * np.sin(np.linspace(0, math.pi / 2, 4000)), 0)
    follow(plant, np.zeros(100), 0)
    assert plant.pulled_in.all() == pulls_in


def test_coupling_has_the_curvatures_of_a_gaussian_beam():
    errors = 1e-3 * np.array([[1, 0, 0, 0], [0, 1, 0, 1], [1, 0, -1, 0]])
    assert misalignment_db(OpticsSettings(), errors) == pytest.approx([4.53, 16.0, 2.13], rel=0.003)
    assert pointing_angles(OpticsSettings(), 136).max() == pytest.approx(77.9e-3, abs=1e-4)


def test_a_tap_reads_launch_less_loss_down_to_the_amplifiers_floor():
    plant = ideal_plant()

    def read_dbm():
        follow(plant, [0], 0)
        return TAP_ZERO_DBM + plant.tap_codes[0] * TAP_SPAN_DB / 4096

    assert read_dbm() == pytest.approx(-2.5 - 1.3 - 0.044, abs=0.01)
    plant.knock_rad[0, 0] = 1e-3
    assert read_dbm() == pytest.approx(-2.5 - 1.344 - 4.53, abs=0.02)
    plant.launch_dbm[0] = math.nan
    assert read_dbm() == pytest.approx(10 * math.log10(3e-9 / 0.85 / 0.01 * 1e3), abs=0.01)


def test_cross_coupling_drift_and_charging():
    plain = settle_at(ideal_plant("comb"), 40)
    assert settle_at(ideal_plant("comb", cross_axis=0.02), 40) == pytest.approx(1.02 * plain)
    assert settle_at(ideal_plant("comb", drift=1e-3), 40) == pytest.approx(plain + 150e-6)
    charged = settle_at(ideal_plant("comb", charging=0.003, charging_time=0.01), 40)
    assert charged == pytest.approx(0.997 * plain, rel=1e-4)


def test_noise_has_the_stated_size_and_band():
    source = Disturbances(PlantSettings(), 136, np.random.default_rng(1))
    vibration, wander, noise = map(
        np.array, zip(*(source.next_tick() for _ in range(4000)), strict=True)
    )
    assert vibration.std() == pytest.approx(10e-6, rel=0.03)
    assert noise.std() == pytest.approx(0.01, rel=0.01)
    assert wander.std() == pytest.approx(0.05, rel=0.15)
    assert (wander[2000] - wander[0]).std() == pytest.approx(0.05 * math.sqrt(0.19), rel=0.15)
    power = (np.abs(np.fft.rfft(vibration, axis=0)) ** 2).sum(axis=(1, 2))
    assert power[2:41].sum() > 0.7 * power.sum()  # bins are 5 Hz apart


def test_a_die_keeps_only_mirrors_within_the_yield_limit_and_follows_its_seed():
    def table(seed):
        return Plant(OcsSettings(), OpticsSettings(), PlantSettings(), seed).table_volts(0)

    assert 80 < np.abs(table(1)).max() <= 85
    assert (table(1) == table(1)).all()
    assert (table(1) != table(2)).any()
    with pytest.raises(InputError, match="no mirror of this design reaches"):
        Plant(OcsSettings(), OpticsSettings(kappa=2e-6), PlantSettings(), 1)


def test_the_table_is_as_wrong_as_it_is_asked_to_be():
    plant = Plant(OcsSettings(ports=30), OpticsSettings(), PlantSettings(), 1)
    for error in (0, 150e-6):
        errors = plant.settled_errors(*np.indices((30, 30)), plant.table_volts(error))
        assert errors.std() == pytest.approx(error, rel=0.05, abs=1e-9)
