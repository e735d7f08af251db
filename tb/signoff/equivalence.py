"""Proofs that no input, ever, tells a mutant from its core."""

import contextlib
import functools
import math
import re
from dataclasses import dataclass
from pathlib import Path

from lightpace.files.cache import cached
from tb.lib.proofs.aig import Aig
from tb.lib.proofs.checker import Verdict, solve
from tb.lib.proofs.yosys import abc, yosys
from tb.lib.results import remembered
from tb.signoff.mutants import SELECT

# What enters a RAM or an inner core is compared, and what leaves it is shared by both sides.
_AS_GATES = """\
read_rtlil mutated.il; opt_expr -mux_undef; expose -evert t:$mem_v2 t:lightpace_*; async2sync
dffunmap; techmap; setundef -zero -undriven; aigmap; write_aiger -ascii -zinit -symbols gates.aag
"""
_LIMIT_S = 2


def _ignore_unwritten(circuit, text):
    """Data that a RAM is not told to write makes no difference."""
    places = {name: int(n) for n, name in re.findall(r"^o(\d+) (\S+)$", text, re.MULTILINE)}
    for name, place in places.items():
        if ".WR_DATA" in name:
            enable = circuit.outputs[places[name.replace(".WR_DATA", ".WR_EN")]]
            circuit.outputs[place] = circuit.both(circuit.outputs[place], enable)


def _by_merging(commands, miter, folder):
    (path := folder / "miter.aig").write_bytes(miter.encoded())
    with contextlib.suppress(TimeoutError):
        abc(folder, f"read {path.name}; {commands}; write_aiger {path.name}", _LIMIT_S)
    header, rest = path.read_bytes().split(b"\n", 1)
    path.unlink()
    latches = int(header.split()[3])
    return rest.split(b"\n", latches + 1)[latches] == b"0"  # the output is now constant


def _by_invariant(commands, miter, folder):
    return solve(miter, commands, folder, _LIMIT_S) is Verdict.NEVER


_ATTEMPTS = [
    (0, 0, _by_merging, "ifraig -C 500"),  # it agrees with the core in every state
    (0, 3, _by_invariant, "pdr -F 8"),  # in every state that can be reached
    (2, 4, _by_invariant, "pdr -F 8"),  # it differs for a moment, in what is not used then
    (5, 7, _by_invariant, "pdr -F 10"),
    (math.inf, math.inf, _by_merging, "&get; &scorr -C 200; &put"),
]
"""The cycles that a difference may spread, the cycles of logic before that, and the engine."""


@dataclass(frozen=True)
class Equivalence:
    folder: Path
    """That of the ``Mutants``."""

    def is_proved(self, number):
        return any(self._attempt(number, *attempt) for attempt in _ATTEMPTS)

    def _attempt(self, number, spread, horizon, prove, commands):
        def run(folder):
            circuit, select = self._gates
            miter = circuit.miter(select[number], spread)
            part, _ = miter.around([0], horizon, low=select.values())
            return not part.outputs[0] or prove(commands, part, folder)

        ingredients = [self.folder.name, number, _AS_GATES, spread, horizon, commands]
        return remembered("equivalence", ingredients, run)

    @functools.cached_property
    def _gates(self):
        def make(folder):
            (folder / "mutated.il").write_text((self.folder / "mutated.il").read_text())
            yosys(folder, _AS_GATES)

        folder = cached("signoff/gates-mutated", [self.folder.name, _AS_GATES], make)
        circuit = Aig.parse(text := (folder / "gates.aag").read_text())
        _ignore_unwritten(circuit, text)
        places = re.findall(rf"^i(\d+) {SELECT}(\d+)$", text, re.MULTILINE)
        return circuit, {int(number): circuit.inputs[int(place)] for place, number in places}
