"""Which queue sends next: strict priority, then surplus round robin, then inputs in turn."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, signed
from amaranth.lib import data

from ...defs.egress.settings import MAX_WEIGHT
from ...defs.egress.wire import CLASSES
from ...defs.ethernet import OVERHEAD_BYTES
from ..lib.logic import any_of, named, registered
from ..lib.one_hot import above, highest, next_in_turn, pick
from ..lib.ports import Component, In, Out


class Scheduler(Component):
    """Keeps a choice ready: ``next_class`` and ``next_input``, one-hot, if ``has_choice``.

    Interface: ``take`` takes it, at most once in four cycles. From three cycles later,
    ``sent_bytes`` must report that frame's bytes; the cycle after its last, the choice is fresh.
    Latency: one cycle from ``waiting`` and ``paused`` to the choice.
    """

    def __init__(self, inputs: int, cell_bytes: int, turn_bits: int) -> None:
        self.turn_bits = turn_bits
        self.waiting = In(data.ArrayLayout(CLASSES, inputs))
        self.paused = In(CLASSES)
        self.weights = In(data.ArrayLayout(MAX_WEIGHT.bit_length(), CLASSES))
        """By class; 0 is strict priority."""
        self.has_choice = Out(1)
        self.next_class = Out(CLASSES)
        self.next_input = Out(inputs)
        self.take = In(1)
        self.sent_bytes = In(range(cell_bytes + 1))
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        is_strict = registered(m, Cat(weight == 0 for weight in self.weights), "is_strict")
        ready = named(m, any_of(self.waiting) & ~self.paused, "ready")
        strict, shared = (
            named(m, ready & is_strict, "strict"),
            named(m, ready & ~is_strict, "shared"),
        )
        turn, after_turn = Signal(CLASSES, init=1 << CLASSES - 1), Signal(CLASSES)
        credit = Signal(signed(self.turn_bits + MAX_WEIGHT.bit_length() + 1))

        # Both outcomes are prepared, as the credit's sign is the last thing to be known.
        by_priority = registered(m, highest(strict), "by_priority")
        is_urgent = registered(m, strict.any(), "is_urgent")
        successor = registered(m, next_in_turn(m, shared, after_turn, "class"), "successor")
        stays = named(m, registered(m, (shared & turn).any(), "can_stay") & ~credit[-1], "stays")
        m.d.sync += self.has_choice.eq(ready.any())
        m.d.comb += self.next_class.eq(Mux(is_urgent, by_priority, Mux(stays, turn, successor)))

        taken_class = registered(m, Mux(self.take, self.next_class, 0), "taken_class")
        taken_input = registered(m, self.next_input, "taken_input")
        inputs = []
        for number in range(CLASSES):
            later = Signal(len(self.next_input), init=-1, name=f"later_inputs{number}")
            with m.If(taken_class[number]):
                m.d.sync += later.eq(above(taken_input))
            asking = Cat(classes[number] for classes in self.waiting)
            name = f"input_of_class{number}"
            inputs.append(registered(m, next_in_turn(m, asking, later, name), name))
        m.d.comb += self.next_input.eq(pick(self.next_class, inputs))

        is_charged = Signal()
        with m.If(self.take):
            m.d.sync += is_charged.eq(~is_urgent)
        begins = registered(m, self.take & ~is_urgent, "begins")
        changes = registered(m, self.take & ~is_urgent & ~stays, "changes")
        debts = [Signal(signed(self.turn_bits + 1), name=f"debt{n}") for n in range(CLASSES)]
        with m.If(changes):
            m.d.sync += [turn.eq(taken_class), after_turn.eq(above(taken_class))]
            for has_turn, debt in zip(turn, debts, strict=True):
                with m.If(has_turn):
                    m.d.sync += debt.eq(Mux(credit[-1], credit, 0))

        # The overhead is charged up front. A debt is less than a turn, so it borrows at most one.
        debt = named(m, pick(turn, debts), "debt")
        weight = registered(m, pick(taken_class, self.weights), "weight")
        refilled = Cat(debt[: self.turn_bits], Mux(debt[-1], weight - 1, weight))
        cost = Mux(registered(m, begins, "pays_overhead"), OVERHEAD_BYTES, self.sent_bytes)
        with m.If(registered(m, changes, "refills")):
            m.d.sync += credit.eq(refilled - OVERHEAD_BYTES)
        with m.Elif(is_charged):
            m.d.sync += credit.eq(credit - cost)
        return m
