"""Runs a core's benches on its mutants, the quickest case first, until each has failed one."""

import functools
import json
from collections import Counter
from contextlib import ExitStack, closing

from tb.lib.results import SignoffError, digest, source_digest, tests_digest
from tb.signoff.equivalence import Equivalence
from tb.signoff.mutants import Mutants
from tb.signoff.plan import BENCH_SEED
from tb.signoff.substitute import start_pytest
from tb.signoff.waivers import MUTANTS, reason_for
from tb.signoff.workers import SKIPPED, Worker

_BASELINE_LIMIT_S = 900
_HANG_FACTOR, _HANG_SLACK_S = 4, 0.2
"""A case has hung if it takes so much more CPU time than on the core itself."""


def measure(plan, say=lambda line: None):
    """How many mutants met each fate, and a description of each that survived."""
    mutants = Mutants.of(plan)
    fates, survivors = Counter(killed=0, proved=0, argued=0, survived=0), []

    def note(number, fate, why=""):
        say(f"{plan.name} mutant {number}, {mutants.descriptions[number]}: {fate} {why}")
        fates[fate] += 1

    alive = list(mutants.descriptions)
    with ExitStack() as workers:
        for number, case in Campaign(plan, mutants, workers).kills(alive):
            note(number, "killed", f"by {case}")
            alive.remove(number)
    equivalence = Equivalence(mutants.folder)
    for number in alive:
        if reason := reason_for(MUTANTS, plan.name, mutants.descriptions[number]):
            note(number, "argued", f"equivalent: {reason}")
        elif equivalence.is_proved(number):
            note(number, "proved", "equivalent")
        else:
            note(number, "survived")
            survivors.append(f"{number}: {mutants.descriptions[number]}")
    return {**fates, "survivors": survivors}


def failing_alone(numbers, fails):
    """Those that ``fails`` finds at fault on their own, in few calls if they are few.

    Many mutants are switched on at once, and a group that passes clears them all. One could hide
    another, but that only lowers the score.
    """
    waiting, suspects, cleared, found = list(numbers), 0, 0, 0
    while waiting:
        likely_clear = (cleared + 1) // found if found else len(waiting)
        group = waiting[: max(suspects // 2 if suspects else likely_clear, 1)]
        if not fails(group):
            suspects, cleared = max(suspects - len(group), 0), cleared + len(group)
        elif len(group) == 1:
            suspects, found = 0, found + 1
            yield group[0]
        else:
            suspects = len(group)
            continue
        del waiting[: len(group)]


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
            listed = self._recalled(suite, None, []) or self._note(suite, None, self._list(suite))
            for case in listed["cases"]:
                run = self._run(suite, case, [], _BASELINE_LIMIT_S)
                if not run["failure"]:
                    self._seconds[suite, case] = run["seconds"]
                elif run["failure"] != SKIPPED:
                    raise SignoffError(f"{suite} {case} fails without a mutation: {run['failure']}")

    def kills(self, numbers):
        """Each mutant that fails a case, and that case's name."""
        alive = list(numbers)
        for key in sorted(self._seconds, key=self._seconds.get):
            for number in failing_alone(alive, functools.partial(self._fails, *key)):
                alive.remove(number)
                yield number, key[1]

    def _fails(self, suite, case, group):
        passed = (run["mutants"] for run in self._runs_of(suite, case) if not run["failure"])
        if set(group) <= set().union(*passed):
            return False
        limit_s = _HANG_FACTOR * self._seconds[suite, case] + _HANG_SLACK_S
        limit_s /= 1 if len(group) == 1 else 1.5  # a group that is merely slow is only split
        return bool(self._run(suite, case, group, limit_s)["failure"])

    def _list(self, suite):
        if not (cases := self._worker(suite).cases):
            raise SignoffError(f"{suite} has no case that runs {self.plan.name}")
        return {"mutants": [], "cases": cases}

    def _run(self, suite, case, group, limit_s):
        if not (run := self._recalled(suite, case, group)):
            select = sum(1 << number - 1 for number in group)
            failure, seconds = self._worker(suite).run(select, case, limit_s)
            result = {"mutants": group, "failure": failure, "seconds": seconds}
            run = self._note(suite, case, result)
        return run

    def _key(self, suite, case):
        return {"suite": suite, "version": self._versions[suite], "case": case}

    def _runs_of(self, suite, case):
        wanted = self._key(suite, case).items()
        return (run for run in self._runs if wanted <= run.items())

    def _recalled(self, suite, case, group):
        return next((run for run in self._runs_of(suite, case) if run["mutants"] == group), None)

    def _note(self, suite, case, result):
        self._runs.append(run := self._key(suite, case) | result)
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
            worker = Worker.of_bench(bench, self.mutants, folder, BENCH_SEED)
        return self._workers.enter_context(closing(worker))
