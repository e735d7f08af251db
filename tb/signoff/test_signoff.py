"""The sign-off machinery can say no, and the cheap proofs hold."""

import dataclasses
from dataclasses import dataclass

import pytest
from amaranth import Signal

from lightpace.hdl.export.verilog import wrap
from lightpace.hdl.lib.streams import SkidBuffer
from lightpace.sim.rtl.designs import cached_design
from tb.hdl_lib.suite import BENCHES
from tb.lib.proofs.bus_rules import BusRules
from tb.lib.proofs.checker import Harness, Method, check
from tb.lib.results import source_digest
from tb.signoff import __main__ as signoff
from tb.signoff import coverage, mutation
from tb.signoff.equivalence import Equivalence
from tb.signoff.mutants import Mutants
from tb.signoff.page import HEADERS, percent, replace_rows
from tb.signoff.plan import Plan, plan_for
from tb.signoff.proofs import LIBRARY, proofs_of


@pytest.mark.parametrize(
    "block", [pytest.param("SkidBuffer", marks=pytest.mark.slow), "ForwardingRam"]
)
def test_the_quickest_proofs_hold(block):
    result = next(proof for proof in proofs_of(LIBRARY) if block in proof.what).run()
    assert result.claims and result.covers and not result.problems


def problems(harness):
    found = check("test", harness, Method(simulated=40))
    return {name for kind in found.values() for name, problem in kind.items() if problem}


class Leaky(SkidBuffer):
    def elaborate(self, platform):
        m = super().elaborate(platform)
        with m.If(self.i.valid & (self.i.payload == 3)):
            m.d.comb += self.o.payload[1].eq(1)
        return m


def test_a_buffer_that_changes_a_stalled_offer_is_caught():
    assert problems(BusRules(wrap(Leaky(2), "block"))) == {"o keeps a stalled offer"}


@pytest.mark.parametrize(
    ("depth", "failing"),
    [(0, {"not 0", "not 9", "13"}), (10, {"not 0", "not 9", "13"}), (9, {"not 0", "13"})],
)
def test_a_claim_is_checked_in_exactly_the_cycles_stated(depth, failing):
    harness, count = Harness(), Signal(4)
    harness.depth = depth
    with harness.m.If((harness.free(10) == 777) & (count != 12)):
        harness.m.d.sync += count.eq(count + 1)
    for value in (0, 9, 14):
        harness.claim(f"not {value}", count != value)
    for value in (8, 13):
        harness.cover(str(value), count == value)
    assert problems(harness) == failing


@dataclass(frozen=True)
class FixturePlan(Plan):
    cases: str = ""

    @property
    def benches(self):
        return [dataclasses.replace(BENCHES[0], tests=self.cases)]

    def design(self):
        return cached_design(BENCHES[0].core, BENCHES[0].settings)


WEAK = "forwarding"


def test_coverage_names_what_a_weak_bench_leaves_out():
    whole, weak = (coverage.measure(FixturePlan("lib", cases=cases)) for cases in ("", WEAK))
    for kind in ("line", "toggle"):
        assert sum(whole[kind].values()) == sum(weak[kind].values())
        assert whole[kind]["hit"] > weak[kind]["hit"] > 0
    unwritten = [hole for hole in weak["holes"] if hole.endswith(" wide[79]:0->1")]
    assert unwritten and not set(unwritten) & set(whole["holes"])


@pytest.mark.slow
def test_mutants_survive_a_weak_bench_and_a_second_run_repeats_nothing(monkeypatch):
    plans = [FixturePlan("lib", mutants=8, cases=cases) for cases in ("", WEAK)]
    whole, weak = map(mutation.measure, plans)
    assert whole["killed"] > weak["killed"]
    assert len(weak["survivors"]) == weak["survived"] > whole["survived"]
    equivalence = Equivalence(Mutants.of(plans[0]).folder)
    assert sum(map(equivalence.is_proved, range(1, 9))) == whole["proved"], "none that was killed"
    monkeypatch.delattr(mutation.Worker, "run")
    assert mutation.measure(plans[0]) == whole


@pytest.mark.parametrize(
    ("faulty", "most_runs"), [((), 1), ((40,), 10), ((0, 63), 20), (range(64), 70)]
)
def test_groups_find_every_faulty_mutant_in_few_runs(faulty, most_runs):
    runs = []
    found = mutation.failing_alone(range(64), lambda g: runs.append(g) or set(g) & set(faulty))
    assert list(found) == list(faulty) and len(runs) <= most_runs


def test_mutants_that_fail_only_together_are_not_killed():
    assert not list(mutation.failing_alone(range(8), lambda group: {2, 3} <= set(group)))


def test_a_bench_is_known_by_its_model_and_not_by_the_gateware(tmp_path, monkeypatch):
    sources = {
        "tb/bench.py": "from lightpace.sim.model import rule\nimport lightpace.hdl.core",
        "sim/model.py": "from ..defs import units",
        "defs/units.py": "",
        "hdl/core.py": "",
    }
    for name, text in sources.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    monkeypatch.setattr("tb.lib.results.ROOT", tmp_path)
    digests = []
    for changed in ("hdl/core.py", "defs/units.py", "hdl/core.py"):
        (tmp_path / changed).write_text(f"edit = {len(digests)}")
        digests.append(source_digest.__wrapped__("tb.bench"))
    assert digests[0] != digests[1] == digests[2]


def test_a_shortfall_is_written_down_and_fails_the_run(tmp_path, monkeypatch, capsys):
    page = tmp_path / "page.md"
    page.write_text(signoff.PAGE.read_text())
    replace_rows(page, "mutation", "swift", [["stale"]])
    found = {"killed": 89, "proved": 1, "argued": 0, "survived": 10, "survivors": ["one"]}
    monkeypatch.setattr(mutation, "measure", lambda *_: found)
    monkeypatch.setattr(signoff, "PAGE", page)
    monkeypatch.setattr(signoff, "DETAILS", tmp_path)
    assert signoff.main(["swift", "--only", "mutation"]) == 1
    assert "FAILED swift mutation: killed 89.8%" in capsys.readouterr().out
    assert f"| `swift` | {plan_for('swift').seed} | 100 | 1 | 0 | 10 | 89.8% |" in page.read_text()
    assert "stale" not in page.read_text()
    assert all(header in page.read_text() for header in HEADERS.values())
    assert percent(0.99999) == "99.9%"
