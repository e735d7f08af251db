"""The generated Verilog in batches. ``bench int`` does the same at length, at more widths."""

from dataclasses import replace
from random import Random

import pytest

from lightpace.defs.errors import InputError
from lightpace.defs.int.registers import OUTCOMES
from lightpace.defs.int.settings import IntSettings
from lightpace.defs.int.wire import Hop
from lightpace.hdl.export.core import find_core
from lightpace.sim.bench.int.checks import Pair, every_length, random_run, with_int
from lightpace.sim.bench.int.throughput import cycle_figures, cycles_by_size, line_rate
from lightpace.sim.models.int.report import unpack_report
from lightpace.sim.rigs.int.engines import ModelRole, RtlRole
from lightpace.sim.rigs.int.traffic import build_frame, sized_frame
from tb.int.frames import every_shape

DEFAULT = IntSettings()
CORES = [(role, IntSettings(ioam=ioam)) for role in OUTCOMES for ioam in (False, True)]
CORES.append(pytest.param("transit", IntSettings(width=2048), marks=pytest.mark.slow))


@pytest.mark.parametrize(("role", "sizes"), CORES)
def test_random_frames_reach_every_outcome_and_equal_the_model(role, sizes):
    problems, counters = random_run(role, sizes, 12_000, seed=1, batch=300)
    assert not problems
    assert all(counters[name] for name in [*OUTCOMES[role], "short"])
    assert bool(counters.get("erased")) == (role == "sink" and sizes.ioam)


def test_the_largest_frames_are_edited_and_restored():
    original = frames = [sized_frame(length, Random(length)) for length in (9216, 16384, 65400)]
    for role in ("source", "transit", "sink"):
        pair = Pair(role, replace(DEFAULT, mtu=0xFFFF), 1)
        assert not pair.compare(frames, (0.7, 0.7))
        assert all(
            len(before) != len(after) for before, after in zip(frames, pair.left, strict=True)
        )
        frames = pair.left
    assert frames == original


def test_every_length_under_stalls():
    assert not every_length(DEFAULT, seed=1)


@pytest.mark.parametrize(("role", "settings"), CORES)
def test_latency_and_no_idle_cycle(role, settings):
    figures = cycle_figures(role, settings)
    assert figures.pop("latency_cycles") == find_core(f"int-{role}").build(settings).latency
    assert set(figures.values()) == {0}


@pytest.mark.parametrize("role", OUTCOMES)
def test_frames_cut_at_every_byte(role):
    frames = every_shape() if role == "source" else with_int(every_shape(), DEFAULT)
    cut = [frame[:size] for frame in frames for size in range(1, len(frame) + 1)]
    assert not Pair(role, DEFAULT).compare(cut)


@pytest.mark.parametrize("role", OUTCOMES)
def test_every_value_of_the_checksums(role):
    """All 65,536, good or bad, in IPv4 and UDP, so each zero and carry is met."""
    settings = IntSettings(instructions=0x8000)
    base = build_frame(b"") if role == "source" else with_int([build_frame(b"")], settings)[0]
    sums = [value.to_bytes(2) for value in range(1 << 16)]
    frames = [base[:24] + value + base[26:40] + value + base[42:] for value in sums]
    hops = [Hop()] * len(frames)
    found = RtlRole(role, settings, reports=False).run(frames, hops)
    assert found.frames == ModelRole(role, settings).run(frames, hops).frames


def test_the_deepest_stack_behind_the_longest_headers():
    settings = IntSettings(instructions=0x8000, hops=255)
    frame = max(every_shape(), key=len)
    frames = with_int([frame], settings)
    for _ in range(253):
        frames += ModelRole("transit", settings).run(frames[-1:], [Hop()]).frames
    assert len(frames[-1]) == len(frame) + 1024
    assert not Pair("transit", settings).compare(frames)
    sink = Pair("sink", settings)
    assert not sink.compare(frames[::-1])
    assert sink.rtl.ports["s_axis"].idle_cycles == sink.rtl.counters()["records_dropped"] == 0


@pytest.mark.parametrize("stalled", ["records", "reports"])
def test_a_stalled_telemetry_port_drops_and_counts_but_never_slows_traffic(stalled):
    originals = [sized_frame(300, Random(seed)) for seed in range(200)]
    frames, hops = with_int(originals, DEFAULT), [Hop()] * 200
    sink = RtlRole("sink", DEFAULT)
    sink.outputs.remove(f"m_axis_{stalled}")
    assert sink.run(frames, hops).frames == originals
    assert sink.ports["s_axis"].idle_cycles == 0
    counters = sink.counters()
    kept, dropped = counters.pop(stalled), counters.pop(f"{stalled}_dropped")
    assert kept + dropped == 200 and 0 < kept < 100
    assert 200 in (counters.get("records"), counters.get("reports"))

    sink.outputs.append(f"m_axis_{stalled}")
    late = getattr(sink.run(frames[:1], hops[:1], offer_chance=0.02), stalled)
    assert len(late) == kept + 1
    if stalled == "reports":
        assert [unpack_report(report).sequence for report in late] == [*range(kept), 200]


def test_the_long_run_does_not_forgive_records_lost_at_a_port_that_is_always_ready():
    frames = with_int([sized_frame(300, Random(seed)) for seed in range(200)], DEFAULT)
    pair = Pair("sink", DEFAULT)
    pair.rtl.outputs.remove("m_axis_records")  # to the check, this looks like a core at fault
    assert "records[0]" in pair.compare(frames)[0]


def test_the_sizes_that_miss_line_rate_are_those_of_any_512_bit_bus():
    cycles = cycles_by_size(DEFAULT, range(60, 400))
    assert cycles == {size: -(-size // 64) for size in range(60, 400)}
    assert line_rate(cycles, 100e9, 250e6)["below_line_rate"] == "65-75"


def test_the_driver_refuses_more_rules_than_the_core_holds():
    driver = RtlRole("source", DEFAULT).driver
    with pytest.raises(InputError, match="5 rules, but this source holds 4"):
        driver.configure(IntSettings(watch="tcp;" * 5, watch_entries=8))
