"""A rule's model with a state for each flow, and where the Verilog first differs from it."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from ....defs.swift.events import Event, Response
from .port import RESPONSE_COLUMNS, Rows

__all__ = ["ModelTable"]


class ModelTable:
    """The interpreted counterpart of ``RtlPort``. ``rule`` has ``State`` and ``update``."""

    def __init__(self, rule: Any, params: Any) -> None:
        self.rule = rule
        self.params = params
        self.states: dict[int, Any] = defaultdict(
            lambda: rule.State(*[0] * len(rule.State._fields))
        )

    def respond(self, flow: int, event: Event) -> Response:
        self.states[flow], response = self.rule.update(self.params, self.states[flow], event)
        return response

    def run(self, events: Rows) -> Rows:
        rows = [(flow, *self.respond(flow, Event(*fields))) for flow, *fields in events.tolist()]
        return np.array(rows, np.int64)


class Divergence(NamedTuple):
    row: int
    values: str


def first_divergence(rtl: Rows, model: Rows) -> Divergence | None:
    rows, columns = np.nonzero(rtl != model)
    if not len(rows):
        return None
    row = int(rows[0])
    values = ", ".join(
        f"{RESPONSE_COLUMNS[column]} is {rtl[row, column]} in the RTL "
        f"and {model[row, column]} in the model"
        for column in columns[rows == row]
    )
    return Divergence(row, f"flow {model[row, 0]}: {values}")
