"""The benches of ``make sim``, with a fixed seed, as part of ``make test``."""

import re

import pytest

from tb.lib.regression import all_benches, run_bench

SEED = 1
# `make sim` runs these too, some only with CORE. Other tests close the loops of the mirrors and of
# Swift, run the transport at 512 bits and lint the plug-ins.
SLOW = re.compile(
    r"\S+\.loop|transport\.\w+\.(64|256)|corundum(?!\.scheduler)\S*|opennic"
    r"|nic\.(crossing|timed|port|buffer)|nic-host\.(limits|checks)|transport\.(timers|fields)"
)
BENCHES = [
    pytest.param(bench, id=bench.name, marks=[pytest.mark.slow] * bool(SLOW.fullmatch(bench.name)))
    for bench in all_benches()
]


@pytest.mark.parametrize("bench", BENCHES)
def test_bench_passes(bench, tmp_path):
    outcome = run_bench(bench, tmp_path, seed=SEED)
    assert not outcome.failures, f"rerun: make sim CORE={bench.core_name} SEED={SEED}"


def test_bench_names_are_distinct():
    names = [bench.name for bench in all_benches()]
    assert len(names) == len(set(names))
