"""``lightpace ocs``, its measures, and the settings behind it."""

import json

import numpy as np
import pytest

from lightpace.defs.config import Config
from lightpace.defs.ocs.settings import OcsSettings
from lightpace.files.loss_table import read_loss_table
from lightpace.sim.bench.ocs.baseline import hill_climb_ticks
from lightpace.sim.rigs.ocs.reshuffle import first_light_tick, lock_tick
from tb.lib.command import lightpace

FEW = ("--set", "ocs.ports=3", "--set", "ocs.clock=25MHz")


def test_the_whole_switch_moves_and_locks_on_the_model(tmp_path):
    done = lightpace("ocs", "switch", "-o", tmp_path, "--engine", "model", "--json")
    result = done.json
    assert (done.status, result["circuits"], result["moved"], result["locked"]) == (
        0,
        136,
        136,
        136,
    )
    assert result["first_light_ms"] < 12
    assert result["lock_ms"] < 31
    assert result["stray_db"] > 55
    assert 170 < result["max_electrode_volts"] <= 180
    losses = read_loss_table(tmp_path / "circuits.csv")
    assert len({target for _, target in losses}) == 136
    assert result["margin_db"] == pytest.approx(4 - 1 - max(losses.values()), abs=0.01)
    assert json.loads((tmp_path / "summary.json").read_text())["lock_ms"] == result["lock_ms"]
    report, (source, target) = (tmp_path / "report.html").read_text(), max(losses, key=losses.get)
    assert report.count("<img") == 6 and 'alt="Stray light"' in report
    assert "Passed" in report and 'class="marked"' not in report
    assert f"The worst circuit is input {source} to output {target}." in report


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (
            "plant.fixed_loss=8dB",
            "3 circuits FAILED on a path that loses more than servo.loss_limit",
        ),
        ("plant.fixed_loss=4dB", "3 circuits locked, but left the link a negative margin"),
        ("servo.timeout=20ms", "3 circuits saw light, but FAILED to settle within servo.timeout"),
        ("servo.dark=0dBm", "3 circuits FAILED with less light than servo.dark"),
        ("plant.table_error=9mrad", "FAILED to find any light near the table"),
        ("plant.vibration=70urad", "3 circuits ended more than 0.1 dB off the peak"),
        ("plant.vibration=40urad", "within 0.1 dB of the peak for 10 ms"),
        ("optics.pitch=0.3mm", "outside both maps passed light with under 40 dB of loss"),
    ],
)
def test_a_failed_run_gives_its_real_cause_and_marks_the_circuits(tmp_path, setting, cause):
    run = ("ocs", "switch", "-o", tmp_path, *FEW, "--engine=model", "--json", "--set", setting)
    done, report = lightpace(*run), (tmp_path / "report.html").read_text()
    assert (done.status, done.json["passed"]) == (1, False)
    assert any(cause in failure for failure in done.json["failures"]), done.json["failures"]
    assert cause in report and 'class="marked"' in report and "Passed" not in report


def test_a_path_just_within_the_loss_limit_is_not_blamed_on_the_timeout(tmp_path):
    given = ("ocs.ports=16", "servo.loss_limit=1.5dB")
    done = lightpace(
        "ocs", "switch", "-o", tmp_path, "--engine=model", "--json", *(f"--set={g}" for g in given)
    )
    failures = done.json["failures"]
    assert len(failures) == 2 and all("servo.loss_limit" in failure for failure in failures)


def test_every_engine_gives_the_same_figures(tmp_path):
    def figures(engine):
        arguments = ("-o", tmp_path, "--engine", engine, "--move", 2, "--seed", 5, "--json")
        result = lightpace("ocs", "switch", *FEW, *arguments).json
        assert result.pop("engine") == engine
        return result

    both = figures("both")
    assert both.pop("mismatches") == 0
    assert both["unmoved_change_db"] < 0.05
    assert both == figures("model")
    assert figures("float")["lock_ms"] == pytest.approx(both["lock_ms"], abs=0.5)


def test_a_calibrated_table_steers_and_another_dies_table_does_not(tmp_path):
    table = tmp_path / "table.csv"
    made = lightpace("ocs", "calibrate", "-o", table, *FEW, "--seed", 7, "--json")
    assert (made.status, made.json["output"]) == (0, str(table))
    run = ("ocs", "switch", "-o", tmp_path / "out", *FEW, "--engine", "model", "--table", table)
    assert lightpace(*run, "--seed", 7, "--save-table").status == 0
    assert (tmp_path / "out/table.csv").read_text() != table.read_text()
    failed = lightpace(*run, "--seed", 8, "--set", "servo.timeout=30ms", "--json")
    assert (failed.status, failed.json["lock_ms"], failed.json["margin_db"]) == (1, None, None)
    assert "calibrated with --seed 8" in failed.stderr


