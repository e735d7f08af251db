"""Which queue sends next: strict priority, then surplus round robin, then inputs in turn."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data

from ...defs.egress.settings import MAX_WEIGHT
from ...defs.egress.wire import CLASSES
from ...defs.ethernet import OVERHEAD_BYTES
from ..lib.logic import any_of, delayed, named, registered, stretched
from ..lib.one_hot import above, highest, next_in_turn, pick
from ..lib.ports import Component, In, Out
from .queues import Queues

_CHARGE_CYCLES = Queues.READ_CYCLES + 2
"""From the read of a cell until the credit shows it."""


def _most_urgent(m: Module, strict: Any) -> tuple[Any, Any]:
    """A cycle later, the highest class and whether there is one. Each half has its own chain."""
    halves = strict[: CLASSES // 2], strict[CLASSES // 2 :]
    low, high = (registered(m, highest(half), "by_priority") for half in halves)
    has_high = registered(m, halves[1].any(), "has_high_priority")
    return Cat(Mux(has_high, 0, low), high), registered(m, strict.any(), "is_urgent")


def _successor(asking: Any, later: Any) -> Value:
    """``next_in_turn``, with every pair of classes compared at once and no chain through them."""

    def precedes(one: int, other: int) -> Value:
        return (later[one] == later[other]) if one < other else (later[one] != later[other])

    return Cat(
        asking[own] & ~any_of(asking[n] & precedes(n, own) for n in range(CLASSES) if n != own)
        for own in range(CLASSES)
    )


class Scheduler(Component):
    """Offers a frame in every cycle in which the choice is certain.

    The credit lags the frames that have started. So near the end of a turn, if another class
    waits for it, the scheduler offers nothing until the credit has caught up.

    Latency: two cycles from ``waiting`` and ``paused`` to ``choice``.
    """

    def __init__(self, inputs: int, cell_bytes: int, turn_bits: int) -> None:
        self.turn_bits = turn_bits
        self.ample_bits = (_CHARGE_CYCLES * (cell_bytes + OVERHEAD_BYTES) - 1).bit_length()
        self.waiting = In(data.ArrayLayout(CLASSES, inputs))
        """By input, the classes with a frame that may start."""
        self.paused = In(CLASSES)
        self.weights = In(data.ArrayLayout(MAX_WEIGHT.bit_length(), CLASSES))
        """By class; 0 is strict priority."""
        self.has_waiting = Out(1)
        """There may be a ``choice`` in the next cycle."""
        self.choice = Out(data.ArrayLayout(CLASSES, inputs))
        """At most one bit of ``waiting``. Its frame starts if the sender ``is_free``."""
        self.is_free = In(1)
        self.busy = In(1)
        """The sender is inside a frame."""
        self.sent_bytes = In(range(cell_bytes + 1))
        """Of the cell that was read ``Queues.READ_CYCLES`` ago, or 0."""
        super().__init__()

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        offer, offers_shared = Signal(CLASSES), Signal()
        self._rotate_inputs(m, offer)
        taken = Mux(self.is_free & offers_shared, offer & any_of(self.waiting), 0)
        taken, is_taken = registered(m, taken, "taken"), registered(m, taken.any(), "is_taken")
        turn, after_turn = Signal(CLASSES, init=1 << CLASSES - 1), Signal(CLASSES)
        with m.If(is_taken):
            m.d.sync += [turn.eq(taken), after_turn.eq(above(taken))]
        is_charged = Signal()
        with m.If(~self.busy):
            m.d.sync += is_charged.eq(offers_shared)
        credit = self._charge(m, taken, is_taken, turn, is_charged)

        is_strict = registered(m, Cat(weight == 0 for weight in self.weights), "is_strict")
        ready = named(m, any_of(self.waiting) & ~self.paused, "ready")
        strict = named(m, ready & is_strict, "strict")
        shared = named(m, ready & ~is_strict, "shared")
        m.d.sync += self.has_waiting.eq(ready.any())
        by_priority, is_urgent = _most_urgent(m, strict)
        successor = registered(m, _successor(shared, after_turn), "successor")
        can_stay = registered(m, (shared & turn).any(), "can_stay")
        has_rival = registered(m, (shared & ~turn).any(), "has_rival")

        def in_flight(event: Any, cycles: int, name: str) -> Any:
            return named(m, event | stretched(m, event, cycles - 1, name), f"{name}_in_flight")

        offers_once = Signal()  # that frame may end the turn, or begin one
        once, begins = self.is_free & offers_once, self.is_free & offers_shared
        turn_is_stale = in_flight(once, 3, "turn")
        credit_is_stale = stretched(m, once, _CHARGE_CYCLES - 1, "credit")
        may_refill = in_flight(begins, _CHARGE_CYCLES, "frame")
        may_fall = in_flight(begins | self.busy & is_charged, _CHARGE_CYCLES, "cell")
        is_ample = ~credit[-1] & credit[self.ample_bits : -1].any() & ~credit_is_stale
        goes_on = named(m, can_stay & (~has_rival | is_ample), "goes_on")
        stays_once = can_stay & ~credit[-1] & ~may_fall
        yields = named(m, has_rival & (~can_stay | credit[-1] & ~may_refill), "yields")
        stays = named(m, goes_on | stays_once, "stays")
        with m.If(is_urgent | turn_is_stale):
            m.d.sync += [offer.eq(by_priority), offers_shared.eq(0), offers_once.eq(0)]
        with m.Else():
            m.d.sync += offer.eq(Mux(stays, turn, 0) | Mux(yields, successor, 0))
            m.d.sync += offers_shared.eq(stays | yields)
            m.d.sync += offers_once.eq(stays_once & ~goes_on | yields)
        return m

    def _rotate_inputs(self, m: Module, offer: Signal) -> None:
        for number, is_offered in enumerate(offer):
            asking = Cat(classes[number] for classes in self.waiting)
            later = Signal(len(asking), init=-1, name=f"later_inputs{number}")
            name = f"input_of_class{number}"
            chosen = named(m, next_in_turn(m, asking, later, name), name)
            with m.If(self.is_free & is_offered & asking.any()):
                m.d.sync += later.eq(above(chosen))
            for classes, is_chosen in zip(self.choice, chosen, strict=True):
                m.d.comb += classes[number].eq(is_offered & is_chosen)

    def _charge(
        self, m: Module, taken: Signal, is_taken: Signal, turn: Signal, is_charged: Signal
    ) -> Signal:
        """The credit of the class whose turn it was when the last charged cell was read."""
        lead = Queues.READ_CYCLES - 1
        begins = delayed(m, is_taken, lead, "begins")
        overhead = Mux(begins, OVERHEAD_BYTES, 0)
        cost = Mux(delayed(m, is_charged, lead, "charges"), self.sent_bytes + overhead, 0)
        cost = registered(m, cost, "cost")
        changes = delayed(m, (taken & ~turn).any(), Queues.READ_CYCLES, "changes")
        payer = delayed(m, turn, lead - 1, "payer")
        former = delayed(m, payer, 2, "former_payer")

        credit = Signal(signed(self.turn_bits + MAX_WEIGHT.bit_length() + 1))
        debts = [Signal(signed(self.turn_bits + 1), name=f"debt{n}") for n in range(CLASSES)]
        for had_turn, debt in zip(former, debts, strict=True):
            with m.If(changes & had_turn):
                m.d.sync += debt.eq(Mux(credit[-1], credit, 0))
        # A debt is less than a turn, so it borrows at most one.
        debt = registered(m, pick(payer, debts), "debt")
        weight = registered(m, pick(payer, self.weights), "weight")
        less_one = registered(m, pick(payer, self.weights) - 1, "weight_less_one")[: len(weight)]
        handed_over = Cat(debt[: self.turn_bits], Mux(debt[-1], less_one, weight))
        renewed = Cat(credit[: self.turn_bits], less_one)
        renews = registered(m, begins, "renews") & credit[-1]
        m.d.sync += credit.eq(Mux(changes, handed_over, Mux(renews, renewed, credit)) - cost)
        return credit
