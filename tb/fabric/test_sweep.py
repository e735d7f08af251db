"""``lightpace sweep``: in this process, in others, and on a Dask cluster on loopback."""

import csv
import subprocess
import sys
import time

import pytest

from tb.fabric.support import without_timings, written
from tb.lib.command import lightpace

NO_REPORT = ("--set", "run.report=false")
LOSSY = ("--incast", 4, "--size", "1MB", "--loss", 0.01)


def results(run):
    return [without_timings(row) for row in run.json["runs"]]


def test_a_sweep_is_every_combination_and_equals_single_runs(tmp_path):
    vary = ("--vary", "cc=swift,dctcp", "--vary", "run.seed=1..2")
    run = lightpace("sweep", *LOSSY, *vary, *NO_REPORT, "-j", 1, "-o", tmp_path, "--json")
    table = list(csv.DictReader((tmp_path / "sweep.csv").read_text().splitlines()))
    assert [row["cc"] + row["run.seed"] for row in table] == [
        "swift1",
        "swift2",
        "dctcp1",
        "dctcp2",
    ]
    single = tmp_path / "single"
    lightpace("run", *LOSSY, "--cc", "dctcp", "--seed", 2, *NO_REPORT, "-o", single)
    for name in ("flows.csv", "manifest.json"):
        assert (tmp_path / table[3]["run"] / name).read_text() == (single / name).read_text()
    assert run.json["resumed"] == 0


def test_a_changed_input_or_setting_is_run_again_and_names_stay_text(tmp_path, monkeypatch):
    def resumed(size, *extra):
        written(tmp_path, f"1\n0 1 3 100 {size} 0\n", "=<i>.txt")
        vary = ("--vary", "flows==<i>.txt")
        return lightpace("sweep", *vary, *extra, "-o", "out", "--json").json["resumed"]

    monkeypatch.chdir(tmp_path)
    assert [resumed(10, *NO_REPORT), resumed(10, *NO_REPORT), resumed(20, *NO_REPORT)] == [0, 1, 0]
    assert resumed(20) == 0
    assert "\n'=<i>.txt," in (tmp_path / "out" / "sweep.csv").read_text()
    assert "<td>=&lt;i&gt;.txt</td>" in (tmp_path / "out" / "report.html").read_text()


def test_one_bad_point_does_not_cost_the_others(tmp_path):
    vary = ("--collective", "ring", "--size", "1kB", "--vary", "hosts=1,2")
    run = lightpace("sweep", *vary, *NO_REPORT, "-j", 1, "-o", tmp_path, "--json")
    bad, good = run.json["runs"]
    assert (run.status, good["flows_finished"], "at least 2 hosts" in bad["error"]) == (2, 4, True)


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ("swift.aii=1,2", "did you mean 'swift.ai'"),
        ("link=10G,fast", "fabric.rate = fast"),
        ("fabric.link=10G,25G", "fabric.link is now fabric.rate"),
        ("swift.ai", "write it like"),
        ("seed=1..99999999999", "limit of 10,000"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_run(tmp_path, vary, message):
    run = lightpace("sweep", *LOSSY, "--vary", vary, "-o", tmp_path)
    assert (run.status, message in run.stderr, list(tmp_path.iterdir())) == (2, True, [])


def test_a_killed_sweep_resumes(tmp_path):
    command = ["sweep", "--incast", 8, "--duration", "50ms", "--vary", "seed=1..20", *NO_REPORT]
    command += ["-j", 2, "-o", tmp_path, "--json"]
    lightpace("run", *LOSSY, *NO_REPORT, "-o", tmp_path / "warm" / "cache")
    with subprocess.Popen([sys.executable, "-m", "lightpace.cli", *map(str, command)]) as first:
        while not (kept := list(tmp_path.glob("*/summary.json"))):
            assert first.poll() is None
            time.sleep(0.01)
        first.kill()
    before = kept[0].read_bytes()
    second = lightpace(*command, "-j", 1).json
    assert 1 <= second["resumed"] < 20
    assert [row["flows_total"] for row in second["runs"]] == [8] * 20
    assert kept[0].read_bytes() == before


def test_a_dask_cluster_gives_the_same_results(tmp_path):
    distributed = pytest.importorskip("distributed")
    flows = written(tmp_path, "2\n0 2 3 100 900000 0\n1 2 3 100 900000 0\n")
    command = ("sweep", "--flows", flows, "--vary", "link=25G,400G", *NO_REPORT, "--json")
    local = lightpace(*command, "-j", 1, "-o", tmp_path / "local")
    with distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address="127.0.0.1:0",
        local_directory=str(tmp_path),
    ) as cluster:
        remote = lightpace(
            *command, "--scheduler", cluster.scheduler_address, "-o", tmp_path / "far"
        )
        tasks = [key for key, *_ in cluster.scheduler.transition_log if "perform" in str(key)]
    assert len(set(tasks)) == 2
    assert results(remote) == results(local)


def test_a_sweep_compares_as_its_runs_and_refuses_an_unread_table(tmp_path):
    sweep = ("sweep", *LOSSY, *NO_REPORT, "-j", 1, "-o", tmp_path)
    assert "does not read" in lightpace(*sweep, "--vary", "pacer.flows=16,32").stderr
    lightpace(*sweep, "--vary", "run.seed=1..2")
    assert list(lightpace("compare", tmp_path, "--json").json["differences"]) == ["run.seed"]


def test_endless_flows_leave_the_completion_times_of_the_others(tmp_path):
    matrix = "Nodes 3\nConnections 2\n0->2 start 0 size 0\n1->2 start 0 size 9000\n"
    flows = written(tmp_path, matrix, "mixed.cm")
    options = ("--flows", flows, "--duration", "1ms", *NO_REPORT, "-o", tmp_path / "out", "--json")
    assert 0 < lightpace("run", *options).json["fct_p99_us"] < 1000
