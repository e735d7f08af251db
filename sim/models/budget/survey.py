"""One link's budget through every pair of ports of a switch."""

from collections.abc import Mapping
from dataclasses import dataclass

from ....defs.budget.link import Link
from ....defs.budget.settings import BudgetSettings
from ....defs.errors import InputError
from .margin import DEFAULTS, Budget, evaluate, with_switch_loss

Pair = tuple[int, int]  # input port, output port


@dataclass(frozen=True)
class Survey:
    budgets: dict[Pair, Budget]

    @property
    def worst_pair(self) -> Pair:
        """The pair of least margin, among those that fail if any does."""
        return min(self.budgets, key=lambda p: (self.budgets[p].passed, self.budgets[p].margin_db))

    @property
    def passing(self) -> int:
        return sum(budget.passed for budget in self.budgets.values())

    @property
    def yield_fraction(self) -> float:
        return self.passing / len(self.budgets)


def survey(
    link: Link, switch_loss_db: Mapping[Pair, float], settings: BudgetSettings = DEFAULTS
) -> Survey:
    if not switch_loss_db:
        raise InputError("the loss table has no pairs")
    by_loss = {
        loss_db: evaluate(with_switch_loss(link, loss_db), settings)
        for loss_db in set(switch_loss_db.values())
    }
    return Survey({pair: by_loss[loss_db] for pair, loss_db in switch_loss_db.items()})
