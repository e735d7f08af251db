"""Proofs, coverage and mutation. Writes docs/verification.md, and resumes where it was stopped."""

import argparse
import dataclasses
import functools
import sys
import warnings

from amaranth.hdl import UnusedElaboratable

from lightpace.defs.errors import LightpaceError
from lightpace.files.atomic import write_text
from tb.lib.data import ROOT
from tb.lib.results import SignoffError
from tb.signoff import coverage, mutation
from tb.signoff.page import percent, replace_rows
from tb.signoff.plan import plan_for, plan_names
from tb.signoff.proofs import LIBRARY, proofs_of

PAGE = ROOT / "docs" / "verification.md"
DETAILS = ROOT / "build" / "signoff"
LEAST = {"line": 0.95, "toggle": 0.90, "killed": 0.90}
say = functools.partial(print, flush=True)


def sign_proofs(name, seed):
    rows, problems = [], []
    for proof in proofs_of(name):
        result = proof.run()
        reach = f"{result.depth} cycles" if result.depth else "all time"
        reach += f", in {result.scenarios:,} scenarios" * bool(result.scenarios)
        rows.append(
            [proof.what, result.claims, result.covers, "FAILS" if result.problems else reach]
        )
        problems += [f"{proof.what}: {problem}" for problem in result.problems]
    return rows, problems


def sign_coverage(name, seed):
    if name == LIBRARY:  # it is measured inside every core
        return [], []
    found, cells, problems = coverage.measure(plan_for(name)), [], []
    for kind in ("line", "toggle"):
        hit, waived, missed = (found[kind][key] for key in ("hit", "waived", "missed"))
        cells += [f"{hit + waived + missed:,}", f"{waived:,}", percent(hit / (hit + missed))]
        problems += _shortfall(kind, hit / (hit + missed), _kept(name, "holes", found["holes"]))
    return [cells], problems


def sign_mutation(name, seed):
    if name == LIBRARY:
        return [], []
    plan = plan_for(name)
    plan = dataclasses.replace(plan, seed=seed or plan.seed)
    found = mutation.measure(plan, say)
    share = found["killed"] / (found["killed"] + found["survived"])
    spared = (found[fate] for fate in ("proved", "argued", "survived"))
    cells = [plan.seed, plan.mutants, *spared, percent(share)]
    return [cells], _shortfall("killed", share, _kept(name, "survivors", found["survivors"]))


PARTS = {"proofs": sign_proofs, "coverage": sign_coverage, "mutation": sign_mutation}


def _kept(name, what, lines):
    DETAILS.mkdir(parents=True, exist_ok=True)
    write_text(path := DETAILS / f"{name}-{what}.txt", "".join(f"{line}\n" for line in lines))
    return path


def _shortfall(kind, share, details):
    is_short = share < LEAST[kind]
    return [f"{kind} {percent(share)}, under {percent(LEAST[kind])}: see {details}"] * is_short


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tb.signoff", description=__doc__)
    parser.add_argument("cores", nargs="*", metavar="CORE", help=f"a core, or {LIBRARY}")
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--seed", type=int, help="other mutants; the page is left alone")
    options = parser.parse_args(arguments)
    names = [name if name == LIBRARY else plan_for(name).name for name in options.cores]
    failures = []
    for part in [options.only] if options.only else PARTS:
        for name in names or [LIBRARY, *plan_names()]:
            try:
                rows, problems = PARTS[part](name, options.seed)
            except SignoffError as error:  # no figure is better than a stale one
                rows, problems = [], [str(error)]
            for cells in rows:
                say(f"{name} {part}:", " | ".join(map(str, cells)))
            if not options.seed:
                replace_rows(PAGE, part, name, rows)
            failures += [f"FAILED {name} {part}: {problem}" for problem in problems]
    say("\n".join(failures) or "Signed off")
    return 1 if failures else 0


if __name__ == "__main__":
    warnings.simplefilter("ignore", UnusedElaboratable)  # a harness swaps a RAM for its own
    try:
        sys.exit(main())
    except LightpaceError as error:
        print(f"make signoff: {error}", file=sys.stderr)
        sys.exit(2)
