"""Holds every circuit of a plan against the link budget."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ....defs.config import Config
from ....defs.errors import InputError
from ....defs.planner.plan import Plan
from ....defs.planner.settings import PlannerSettings
from ....files.loss_table import read_loss_table
from ....files.plans import circuit_records
from ...rigs.ocs.link import CIRCULATOR_LINK, FR4_LINK, margin_rule


def check_margins(
    plan: Plan, config: Config, link_file: Path | None, loss_tables: Sequence[str]
) -> dict[str, Any]:
    """The least margin, the circuits that have none, and how many a switch's table lacks."""
    circulators = plan.cabling.circulators
    default = CIRCULATOR_LINK if circulators else FR4_LINK
    link, margin_db = margin_rule(config, link_file, default, circulators)
    margin_db, assumed_db = functools.cache(margin_db), config[PlannerSettings].switch_loss
    tables = _loss_tables(loss_tables, plan.cabling.switches)
    rows, unmeasured = [], 0
    for switch, routes in enumerate(plan.maps, 1):
        table = tables.get(switch, tables.get(None, {}))
        unmeasured += len(routes.items() - table.keys()) if table else 0
        for record, pair in zip(circuit_records(routes), routes.items(), strict=True):
            loss_db = table.get(pair, assumed_db)
            figures = {"loss_db": loss_db, "margin_db": margin_db(loss_db)}
            rows.append({"switch": switch} | record | figures)
    refused = [row for row in rows if not row["margin_db"] >= 0]
    return {
        "pmd": link.transceiver.name,
        "margin_db": min(row["margin_db"] for row in rows),
        **({"unmeasured": unmeasured} if tables else {}),
        "refused": refused,
        "passed": not refused,
    }


def _switch_and_path(text: str) -> tuple[int | None, Path]:
    """Of a loss table that is given as ``N=FILE``, or as ``FILE`` for all switches."""
    found = re.fullmatch(r"([0-9]{1,6})=(.+)", text)
    return (int(found[1]), Path(found[2])) if found else (None, Path(text))


def _loss_tables(texts: Sequence[str], switches: int) -> dict[int | None, Any]:
    tables = {}
    for text in texts:
        switch, path = _switch_and_path(text)
        if switch in tables or not (switch is None or 1 <= switch <= switches):
            raise InputError(
                f"--loss-table {text}: give each of switches 1 to {switches} one table"
            )
        tables[switch] = read_loss_table(path)
        if any(0 in pair for pair in tables[switch]):
            raise InputError(f"--loss-table {text}: it has a port 0, but ports count from 1")
    return tables
