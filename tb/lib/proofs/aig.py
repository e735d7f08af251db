"""And-inverter graphs, the form in which ABC takes a circuit.

A literal is twice a node's number, plus one if inverted; 0 is false. Latches start at 0.
"""

import functools
import itertools
import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, field

_SHAPE_ROUNDS = 3


@dataclass
class Aig:
    inputs: list[int] = field(default_factory=list)
    latches: dict[int, int] = field(default_factory=dict)
    """The next value of each."""
    gates: dict[int, tuple[int, int]] = field(default_factory=dict)
    """Each after those that it reads."""
    outputs: list[int] = field(default_factory=list)

    def __post_init__(self):
        self._gate_of = {}

    @classmethod
    def parse(cls, text):
        """From AIGER's text format."""
        header, *lines = text.splitlines()
        rows = (tuple(map(int, line.split())) for line in lines)
        inputs, latches, outputs, gates = (
            list(itertools.islice(rows, int(count))) for count in header.split()[2:6]
        )
        return cls(
            [row[0] for row in inputs],
            {row[0]: row[1] for row in latches},
            {row[0]: row[1:] for row in gates},
            [row[0] for row in outputs],
        )

    def encoded(self):
        """In AIGER's binary format, which numbers inputs first, then latches, then gates."""
        order = [0, *self.inputs, *self.latches, *self.gates]
        number = {literal: 2 * index for index, literal in enumerate(order)}
        sizes = map(len, (order[1:], self.inputs, self.latches, self.outputs, self.gates))
        lines = [f"aig {' '.join(map(str, sizes))}"]
        lines += [str(_find(number, each)) for each in [*self.latches.values(), *self.outputs]]
        data = bytearray("\n".join([*lines, ""]).encode())
        for literal, operands in self.gates.items():
            low, high = sorted(_find(number, each) for each in operands)
            for delta in (number[literal] - high, high - low):
                while delta > 0x7F:
                    data.append(delta & 0x7F | 0x80)
                    delta >>= 7
                data.append(delta)
        return bytes(data)

    def shape(self):
        """What feeds the outputs, numbered by its structure. Circuits of one shape are the same
        circuit, and those that differ only in their numbering mostly have one shape."""
        colours = dict.fromkeys([0, *self.inputs], 0) | dict.fromkeys(self.latches, 1)

        def colour(literal):
            return colours[literal & ~1], literal & 1

        for _ in range(_SHAPE_ROUNDS):
            for node, operands in self.gates.items():
                colours[node] = hash(tuple(sorted(map(colour, operands))))
            colours |= {node: hash(colour(value)) for node, value in self.latches.items()}
            for node in [*reversed(self.gates), *self.latches, *self.inputs]:
                colours[node] = hash((colours[node], *sorted(map(colour, self._readers[node]))))
        numbers, order = {0: 0}, []

        def numbered(literal):
            if (node := literal & ~1) not in numbers:
                numbers[node] = 2 * len(numbers)
                order.append(node)
            return _find(numbers, literal)

        rows = [tuple(map(numbered, self.outputs))]
        for node in order:  # which grows
            fed_by = [self.latches[node]] if node in self.latches else self.gates.get(node, ())
            rows.append(tuple(map(numbered, sorted(fed_by, key=colour))))
        return tuple(rows)

    def _new(self):
        return 2 * (1 + len(self.inputs) + len(self.latches) + len(self.gates))

    def new_input(self):
        self.inputs.append(literal := self._new())
        return literal

    def new_latch(self):
        self.latches[literal := self._new()] = 0
        return literal

    def both(self, a, b):
        a, b = key = (a, b) if a < b else (b, a)
        if a < 2 or a >> 1 == b >> 1:
            return b if a in (1, b) else 0
        if key not in self._gate_of:
            self._gate_of[key] = literal = self._new()
            self.gates[literal] = key
        return self._gate_of[key]

    def either(self, a, b):
        return self.both(a ^ 1, b ^ 1) ^ 1

    def any_differs(self, other, literals):
        pairs = ((literal, other(literal)) for literal in literals)
        differences = (self.either(self.both(a, b ^ 1), self.both(a ^ 1, b)) for a, b in pairs)
        return functools.reduce(self.either, differences, 0)

    def reach(self, literals, seen):
        """The nodes that feed ``literals`` within a cycle and are not in ``seen``, which grows."""
        found, waiting = [], list(literals)
        while waiting:
            if (node := waiting.pop() & ~1) and node not in seen:
                seen.add(node)
                found.append(node)
                waiting += self.gates.get(node, ())
        return found

    def copy_into(self, other, nodes, given):
        """Rebuild ``nodes`` there, from the ``given`` ones or new inputs; give a look-up."""
        copies = {0: 0, **given}
        for node in sorted(set(nodes) - set(given)):
            if node in self.gates:
                a, b = self.gates[node]
                copies[node] = other.both(_find(copies, a), _find(copies, b))
            else:
                copies[node] = other.new_input()
        return lambda literal: _find(copies, literal)

    def around(self, outputs, cycles=math.inf, *, only_loops=False, ahead=False, low=()):
        """The OR of some outputs with its past, and whether that is all of it.

        Latches more than ``cycles`` back become free inputs, so what the result never does, the
        whole never does either. With ``only_loops``, so do those further than one cycle back that
        do not feed themselves: counters, queues and resets stay, and pipelines go. With ``ahead``
        it fires a cycle sooner, which spares a prover the latches that only remember the previous
        cycle. The inputs in ``low`` are held at 0.
        """
        targets, seen = [self.outputs[index] for index in outputs], set()
        near = self.reach(targets, seen)
        frontier, kept = [node for node in near if node in self.latches], []
        while frontier and cycles > 0:
            kept += frontier
            behind = self.reach([self.latches[node] for node in frontier], seen)
            frontier, cycles = [node for node in behind if node in self.latches], cycles - 1
            if only_loops:
                frontier = [node for node in frontier if self._is_loop_or_reset(node)]

        part = Aig()
        part.new_input(), part.new_latch()  # ABC's provers need one of each
        given = dict.fromkeys(low, 0) | {node: part.new_latch() for node in kept}
        now = self.copy_into(part, seen, given)
        part.latches |= {now(node): now(self.latches[node]) for node in kept}
        fires = [now(target) for target in targets]
        if ahead:
            remembered = [node for node in near if node in self.latches]
            first = self.copy_into(part, near, dict.fromkeys(remembered, 0))
            later = self.copy_into(part, near, {n: now(self.latches[n]) for n in remembered})
            fires = [copy(target) for copy in (first, later) for target in targets]
        part.outputs = [functools.reduce(part.either, fires)]
        return part, len(kept) == len(seen & self.latches.keys())

    def _is_loop_or_reset(self, latch):
        """Each module has its own copy of the reset, so that is what most latches copy."""
        return self.latches[latch] == self._reset or latch in self.reach(
            [self.latches[latch]], set()
        )

    @functools.cached_property
    def _reset(self):
        return statistics.mode(value for value in self.latches.values() if value > 1)

    def miter(self, switch, cycles):
        """Fires when setting the input ``switch`` makes a difference that spreads.

        A second copy has it set, and has its own latches for ``cycles`` cycles downstream. The
        difference must reach no other latch and no output, so the copies can share all the rest.
        """
        pair = Aig(list(self.inputs), dict(self.latches), dict(self.gates))
        copies, logic, frontier = {switch: 1}, set(), [switch]
        while frontier:
            reached = set()
            while frontier:
                for node in self._readers[frontier.pop()]:
                    if node in self.latches:
                        reached.add(node)
                    elif node not in logic:
                        logic.add(node)
                        frontier.append(node)
            if (cycles := cycles - 1) >= 0:
                frontier = sorted(reached - copies.keys())
                copies |= {node: pair.new_latch() for node in frontier}

        def other(literal):
            return _find(copies, literal) if literal & ~1 in copies else literal

        for node in sorted(logic):
            copies[node] = pair.both(*map(other, self.gates[node]))
        pair.latches |= {copies[n]: other(x) for n, x in self.latches.items() if n in copies}
        shared = [value for node, value in self.latches.items() if node not in copies]
        pair.outputs = [pair.any_differs(other, [*self.outputs, *shared])]
        return pair

    @functools.cached_property
    def _readers(self):
        readers = defaultdict(list)
        for node, operands in [*self.gates.items(), *((n, [x]) for n, x in self.latches.items())]:
            for operand in operands:
                readers[operand & ~1].append(node)
        return readers


def _find(copies, literal):
    return copies[literal & ~1] ^ literal & 1
