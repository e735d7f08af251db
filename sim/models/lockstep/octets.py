"""Bytes that differ from frame to frame, in content and in length."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .column import Column, Numbers, column


class FrameBuffer:
    """The bytes in which a batch of frames lies."""

    def __init__(self, data: bytes) -> None:
        self.data, self.array = data, np.frombuffer(data, np.uint8)

    @functools.cached_property
    def _words_and_sums(self) -> tuple[Numbers, Numbers]:
        """Words of 32 bits, which halve the work: 65536 is 1 modulo 65535."""
        words = np.frombuffer(self.data + bytes(4 - len(self.data) % 4), ">u4")
        sums = words.astype(np.int64)
        return words, sums.cumsum(out=sums)

    def sum_before(self, offsets: Numbers) -> Numbers:
        """Equal, modulo 65535, to that of the big-endian 16-bit words, the last perhaps half."""
        words, sums = self._words_and_sums
        return sums[offsets >> 2] - (words[offsets >> 2] & 0xFFFFFFFF >> 8 * (offsets & 3))


class _Group:
    """Frames that are in lockstep. Each of their bytes is fetched once."""

    def __init__(self, buffer: FrameBuffer, starts: Numbers) -> None:
        self.buffer, self.starts = buffer, starts
        self.byte: Callable[[int], Any] = functools.cache(
            lambda offset: column(buffer.array[offset:].take(starts))
        )


class Octets:
    """Behaves as ``bytes``: a ``head`` of numbers, then ``rest`` bytes from offset ``at``.

    The rest, which is mostly payload, stays where it is until ``frames`` asks for it.
    """

    def __init__(
        self, head: tuple[Any, ...], group: Any = None, at: int = 0, rest: Any = 0
    ) -> None:
        self._head, self._group, self._at, self._rest = head, group, at, rest

    @classmethod
    def of(cls, buffer: FrameBuffer, starts: Numbers, stops: Numbers) -> "Octets":
        return cls((), _Group(buffer, starts), 0, column(stops - starts))

    @functools.cached_property
    def size(self) -> Any:
        return self._rest + len(self._head) if self._head else self._rest

    def __len__(self) -> int:
        return int(self.size)

    def __bool__(self) -> bool:
        return bool(self.size)

    def __iter__(self) -> Any:
        yield from self._head
        offset = 0
        while offset < self._rest:
            yield self._group.byte(self._at + offset)
            offset += 1

    def __getitem__(self, where: Any) -> Any:
        if not isinstance(where, slice):
            (byte,) = self[where:][:1]
            return byte
        size, held = self.size, len(self._head)
        start, stop = int(where.start or 0), size if where.stop is None else where.stop
        if start < 0 or stop < 0:
            start, stop, _ = where.indices(len(self))
        stop = _least(stop, size)
        if stop <= max(start, held):
            return Octets(self._head[start:stop] if stop > start else ())
        skipped = max(start - held, 0)
        return Octets(self._head[start:], self._group, self._at + skipped, stop - (held + skipped))

    def __add__(self, other: Any) -> "Octets":
        if not isinstance(other, Octets):
            return Octets((*self, *other)) if other else self
        return Octets((*self, *other._head), other._group, other._at, other._rest)

    def __radd__(self, other: bytes) -> "Octets":
        return Octets(tuple(other)) + self

    def __eq__(self, other: Any) -> bool:
        return tuple(self) == tuple(other)

    def word_sum(self) -> Any:
        """Equal, modulo 65535, to the sum of the 16-bit words."""
        total = 256 * sum(self._head[::2]) + sum(self._head[1::2])
        if self._group is None:
            return total
        buffer, starts = self._group.buffer, self._group.starts + self._at
        rest = buffer.sum_before(starts + _values(self._rest)) - buffer.sum_before(starts)
        return total + column(rest << 8 * (starts + len(self._head) & 1))

    def frames(self, count: int) -> list[bytes]:
        """The bytes of each of the ``count`` frames."""
        heads = np.empty((count, len(self._head)), np.uint8, order="F")
        for offset, byte in enumerate(self._head):
            heads[:, offset] = _values(byte)
        rows = np.frombuffer(heads.tobytes(), f"V{len(self._head)}") if self._head else None
        fronts = [b""] * count if rows is None else rows.tolist()
        if self._group is None:
            return fronts
        data, starts = self._group.buffer.data, self._group.starts + self._at
        bounds = zip(fronts, starts.tolist(), (starts + _values(self._rest)).tolist(), strict=True)
        return [front + data[start:stop] for front, start, stop in bounds]


def _values(number: Any) -> Any:
    return number.values if isinstance(number, Column) else number


def _least(one: Any, other: Any) -> Any:
    if isinstance(one, Column) or isinstance(other, Column):
        return one if one is other else column(np.minimum(_values(one), _values(other)))
    return min(one, other)
