"""Maglev consistent hashing (Eisenbud et al., NSDI 2016), with weights.

The controller and the simulator both fill path tables with it. Numba compiles it as it stands.
"""

from typing import Any

from .formats import TOKEN_MASK

_EMPTY = -1


def _mixed(value: int) -> int:
    for factor in (0x2C1B3C6D, 0x297A2D39, 0x6C078965):
        value = (value ^ value >> 15) * factor & TOKEN_MASK
    return value ^ value >> 16


def preference(path: int, rank: int, slot_bits: int) -> int:
    """A path's choice of slot at each rank: an order of all slots that depends on it alone.

    The paper steps through a table of prime size. Ours is a power of two, where every odd step
    reaches all slots but keeps a pattern in the low bits; folding the high bits down hides it.
    """
    mask = (1 << slot_bits) - 1
    slot = (_mixed(2 * path + 1) + rank * (_mixed(2 * path + 2) | 1)) & mask
    return slot ^ slot >> (slot_bits + 1) // 2


def fill(table: Any, weights: Any, slot_bits: int) -> None:
    """Give each of ``2**slot_bits`` slots a path. Some weight must be above zero.

    Paths take turns, as often as their weights say, at claiming their best slot that is free.
    """
    free, heaviest = 1 << slot_bits, max(weights)
    for slot in range(free):
        table[slot] = _EMPTY
    ranks, credits = [0] * len(weights), [heaviest // 2] * len(weights)
    while free:
        for path in range(len(weights)):
            credits[path] += weights[path]
            if free == 0 or credits[path] < heaviest:
                continue
            while table[preference(path, ranks[path], slot_bits)] != _EMPTY:
                ranks[path] += 1
            table[preference(path, ranks[path], slot_bits)] = path
            credits[path] -= heaviest
            free -= 1
