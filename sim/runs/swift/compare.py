"""Where the Verilog's responses first differ from a model's."""

from typing import NamedTuple

import numpy as np

from .port import RESPONSE_COLUMNS, Rows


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
