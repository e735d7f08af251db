"""What `lightpace budget` does: evaluates a described link, alone or over a loss table."""

import math
import statistics
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from ...defs.budget.link import Link
from ...defs.budget.presets import PMDS, Certainty, find_pmd
from ...defs.budget.settings import BudgetSettings
from ...defs.config import Config
from ...defs.errors import InputError
from ...files.budget import LinkDescription
from ...files.loss_table import read_loss_table
from ...files.table_writer import write_table
from ..feedback import Warn, ignore
from ..models.budget import Budget, Status, Survey, evaluate, survey

# Itself a loss table: `loss_db` is the switch's alone.
_PAIR_COLUMNS = ("in_port", "out_port", "loss_db", "link_loss_db", "margin_db", "ber", "status")


def run_budget(
    description: LinkDescription,
    config: Config,
    loss_table: Path | None = None,
    output: Path | None = None,
    warn: Warn = ignore,
) -> dict[str, Any]:
    """With a loss table the figures are the worst pair's, and `output` gets every pair's."""
    link = description.link()
    settings = Config({"budget": description.settings}).updated(config.given)[BudgetSettings]
    if loss_table is None:
        if output is not None:
            raise InputError("--output writes a row for each pair of ports: add --loss-table")
        return _summary(link, evaluate(link, settings))

    losses = read_loss_table(loss_table)
    if link.elements and not any(element.in_switch for element in link.elements):
        warn(
            "the table's loss is added to all the others; to have it replace one, "
            "name that one `switch` or give it `in_switch = true`"
        )
    result = survey(link, losses, settings)
    if output is not None:
        write_table(output, _PAIR_COLUMNS, _pair_rows(result, losses))
    in_port, out_port = worst = result.worst_pair
    budgets = result.budgets.values()
    return _summary(link, result.budgets[worst]) | {
        "worst_pair": {"in_port": in_port, "out_port": out_port},
        "pairs": len(budgets),
        "pairs_passing": result.passing,
        "pairs_dark": sum(budget.status is Status.DARK for budget in budgets),
        "yield": result.yield_fraction,
        "median_margin_db": round(statistics.median(budget.margin_db for budget in budgets), 9),
    }


def list_presets(name: str | None = None) -> dict[str, Any]:
    """Every figure of one preset, or of all, with its source."""
    return {
        "figures": [
            {"pmd": pmd.name, "figure": key} | vars(figure)
            for pmd in ([find_pmd(name)] if name else PMDS)
            for key, figure in pmd.figures.items()
        ]
    }


def _summary(link: Link, budget: Budget) -> dict[str, Any]:
    optics = link.transceiver
    items = []
    for element, same in groupby(budget.elements):
        count = len(list(same))
        items.append(
            {
                "name": element.name,
                "count": count,
                "loss_db": round(count * element.loss_db, 9),
                "reflectance_db": element.reflectance_db,
            }
        )
    figures = next((pmd.figures for pmd in PMDS if pmd.name == optics.name), {})
    return {
        "items": items,
        "pmd": optics.name,
        "unconfirmed": [k for k, f in figures.items() if f.certainty is Certainty.UNCONFIRMED],
        "signalling": optics.signalling.name,
        "launch_dbm": optics.launch_dbm,
        "received_dbm": budget.received_dbm,
        "allowed_loss_db": round(optics.allowed_loss_db, 9),
        "loss_db": budget.loss_db,
        "mpi_penalty_db": budget.mpi_penalty_db,
        "mpi_allowance_db": optics.mpi_allowance_db,
        "margin_db": budget.margin_db,
        "overload_margin_db": budget.overload_margin_db,
        "ber": budget.ber,
        "ber_threshold": optics.signalling.threshold_ber,
        "codeword_failure_rate": budget.codeword_failure_rate,
        "status": budget.status.value,
        "passed": budget.passed,
    }


def _pair_rows(result: Survey, losses: dict[tuple[int, int], float]) -> Iterator[list[Any]]:
    for pair, budget in result.budgets.items():
        decibels = (losses[pair], budget.loss_db, budget.margin_db)
        finite = (db if math.isfinite(db) else None for db in decibels)
        yield [*pair, *finite, budget.ber, budget.status.value]
