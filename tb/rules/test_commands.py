"""A rule written once, through ``run``, ``sweep`` and ``generate``, with settings of its own."""

import json
from dataclasses import replace

import pytest

from lightpace.defs.swift.events import EventKind
from lightpace.defs.swift.settings import SwiftSettings
from lightpace.hdl.swift.core import Swift
from lightpace.sim.fabric.engine.control import BYTES, CONNECTION, KIND, RESPONSE, T4, TIMER_TICKS
from lightpace.sim.rigs.nic.incast import Designs, Incast
from lightpace.sim.rtl.designs import cached_design
from lightpace.sim.rules import rule_for
from lightpace.sim.runs.cores import choose
from lightpace.sim.runs.swift.compare import ModelTable
from tb.fabric.support import simulation, updates_of, written
from tb.lib.command import lightpace
from tb.lib.data import EXAMPLES
from tb.nic.test_incast import SMALL

MARKS = EXAMPLES / "marks_rule.py"
INCAST = ("--incast", 8, "--size", "500kB", "--set", "run.report=false")
slow = pytest.mark.slow


def test_the_simulator_rings_each_timer_on_its_tick_and_reports_every_byte():
    updates = updates_of("workload.incast=8 workload.size=1000001 run.cc=dcqcn fabric.loss=0.01")
    deadlines, rung = {}, 0
    for words in updates.tolist():
        if words[KIND] == EventKind.TIMER:
            assert words[T4] == deadlines.pop(words[CONNECTION])
            rung += 1
        assert words[T4] <= deadlines.get(words[CONNECTION], words[T4])
        if words[TIMER_TICKS]:
            deadlines[words[CONNECTION]] = words[T4] + words[TIMER_TICKS]
    assert rung > 50 and updates[:, BYTES].sum() == 8 * 1_000_001


def test_a_rule_sees_the_paths_rate_mtu_and_round_trip():
    fabric = "fabric.rate=400G fabric.mtu=2000 fabric.header=50 fabric.link_delay=3us"
    sim = simulation(f"workload.incast=2 workload.size=9kB run.cc=nscc rule.gamma=0.5 {fabric}")
    sim.advance(10**9)
    seen, tick = rule_for("nscc").Params(*sim.world.rule_contexts[0].tolist()), SwiftSettings.tick
    assert (seen.mtu, seen.gamma) == (2000, 1 << 15)
    assert seen.base_rtt * tick == pytest.approx(12.1e-6, rel=0.01)
    assert seen.window_per_tick / 256 == pytest.approx(1.5 * 50e9 * tick * 2000 / 2050, rel=0.001)


def test_a_sweep_varies_a_rules_setting_and_whole_workloads(tmp_path):
    workloads = "workload=incast=8 size=2MB, collective=ring hosts=4 size=1MB"
    axes = ("--vary", "rule.t_low=5us,50us", "--vary", workloads, "--set", "run.report=false")
    rows = lightpace("sweep", "--cc", "timely", *axes, "--jobs", 1, "-o", tmp_path, "--json").json
    eager, eager_ring, usual, _ = rows["runs"]
    assert (eager["flows_finished"], eager_ring["flows_finished"]) == (8, 24)
    assert eager["rtt_mean_us"] < usual["rtt_mean_us"]
    stored = json.loads((tmp_path / eager["run"] / "manifest.json").read_text())["settings"]
    assert (stored["rule"]["t_low"], stored["rule"]["beta"], stored["link"]) == (5e-6, 0.8, {})


def test_a_rules_settings_do_not_follow_a_run_to_another_rule(tmp_path):
    def settings_of(folder):
        return json.loads((folder / "manifest.json").read_text())["settings"]["rule"]

    def run(name, *options):
        done = lightpace("run", *options, "-o", tmp_path / name)
        assert done.status == 0, done.stderr
        return settings_of(tmp_path / name)

    def sweep(name, *options):
        axis = ("--vary", "cc=swift,timely,dcqcn", "--jobs", 1, "--json")
        rows = lightpace("sweep", *options, *axis, "-o", tmp_path / name).json["runs"]
        return [settings_of(tmp_path / name / row["run"]) for row in rows]

    stored = tmp_path / "timely"
    assert run("timely", *INCAST, "--cc", "timely", "--set", "rule.ai=0.25")["ai"] == 0.25
    assert run("same", stored, "--cc", "timely")["ai"] == 0.25
    assert run("swift", stored, "--cc", "swift") == {}
    other = run("dcqcn", stored, "--cc", "dcqcn", "--set", "rule.g=0.5")
    assert (other["ai"], other["g"]) == (0.0002, 0.5)
    swift, timely, dcqcn = sweep("stored", stored, "--set", "rule.g=0.5")
    assert (swift, timely["ai"], dcqcn) == ({}, 0.25, other)
    assert sweep("given", *INCAST, "--set", "rule.t_low=20us")[1]["t_low"] == 20e-6
    typo = ("--vary", "cc=timely,swift", "--set", "rule.tlow=20us")
    assert "rule.t_low" in lightpace("sweep", *INCAST, *typo, "-o", tmp_path / "typo").stderr


ODD_CORNERS = """
from typing import Annotated, NamedTuple
from lightpace.defs.swift.events import ONE_PACKET, Response
from lightpace.defs.swift.records import Bits

STEPS = [3, 5, 7, 11]

class Params(NamedTuple):
    seed: int

class State(NamedTuple):
    count: int
    total: Annotated[int, Bits(40, signed=True)]

def params(settings):
    return Params(0x5A5A5A)

def decayed(value, periods=1):
    value >>= periods
    return value

def update(params, state, event):
    count = state.count & 127
    total = decayed(params.seed, count) + (-params.seed >> count) + ((params.seed << count) & 255)
    total += decayed(params.seed) + ~(event.acked > 0) + STEPS[count & 3]
    for each in (1, event.acked, event.marked == 0):
        total += each
    new = state._replace(total=total, count=state.count + 1)
    return new, Response(8 * ONE_PACKET, 0, (1 << 24) + new.total, 1000, False)
"""


