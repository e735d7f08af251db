"""The benches of ``make sim``, with a fixed seed, as part of ``make test``."""

import pytest

from tb.lib.regression import all_benches, run_bench

SEED = 1


@pytest.mark.parametrize("bench", all_benches(), ids=lambda bench: bench.name)
def test_bench_passes(bench, tmp_path):
    outcome = run_bench(bench, tmp_path, seed=SEED)
    assert not outcome.failures, f"rerun: make sim CORE={bench.core_name} SEED={SEED}"


def test_bench_names_are_distinct():
    names = [bench.name for bench in all_benches()]
    assert len(names) == len(set(names))
