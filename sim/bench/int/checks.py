"""Holds the generated Verilog to the golden models on made-up traffic."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

import numpy as np

from ....defs.int.settings import MODES, IntSettings
from ....defs.int.wire import Hop
from ...models.int import Source
from ...rigs.int.engines import (
    BATCH_FRAMES,
    REPORTING_LOAD,
    ModelRole,
    RtlRole,
    counter_differences,
    differences,
)
from ...rigs.int.traffic import (
    lookalike_frame,
    random_frame,
    random_hop,
    random_settings,
    sized_frame,
)

EVERY_LENGTH = (*range(14, 1601), 4095, 4096, 4097, 8900, *range(8960, 9020, 3), 9216, 16384, 65535)
STALLS = ((1.0, 1.0), (0.6, 1.0), (1.0, 0.6), (0.7, 0.7))
"""The chances that the input offers a beat, and that an output takes one."""
_JUMBO_MTU = 9000
_TAPS = ("records", "reports")


class Pair:
    """A role's RTL beside its model."""

    def __init__(self, role: str, settings: IntSettings, seed: int = 1) -> None:
        self.rtl = RtlRole(role, settings, seed=seed)
        self.model = ModelRole(role, settings)
        self._rng = Random(seed)
        self._lost = dict.fromkeys(_TAPS, 0)
        self.left: list[bytes] = []

    def compare(
        self, frames: Sequence[bytes], stalls: tuple[float, float] = STALLS[0]
    ) -> list[str]:
        """Every difference in output, length change and counters; ``left`` gets the frames.

        A telemetry port that is stalled may lose whole packets, so long as it counts them. So may
        the reports under a heavy load, as they can be longer than their frames.
        """
        hops = [random_hop(self._rng) for _ in frames]
        offer, ready, seed = *stalls, self._rng.getrandbits(31)
        found = self.rtl.run(frames, hops, offer_chance=offer, ready_chance=ready, seed=seed)
        wanted = self.model.run(frames, hops)
        self.left = found.frames
        counters, expected = self.rtl.counters(), self.model.counters()
        gone = set(wanted.discarded)
        survivors = [len(frame) for index, frame in enumerate(frames) if index not in gone]
        may_lose = {"records": ready < 1, "reports": ready < 1 or offer > REPORTING_LOAD}
        for tap in _TAPS if "records" in counters else ():
            sent, due = getattr(found, tap), getattr(wanted, tap)
            if may_lose[tap] and len(sent) < len(due) and _is_subsequence(sent, due):
                self._lost[tap] += len(due) - len(sent)
                discarded = found.discarded if tap == "records" else wanted.discarded
                wanted = replace(wanted, **{tap: sent}, discarded=discarded)
            expected[tap] -= self._lost[tap]
            expected[f"{tap}_dropped"] = self._lost[tap]
        problems = [*differences(found, wanted), *counter_differences(counters, expected)]
        return problems or list(self._wrong_changes(survivors))

    def _wrong_changes(self, lengths_before: list[int]) -> Iterator[str]:
        port = self.rtl.ports["m_axis"]
        changes = np.array([len(frame) for frame in port.data], int) - np.array(lengths_before, int)
        changes %= 1 << self.rtl.sim.widths["length_change"]
        wanted = np.repeat(changes, port.last - port.first + 1)
        for beat in np.flatnonzero(port.beats["length_change"] != wanted):
            yield f"length_change is wrong in cycle {port.beats.cycles[beat]}"


def _is_subsequence(some: list[bytes], every: list[bytes]) -> bool:
    remaining = iter(every)
    return all(item in remaining for item in some)


def with_int(frames: Sequence[bytes], settings: IntSettings) -> list[bytes]:
    source = Source(settings)
    return [source.process(frame, Hop()).frame or frame for frame in frames]


def every_length(sizes: IntSettings, seed: int, modes: Sequence[str] = tuple(MODES)) -> list[str]:
    """Frames of each length through source, transit and sink, under stalls."""
    rng, problems = Random(seed), []
    for mode in modes:
        chosen = {"mode": mode, "instructions": 0xFF81 if mode == "dscp" else 0xB000}
        settings, version = replace(sizes, **chosen, mtu=_JUMBO_MTU), 6 if sizes.ioam else 4
        frames = original = [sized_frame(length, rng, version) for length in EVERY_LENGTH]
        for role in ("source", "transit", "sink"):
            pair = Pair(role, settings, seed)
            problems += [f"{role}, {mode}: {text}" for text in pair.compare(frames, STALLS[-1])]
            frames = pair.left
        changed = (len(a) for a, b in zip(original, frames, strict=False) if a != b)
        problems += [f"{mode}: the frame of {length} bytes was not restored" for length in changed]
    return problems


def harmed_lookalikes(role: str, settings: IntSettings, frames: int, seed: int) -> int:
    """How many packets that merely bear the mark the Verilog changes or drops."""
    rng, rtl, harmed = Random(seed), RtlRole(role, settings), 0
    for done in range(0, frames, BATCH_FRAMES):
        given = [lookalike_frame(rng, settings) for _ in range(min(BATCH_FRAMES, frames - done))]
        harmed += len(set(given) - set(rtl.run(given, [Hop()] * len(given)).frames))
    return harmed


def random_run(
    role: str, sizes: IntSettings, frames: int, seed: int, batch: int = BATCH_FRAMES
) -> tuple[list[str], dict[str, int]]:
    """Differences and summed counters. Registers and stalls change after every ``batch`` frames."""
    problems: list[str] = []
    totals: dict[str, int] = {}
    for number, done in enumerate(range(0, frames, batch)):
        rng = Random(f"{seed}/{number}")
        settings = random_settings(rng, sizes)
        pair = Pair(role, settings, rng.getrandbits(30))
        int_share = 0.05 if role == "source" else 0.85
        given = [random_frame(rng, settings, int_share) for _ in range(min(batch, frames - done))]
        found = pair.compare(given, STALLS[number % len(STALLS)])
        problems += [f"{role}, seed {seed}, batch {number}: {text}" for text in found]
        totals = {name: totals.get(name, 0) + value for name, value in pair.rtl.counters().items()}
    return problems, totals
