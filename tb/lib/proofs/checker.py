"""Model checking with ABC, which finds the invariants that whole cores need by itself.

A ``Harness`` surrounds exported Verilog or an Amaranth component. Its inputs are free in every
cycle, and RAM starts with any contents. ``Assert`` and ``Assume`` statements are ignored.
"""

import enum
import functools
import hashlib
import itertools
import math
import re
from dataclasses import dataclass, field
from pathlib import Path

from amaranth import Cat, ClockDomain, Module, Mux, Signal, Value
from amaranth.back import rtlil

from lightpace.defs.errors import ToolError
from lightpace.files.cache import cached
from tb.lib.proofs.aig import Aig
from tb.lib.proofs.exhaust import ever_fires
from tb.lib.proofs.symbiyosys import ProofError
from tb.lib.proofs.yosys import abc, yosys, yosys_version
from tb.lib.results import remembered

_TO_GATES = """\
read_verilog design.v; read_rtlil harness.il; hierarchy -top top; proc -norom -noopt
chformal -remove; flatten -noscopeinfo; opt_expr; opt_clean -purge; memory_collect
{cut}
opt_clean -purge; memory_map; opt_expr -mux_undef; opt_clean -purge; techmap; opt_clean -purge
setundef -undriven -anyseq; setundef -zero; aigmap
write_aiger -ascii -zinit -no-startoffset {names}gates.aag
"""
"""Without the clean-ups a NIC outgrows the 4 GB that the pinned Yosys can address."""
_CUT = "cutpoint t:$mul t:$mem_v2 r:SIZE>{words} %i {spared}%u"
_HORIZONS = [
    (1, True),
    (2, True),
    (3, True),
    (4, True),
    (2, False),
    (4, False),
    (8, False),
    (math.inf, False),
]
"""Most claims follow from the logic a few cycles back, and that is far quicker to prove."""
_MOST_GATES_FOR_BDDS = 1500
_FOR_SMALL_PARTS = [("pdr -F 6", 5), ("&get; &reachy", 5), ("&get; &reachy -b", 5)]
"""Engines, and their CPU seconds."""
_FAILS, _UNREACHED = "fails", "was not reached"


class Verdict(enum.Enum):
    REACHED = "SAT"
    NEVER = "UNSAT"
    UNKNOWN = "UNK"


def solve(part: Aig, engine, folder: Path, cpu_limit_s):
    """Whether the one output of ``part`` can fire."""
    if part.outputs[0] < 2:
        return Verdict.REACHED if part.outputs[0] else Verdict.NEVER
    problem, status = folder / "problem.aig", folder / "status.txt"
    problem.write_bytes(part.encoded())
    status.unlink(missing_ok=True)
    try:
        abc(folder, f"read {problem.name}; {engine}; write_status {status.name}", cpu_limit_s)
    except TimeoutError:
        return Verdict.UNKNOWN
    finally:
        problem.unlink()
    if not (found := status.exists() and re.match(r"snl_(\w+)", status.read_text())):
        raise ToolError(f"ABC gave no verdict: see {folder}")
    return Verdict(found[1])


class Harness:
    """Add logic to ``m``, and state what must always hold and what must be able to happen."""

    depth = 0
    """With 0, each claim is proved for all time. Otherwise the ``free`` inputs keep their first
    values, and every one of those is run for so many cycles."""

    def __init__(self, verilog=""):
        self.m, self.verilog = Module(), verilog
        self.m.domains.sync = self.domain = ClockDomain()
        self.choices, self.claims, self.covers = [], {}, {}

    def free(self, shape=1, name="free"):
        self.choices.append(Signal(shape, name=f"{name}_{len(self.choices) + 1}"))
        return self.choices[-1]

    def claim(self, name, holds, when=1):
        """Every bit of ``holds`` is set whenever ``when`` is. Each bit is proved on its own."""
        self.claims[name] = Mux(when, ~Value.cast(holds), 0)

    def cover(self, name, happens):
        self.covers[name] = Value.cast(happens).bool()

    def netlist(self):
        bits = Cat(*self.claims.values(), *self.covers.values())
        self.m.d.comb += (targets := Signal(len(bits), name="targets")).eq(bits)
        return rtlil.convert(
            self.m, name="top", ports=[self.domain.clk, *self.choices, targets], emit_src=False
        )


@dataclass(frozen=True)
class Method:
    cut_above: int | None = None
    """Multipliers, and RAMs of more words than this, return anything at all."""
    uncut: str = ""
    """A pattern for the names of RAMs that stay all the same."""
    simulated: int = 600
    """Cycles of random search for each cover, before the solver tries."""
    limit_s: int = 600


