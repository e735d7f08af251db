"""``lightpace topology``, as it is typed."""

import json

import pytest

from lightpace.files.plans import read_plan
from lightpace.host.service.schema import MapRequest
from tb.lib.command import lightpace
from tb.lib.data import EXAMPLES
from tb.planner.rig import links_of

INPUTS = EXAMPLES / "topology"


def topology(*arguments):
    done = lightpace("topology", *arguments, "--json")
    assert done.status == 0, done.stderr
    return done.json


def test_torus():
    result = topology("torus", "--shape", "4×8×8", "--twisted", "--failed", "1,2", "--failed", 5)
    assert (result["circuits"], result["diameter"], result["mean_hops"]) == (192, 6, 4.3125)
    assert {c["source_port"] for c in result["maps"][0]["circuits"]} == {3, 4, 6, 7}
    assert "mean_hops  4\n" in lightpace("topology", "torus", "--shape", "4x4x8").stdout


@pytest.mark.parametrize(("command", "name"), [("plan", "dense.toml"), ("traffic", "day.csv")])
def test_a_plan_does_not_replace_its_input(tmp_path, command, name):
    (path := tmp_path / name).write_bytes(contents := (INPUTS / name).read_bytes())
    done = lightpace("topology", command, path, "-o", path)
    assert done.status == 2 and "would overwrite" in done.stderr
    assert path.read_bytes() == contents


def test_a_loss_table_with_an_equals_sign_in_its_path_is_an_input_too(tmp_path):
    (table := tmp_path / "run=3.csv").write_text("in_port,out_port,loss_db\n1,1,1\n")
    done = lightpace("topology", "torus", "--shape", "4x4x4", "--loss-table", table, "-o", table)
    assert done.status == 2 and "would overwrite" in done.stderr


def test_set_repairs_a_value_of_the_config_file(tmp_path):
    (config := tmp_path / "c.toml").write_text("planner.tolerance = -1")
    command = ("topology", "plan", INPUTS / "ring.toml", "--config", config)
    assert "c.toml: planner.tolerance" in lightpace(*command).stderr
    assert lightpace(*command, "--set", "planner.tolerance=0").status == 0


def test_goodput():
    rows = topology("goodput", "--availability", "99.5%", "--availability", "0.999")["goodput"]
    found = [value for row in rows for value in row.values()]
    assert found == pytest.approx([0.995, 0.75, 0.28, 0.999, 0.84, 0.77], abs=0.005)


@pytest.mark.parametrize(
    ("command", "first", "second"),
    [("plan", "dense.toml", "experts.toml"), ("traffic", "day.csv", "night.csv")],
)
def test_the_stages_in_the_file_lead_from_one_plan_to_the_next(tmp_path, command, first, second):
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    topology(command, INPUTS / first, "-o", old)
    assert topology(command, INPUTS / first, "--from", old)["changed"] == 0
    result = topology(command, INPUTS / second, "--from", old, "-o", new)
    assert 0 < result["changed_bound"] <= result["changed"] < result["circuits"] / 3
    assert result["stage_capacity"] >= 0.75

    switches, document = json.loads(old.read_text())["switches"], json.loads(new.read_text())
    for stage in document["stages"]:
        for step in stage["switches"]:
            before, after = switches[step["switch"] - 1]["circuits"], step["replace"]["circuits"]
            assert step["drain"] == [circuit for circuit in before if circuit not in after]
            assert step["undrain"] == [circuit for circuit in after if circuit not in before]
            switches[step["switch"] - 1] = MapRequest(**step["replace"]).model_dump()
    assert switches == document["switches"] == result["maps"]
    assert links_of(read_plan(new)[0]).tolist() == document["links"]
    for row in document.get("weights", []):
        assert row["direct"] + sum(row["via"].values()) == pytest.approx(1, abs=1e-4)