def test_the_simulator_equals_python_where_numba_alone_would_not(tmp_path):
    path = written(tmp_path, ODD_CORNERS, "odd.py")
    updates, rule = (
        updates_of(f"workload.incast=1 workload.size=1MB run.cc={path}"),
        rule_for(str(path)),
    )
    python = ModelTable(rule, rule.params_for(SwiftSettings())).run(updates[:, CONNECTION:RESPONSE])
    assert len(updates) > 128 and python[:, 1:].tolist() == updates[:, RESPONSE:].tolist()


@pytest.mark.parametrize(
    ("cc", "item", "message"),
    [
        ("timely", "rule.tlow=20us", "did you mean 'rule.t_low'"),
        ("timely", "rule.t_low=20Gbps", "rule.t_low = 20Gbps"),
        ("timely", "rule.t_low=1ms", "at most rule.t_high"),
        ("swift", "rule.t_low=20us", "the rule swift has no settings in [rule]"),
        (MARKS, "rule.period=1s", "must be from 1 us to 1 ms"),
        ("dcqn", "run.seed=1", "did you mean 'dcqcn'"),
    ],
)
def test_a_bad_setting_of_a_rule_is_refused_by_name(cc, item, message, tmp_path):
    run = lightpace("run", *INCAST, "--cc", cc, "--set", item, "-o", tmp_path / "out")
    assert run.status == 2 and message in run.stderr, run.stderr


def test_a_setting_without_a_meaning_is_refused_with_its_line(tmp_path):
    source = MARKS.read_text().replace(
        "    period: float", "    gain: float = 0.5\n    period: float"
    )
    run = lightpace("generate", "swift", "--cc", written(tmp_path, source, "r.py"), "-o", tmp_path)
    assert run.status == 2 and "r.py, line" in run.stderr and "gain = setting(0.5" in run.stderr


def test_a_core_has_only_the_ports_that_its_rule_uses():
    def extras(name):
        core = Swift(SwiftSettings(), rule_for(name))
        event = core.s_event.payload
        return len(event.kind), len(event.trimmed), len(event.bytes), "ticks" in vars(core)

    assert extras("timely") == extras(str(EXAMPLES / "aimd_rule.py")) == (2, 0, 0, False)
    assert extras("dcqcn") == (3, 0, 26, True)


def test_generate_takes_the_rules_settings_and_its_manifest_keeps_them(tmp_path):
    options = ("generate", "swift", "--cc", MARKS, "--set", "swift.flows=2")
    first = lightpace(*options, "--set", "rule.step=1G", "--set", "link.rate=400G", "-o", tmp_path)
    assert (first.status, first.stderr) == (0, "")
    assert f"{round(2**24 / 400):X}" in (tmp_path / "lightpace_swift.rdl").read_text().upper()
    stored = json.loads((tmp_path / "manifest.json").read_text())["settings"]
    assert (stored["rule"]["step"], stored["link"]["rate"]) == (1e9, 400e9)
    sheet = (tmp_path / "lightpace_swift.md").read_text()
    assert all(text in sheet for text in ("`rule.step` | 1 G", "`link.rate` | 400 G", MARKS.name))
    again = lightpace(
        "generate", "swift", "--config", tmp_path / "manifest.json", "-o", tmp_path / "b"
    )
    assert again.status == 2 and MARKS.name in again.stderr


def test_a_manifest_generates_its_built_in_rule_again(tmp_path):
    first, second = tmp_path / "a", tmp_path / "b"
    lightpace("generate", "swift", "--cc", "none", "--set", "swift.flows=2", "-o", first)
    lightpace("generate", "swift", "--config", first / "manifest.json", "-o", second)
    assert (first / "manifest.json").read_text() == (second / "manifest.json").read_text()


@slow
@pytest.mark.parametrize(
    ("cc", "lockstep"), [(MARKS, True), ("dcqcn", False), ("timely", False), ("nscc", False)]
)
def test_the_verilog_agrees_in_closed_loop(cc, lockstep, tmp_path):
    fabric = ("--set", "fabric.trimming=true", "--loss", 0.01, "--set", f"run.lockstep={lockstep}")
    run = lightpace(
        "run", *INCAST, *fabric, "--cc", cc, "--engine", "both", "-o", tmp_path, "--json"
    )
    assert (run.json["mismatches"], run.json["flows_finished"]) == (0, 8) and run.json["trimmed"]


@slow
@pytest.mark.parametrize("cc", ["dcqcn", "nscc"])
def test_nics_with_a_compiled_rule_move_an_incast(cc):
    tuning = {"period": "5us", "cnp_interval": "4us"} if cc == "dcqcn" else {}
    config = SMALL.updated({"rule": tuning, "egress": {"ecn_depth": "4kB"}, "nic": {"cc": "swift"}})
    designs = replace(Designs.of(SMALL), nic=cached_design(*choose("nic", cc, config)))
    run = Incast(config, designs).run()
    assert not any(run.faults().values())
    assert run.total("swift_congested") > 10
    run.clock.run(1000)  # the last ACK completes its message before the rule has answered it
    assert run.total("multipath_feedback") == run.total("swift_events")
    assert (run.total("swift_timers_rung") > 10) == (cc == "dcqcn")
