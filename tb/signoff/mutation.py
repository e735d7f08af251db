"""Runs a core's benches on each of its mutants, until a case fails."""

import functools
import json
import math
from collections import Counter
from contextlib import ExitStack, closing

from tb.lib.results import SignoffError, digest, source_digest, tests_digest
from tb.signoff.mutants import Mutants
from tb.signoff.plan import SEED
from tb.signoff.substitute import start_pytest
from tb.signoff.waivers import MUTANTS, reason_for
from tb.signoff.workers import SKIPPED, Worker

_BASELINE_LIMIT_S = 900
_BEFORE_PROOF_S = 2
_HANG_FACTOR, _HANG_SLACK_S = 10, 5
"""A case has hung if it takes so much more CPU time than on the core itself."""


def measure(plan, seed=SEED, say=lambda line: None):
    """How many mutants met each fate, and a description of each that survived."""
    mutants = Mutants.of(plan.design(), plan.mutants, seed)
    fates, survivors = Counter(killed=0, proved=0, argued=0, survived=0), []
    with ExitStack() as workers:
        campaign = Campaign(plan, mutants, workers)
        for number, description in mutants.descriptions.items():
            fate, why = campaign.fate_of(number)
            say(f"{plan.name} mutant {number}, {description}: {fate} {why}")
            fates[fate] += 1
            survivors += [f"{number}: {description}"] * (fate == "survived")
    return {**fates, "survivors": survivors}


class Campaign:
    """Every run of a case is appended to a journal, and never repeated for the same source."""

    def __init__(self, plan, mutants, workers):
        self.plan, self.mutants, self._workers = plan, mutants, workers
        self._versions = {b.name: digest(source_digest(b.module), b.tests) for b in plan.benches}
        self._versions |= {"pytest": tests_digest(plan)} if plan.tests else {}
        self._journal = mutants.folder / "journal.jsonl"
        self._journal.touch()
        # A last line without its end was cut short.
        self._runs = [json.loads(line) for line in self._journal.read_text().split("\n")[:-1]]
        self._journal.write_text("".join(json.dumps(run) + "\n" for run in self._runs))
        self._worker = functools.cache(self._start)
        self._seconds = {}
        for suite in self._versions:
            listed = self._recalled(suite, None, 0) or self._note(suite, None, 0, self._list(suite))
            for case in listed["cases"]:
                run = self._run(suite, case, 0, _BASELINE_LIMIT_S)
                if not run["failure"]:
                    self._seconds[suite, case] = run["seconds"]
                elif run["failure"] != SKIPPED:
                    raise SignoffError(f"{suite} {case} fails without a mutation: {run['failure']}")

    def fate_of(self, number):
        """A case that killed it before goes first. A proof is tried after the quick cases."""
        failed = {
            (r["suite"], r["case"]) for r in self._runs if r["mutant"] == number and r["failure"]
        }
        spent_s = 0
        for key in sorted(self._seconds, key=lambda key: (key not in failed, self._cost(key))):
            if spent_s > _BEFORE_PROOF_S and self.mutants.is_equivalent(number, quickly=True):
                break
            limit_s = _HANG_FACTOR * self._seconds[key] + _HANG_SLACK_S
            if self._run(*key, number, limit_s)["failure"]:
                return "killed", f"by {key[1]}"
            spent_s += self._seconds[key]
        if self.mutants.is_equivalent(number):
            return "proved", "equivalent"
        reason = reason_for(MUTANTS, self.plan.name, self.mutants.descriptions[number])
        return ("argued", f"equivalent: {reason}") if reason else ("survived", "")

    def _cost(self, key):
        """Seconds for a kill, judging by the runs so far."""
        runs = [run for run in self._runs if run["mutant"] and (run["suite"], run["case"]) == key]
        kills = sum(bool(run["failure"]) for run in runs)
        return (sum(run["seconds"] for run in runs) + 2 * self._seconds[key]) / (kills + 1)

    def _list(self, suite):
        if not (cases := self._worker(suite).cases):
            raise SignoffError(f"{suite} has no case that runs {self.plan.name}")
        return {"cases": cases, "failure": ""}

    def _run(self, suite, case, mutant, limit_s):
        if not (run := self._recalled(suite, case, mutant)):
            failure, seconds = self._worker(suite).run(mutant, case, math.ceil(limit_s))
            run = self._note(suite, case, mutant, {"failure": failure, "seconds": seconds})
        return run

    def _key(self, suite, case, mutant):
        return {"suite": suite, "version": self._versions[suite], "case": case, "mutant": mutant}

    def _recalled(self, *key):
        wanted = self._key(*key).items()
        return next((run for run in self._runs if wanted <= run.items()), None)

    def _note(self, suite, case, mutant, result):
        self._runs.append(run := self._key(suite, case, mutant) | result)
        with self._journal.open("a") as journal:
            print(json.dumps(run), file=journal)
        return run

    def _start(self, suite):
        folder = self.mutants.folder / suite
        if suite == "pytest":
            plug_in = ("-p", Worker.__module__)
            launch = functools.partial(
                start_pytest, self.plan, self.mutants.design, folder, plug_in
            )
            worker = Worker(folder, launch)
        else:
            bench = next(bench for bench in self.plan.benches if bench.name == suite)
            worker = Worker.of_bench(bench, self.mutants, folder, SEED)
        return self._workers.enter_context(closing(worker))