def check(name, harness: Harness, method: Method):
    """The claims and covers by name, each with an empty string or what went wrong."""
    netlist = harness.netlist()
    spared = f"c:{method.uncut} %d " * bool(method.uncut)
    cut = "" if method.cut_above is None else _CUT.format(words=method.cut_above, spared=spared)
    script = _TO_GATES.format(cut=cut, names="-symbols " * bool(harness.depth))

    def as_gates(folder):
        (folder / "design.v").write_text(harness.verilog)
        (folder / "harness.il").write_text(netlist)
        yosys(folder, script)

    ingredients = [harness.verilog, netlist, script, yosys_version()]
    gates = cached(f"signoff/gates-{name}", ingredients, as_gates)
    places = itertools.count()
    claims, covers = (
        {name: [next(places) for _ in range(len(bits))] for name, bits in targets.items()}
        for targets in (harness.claims, harness.covers)
    )
    if harness.depth:
        return _by_exhaustion(gates, harness, claims, covers)
    circuit = functools.cache(lambda: Aig.parse((gates / "gates.aag").read_text()))

    def judged(judge, outputs):
        def run(folder):
            if problem := judge(_Solver(circuit(), method, folder), outputs):
                raise ProofError(problem)  # so that it is tried again next time

        try:
            remembered("proved", [gates.name, outputs, judge.__name__], run)
        except ProofError as problem:
            return str(problem)
        return ""

    return {
        "claims": {name: judged(_Solver.claim, outputs) for name, outputs in claims.items()},
        "covers": {name: judged(_Solver.cover, outputs) for name, outputs in covers.items()},
    }


def _by_exhaustion(gates, harness, claims, covers):
    def run(_):
        circuit = Aig.parse(text := (gates / "gates.aag").read_text())
        names = {signal.name for signal in harness.choices}
        places = [int(i) for i, name in re.findall(r"^i(\d+) (\w+)", text, re.M) if name in names]
        assert len(places) == sum(map(len, harness.choices))
        return ever_fires(circuit, [circuit.inputs[place] for place in places], harness.depth)

    fires = remembered("exhausted", [gates.name, harness.depth], run)
    return {
        "claims": {name: _FAILS * any(fires[i] for i in own) for name, own in claims.items()},
        "covers": {name: "" if fires[own[0]] else _UNREACHED for name, own in covers.items()},
    }


@dataclass
class _Solver:
    circuit: Aig
    method: Method
    folder: Path
    known: dict = field(default_factory=dict)
    """Verdicts by shape, as the bits of a bus mostly pose the very same problem."""
    shapes: dict = field(default_factory=dict)
    """By encoding, which is quicker to work out."""
    horizon: tuple = _HORIZONS[0]
    """The one that decided the latest bit."""

    def claim(self, outputs):
        for verdict in map(self._prove, outputs):
            if verdict is not Verdict.NEVER:
                is_wrong = verdict is Verdict.REACHED
                return _FAILS if is_wrong else f"is undecided after {self.method.limit_s} s"
        return ""

    def cover(self, outputs):
        cycles, whole = self.method.simulated, self.circuit.around(outputs)[0]
        searches = (f"sim3 -W 4 -F {cycles} -R 1", f"bmc3 -g -F {cycles}")
        is_reached = any(
            solve(whole, search, self.folder, self.method.limit_s) is Verdict.REACHED
            for search in searches
        )
        return "" if is_reached else _UNREACHED

    def _prove(self, output):
        if self.known.get(self._shape(self._part(output)[0])) is Verdict.NEVER:
            return Verdict.NEVER
        for self.horizon in _HORIZONS:
            part, is_whole = self._part(output)
            if (shape := self._shape(part)) not in self.known:
                self.known[shape] = self._solve(part)
            if is_whole or self.known[shape] is not Verdict.REACHED:
                break
        return self.known[shape]

    def _shape(self, part: Aig):
        if (encoded := part.encoded()) not in self.shapes:
            self.shapes[encoded] = hashlib.sha256(repr(part.shape()).encode()).digest()
        return self.shapes[encoded]

    def _part(self, output):
        cycles, only_loops = self.horizon
        return self.circuit.around([output], cycles, only_loops=only_loops, ahead=True)

    def _solve(self, part: Aig):
        # A queue's pointers are slow for PDR, and quick for BDDs: a deep one's only backwards.
        is_small = len(part.gates) <= _MOST_GATES_FOR_BDDS
        for engine, limit_s in [*_FOR_SMALL_PARTS * is_small, ("pdr", self.method.limit_s)]:
            if (verdict := solve(part, engine, self.folder, limit_s)) is not Verdict.UNKNOWN:
                break
        return verdict
