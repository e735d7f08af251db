"""Tables and sweeps: their files, the fit, and the trip through the controller's RAM."""

import itertools

import numpy as np
import pytest

from lightpace.defs.errors import InputError
from lightpace.defs.ocs.settings import OcsSettings, OpticsSettings, PlantSettings
from lightpace.files.calibration import read_sweeps, read_table, sweeps_text, table_text
from lightpace.host.ocs.calibration import calibrate, fit_peak
from lightpace.host.ocs.scan import scan
from lightpace.sim.optics.plant import Plant
from tb.ocs.rig import new_switch

TWO, OPTICS = OcsSettings(ports=2), OpticsSettings()
VERSION_1 = """\
# format: 1
# bias: 90 V
in_port,out_port,in_x_volts,in_y_volts,out_x_volts,out_y_volts
1,1,0.5,-1.25,2.0,0.0
1,2,8.5,-1.25,-9.0,1.0
2,1,-8.5,90.0,9.0,-90.0
2,2,0.125,3.0,-2.0,1.0
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "table.csv", TWO)


def test_version_1_reads_and_is_what_is_written(tmp_path):
    volts = read(tmp_path, VERSION_1)
    assert volts[1, 0].tolist() == [-8.5, 90, 9, -90]
    assert table_text(volts, TWO) == VERSION_1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_table_reads_as_a_spreadsheet_saves_it(tmp_path, encoding):
    saved = VERSION_1.replace(",", ";").replace(".", ",").replace("1\n# b", "1;;;;;\n# b")
    saved = saved.replace("90 V", "90 V;;;;;").replace("\n", "\r\n") + ";;;;;\r\n"
    assert (read(tmp_path, saved, encoding) == read(tmp_path, VERSION_1)).all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-8.5,90.0", "-8.5,90.1", "line 6, column 'in_y_volts'.*above the maximum"),
        ("8.5,-1.25", "nan,-1.25", "line 5.*not a finite number"),
        ("2,2,", "2,3,", "line 7, column 'out_port'"),
        ("2,2,", "1,2,", "line 7: input 1 to output 2 is already on line 5"),
        ("1,2,8.5,-1.25,-9.0,1.0\n", "", "no row for input 1 to output 2"),
        ("format: 1", "format: 2", "upgrade Lightpace"),
        ("bias: 90", "bias: 80", "measured at a bias of 80 V"),
        (",out_y_volts", ",remark", "out_y_volts"),
    ],
)
def test_a_bad_table_is_refused_by_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, VERSION_1.replace(old, new))


def test_a_table_reads_back_from_the_controller_and_then_never_changes(tmp_path):
    switch = new_switch()
    given = np.random.default_rng(1).uniform(-90, 90, (3, 3, 4))
    given[0, 0] = [90, -90, 0, 89.999]
    back = switch.start(given).driver.read_table()
    assert back == pytest.approx(given, abs=0.005)
    (tmp_path / "table.csv").write_text(table_text(back, switch.settings))
    switch.driver.load_table(read_table(tmp_path / "table.csv", switch.settings))
    assert (switch.driver.read_table() == back).all()


@pytest.mark.parametrize("ports", [2, 24])
def test_a_scan_calibrates_a_plant_that_it_knows_nothing_about(ports, tmp_path):
    ocs = OcsSettings(ports=ports)
    plant = Plant(ocs, OPTICS, PlantSettings(), seed=4)
    (tmp_path / "sweeps.csv").write_text(sweeps_text(scan(ocs, OPTICS, plant.measure_dbm), ocs))
    fitted = calibrate(ocs, OPTICS, read_sweeps(tmp_path / "sweeps.csv", ocs))
    errors = plant.settled_errors(*np.indices((ports, ports)), fitted.table_volts)
    assert not fitted.unusable
    assert np.sqrt(np.mean(errors**2)) < 50e-6


@pytest.mark.parametrize(
    "steps",
    [
        np.concatenate([size * np.eye(4) for size in (-0.8, -0.4, 0.4, 0.8)]),
        0.5 * np.array(list(itertools.product((-1, 0, 1), repeat=4))),
    ],
    ids=["an axis at a time", "a grid"],
)
def test_a_sweep_that_is_off_centre_still_gives_the_peak(steps):
    plant = Plant(TWO, OPTICS, PlantSettings(), seed=1)
    volts = plant.table_volts(0)[0, 1] + [0.3, -0.2, 0.1, 0.2] + steps
    peak = fit_peak(OPTICS, volts, plant.measure_dbm(0, 1, volts))
    assert np.abs(plant.settled_errors(0, 1, peak)).max() < 60e-6


def test_sweeps_without_a_peak_are_named_and_too_few_are_refused():
    ocs = OcsSettings(ports=4)
    sweeps = scan(ocs, OPTICS, Plant(ocs, OPTICS, PlantSettings(), seed=1).measure_dbm)
    sweeps[1, 2][:, 4] = -np.inf
    sweeps[2, 3][:, 4] = np.random.default_rng(1).normal(-34.5, 0.01, len(sweeps[2, 3]))
    assert sorted(calibrate(ocs, OPTICS, sweeps).unusable) == [(1, 2), (2, 3)]
    sweeps[1, 3] = sweeps[1, 3][:3]
    with pytest.raises(InputError, match="input 2 has 2 sweeps that show a peak"):
        calibrate(ocs, OPTICS, sweeps)


def test_a_misfiled_sweep_and_sweeps_along_one_row_are_refused():
    ocs = OcsSettings(ports=16)
    plant = Plant(ocs, OPTICS, PlantSettings(), seed=1)
    sweeps = scan(ocs, OPTICS, plant.measure_dbm)
    with pytest.raises(InputError, match=r"input 1 to output 15 lies [\d.]+ mrad"):
        calibrate(ocs, OPTICS, {**sweeps, (0, 14): sweeps[0, 15]})
    in_one_row = {(0, target): sweeps[0, target] for target in range(4)}
    others = {pair: rows for pair, rows in sweeps.items() if pair[0] != 0}
    with pytest.raises(InputError, match="input 1 all go to one row"):
        calibrate(ocs, OPTICS, others | in_one_row)
