"""Long runs on the benches' builds, for the logic that few frames reach."""

import itertools
from dataclasses import replace
from ipaddress import ip_network
from random import Random

import pytest

from lightpace.defs.int.settings import MODES
from lightpace.defs.int.wire import TCP, UDP, Hop
from lightpace.sim.bench.int.checks import STALLS, Pair, random_run, with_int
from lightpace.sim.rigs.int.engines import ModelRole
from lightpace.sim.rigs.int.traffic import build_frame, sized_frame
from tb.int.frames import every_shape
from tb.int.suite import BENCHES
from tb.int.test_ioam import KEPT_HEADERS, trace_of, traced

pytestmark = pytest.mark.slow
SIZES = {bench.core.removeprefix("int-"): bench.settings for bench in BENCHES}
EVERY_ROLE = pytest.mark.parametrize("role", SIZES)


def arriving(role, frames, settings):
    return frames if role == "source" else with_int(frames, settings)


@EVERY_ROLE
@pytest.mark.parametrize("batches", [1, 3, 10, 30])  # most mutants die in a short run
def test_random_frames_equal_the_model(role, batches):
    for seed in range(batches, 2 * batches):
        assert not random_run(role, SIZES[role], 160, seed, batch=40)[0]


@EVERY_ROLE
@pytest.mark.parametrize("mode", MODES)
def test_frames_cut_at_every_byte(role, mode):
    settings = replace(SIZES[role], mode=mode)
    frames = arriving(role, every_shape(), settings)
    assert not Pair(role, settings).compare([f[:n] for f in frames for n in range(1, len(f) + 1)])


@EVERY_ROLE
def test_each_bit_of_the_headers_matters_as_in_the_model(role):
    for mode, version in itertools.product(MODES, (4, 6)):
        settings = replace(SIZES[role], mode=mode)
        (frame,) = arriving(role, [build_frame(bytes(8), version=version)], settings)
        whole, bits = int.from_bytes(frame), range(8 * (len(frame) - 12))
        assert not Pair(role, settings).compare(
            [(whole ^ 1 << n).to_bytes(len(frame)) for n in bits]
        )


@EVERY_ROLE
def test_packets_of_any_size_around_any_mtu(role):
    rng = Random(1)
    for bits, version in itertools.product(range(8, 17), (4, 6)):
        mtu = rng.randrange(1 << bits - 1, (1 << bits) - 100)
        settings = replace(SIZES[role], mode=rng.choice(list(MODES)), mtu=mtu)
        lengths = [*range(max(mtu - 50, 62), mtu + 20, 3), *rng.sample(range(62, 65000), 2)]
        frames = [sized_frame(length, rng, version) for length in lengths]
        frames = arriving(role, frames, replace(settings, mtu=0xFFFF))
        assert not Pair(role, settings).compare(frames, rng.choice(STALLS))


@pytest.mark.parametrize("role", ["transit", "sink"])
def test_stacks_of_every_depth_behind_the_longest_headers(role):
    settings = replace(SIZES[role], instructions=0x8000)
    upstream = replace(settings, ioam=False, hops=255)  # no IOAM trace holds so many
    frames = with_int([max(every_shape()[:18:3], key=len)], upstream)
    for _ in range(253):
        frames += ModelRole("transit", upstream).run(frames[-1:], [Hop()]).frames
    for stalls in STALLS:
        assert not Pair(role, settings).compare(frames, stalls)


def test_sampling_counts_to_any_period():
    for period in (0x55, 0xAA, 0x555, 0xAAA):
        pair = Pair("source", replace(SIZES["source"], sample_every=period))
        assert not pair.compare([build_frame(b"")] * (2 * period + 2))


@pytest.mark.parametrize("entry", range(SIZES["source"].watch_entries))
@pytest.mark.parametrize(("version", "address_at", "bits"), [(4, 26, 32), (6, 22, 128)])
def test_a_watch_rule_turns_on_each_bit_of_its_prefixes_and_ports(entry, version, address_at, bits):
    rng = Random(entry)
    for prefix in [bits, bits, *rng.sample(range(1, bits), 14)]:
        addresses = [rng.getrandbits(bits) | 1 << bits - 1 for _ in range(2)]
        networks = [ip_network((address, prefix), strict=False) for address in addresses]
        ranges = [sorted(rng.sample(range(1024, 0xFFFF), 2)) for _ in range(2)]
        rule = "src {} dst {} sport {}-{} dport {}-{}".format(*networks, *ranges[0], *ranges[1])
        watch = "tcp dport 1;" * entry + f"{rng.choice(['', '', 'udp'])} {rule}"
        both = addresses[0] << bits | addresses[1]
        lows = [low for low, _ in ranges]
        packets = [(both ^ 1 << bit, lows, UDP) for bit in range(2 * bits)] + [(both, lows, TCP)]
        for side, ends in enumerate(ranges):
            near = [end + step for end in ends for step in (-1, 0, 1)]
            for port in near + [end ^ 1 << bit for end in ends for bit in range(16)]:
                packets.append((both, [lows[0], port] if side else [port, lows[1]], UDP))
        frames = []
        for pair, ports, protocol in packets:
            frame = build_frame(b"", version=version, protocol=protocol, ports=ports)
            frames.append(
                frame[:address_at] + pair.to_bytes(bits // 4) + frame[address_at + bits // 4 :]
            )
        source = Pair("source", replace(SIZES["source"], watch=watch))
        assert not source.compare(frames)
        assert min(source.rtl.counters()[name] for name in ("pushed", "unselected")) > 0


@pytest.mark.parametrize("role", ["transit", "sink"])
def test_traces_among_other_options_with_any_bit_changed(role):
    rng, frames = Random(1), []
    for options in KEPT_HEADERS.values():
        for kind in ("00", "01"):
            traces = [trace_of(rng.randbytes(4 * words).hex(), kind=kind) for words in range(62)]
            frame = traced(options.format(*traces)) + rng.randbytes(40)
            whole, bits = int.from_bytes(frame, "little"), range(8 * 54, 8 * 84)
            flipped = [(whole ^ 1 << bit).to_bytes(len(frame), "little") for bit in bits]
            frames += [frame, *rng.sample(flipped, len(flipped) if len(frame) < 200 else 20)]
    assert not Pair(role, replace(SIZES[role], ioam_namespace=123)).compare(frames, STALLS[-1])
