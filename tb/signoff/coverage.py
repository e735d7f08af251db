"""Verilator's line and toggle coverage of a core's exported Verilog, under its benches."""

import dataclasses
import re
import subprocess
from typing import NamedTuple

from tb.lib.channels import handshakes_of
from tb.lib.regression import run_bench
from tb.lib.results import SignoffError, remembered, source_digest, tests_digest
from tb.signoff.plan import BENCH_SEED
from tb.signoff.substitute import start_pytest
from tb.signoff.waivers import COVERAGE, NOT_LOGIC, reason_for

_OPTIONS = ["--coverage", "--no-coverage-expr", "--coverage-max-width", "65536"]
_WITNESS = "witness_"
_KINDS = {"line": "line", "branch": "line", "toggle": "toggle"}


class Point(NamedTuple):
    kind: str
    module: str
    line: int
    what: str
    """The arm of a branch, or a bit and its direction."""
    column: int


def measure(plan):
    """Counts by kind, and a line of text for each point that was missed and is not waived.

    ``witnessed`` lists those of the plan's deep channels that stalled and then transferred.
    """
    design = plan.design()
    lines = design.verilog.splitlines()
    verilog = _with_only_signals_counted(_with_witnesses(design, plan.deep_channels))
    unmeasured = r"/*verilator coverage_off*/ \g<0> /*verilator coverage_on*/"
    verilog = plan.inner_modules.sub(unmeasured, verilog)
    design = dataclasses.replace(design, verilog=verilog)
    runs = [_under_bench(bench, design) for bench in plan.benches]
    runs += [_under_tests(plan, design)] if plan.tests else []
    hit = {Point(*point) for run in runs for point in run["hit"]}
    points = hit | {Point(*point) for run in runs for point in run["missed"]}

    counts = {kind: {"hit": 0, "waived": 0, "missed": 0} for kind in _KINDS.values()}
    holes = []
    for point in sorted(points):
        if lines[point.line - 1] == "endmodule":  # the witnesses
            continue
        if point.kind == "line" and re.search(NOT_LOGIC, lines[point.line - 1]):
            continue
        if point in hit:
            counts[point.kind]["hit"] += 1
        elif reason_for(COVERAGE, plan.name, hole := _describe(point, lines)):
            counts[point.kind]["waived"] += 1
        else:
            counts[point.kind]["missed"] += 1
            holes.append(hole)
    risen = {point.what for point in hit}
    witnessed = [name for name in plan.deep_channels if f"{_WITNESS}{name}:0->1" in risen]
    return counts | {"holes": holes, "witnessed": witnessed}


def _with_witnesses(design, names):
    """A wire for each cover, on the wrapper's last line so that the others keep their numbers."""
    added = "".join(
        f"reg _ran_{c.name} = 0, _stalled_{c.name} = 0; /*verilator coverage_off*/ "
        f"always @(posedge clk) begin _ran_{c.name} <= _ran_{c.name} | rst; "
        f"_stalled_{c.name} <= _ran_{c.name} & !rst & {c.valid} & !{c.ready}; end "
        f"/*verilator coverage_on*/ "
        f"wire {_WITNESS}{c.name} = _stalled_{c.name} & {c.valid} & {c.ready}; "
        for c in handshakes_of(design)
        if c.name in names
    )
    return design.verilog.replace("endmodule", f"{added}endmodule", 1)


def _describe(point, lines):
    where = f"{point.kind} {point.module}:{point.line} {point.what}"
    if point.kind == "toggle":
        return where
    text = lines[point.line - 1].strip()
    if text.endswith((" begin", ":")):
        text += f" {lines[point.line].strip()}"
    return f"{where}: {text[:300]}"


def _with_only_signals_counted(verilog):
    """Verilator skips a name that starts with an underscore: give one to what is no signal.

    That is Amaranth's anonymous sub-expressions, and memories, which count by their ports.
    """
    verilog = re.sub(r"\\(port)?\$(\d\S*) ", r"\\_\1$\2 ", verilog).replace("\\$auto$", "\\_$auto$")
    for memory in set(
        re.findall(r"^  reg (?:\[\d+:0\] )?(\w+) \[\d+:\d+\];", verilog, re.MULTILINE)
    ):
        verilog = re.sub(rf"\b{memory}\b", f"_{memory}", verilog)
    return verilog


def _under_bench(bench, design):
    def run(folder):
        build = {"design": design, "options": _OPTIONS, "speed": 0}
        outcome = run_bench(bench, folder, seed=BENCH_SEED, **build)
        if outcome.failures:
            raise SignoffError(f"{bench.name} fails: {outcome.failures}; see {folder}/log.txt")
        return _read_points(folder)

    ingredients = [design.verilog, source_digest(bench.module), bench.tests, BENCH_SEED, _OPTIONS]
    return remembered(f"coverage-{bench.name}", ingredients, run)


def _under_tests(plan, design):
    def run(folder):
        tests = start_pytest(plan, design, folder, coverage=_OPTIONS, stdout=subprocess.PIPE)
        printed = tests.communicate()[0].decode()
        if tests.returncode:
            raise SignoffError(f"the tests of {plan.name} fail:\n{printed}")
        return _read_points(folder)

    ingredients = [design.verilog, tests_digest(plan), _OPTIONS]
    return remembered(f"coverage-{plan.name}", ingredients, run)


def _read_points(folder):
    """Verilator writes a point a line: keys and values between control codes, then a count."""
    was_hit = {}
    for path in folder.glob("*.dat"):
        for key, count in re.findall(r"^C '(.*)' (\d+)$", path.read_text(), re.MULTILINE):
            was_hit[key] = was_hit.get(key) or count != "0"
        path.unlink()
    found = {"hit": [], "missed": []}
    for key, is_hit in was_hit.items():
        item = dict(part.split("\2") for part in key.split("\1")[1:])
        kind, module = item["page"].removeprefix("v_").split("/")
        if kind in _KINDS and not module.endswith("_latched"):
            what = re.sub(r"__0([0-9a-fA-F]{2})", lambda code: chr(int(code[1], 16)), item["o"])
            module = module.partition("__")[2] or "wrapper"
            point = Point(_KINDS[kind], module, int(item["l"]), what, int(item["n"]))
            found["hit" if is_hit else "missed"].append(point)
    return found
