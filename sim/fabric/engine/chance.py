"""Hashes and random numbers of 32 bits, in arithmetic that never leaves an int64."""

from .state import Progress, Setup

CERTAIN = 1 << 32
_MASK = CERTAIN - 1


def mix(a: int, b: int) -> int:
    """A hash in which every bit depends on every low bit of both."""
    x = (a + (int(b) & _MASK) * 0x61C88647) & _MASK
    x = (x ^ x >> 16) * 0x21F0AAAD & _MASK
    x = (x ^ x >> 15) * 0x735A2D97 & _MASK
    return x ^ x >> 15


def pick(hashed: int, count: int) -> int:
    return hashed * count >> 32


def draw(setup: Setup, progress: Progress) -> int:
    """The run's next random number, below ``CERTAIN``."""
    progress.draws += 1
    return mix(mix(setup.seed, progress.draws), setup.seed + (progress.draws >> 32))