def test_a_link_without_margin_fails(tmp_path):
    link = tmp_path / "link.toml"
    link.write_text('pmd = "800G-DR8"\n[[loss]]\nname = "patches"\nloss = "2.5dB"\n')
    done = lightpace(
        "ocs", "switch", "-o", tmp_path, *FEW, "--engine=model", "--link", link, "--json"
    )
    assert (done.status, done.json["locked"]) == (1, 3)
    assert done.json["margin_db"] == pytest.approx(0.5 - done.json["worst_loss_db"], abs=0.001)


def test_a_link_without_optics_is_refused_by_name(tmp_path):
    link = tmp_path / "link.toml"
    link.write_text('[[loss]]\nloss = "2.5dB"\n')
    done = lightpace("ocs", "switch", "-o", tmp_path, *FEW, "--engine=model", "--link", link)
    assert done.status == 2 and "link.toml: name the optics" in done.stderr


def test_holding_needs_tracking(tmp_path):
    run = ("ocs", "hold", "-o", tmp_path, *FEW, "--duration", "1.5s", "--json")
    held, lost = lightpace(*run), lightpace(*run, "--set", "servo.tracking=false")
    assert (held.status, lost.status) == (0, 1)
    assert (held.json["locked"], lost.json["locked"]) == (3, 0)
    assert held.json["duration_s"] == 1.5
    assert held.json["excess_mean_db"] < 0.02
    assert held.json["excess_mean_db"] < held.json["excess_p99_db"] < 0.04
    # 150 urad on both mirrors, in x and in y, costs 2 * 16 * 0.15**2 dB.
    assert lost.json["excess_p99_db"] == pytest.approx(0.72, abs=0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("switch", "--set", "ocs.ports=1"), "ocs.ports = 1: must be from 2 to 136"),
        (("switch", "--set", "ocs.ports=137"), "from 2 to 136"),
        (("switch", "--set", "ocs.clock=40MHz"), "the servo need"),
        (("switch", "--set", "ocs.dac_gap=2us"), "the DACs"),
        (("switch", "--set", "ocs.voltage_limit=200V"), "below ocs.full_scale"),
        (
            (
                "switch",
                "--engine=model",
                "--set=servo.move_time=1ms",
                "--set=optics.resonance_x=200",
            ),
            "too short",
        ),
        (("switch", "--move", "1"), "--move 1"),
        (("switch", "--table", "absent.csv"), "absent.csv"),
        (("hold", "--duration", "0s"), "--duration"),
        (("calibrate", "absent.csv"), "absent.csv"),
    ],
)
def test_bad_input_is_named_and_leaves_no_output(tmp_path, arguments, message):
    done = lightpace("ocs", *arguments, "-o", tmp_path / "out")
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert message in done.stderr


def test_calibrate_does_not_overwrite_its_sweeps(tmp_path):
    (sweeps := tmp_path / "sweeps.csv").write_text("precious")
    assert lightpace("ocs", "calibrate", sweeps, "-o", sweeps).status == 2
    assert sweeps.read_text() == "precious"


def test_first_light_and_lock_count_from_when_circuits_stay():
    excess_db = np.zeros((600, 20))
    excess_db[:10], excess_db[30, :2], excess_db[60, 2] = 50, 3.1, 3.1
    assert first_light_tick(excess_db) == 31
    excess_db[261, 5] = 0.11  # the last moment of the 10 ms from tick 61
    assert lock_tick(excess_db) == 262
    excess_db[420, 5] = 0.11
    assert lock_tick(excess_db) is None


def test_hill_climbing_gets_there_but_slowly():
    config = Config({"ocs": {"ports": 24}, "plant": {"table_error": 400e-6}})
    ticks = hill_climb_ticks(config, seed=1)
    assert 45e-3 < np.median(ticks) / 20e3 < 150e-3


def test_the_default_limits_are_never_rounded_up():
    for dac in ("ad5535b", "ad5372"):
        settings = OcsSettings(dac=dac)
        assert 179.98 < settings.limit_code * settings.volts_per_code <= 180
        assert 4.98 < settings.slew_codes * settings.volts_per_code <= 5
