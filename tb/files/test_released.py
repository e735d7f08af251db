"""What version 0.1.0 stored still opens.

That release wrote `released/generate.json` for `generate pacer --set pacer.flows=64 --set
export.reset=low`, and `released/run` for `run second-names.toml --set run.report=false`.
"""

import json
from pathlib import Path

import pytest

from lightpace.defs.config import Config, known_tables
from lightpace.defs.errors import InputError
from lightpace.defs.planner.settings import PlannerSettings
from lightpace.files.config import load_config
from lightpace.files.fabric_runs import read_manifest
from tb.lib.command import lightpace

RELEASED = Path(__file__).with_name("released")
RENAMED = {"fabric.rate": 25e9, "fabric.ecn_depth": 9000, "multipath.mode": "spray"}


def value(config, name):
    table, key = name.split(".")
    return getattr(config[known_tables()[table]], key)


@pytest.mark.parametrize("name", ["generate.json", "run/manifest.json"])
def test_every_setting_of_a_manifest_keeps_its_value(name):
    config, stored = load_config(RELEASED / name), json.loads((RELEASED / name).read_text())
    for table, values in stored["settings"].items():
        assert {key: value(config, f"{table}.{key}") for key in values} == values


@pytest.mark.parametrize("name", ["second-names.toml", "run/manifest.json"])
def test_a_file_with_former_names_means_what_the_release_ran(name):
    config = load_config(RELEASED / name)
    assert {name: value(config, name) for name in RENAMED} == RENAMED


def test_options_win_over_a_former_name_in_a_file():
    config = load_config(RELEASED / "second-names.toml", ["fabric.rate=50G"])
    assert (value(config, "fabric.rate"), config[PlannerSettings].rate) == (50e9, 800e9)


def test_a_manifest_with_a_former_name_migrates_for_every_reader(tmp_path):
    manifest = json.loads((RELEASED / "run/manifest.json").read_text())
    manifest["settings"]["fabric"]["link"] = 40e9
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert read_manifest(tmp_path)["settings"]["fabric"]["rate"] == 40e9
    assert value(load_config(tmp_path / "manifest.json"), "fabric.rate") == 40e9


def test_a_stored_run_can_be_compared():
    done = lightpace("compare", RELEASED / "run", RELEASED / "run", "--json")
    assert done.json["runs"][0]["flows_finished"] == 2


def test_a_program_that_gives_a_former_name_is_told_the_present_one():
    with pytest.raises(InputError, match=r"fabric\.link is now fabric\.rate"):
        load_config(None, ["fabric.link=10G"])
    with pytest.raises(InputError, match=r"fabric\.balance is now multipath\.mode"):
        Config({"fabric": {"balance": "spray"}})