def test_a_block_without_traffic_keeps_its_cables_and_a_new_one_is_refused(tmp_path):
    old, matrix = tmp_path / "old.json", tmp_path / "matrix.csv"
    topology("traffic", INPUTS / "day.csv", "-o", old)
    matrix.write_text("src,dst,gbps\nStorage,TRAIN-C,1000\n")
    assert topology("traffic", matrix, "--from", old)["blocks"] == 6
    matrix.write_text("src,dst,gbps\nstorage,train-d,1000\n")
    assert "no block 'train-d'" in lightpace("topology", "traffic", matrix, "--from", old).stderr


@pytest.mark.parametrize("loss", ["4.9", "dark"])
def test_a_circuit_over_the_link_budget_is_refused_and_no_plan_is_written(tmp_path, loss):
    table, output = tmp_path / "losses.csv", tmp_path / "plan.json"
    table.write_text(f"in,out,loss\n1,2,{loss}\n2,1,1.5\n")
    output.write_text("earlier")
    torus = ("torus", "--shape", "4x4x8", "-o", output, "--loss-table")
    done = lightpace("topology", *torus, f"40={table}", "--json")
    assert (done.status, output.read_text(), done.json["maps"]) == (1, "earlier", [])
    assert [tuple(row.values())[:3] for row in done.json["refused"]] == [(40, 1, 2)]
    assert lightpace("topology", *torus, table).status == 1
    assert topology(*torus, f"1={table}")["passed"]  # switch 1 does not join cubes 1 and 2


def test_a_loss_table_that_misses_the_circuits_does_not_pass_them_in_silence(tmp_path):
    table = tmp_path / "losses.csv"
    torus = ("topology", "torus", "--shape", "4x4x8", "--loss-table", f"40={table}")
    table.write_text("in,out,loss\n0,1,9\n1,0,9\n")
    done = lightpace(*torus)
    assert done.status == 2 and "count from 1" in done.stderr
    table.write_text("in,out,loss\n1,2,1.5\n")
    assert "lack 1 of the circuits" in lightpace(*torus).stderr
    table.write_text("in,out,loss\n1,2,1.5\n2,1,1.5\n")
    assert not lightpace(*torus).stderr


def test_a_previous_plan_of_another_fabric_is_refused_by_cause(tmp_path):
    topology("plan", INPUTS / "dense.toml", "-o", old := tmp_path / "old.json")
    plan = ("topology", "plan", "--from", old)
    assert "has 64 nodes, and the job 8" in lightpace(*plan, INPUTS / "ring.toml").stderr
    smaller = lightpace(*plan, INPUTS / "experts.toml", "--set", "ocs.ports=64")
    assert smaller.status == 2 and "ocs.ports = 64" in smaller.stderr


def test_the_link_and_the_assumed_loss_decide_without_a_table():
    plan = ("topology", "plan", INPUTS / "ring.toml", "--set")
    assert lightpace(*plan, "planner.switch_loss=3dB").status == 0
    assert lightpace(*plan, "planner.switch_loss=3.1dB").status == 1
    link = ("--link", EXAMPLES / "budget/fr4_switch.toml")
    assert lightpace(*plan, "planner.switch_loss=2dB", *link).status == 0
    assert lightpace(*plan, "planner.switch_loss=2dB", *link, "--circulators").status == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("plan",), "no [job] table"),
        (("plan", "absent.toml"), "absent.toml"),
        (("plan", "--set", "job.tensr=2"), "did you mean 'job.tensor'"),
        (("plan", "--set", "job.data=4", "--from", INPUTS / "ring.toml"), "not a plan"),
        (("torus", "--shape", "4x4x4", "--failed", "one"), "--failed"),
        (("torus", "--shape", "4x4x4", "--loss-table", "49=x.csv"), "1 to 48"),
        (("torus", "--shape", "9996x9996x9996"), "64 of 64"),
        (("goodput", "--availability", "99"), "from 0 to 1"),
        (("goodput", "--availability", "99%5"), "not a number"),
        (("traffic", INPUTS / "day.csv", "--set", "planner.uplinks=7"), "pairs"),
    ],
)
def test_bad_input(arguments, cause):
    done = lightpace("topology", *arguments)
    assert (done.status, done.stdout) == (2, "")
    assert cause in done.stderr
