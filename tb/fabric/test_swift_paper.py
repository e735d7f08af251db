"""The experiments of the Swift paper, at full size."""

import pytest

from lightpace.sim.bench import fabric as bench
from lightpace.sim.runs.fabric.scenario import load_scenario, self_contained
from tb.fabric.support import summary
from tb.lib.data import EXAMPLES

INCAST = EXAMPLES / "swift-incast-5000.toml"
TARGET = EXAMPLES / "swift-target-delay.toml"


@pytest.mark.parametrize("engine", ["model", "float"])
def test_5000_to_1_incast(engine):
    result = summary(f"run.engine={engine}", INCAST)
    assert result["throughput_gbps"] >= 49.5
    assert result["loss_rate"] <= 3e-6
    assert 94 <= result["rtt_mean_us"] <= 127
    assert result["jain"] >= 0.91


def test_without_windows_below_one_it_collapses():
    result = summary("swift.min_cwnd=1", INCAST)
    assert result["loss_rate"] > 0.2
    assert result["rtt_mean_us"] > 2000


@pytest.mark.parametrize("target_us", bench.TARGETS_US)
def test_the_round_trip_follows_the_target(target_us):
    result = summary(f"swift.base_target={target_us}us", TARGET)
    assert result["rtt_mean_us"] == pytest.approx(target_us, rel=0.15)
    assert result["throughput_gbps"] >= 0.95 * 50


@pytest.mark.parametrize(
    ("file", "values"), [(INCAST, bench.INCAST_5000), (TARGET, bench.TARGET_DELAY)]
)
def test_the_benchmark_runs_the_examples(file, values):
    example = load_scenario([file], ["run.name="])
    assert self_contained(load_scenario([], flags=values)) == self_contained(example)
