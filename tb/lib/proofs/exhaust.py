"""Runs a circuit under every value of a few inputs, 512 values at a time.

The time this takes grows only in proportion to the depth, so it goes where a SAT solver cannot.
"""

import numba
import numpy as np

from tb.lib.proofs.aig import Aig

_WORDS = 8
_AT_ONCE = 64 * _WORDS


def ever_fires(circuit: Aig, choices, cycles):
    """For each output, whether any value of the inputs ``choices``, held for ``cycles``, sets it.

    The other inputs, which stand for what RAM starts with, are random and differ from run to run.
    """
    needed, waiting = set(), circuit.outputs
    while waiting:
        found = circuit.reach(waiting, needed)
        waiting = [circuit.latches[node] for node in found if node in circuit.latches]
    gates = np.array([(node, *pair) for node, pair in circuit.gates.items() if node in needed])
    latches = np.array([pair for pair in circuit.latches.items() if pair[0] in needed])
    inputs, outputs = np.array(circuit.inputs) >> 1, np.array(circuit.outputs)
    nodes = 1 + len(circuit.inputs) + len(circuit.latches) + len(circuit.gates)

    random, fired = np.random.default_rng(1), np.zeros(len(outputs), bool)
    for first in range(0, 1 << len(choices), _AT_ONCE):
        levels = np.zeros((nodes, _WORDS), np.uint64)
        levels[inputs] = random.integers(1 << 64, size=(len(inputs), _WORDS), dtype=np.uint64)
        for bit, literal in enumerate(choices):
            is_set = np.arange(first, first + _AT_ONCE) >> bit & 1
            levels[literal >> 1] = np.packbits(is_set).view(np.uint64)
        _run(levels, gates, latches, outputs, cycles, fired)
    return fired.tolist()


@numba.njit(cache=True, inline="always")
def _level(levels, literal, word):
    return levels[np.uint64(literal >> 1), word] ^ np.uint64(-(literal & 1))


@numba.njit(cache=True)
def _run(levels, gates, latches, outputs, cycles, fired):
    following, result = np.empty((len(latches), _WORDS), np.uint64), np.empty(_WORDS, np.uint64)
    for _ in range(cycles):
        for row in range(len(gates)):
            node, a, b = np.uint64(gates[row, 0] >> 1), gates[row, 1], gates[row, 2]
            for word in range(_WORDS):
                result[word] = _level(levels, a, word) & _level(levels, b, word)
            for word in range(_WORDS):
                levels[node, word] = result[word]
        for row in range(len(outputs)):
            for word in range(_WORDS):
                fired[row] |= _level(levels, outputs[row], word) != 0
        for row in range(len(latches)):
            for word in range(_WORDS):
                following[row, word] = _level(levels, latches[row, 1], word)
        for row in range(len(latches)):
            for word in range(_WORDS):
                levels[latches[row, 0] >> 1, word] = following[row, word]
